//! Cancelling a call: for a user, for a run, or for the call's parent.

use reach_proto::Code;

use super::{
    ending,
    replies::{self, no_call},
};
use crate::rules::{
    CallRecord, Cancel, Keeping, Waiter,
    call::{Call, Phase},
    context::Context,
};

pub fn cancel(context: &mut Context, call: &mut Call, cancel: &Cancel, waiter: Waiter) {
    let record = &call.record;
    let is_shared = || record.run_id().is_none() || call.waiters.has_callers_besides(&cancel.by);
    match &call.phase {
        Phase::Free if cancel.existing_only => replies::refuse(context, &waiter, no_call(&call.key)),
        Phase::Free => {
            // The key is cancelled in advance, in case its call is still on its way.
            call.record = CallRecord {
                from: cancel.by.clone(),
                round: record.round,
                created_at: context.now,
                journal: record.journal.clone(),
                parent_journal: record.parent_journal.clone(),
                ..CallRecord::default()
            };
            end(context, call, cancel, waiter);
        }
        _ if cancel.own_only && !record.was_made_by(&cancel.by) => {
            let message = format!("the call is `{}`'s, and an agent may cancel only its own", record.from);
            replies::refuse(context, &waiter, Code::PermissionDenied.error(message));
        }
        Phase::Ended => replies::answer(context, call, &waiter),
        // A router that cannot be reached finds the cancel in the ledger.
        Phase::Remote(router) if context.peers.is_connected(router) => {
            replies::redirect(context, &waiter, router, None)
        }
        _ if !cancel.for_parent.is_empty() && record.parent_key != cancel.for_parent => {
            replies::answer(context, call, &waiter);
        }
        _ if cancel.unstarted_only => drop_if_unstarted(context, call, cancel, waiter),
        _ if cancel.unless_shared && is_shared() => {
            let error = Code::Cancelled.error("the run no longer waits for the call, which goes on for others");
            replies::refuse(context, &waiter, error);
        }
        _ => end(context, call, cancel, waiter),
    }
}

fn drop_if_unstarted(context: &mut Context, call: &mut Call, cancel: &Cancel, waiter: Waiter) {
    let record = &mut call.record;
    let has_other_parent = record.subscribers.iter().any(|subscriber| subscriber.parent_key != cancel.for_parent);
    let has_callers = match cancel.parent_has_ended {
        true => call.waiters.has_callers_besides_parent(&cancel.for_parent),
        false => call.waiters.has_callers(),
    };
    let is_wanted = has_callers || has_other_parent || record.keeping == Keeping::Always;
    if record.attempts > 0 || is_wanted {
        replies::answer(context, call, &waiter);
        return;
    }
    record.subscribers.clear();
    call.waiters.add(waiter);
    ending::give_up(context, call, no_call(&call.key));
}

fn end(context: &mut Context, call: &mut Call, cancel: &Cancel, waiter: Waiter) {
    call.waiters.add(waiter);
    if cancel.for_parent.is_empty() {
        let error = Code::Cancelled.error(format!("the call was cancelled: `{}` cancelled it", cancel.by));
        ending::fail(context, call, error.with("cancelled_by", cancel.by.as_str()));
    } else {
        ending::cancel(context, call, "its parent call was stopped");
    }
}
