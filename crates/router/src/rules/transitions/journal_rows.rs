//! Loading a call's journal, storing its changes, and letting it go.
//!
//! Entries commit with the call's row, under its version. A running call's entries may also be stored alone, if this
//! router wrote the row and nobody has written it since. So whoever writes the row has fenced off every other writer.

use reach_proto::v1::CallState;

use super::{rows, tallies};
use crate::rules::{
    Effect, EntryEffect, JournalAccess,
    call::{Call, Phase},
    context::Context,
};

/// Has the journal in memory. It gives false if that needs the database first.
pub fn load(context: &mut Context, call: &mut Call) -> bool {
    if call.journal.is_some() {
        return true;
    }
    if call.record.journal.is_none() {
        call.journal = Some(Box::default());
        return true;
    }
    if call.record.state == CallState::Running && call.record.router_id != context.router_id {
        // The router that had the call may still be storing entries.
        rows::store(context, call);
        return false;
    }
    if matches!(call.phase, Phase::Queued(_)) {
        // A free slot would otherwise start a write during the read.
        rows::stop_waiting(context, call);
        call.phase = Phase::BackingOff;
        context.timers.set(call, context.now);
    }
    access(context, call, JournalAccess::ReadEntries);
    false
}

/// Stores what has changed in the row or the journal. It gives false if nothing has.
pub fn store_changes(context: &mut Context, call: &mut Call) -> bool {
    if !call.has_unstored_changes() || !call.phase.is_open_here() {
        return false;
    }
    let may_leave_row =
        matches!(call.phase, Phase::Working) && !call.is_row_changed && call.record.router_id == context.router_id;
    if let Some(wake_at) = call.record.wake_at {
        rows::unload(context, call, wake_at);
    } else if may_leave_row {
        store_without_row(context, call);
    } else {
        rows::store(context, call);
    }
    true
}

/// Stores entries and output, under the version of the call's row.
pub fn store_without_row(context: &mut Context, call: &mut Call) {
    let entries = call.journal.as_mut().map(|journal| journal.take_unwritten()).unwrap_or_default();
    let tallies = tallies::take_access(call);
    access(context, call, JournalAccess::Write { row_version: call.version, entries, tallies });
}

pub fn access(context: &mut Context, call: &mut Call, access: JournalAccess) {
    call.is_using_journal_table = true;
    context.out.effects.push(Effect::Journal(call.key.clone(), call.record.journal_id().to_vec(), access));
}

/// Drops the journal from memory. Its nested calls go on.
pub fn close(context: &mut Context, call: &mut Call) {
    let Some(journal) = call.journal.take() else { return };
    let replaced = journal.after_commit.into_iter().filter(|effect| matches!(effect, EntryEffect::Leave(_)));
    let present = journal.followed.into_values().map(|following| EntryEffect::Leave(following.id));
    context.out.effects.extend(replaced.chain(present).map(Effect::ForEntry));
}

/// Parts a call from its journal, which is deleted unless a run keeps it.
pub fn discard(context: &mut Context, call: &mut Call) {
    close(context, call);
    call.discarded_journals.extend(call.record.may_have_tally().then(|| call.record.tally_id()));
    call.record.journal = None;
}
