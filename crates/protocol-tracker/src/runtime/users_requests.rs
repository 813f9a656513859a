//! Making and answering the requests of members.

use reach_auth::Caller;
use reach_card::AnswerSchema;
use reach_host::run_heavy;
use reach_json::Faults;
use reach_proto::{
    Code, Error, Json,
    context::attempt_owner,
    internal::AttemptContext,
    names::{LEAD, Name},
    trace::TraceParent,
    v1::{CreateRequestRequest, Decision, Request, RequestStatus, RespondRequest},
};

use super::Tracker;
use crate::{
    rules::{self, Event, wording},
    store::{Change, RequestKey},
};

/// The types of request that the hub treats in a way of their own when they are made.
#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Shutdown,
    Plan,
    Other,
}

impl Protocol {
    fn of(request_type: &str) -> Self {
        match request_type.to_ascii_lowercase().as_str() {
            "shutdown" => Self::Shutdown,
            "plan" => Self::Plan,
            _ => Self::Other,
        }
    }
}

impl Tracker {
    pub async fn ask_as(
        &self,
        caller: &Caller,
        name: &Name,
        mut asked: CreateRequestRequest,
    ) -> Result<Request, Error> {
        let team = &caller.team;
        self.limits.key(&asked.idempotency_key)?;
        check_answer_schema(&asked).await?;
        let handler = match asked.parent_context.as_str() {
            "" => None,
            text => Some(AttemptContext::parse(text, "parent_context")?),
        };
        let payload = self.limits.value("the payload", &asked.payload)?;
        let protocol = Protocol::of(&asked.r#type);
        match protocol {
            Protocol::Shutdown => {
                if &**name != LEAD && !self.members.is_operator(caller, name).await? {
                    return Err(Code::PermissionDenied.error("only `lead` or an operator may ask for a shutdown"));
                }
                asked.r#type = "shutdown".into();
                asked.bound = true;
            }
            Protocol::Plan => {
                asked.payload = Some(Json::new(wording::plan(payload)?));
                asked.r#type = "plan".into();
            }
            Protocol::Other => {}
        }
        if !asked.revises.is_empty() && self.current(team, &asked.revises).await?.from != **name {
            return Err(Code::PermissionDenied.error("`revises` must name one of the caller's own requests"));
        }

        let parent = trace_parent(&asked, caller.trace.clone(), handler.as_ref());
        let key = std::mem::take(&mut asked.idempotency_key);
        let asked = CreateRequestRequest { from: name.to_string(), trace_id: parent.trace_id, ..asked };
        let mut new = self.new_request(team, asked, parent.span_id).await?;
        if !key.is_empty() {
            new.key = RequestKey::User(key);
        }
        new.owner = handler.map(|handler| attempt_owner(&handler.attempt_id));
        new.is_urgent = protocol == Protocol::Shutdown;
        if protocol == Protocol::Plan {
            let asker = self.members.one(team, name).await?;
            new.request.asker_epoch = if asker.presence().is_live() { asker.epoch } else { 0 };
        }
        let request = self.write(team, Change::Create(Box::new(new))).await?.into_request();
        self.up_to_date(team, request).await
    }

    pub async fn answer_as(&self, caller: &Caller, by: Name, answer: RespondRequest) -> Result<Request, Error> {
        let status = match answer.decision() {
            Decision::Approve => RequestStatus::Approved,
            Decision::Reject => RequestStatus::Rejected,
            Decision::Unspecified => return Err(Code::InvalidArgument.error("`decision` must be approve or reject")),
        };
        let payload = self.limits.value("the payload", &answer.payload)?.to_owned();
        self.limits.key(&answer.answer_id)?;
        // This also ends a request whose process has left, so that no successor under its name answers or gains by it.
        let request = self.current(&caller.team, &answer.req_id).await?;
        let addresses = caller.addresses(&by);
        let may_answer =
            request.status() == RequestStatus::Pending && addresses.iter().any(|name| **name == request.to);
        if may_answer && status == RequestStatus::Approved && request.answer_schema.is_some() {
            run_heavy(|| rules::check_approval(&request, &payload)).await?;
        }
        let event = Event::Responded { addresses, by, status, payload, answer_id: answer.answer_id };
        self.apply(&caller.team, &answer.req_id, event).await
    }
}

/// Checks a handler's `ask` as a member's request is checked, since the router passes it on unread.
pub(super) async fn prepare_handlers_ask(asked: &mut CreateRequestRequest) -> Result<(), Error> {
    check_answer_schema(asked).await?;
    match Protocol::of(&asked.r#type) {
        Protocol::Shutdown => {
            return Err(
                Code::InvalidArgument.error("`ask` cannot ask for a shutdown; use `request_shutdown` in a step")
            );
        }
        Protocol::Plan => {
            asked.payload = Some(Json::new(wording::plan(Json::given(&asked.payload).unwrap_or("{}"))?));
            asked.r#type = "plan".into();
        }
        Protocol::Other => {}
    }
    Ok(())
}

async fn check_answer_schema(asked: &CreateRequestRequest) -> Result<(), Error> {
    let Some(schema) = Json::given(&asked.answer_schema) else { return Ok(()) };
    let mut faults = Faults::default();
    run_heavy(|| AnswerSchema::check(schema, "answer_schema", &mut faults)).await;
    faults.or(()).map_err(|faults| Code::InvalidArgument.faults("the request", &faults))
}

/// The trace that a request joins, and the span that makes it: as the request says, or its handler, or its header.
/// Either may be empty.
fn trace_parent(
    asked: &CreateRequestRequest,
    header: Option<TraceParent>,
    handler: Option<&AttemptContext>,
) -> TraceParent {
    let trace_id = match handler {
        Some(handler) if asked.trace_id.is_empty() => &handler.trace_id,
        _ => &asked.trace_id,
    };
    if let Some(header) = header.filter(|header| trace_id.is_empty() || header.trace_id == *trace_id) {
        return header;
    }
    let handler = handler.filter(|handler| handler.trace_id == *trace_id);
    TraceParent {
        trace_id: trace_id.clone(),
        span_id: handler.map(|handler| handler.span_id.clone()).unwrap_or_default(),
    }
}
