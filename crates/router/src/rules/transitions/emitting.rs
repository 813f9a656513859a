//! What a handler emits, uses and reports. Output commits with the call's next write, and is then acknowledged.

use reach_json::clip;
use reach_proto::{
    ids::AttemptId,
    v1::{OutputAck, Progress, call_event::Event},
};

use super::{journal_rows, replies};
use crate::rules::{Content, OutputChange, OutputItem, ToAgent, call::Call, context::Context};

/// The most of a report's note, and of its data, that the call's record keeps.
const KEPT_REPORT_BYTES: usize = 1 << 10;

pub fn take_output(call: &mut Call, attempt_id: &AttemptId, items: Vec<OutputItem>) {
    note_in_row(call);
    call.output.unacknowledged = items.last().map(|item| (attempt_id.clone(), item.number));
    call.output.changes.extend(items.into_iter().map(|item| OutputChange::Item(attempt_id.clone(), item)));
}

/// A handler that was cancelled or replaced works on until it notices. What it uses until then is still spent.
pub fn take_late_usage(context: &mut Context, call: &mut Call, attempt_id: &AttemptId, mut items: Vec<OutputItem>) {
    items.retain(|item| matches!(item.content, Content::Usage(_)));
    let is_open_here = call.phase.is_open_here();
    if items.is_empty() || !(is_open_here || call.record.may_have_tally()) {
        return;
    }
    call.output.changes.extend(items.into_iter().map(|item| OutputChange::LateUsage(attempt_id.clone(), item)));
    if is_open_here {
        note_in_row(call);
    } else {
        journal_rows::store_without_row(context, call);
    }
}

fn note_in_row(call: &mut Call) {
    call.is_row_changed |= !std::mem::replace(&mut call.record.journal_summary().has_output, true);
}

pub fn acknowledge(context: &mut Context, call: &mut Call) {
    let Some((attempt_id, number)) = call.output.unacknowledged.take() else { return };
    if let Some(attempt) = call.attempt.as_ref().filter(|attempt| attempt.id == attempt_id) {
        let ack = OutputAck { attempt_id: attempt_id.to_string(), number };
        context.agents.send(&attempt.agent, ToAgent::AcknowledgeOutput(ack), &mut context.out);
    }
}

pub fn take_progress(context: &mut Context, call: &mut Call, progress: &Progress) {
    replies::announce(context, call, || Event::Progress(progress.clone()));
    let data = progress.data.as_ref().filter(|data| data.text.len() <= KEPT_REPORT_BYTES).cloned();
    let note = clip(&progress.note, KEPT_REPORT_BYTES).into_owned();
    call.record.progress = Some(Box::new(Progress { note, data }));
}
