//! The model's protocol-tracker: the requests of gated calls, their answers and their withdrawal.

use std::collections::{BTreeMap, BTreeSet};

use reach_proto::{
    Code, Error, Json,
    context::attempt_owner,
    internal::{AskRequest, call_news::Kind as CallNews},
    v1::{self, CallState, RequestStatus},
};

use super::{
    calls::{EDITED_PAYLOAD, PAYLOAD},
    derived_keys::call_owner,
    *,
};

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Approve,
    ApproveWithEdit,
    Reject,
}

#[derive(Default)]
pub struct Tracker {
    requests: Vec<Asked>,
    /// What each router follows, by the call's key, and whether it does so for a stored call.
    pub followed: BTreeMap<(usize, CallKey), (AskRequest, bool)>,
    /// The stored calls that are to be told of a request's end, by that request's place.
    stored_followers: BTreeMap<usize, CallKey>,
    /// The questions of routers that have stopped following them, which are still on their way.
    pub abandoned: Vec<AskRequest>,
    /// The owners of the stored withdrawals that it has not got yet, and of those that it has.
    pub owed: Vec<String>,
    ended_owners: BTreeSet<String>,
}

struct Asked {
    key: String,
    /// A request that was withdrawn with its parent gives up its key.
    holds_key: bool,
    parent_owner: String,
    request: v1::Request,
}

impl Asked {
    fn owner(&self) -> &str {
        &self.key[..=self.key.rfind('/').unwrap()]
    }

    fn is_pending(&self) -> bool {
        self.request.status() == RequestStatus::Pending
    }
}

impl Tracker {
    fn ask(&mut self, ask: &AskRequest) -> Result<v1::Request, Error> {
        let made = ask.request.clone().unwrap();
        if let Some(known) = self.requests.iter().find(|known| known.holds_key && known.key == made.idempotency_key) {
            return Ok(known.request.clone());
        }
        let req_id = self.requests.len().to_string();
        let request = v1::Request {
            req_id,
            from: made.from,
            payload: made.payload,
            status: RequestStatus::Pending.into(),
            ..Default::default()
        };
        let asked =
            Asked { key: made.idempotency_key, holds_key: true, parent_owner: ask.parent_owner.clone(), request };
        if self.ended_owners.contains(asked.owner()) || self.ended_owners.contains(&asked.parent_owner) {
            return Err(Code::Cancelled.error("the work that asks has ended"));
        }
        Ok(self.requests.push_mut(asked).request.clone())
    }

    pub fn answer(&mut self, which: usize, verdict: Verdict) {
        let Some(asked) = self.requests.iter_mut().filter(|asked| asked.is_pending()).nth(which) else { return };
        let (status, payload) = match verdict {
            Verdict::Approve => (RequestStatus::Approved, r#"{"reason":"fine"}"#),
            Verdict::ApproveWithEdit => (RequestStatus::Approved, EDITED_PAYLOAD),
            Verdict::Reject => (RequestStatus::Rejected, "{}"),
        };
        asked.request.set_status(status);
        asked.request.response_payload = Some(Json::new(payload));
    }

    pub fn withdraw(&mut self, which: usize) {
        let Some(which) = which.checked_rem(self.owed.len()) else { return };
        let owner = self.owed.remove(which);
        for asked in self.requests.iter_mut().filter(|asked| asked.is_pending()) {
            if asked.owner() == owner || asked.parent_owner == owner {
                asked.request.set_status(RequestStatus::Cancelled);
                asked.holds_key = asked.parent_owner != owner;
            }
        }
        self.ended_owners.insert(owner);
    }

    /// The payload that a round of a call may run with, if it has an approval.
    pub fn approved_payload(&self, key: &str, round: i32) -> Option<&'static str> {
        let owner = call_owner(key, round);
        let is_approval = |asked: &&Asked| asked.owner() == owner && asked.request.status() == RequestStatus::Approved;
        let answer = &self.requests.iter().find(is_approval)?.request.response_payload;
        Some(if Json::given(answer) == Some(EDITED_PAYLOAD) { EDITED_PAYLOAD } else { PAYLOAD })
    }
}

impl World {
    pub fn ask(&mut self, which: usize) {
        let followed = self.tracker.followed.len();
        let Some(which) = which.checked_rem(followed + self.tracker.abandoned.len()) else { return };
        let Some((follower, ask)) = self.tracker.followed.iter().nth(which) else {
            let ask = self.tracker.abandoned.remove(which - followed);
            return drop(self.tracker.ask(&ask));
        };
        let (router, key) = follower.clone();
        let (ask, is_followed_for_call) = ask.clone();
        let request = self.tracker.ask(&ask);
        if is_followed_for_call {
            self.tracker.followed.remove(&(router, key.clone()));
            let pending = request.as_ref().ok().filter(|request| request.status() == RequestStatus::Pending);
            self.tracker.stored_followers.extend(pending.map(|request| (request.req_id.parse().unwrap(), key.clone())));
        }
        let news = GateNews { request_key: ask.request.unwrap().idempotency_key, request, is_followed_for_call };
        self.tell(router, Event::GateChanged(key, Box::new(news)));
    }

    /// Turns the ended requests of stored calls into news that is owed to them.
    pub fn collect_request_endings(&mut self) {
        let Tracker { requests, stored_followers, .. } = &mut self.tracker;
        for (place, key) in stored_followers.extract_if(.., |place, _| !requests[*place].is_pending()) {
            let news = CallNews::RequestEnded(requests[place].request.clone());
            self.owed_news.push((key, Interest::Tell(Arc::new(news))));
        }
    }

    pub fn assert_no_request_outlives_its_call(&self) {
        for (key, row) in &self.endings {
            let owner = call_owner(&key.text, row.record.round);
            let is_its_own = |asked: &Asked| asked.owner() == owner;
            let is_a_childs = |asked: &Asked| asked.parent_owner == owner && row.record.state != CallState::Succeeded;
            let mut pending = self.tracker.requests.iter().filter(|asked| asked.is_pending());
            assert!(!pending.any(|asked| is_its_own(asked) || is_a_childs(asked)), "a request outlived its call");
        }
    }

    pub fn assert_attempts_without_a_result_were_withdrawn(&self) {
        for attempt_id in self.work.keys() {
            if self.work[attempt_id].script.as_ref().is_some_and(|script| script.is_suspended) {
                continue;
            }
            let is_its_result =
                |row: &CallRow| row.record.state == CallState::Succeeded && row.record.attempt_id == *attempt_id;
            let has_result = self.endings.iter().any(|(_, row)| is_its_result(row));
            assert_eq!(self.tracker.ended_owners.contains(&attempt_owner(attempt_id)), !has_result, "{attempt_id}");
        }
    }
}
