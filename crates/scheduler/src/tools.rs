//! The team tools. The hub owns their definitions and their work, so that every SDK offers the same ones.

mod definitions;
mod delegating;
mod input;
mod tool_use;

pub use definitions::{DEFINITIONS, tool_names};
use reach_auth::Caller;
use reach_json::object;
use reach_proto::{
    Code, Error, Json, json,
    v1::{CallToolRequest, CallToolResponse},
};

use self::tool_use::ToolUse;
use crate::runtime::Scheduler;

/// What goes wrong in a tool is its answer. Only an outage is the RPC's error, so that clients send it again.
pub async fn call(scheduler: &Scheduler, caller: &Caller, request: CallToolRequest) -> Result<CallToolResponse, Error> {
    let tool_use = ToolUse { scheduler, caller, request: &request, open_call: Default::default() };
    let outcome = match tool_use.run().await {
        Err(error) if error.kind() == Code::Unavailable && error.detail("model").is_null() => return Err(error),
        outcome => outcome,
    };
    let answer = match &outcome {
        Ok(result) => result.clone(),
        Err(error) => object([("error", json::to_string(error).as_str())]),
    };
    // In JSON, an escape stands for the same text. So nothing that a user wrote can pass for the block of requests.
    let answer = answer.replace('<', "\\u003c");
    let pending = tool_use.pending_block().await;
    let text = format!("{answer}\n\n{pending}").trim_end().to_owned();
    let open_call = tool_use.open_call.into_inner().unwrap_or_default();
    Ok(CallToolResponse {
        result: outcome.as_ref().ok().map(Json::new),
        error: outcome.err(),
        pending,
        text,
        open_call,
    })
}
