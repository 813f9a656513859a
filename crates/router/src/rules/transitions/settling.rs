//! What is done for a call once its inputs have run out, so that many changes share one commit; and what follows that
//! commit.

use std::collections::HashMap;

use reach_proto::v1::call_event::Event;

use super::{emitting, entry_answers, journal_rows, receipts, replies, suspending};
use crate::rules::{
    Effect, EntryNumber, EntryOutcome, JournalAnswer,
    call::{Call, Phase},
    context::Context,
    journal::Journal,
};

pub fn settle(context: &mut Context, call: &mut Call) {
    if matches!(call.phase, Phase::Working) {
        suspending::review_waiting(context, call);
    }
    if call.only_waits() {
        call.is_row_changed |= call.subscribe_parents();
    }
    if !journal_rows::store_changes(context, call) {
        after_commit(context, call, None);
        tell_parents(context, call);
    }
}

pub fn journal_answered(context: &mut Context, call: &mut Call, answer: JournalAnswer) {
    call.is_using_journal_table = false;
    match answer {
        JournalAnswer::Written(receipt) => match receipts::take(context, call, receipt) {
            Some(error) => receipts::fail(context, call, error),
            None => after_commit(context, call, None),
        },
        JournalAnswer::Entries(entries) => call.journal = Some(Box::new(Journal::from_stored(entries))),
        JournalAnswer::Outcomes(outcomes) => after_commit(context, call, Some(outcomes)),
    }
}

/// Does all that has waited for the call's changes to be stored.
pub fn after_commit(context: &mut Context, call: &mut Call, read: Option<HashMap<EntryNumber, EntryOutcome>>) {
    if let Some(journal) = &mut call.journal {
        context.out.effects.extend(journal.after_commit.drain(..).map(Effect::ForEntry));
    }
    for waiter in call.waiters.take_awaiting_commit(call.record.was_stored()) {
        replies::answer(context, call, &waiter);
    }
    emitting::acknowledge(context, call);
    entry_answers::send_stored(context, call, read);
}

/// A parent is told that the call only waits once the call's row names it, since it may then be suspended.
fn tell_parents(context: &mut Context, call: &mut Call) {
    let only_waits = call.only_waits();
    for parent in call.waiters.parents_mut() {
        let only_waits = only_waits && call.record.subscribers.contains(&parent.subscriber);
        if std::mem::replace(&mut parent.was_told_only_waits, only_waits) != only_waits {
            replies::reply(context, &parent.waiter, Event::OnlyWaits(only_waits));
        }
    }
}
