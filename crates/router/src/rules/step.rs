//! A call's phases, and what moves it from one to the next.
//!
//! A call has at most one read or write under way, and its inputs wait meanwhile. So each rule sees a call that agrees
//! with its row, and nobody is told anything before it is stored. "Placed" stands for the choice in `placing::place`:
//! `Working` if a slot is free, else `Gated`, `Queued`, `Remote`, a backlog or a wait for a turn.
//! A move to `Working`, `BackingOff`, `Unloaded` or
//! `Ended` goes through `Writing`.
//!
//! | Phase                        | Input                               | Next phase                   | In             |
//! |------------------------------|-------------------------------------|------------------------------|----------------|
//! | `Unread`                     | any                                 | `Reading`, or claimed unread | `loading`      |
//! | `Reading`, `Writing`         | the database answers                | what the row says            | `loading`      |
//! | `Free`                       | `Submitted`                         | `Bidding`, or placed         | `callers`      |
//! | `Bidding`                    | the last `Bid`, or `Timer`          | placed                       | `bidding`      |
//! | `Gated`                      | approved                            | placed                       | `gate_answers` |
//! | `Gated`                      | rejected or expired                 | `Ended`                      | `gate_answers` |
//! | `Queued`                     | a slot is free                      | `Working` or `Remote`        | `placing`      |
//! | `Queued`                     | `Timer`, with no agent for too long | `Ended`, or `Free`           | `placing`      |
//! | `Working`                    | a result                            | `Ended`                      | `attempts`     |
//! | `Working`                    | an entry                            | `Working`                    | `entries`      |
//! | `Working`                    | a chunk, or usage                   | `Working`                    | `emitting`     |
//! | `Working`                    | its handler is unloaded             | `Unloaded`                   | `suspending`   |
//! | `Working`                    | a failure, a silence, a lost agent  | `BackingOff` or `Ended`      | `retries`      |
//! | `BackingOff`                 | `Timer`                             | placed, or `Ended`           | `retries`      |
//! | `Bidding`, `Gated`, `Queued` | the last caller hangs up            | `Free`, unless it is kept    | `callers`      |
//! | `Gated`, for a node          | its run hangs up                    | `Unloaded`                   | `callers`      |
//! | `Gated`, for a stored call   | its request is followed             | `Unloaded`                   | `gate_answers` |
//! | `Unloaded`, at its gate      | its run is back, or the answer      | `Gated`, by the same request | `callers`      |
//! | `Unloaded`, suspended        | `Wake`, or an entry ends            | `BackingOff`, then placed    | `waking`       |
//! | `Unloaded`, in a back-off    | `Wake`                              | `BackingOff`, then placed    | `waking`       |
//! | `Unloaded`, in a backlog     | `LeaveBacklog`                      | `BackingOff`, then placed    | `waking`       |
//! | `Unloaded`, for a turn       | `Wake`, once it is next             | `BackingOff`, then placed    | `turns`        |
//! | `Free`, for a saved graph    | `Submitted`                         | `Unloaded`                   | `graph_calls`  |
//! | `Unloaded`, for a graph      | its run has ended                   | `Ended`                      | `graph_calls`  |
//! | any open one                 | a cancel                            | `Ended`                      | `cancelling`   |
//! | `Ended`, for a nested call   | `Submitted` by a new try            | as from `Free`, if it failed | `callers`      |

use super::{
    Interest, Outcome, Report,
    call::{AttemptNews, Call, Input, Phase},
    context::Context,
    transitions::{
        attempts, bidding, callers, entries, entry_requests, gate_answers, journal_rows, loading, nested, placing,
        replies, retries, rows, waking,
    },
};

/// Applies one input to a call that is not waiting for the database.
pub fn step(context: &mut Context, call: &mut Call, input: Input) {
    if needs_journal(call, &input) && !journal_rows::load(context, call) {
        call.inputs.push_front(input);
        return;
    }
    match (&call.phase, input) {
        (Phase::Unread, input) => loading::first_input(context, call, input),
        (_, Input::RowChanged(version)) if version > call.version => rows::read(context, call),

        (Phase::Remote(router), Input::Submitted(_, waiter)) => replies::redirect(context, &waiter, router, None),
        (_, Input::Submitted(submission, waiter)) => callers::submitted(context, call, &submission, waiter),
        (_, Input::Asked(waiter)) => callers::asked(context, call, waiter),
        (_, Input::HungUp(waiter)) => callers::hung_up(context, call, waiter),

        (_, Input::Child(child)) => nested::admit_child(context, call, child),
        (_, Input::EntryChanged(follower, news)) => entry_requests::take_report(context, call, &follower, *news),

        (Phase::Bidding(_), Input::Bid(bid)) => bidding::take_bid(context, call, &bid),
        (Phase::Bidding(_), Input::Timer) => bidding::close(context, call),
        (Phase::Gated(gate), Input::GateChanged(news)) if gate.request_key == news.request_key => {
            gate_answers::gate_changed(context, call, *news);
        }
        (Phase::Queued(_), Input::Timer) => placing::review_wait(context, call),
        (_, Input::Attempt(agent, id, news)) => attempts::take_news(context, call, &agent, &id, news),
        (Phase::Working, Input::Timer) => {
            if call.journal.is_some() {
                entries::end_overdue(context, call);
                nested::review_held_calls(context, call);
            }
            retries::check_timeouts(context, call);
        }
        (Phase::BackingOff, Input::Timer) => retries::after_back_off(context, call),
        (Phase::Unloaded, Input::Wake) if call.record.is_due(context.now) => waking::wake(context, call),
        (Phase::Unloaded, Input::Wake) if call.record.awaited_turn().is_some() => rows::store(context, call),
        (Phase::Unloaded, Input::LeaveBacklog) if call.record.is_in_backlog => waking::leave_backlog(context, call),
        (Phase::Unloaded, Input::Timer) => waking::look_for_changes(context, call),

        // What is left is news of a phase that the call has left.
        (_, Input::Load | Input::RowChanged(_) | Input::Wake | Input::LeaveBacklog) => {}
        (_, Input::Timer | Input::Bid(_) | Input::GateChanged(..)) => {}
    }
}

fn needs_journal(call: &Call, input: &Input) -> bool {
    match input {
        Input::Attempt(
            _,
            id,
            AttemptNews::Reported(Report::Entry(_) | Report::Skipped(_) | Report::Returned(Outcome::Suspended(_))),
        ) => call.attempt.as_ref().is_some_and(|attempt| attempt.id == *id),
        Input::Child(child) => nested::is_of_present_attempt(call, &child.submission),
        Input::Asked(waiter) if matches!(waiter.interest, Interest::Tell(_)) => {
            call.phase.is_open_here() || matches!(call.phase, Phase::Ended)
        }
        _ => false,
    }
}
