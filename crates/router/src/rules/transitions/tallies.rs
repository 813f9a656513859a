//! What a write of a call does with its tally and its ancestors'.

use reach_proto::v1::CallState;

use crate::rules::{
    OutputChange, OutputWrite, TallyAccess,
    call::{AttemptStage, Call},
};

/// Takes the output that is to commit with the next write. For most calls there is nothing to do.
pub fn take_access(call: &mut Call) -> Option<Box<TallyAccess>> {
    let checks_budgets = std::mem::take(&mut call.output.needs_budget_check) || is_before_new_work(call);
    let changes = std::mem::take(&mut call.output.changes);
    let record = &call.record;
    let output = (!changes.is_empty()).then(|| OutputWrite {
        tally_id: record.tally_id(),
        ancestors: record.ancestors.clone(),
        skill: record.skill.clone(),
        agent_id: record.agent_id.clone(),
        labels: record.labels.clone(),
        changes,
    });
    let access = TallyAccess {
        output,
        report_on: (record.state.has_ended() && record.may_have_tally()).then(|| record.tally_id()),
        budgets: if checks_budgets { record.budgets() } else { Vec::new() },
    };
    (!access.is_empty()).then(|| Box::new(access))
}

/// Whether a budget covers the call, and its next attempt would do all of its work anew. A durable handler may only
/// replay and return, so it is stopped at its next step instead.
pub fn is_before_new_work(call: &Call) -> bool {
    let record = &call.record;
    let has_no_handler = call.attempt.as_ref().is_none_or(|attempt| attempt.stage == AttemptStage::Claimed);
    let is_to_start = matches!(record.state, CallState::Waiting | CallState::Running) && has_no_handler;
    is_to_start && record.has_budget() && !record.is_durable()
}

/// Notes a change that matters only if the call has chunks.
pub fn note(call: &mut Call, change: impl FnOnce(&Call) -> OutputChange) {
    if call.record.has_output() {
        call.output.changes.push(change(call));
    }
}

/// The handler is to run again, so the chunks that it will emit again no longer stand.
pub fn note_rerun(call: &mut Call) {
    note(call, |call| OutputChange::Rerun { try_id: call.record.try_id.clone(), is_durable: call.record.is_durable() });
}

pub fn note_claim(call: &mut Call) {
    if call.record.journal_generation() > 0 {
        call.output.changes.push(OutputChange::SetClosed(false));
    }
    note_rerun(call);
}

/// A stream's last event is its `end`, whatever the nested calls that are left behind go on to emit.
pub fn note_ending(call: &mut Call) {
    if call.may_have_open_calls() || call.record.is_graph_call() {
        call.output.changes.push(OutputChange::SetClosed(true));
    }
}
