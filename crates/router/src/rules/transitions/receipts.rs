//! What a call does with the news that its write brings of turns, budgets and limits on output.

use reach_proto::{Error, v1::CallState};

use super::{ending, rows, tallies, turns};
use crate::rules::{
    Receipt, TurnAnswer,
    call::{Call, Input},
    context::Context,
};

/// Brings the call in line with what was stored. Gives the error with which it has to end, if any.
pub fn take(context: &mut Context, call: &mut Call, receipt: Option<Box<Receipt>>) -> Option<Error> {
    let record_if_refused = call.record_if_refused.take();
    let receipt = *receipt?;
    for next in receipt.next_in_turn {
        context.out.queue_input(next, Input::Wake);
    }
    call.usage = receipt.usage.or(call.usage.take());
    // Sums only grow, so a budget that is spent stays so.
    call.output.over_budget = receipt.over_budget.or(call.output.over_budget.take());
    if let Some(waiting) = record_if_refused.filter(|_| receipt.is_claim_refused) {
        call.record = *waiting;
        call.stored_turns = rows::turns_of(&call.record);
        if call.record.rate_wait.is_some() {
            turns::announce_wait(context, call);
        }
    }
    match (receipt.turn, &mut call.record.turn) {
        (Some(TurnAnswer::Taken), Some(turn)) => turn.is_held = true,
        (Some(TurnAnswer::Deadlock), Some(turn)) => return Some(turn.deadlock()),
        _ => {}
    }
    let over_budget = call.output.over_budget.clone().filter(|_| tallies::is_before_new_work(call));
    over_budget.or(receipt.too_much_output).filter(|_| call.record.is_open())
}

/// Ends the call. An attempt that was only claimed does not count.
pub fn fail(context: &mut Context, call: &mut Call, error: Error) {
    let record = &call.record;
    let is_only_claimed = record.state == CallState::Running && tallies::is_before_new_work(call);
    if is_only_claimed {
        call.record.attempts -= 1;
        call.record.state = CallState::Waiting;
        if call.record.attempts == 0 {
            call.record.agent_id.clear();
        }
    }
    ending::fail(context, call, error);
}
