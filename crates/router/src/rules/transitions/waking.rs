//! Taking an unloaded call up again. The write of its row decides which router gets it.

use reach_proto::v1::CallState;

use super::{
    candidates,
    ending::{self, UNLOADED_RE_READ},
    placing, rows,
};
use crate::rules::{call::Call, context::Context};

/// The call's `wake_at` has come.
pub fn wake(context: &mut Context, call: &mut Call) {
    if call.record.state == CallState::Suspended {
        call.record.end_suspension(context.now);
        rows::store(context, call);
    } else if !call.record.is_in_backlog {
        // Its back-off is over. Or it is a node's call that has waited at its gate for a run that has not come back, and
        // is loaded only to be given up.
        call.record.pending_approval = None;
        rows::store(context, call);
    } else if has_waited_too_long(context, call) {
        ending::give_up(context, call, placing::no_agent(call));
    } else {
        placing::join_backlog(context, call);
    }
}

fn has_waited_too_long(context: &Context, call: &mut Call) -> bool {
    let give_up_at = placing::time_to_give_up(context, call.record.unserved_since, &call.record);
    give_up_at <= context.now && candidates::for_call(context, call).is_empty()
}

pub fn leave_backlog(context: &mut Context, call: &mut Call) {
    call.is_from_backlog = true;
    call.record.resume_clock(context.now);
    rows::store(context, call);
}

/// Somebody here waits for the call, and another router may have taken it up without a word.
pub fn look_for_changes(context: &mut Context, call: &mut Call) {
    if context.peers.ids().next().is_some() {
        rows::read(context, call);
    } else {
        context.timers.set(call, context.now + UNLOADED_RE_READ);
    }
}
