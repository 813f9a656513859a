//! The one state machine of every protocol. It has no I/O and no clock, and never looks at a request's type.
//!
//! | Status    | Event                                      | Next status                                           |
//! |-----------|--------------------------------------------|-------------------------------------------------------|
//! | `Pending` | any, once `expires_at` has passed          | `Expired`                                             |
//! | `Pending` | `Responded`, by the addressee              | `Approved` or `Rejected`                              |
//! | `Pending` | `Withdrawn`, by the asker, or `OwnerEnded` | `Cancelled`                                           |
//! | `Pending` | `ProcessLeft`                              | `Expired`                                             |
//! | any other | any                                        | the same. Only a resend of its own ending is no error |

use reach_card::AnswerSchema;
use reach_json::{Fingerprinter, Tree};
use reach_proto::{
    Code, Error, Json, json,
    names::Name,
    time::{Micros, micros, timestamp},
    v1::{Request, RequestStatus},
};

/// Something that happens to a request.
#[derive(Clone, Debug)]
pub enum Event {
    /// `status` is approved or rejected.
    Responded {
        by: Name,
        /// Its name, and its groups.
        addresses: Vec<Name>,
        status: RequestStatus,
        payload: String,
        answer_id: String,
    },
    Withdrawn {
        by: String,
    },
    /// The attempt, the call or the run that made it has ended, so nobody waits for the answer.
    OwnerEnded,
    /// The process that it is bound to has left, for this reason.
    ProcessLeft(String),
    TimePassed,
}

/// Moves a request on. It may end even if the event is refused: a late answer is what shows that it has expired.
pub fn step(request: &mut Request, event: &Event, now: Micros) -> Result<(), Error> {
    use RequestStatus::{Cancelled, Expired, Pending};
    if is_overdue(request, now) {
        end(request, Expired, "", "nobody answered in time", request.expires_at.map_or(now, micros));
    }
    match (request.status(), event) {
        (_, Event::Responded { addresses, .. }) if addresses.iter().all(|name| **name != request.to) => {
            return Err(denied(request, format!("only `{}` may answer this request", request.to)));
        }
        (_, Event::Responded { by, .. }) if **by == request.from => {
            return Err(denied(request, "nobody may answer their own request".into()));
        }
        (_, Event::Withdrawn { by }) if *by != request.from => {
            return Err(denied(request, format!("only `{}` may cancel this request", request.from)));
        }
        (Pending, Event::Responded { by, status, payload, answer_id, .. }) => {
            let tree = Tree::new(payload);
            let reason = tree.get("reason").unwrap_or(&tree).as_str().unwrap_or_default();
            end(request, *status, by, &reach_json::clip(&reason, 4096), now);
            request.response_payload = Some(Json::new(payload));
            request.answer_id.clone_from(answer_id);
        }
        (Pending, Event::Withdrawn { by }) => end(request, Cancelled, by, "", now),
        (Pending, Event::OwnerEnded) => {
            let asker = request.from.clone();
            end(request, Cancelled, &asker, "the work that asked for it has ended", now);
        }
        (Pending, Event::ProcessLeft(reason)) => end(request, Expired, "", reason, now),
        // A caller whose reply was lost sends the same again. That must succeed, and tell nobody twice.
        (standing, Event::Responded { by, status, payload, .. })
            if standing == *status && **by == request.decided_by && same_answer(request, payload) => {}
        (Cancelled, Event::Withdrawn { .. }) | (_, Event::OwnerEnded | Event::ProcessLeft(_) | Event::TimePassed) => {}
        (_, Event::Responded { .. } | Event::Withdrawn { .. }) => return Err(already_resolved(request)),
    }
    Ok(())
}

/// Refuses an approval that does not fit the request's `answer_schema`.
pub fn check_approval(request: &Request, answer: &str) -> Result<(), Error> {
    let Some(schema) = Json::given(&request.answer_schema) else { return Ok(()) };
    let asked = Tree::new(Json::given(&request.payload).unwrap_or("{}"));
    let checked = AnswerSchema::compile(schema).and_then(|schema| match asked.get(&request.edits) {
        Some(original) if !request.edits.is_empty() => schema.edit(original.text(), answer).map(drop),
        _ => schema.check_answer(answer),
    });
    checked.map_err(|violation| {
        Code::InvalidPayload
            .error(format!("the approval does not fit the request, which is still pending: {violation}"))
            .with("req_id", request.req_id.as_str())
            .with("field", violation.field)
    })
}

/// Whether a request is pending past its time.
pub fn is_overdue(request: &Request, now: Micros) -> bool {
    request.status() == RequestStatus::Pending && request.expires_at.is_some_and(|at| micros(at) <= now)
}

fn end(request: &mut Request, status: RequestStatus, by: &str, reason: &str, at: Micros) {
    request.set_status(status);
    request.decided_by = by.to_owned();
    request.reason = reason.to_owned();
    request.decided_at = Some(timestamp(at));
}

fn same_answer(request: &Request, payload: &str) -> bool {
    let hash = |text| Fingerprinter::default().json(text).finish();
    request.response_payload.as_ref().is_some_and(|standing| hash(&standing.text) == hash(payload))
}

fn denied(request: &Request, message: String) -> Error {
    Code::PermissionDenied.error(message).with("req_id", request.req_id.as_str())
}

fn already_resolved(request: &Request) -> Error {
    let status = json::choice("reach.v1.RequestStatus", request.status);
    let by = if request.decided_by.is_empty() { String::new() } else { format!(" by `{}`", request.decided_by) };
    let standing = request.response_payload.as_ref().filter(|payload| payload.text.len() <= 65_536);
    (Code::AlreadyResolved.error(format!("`{}` is already {status}{by}; that cannot be changed", request.req_id)))
        .with("req_id", request.req_id.as_str())
        .with("status", status)
        .with("decided_by", request.decided_by.as_str())
        .with("reason", request.reason.as_str())
        .with("response_payload", standing.map(Json::value))
}

#[cfg(test)]
mod tests {
    use RequestStatus::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn pending() -> Request {
        let from = "bob".into();
        let to = "ana".into();
        Request { from, to, status: Pending.into(), expires_at: Some(timestamp(Micros(100))), ..Request::default() }
    }

    fn answer(by: &str, status: RequestStatus, payload: &str) -> Event {
        Event::Responded {
            by: Name::stored(by),
            addresses: vec![Name::stored(by)],
            status,
            payload: payload.into(),
            answer_id: String::new(),
        }
    }

    fn events() -> Vec<Event> {
        vec![
            answer("ana", Approved, r#"{"a":1}"#),
            answer("ana", Approved, r#"{ "a": 1.0 }"#),
            answer("ana", Approved, "{}"),
            answer("ana", Rejected, r#"{"a":1}"#),
            answer("bob", Approved, "{}"),
            Event::Withdrawn { by: "bob".into() },
            Event::Withdrawn { by: "ana".into() },
            Event::ProcessLeft("gone".into()),
            Event::TimePassed,
            Event::OwnerEnded,
        ]
    }

    #[test]
    fn the_first_timely_answer_of_the_addressee_stands() {
        let cases = [
            ("a resend", vec![(0, 1), (1, 2)], Approved, None),
            ("another payload", vec![(0, 1), (2, 2)], Approved, Some(Code::AlreadyResolved)),
            ("a change of mind", vec![(0, 1), (3, 2)], Approved, Some(Code::AlreadyResolved)),
            ("the asker answers", vec![(4, 1)], Pending, Some(Code::PermissionDenied)),
            ("the addressee cancels", vec![(6, 1)], Pending, Some(Code::PermissionDenied)),
            ("a cancel, twice", vec![(5, 1), (5, 2)], Cancelled, None),
            ("a late timer", vec![(0, 1), (8, 200)], Approved, None),
            ("a late answer", vec![(0, 100)], Expired, Some(Code::AlreadyResolved)),
            ("a successor's answer", vec![(7, 1), (0, 2)], Expired, Some(Code::AlreadyResolved)),
        ];
        for (name, steps, status, refusal) in cases {
            let mut request = pending();
            let mut last = Ok(());
            for (event, now) in steps {
                last = step(&mut request, &events()[event], Micros(now));
            }
            assert_eq!((request.status(), last.err().map(|error| error.kind())), (status, refusal), "{name}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_ended_request_never_changes_and_silence_never_approves(steps in prop::collection::vec((0..10_usize, 0..60_i64), 1..8)) {
            let mut request = pending();
            let mut now = 0;
            for (event, wait) in steps {
                now += wait;
                let before = request.clone();
                let _ = step(&mut request, &events()[event], Micros(now));
                prop_assert!(before.status() == Pending || before == request);
                prop_assert!(before == request || request.status() != Approved || (event < 3 && now < 100));
            }
        }
    }
}
