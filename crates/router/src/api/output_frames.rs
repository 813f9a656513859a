//! Checks what an agent's handlers have emitted and used.

use reach_host::{Limits, run_sized};
use reach_proto::{
    Code, Error, Json,
    ids::AttemptId,
    output::MAX_CHUNK_BYTES,
    usage::Amounts,
    v1::{self, output},
};

use crate::rules::{Content, OutputItem, Report};

const MAX_STEP_ID_BYTES: usize = 4 << 10;
const USAGE_LIMITS: reach_json::Limits = reach_json::Limits { bytes: 64 << 10, depth: 4 };

/// Adds a frame's output to its reports. Neighbours of one attempt share a report.
pub fn add_reports(frame_output: Vec<v1::Output>, limits: &Limits, reports: &mut Vec<(AttemptId, Report)>) {
    for v1::Output { attempt_id, number, step_id, content } in frame_output {
        let item = checked_content(content, &step_id, limits).map(|content| OutputItem { number, step_id, content });
        match (item, reports.last_mut()) {
            (Ok(item), Some((last, Report::Output(items)))) if **last == attempt_id => items.push(item),
            (Ok(item), _) => reports.push((attempt_id.into(), Report::Output(vec![item]))),
            (Err(error), _) => reports.push((attempt_id.into(), Report::BadOutput(error))),
        }
    }
}

fn checked_content(content: Option<output::Content>, step_id: &str, limits: &Limits) -> Result<Content, Error> {
    if step_id.len() > MAX_STEP_ID_BYTES {
        let message =
            format!("the names of the steps around a chunk are longer than {MAX_STEP_ID_BYTES} bytes together");
        return Err(Error::limit(message, "max_entry_id_bytes", MAX_STEP_ID_BYTES));
    }
    match content {
        Some(output::Content::Chunk(Json { text })) => {
            let text = if text.is_empty() { "null".to_owned() } else { text };
            let limits = reach_json::Limits { bytes: MAX_CHUNK_BYTES, ..limits.json() };
            run_sized(text.len(), || reach_json::check(&text, limits))
                .map_err(|invalid| Code::InvalidResult.unreadable("a chunk", "max_chunk_bytes", &invalid))?;
            Ok(Content::Chunk(text))
        }
        Some(output::Content::Usage(Json { text })) => {
            let is_json = reach_json::check(&text, USAGE_LIMITS).map_err(|invalid| invalid.to_string());
            let amounts = is_json.and_then(|()| Amounts::parse(&text));
            amounts
                .map(Content::Usage)
                .map_err(|fault| Code::InvalidResult.error(format!("the handler's usage {fault}")))
        }
        None => Err(Code::InvalidResult.error("the agent sent output with neither `chunk` nor `usage`")),
    }
}
