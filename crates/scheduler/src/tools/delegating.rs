//! The tools that make a call, wait for it, and cancel it.

use std::{pin::pin, time::Duration};

use reach_json::{Fingerprinter, object, quote};
use reach_proto::{
    Error, Json, json,
    v1::{self, CallResponse, CallState, RequestStatus},
};
use tokio::time::Instant;

use super::tool_use::{Outcome, ToolUse};

/// A stored call would wait for an agent for ever. This is the wait of a call whose caller stays.
const QUEUE_TIMEOUT_MS: i64 = 30_000;

impl ToolUse<'_> {
    pub(super) async fn delegate(&self, intent: String, to: String, payload: Option<Json>) -> Outcome {
        // Inside a handler it is a nested call, so that its parent's budget and labels cover it.
        let context = Some(self.request.parent_context.clone()).filter(|context| !context.is_empty());
        let parent = context.map(|context| v1::Parent { context, ..Default::default() });
        let mut call =
            v1::CallRequest { intent, to, payload, parent, idempotency_key: self.key(), ..Default::default() };
        if self.request.brief {
            call.idempotency_key = self.key_of_stored_call(&call).await?;
            call.wait = Some(false);
            call.reach = Some(v1::CallHeader { queue_timeout_ms: Some(QUEUE_TIMEOUT_MS), ..Default::default() });
        }
        self.outcome_of(self.router().call(self.caller.request(call)).await?.into_inner())
    }

    pub(super) async fn wait_for_result(&self, key: String, deadline: Instant) -> Outcome {
        let mut call = self.call_within(&key, Duration::ZERO).await?;
        let mut asked = pin!(self.until_caller_is_asked(call.trace_id.clone()));
        // The router answers each question sooner than the deadline.
        while !call.state().has_ended() && Instant::now() + Duration::from_millis(1) < deadline {
            tokio::select! {
                latest = self.call_within(&key, deadline.saturating_duration_since(Instant::now())) => call = latest?,
                // If the tracker cannot be watched, the answer only comes sooner than it had to.
                _ = &mut asked, if self.request.brief => break,
            }
        }
        self.outcome_of(call)
    }

    async fn call_within(&self, key: &str, wait: Duration) -> Result<CallResponse, Error> {
        let get = v1::GetCallRequest { idempotency_key: key.to_owned(), wait_ms: wait.as_millis() as i64 };
        Ok(self.router().get_call(self.caller.request(get)).await?.into_inner())
    }

    /// A model cannot answer a question of its own call while it waits for that call.
    async fn until_caller_is_asked(&self, trace_id: String) -> Result<(), Error> {
        let to = self.caller.name("")?.to_string();
        let watch = v1::WatchRequestsRequest { to, status: RequestStatus::Pending.into(), ..Default::default() };
        let mut changes = self.tracker().watch_requests(self.caller.request(watch)).await?.into_inner();
        let is_question =
            |request: &v1::Request| request.trace_id == trace_id && request.status() == RequestStatus::Pending;
        while let Some(change) = changes.message().await? {
            if change.requests.iter().any(is_question) {
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn cancel_call(&self, key: String) -> Outcome {
        // A cancel of an unknown key would take that key, and tell the model that its work has stopped.
        self.call_within(&key, Duration::ZERO).await?;
        let cancel = v1::CancelCallRequest { idempotency_key: key };
        let call = self.router().cancel_call(self.caller.request(cancel)).await?.into_inner();
        let state = json::choice("reach.v1.CallState", call.state);
        Ok(object([("state", &*quote(&state)), ("call_id", &quote(&call.idempotency_key))]))
    }

    /// A host that has given up may send the same work again. The key starts with a fingerprint of the work, by which
    /// an open call for it is found, whichever gateway or process the host has come through.
    async fn key_of_stored_call(&self, call: &v1::CallRequest) -> Result<String, Error> {
        let from = self.caller.name("")?.to_string();
        let work = Fingerprinter::default().text(&from).text(&call.intent).text(&call.to);
        let prefix = format!("delegate-{}-", &work.json(Json::given(&call.payload).unwrap_or("{}")).hex()[..16]);
        for state in [CallState::Waiting, CallState::Running, CallState::Suspended] {
            let list =
                v1::ListCallsRequest { from: from.clone(), state: state.into(), page_size: 1000, ..Default::default() };
            let calls = self.router().list_calls(self.caller.request(list)).await?.into_inner().calls;
            if let Some(open) = calls.into_iter().find(|call| call.idempotency_key.starts_with(&prefix)) {
                return Ok(open.idempotency_key);
            }
        }
        let own = Some(self.key()).filter(|key| !key.is_empty()).unwrap_or_else(reach_proto::trace::new_trace_id);
        Ok(format!("{prefix}{}", &Fingerprinter::default().text(own).hex()[..16]))
    }

    fn outcome_of(&self, call: CallResponse) -> Outcome {
        if call.state().has_ended() {
            return Ok(call.into_result()?.result.map_or_else(|| "null".to_owned(), |result| result.text));
        }
        let key = self.open_call.get_or_init(|| call.idempotency_key);
        let next = "The work goes on. Use wait_for_result with this call_id, or cancel_call to stop it.";
        let mut fields = vec![("state", quote("running")), ("call_id", quote(key)), ("next", quote(next))];
        if !call.reason.is_empty() {
            fields.push(("reason", quote(&call.reason)));
        }
        Ok(object(fields.iter().map(|(name, value)| (*name, value.as_str()))))
    }
}
