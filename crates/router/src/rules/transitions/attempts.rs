//! News of a call's attempt, from its agent or from the directory.

use reach_json::clip;
use reach_proto::{
    Code, Error,
    ids::AttemptId,
    internal::Declined,
    time::Micros,
    v1::{CallState, Delivery, Failure},
};

use super::{delivery, emitting, ending, entry_requests, receiving, replies, retries, rows, suspending, turns};
use crate::rules::{
    AgentId, Lending, Outcome, Report,
    call::{Attempt, AttemptNews, AttemptStage, Call, Departure, Phase},
    context::Context,
};

/// The most of a handler's error that is kept.
const MAX_MESSAGE_BYTES: usize = 16 << 10;
/// How long an agent that is back after a restart of the hub has to hand in what it holds.
const HAND_IN_TIME: Micros = Micros::from_millis(1000);

pub fn take_news(context: &mut Context, call: &mut Call, agent: &AgentId, id: &AttemptId, news: AttemptNews) {
    let Some(attempt) = call.attempt.as_mut().filter(|attempt| attempt.id == *id) else {
        let is_same_process = context.directory.entry(agent).is_some_and(|entry| entry.epoch == call.record.epoch);
        let runs_on_another_router =
            call.record.state == CallState::Running && call.record.attempt_id == *id && is_same_process;
        match news {
            AttemptNews::Reported(Report::Entry(_) | Report::Output(_)) if runs_on_another_router => {
                context.agents.ask_to_reconnect(agent, &mut context.out);
            }
            _ if runs_on_another_router => context.agents.ask_for_result_again(agent, id, &mut context.out),
            AttemptNews::Reported(Report::Output(items)) => {
                emitting::take_late_usage(context, call, id, items);
            }
            _ => context.agents.release(agent, id, &mut context.out),
        }
        return;
    };
    attempt.silent_since = context.now;
    match news {
        AttemptNews::AgentLost(departure) => retries::agent_lost(context, call, departure),
        AttemptNews::AgentMoved => rows::read(context, call),
        AttemptNews::Reattached => {
            attempt.grace_until = attempt.grace_until.min(context.now + HAND_IN_TIME);
            // If the handler still waits, the agent says so again.
            attempt.lending = Lending::None;
            move_to_present_stream(context, call);
        }
        AttemptNews::Reported(report) => {
            let is_decline = matches!(report, Report::Returned(Outcome::Declined(_)));
            if let Report::Lending(lending) = report {
                attempt.lending = lending;
            }
            if !is_decline && attempt.stage != AttemptStage::Started {
                attempt.stage = AttemptStage::Started;
                replies::announce(context, call, || replies::started_event(call));
                turns::attempt_started(context, call);
            }
            match report {
                Report::Started | Report::Lending(_) => {}
                Report::Entry(request) => entry_requests::take_request(context, call, request),
                Report::Progress(progress) => emitting::take_progress(context, call, &progress),
                Report::Output(items) => emitting::take_output(call, id, items),
                Report::BadOutput(error) => ending::fail(context, call, error),
                Report::Skipped(entry_id) => entry_was_skipped(context, call, &entry_id),
                Report::Returned(outcome) => handler_returned(context, call, agent, outcome),
            }
        }
    }
}

/// Takes over an attempt that another router claimed, or an earlier process of this one. Its agent may be working on it.
pub fn adopt(context: &mut Context, call: &mut Call) {
    let agent = call.key.agent(&call.record.agent_id);
    let id = call.record.attempt_id.clone();
    let entry = context.directory.live_entry(&agent).filter(|entry| entry.epoch == call.record.epoch);
    let is_agent_alive = entry.is_some();
    let grace_until = entry.map_or(Micros::ZERO, |entry| context.now + Micros::from_millis(entry.heartbeat_timeout_ms));
    if is_agent_alive {
        context.agents.occupy(&agent, &id, call, &context.directory);
    }
    let has_shut_down = context.directory.has_shut_down(&agent, call.record.epoch);
    call.attempt = Some(Attempt { grace_until, ..Attempt::new(agent, &call.record, AttemptStage::Sent, context.now) });
    call.phase = Phase::Working;
    if is_agent_alive {
        move_to_present_stream(context, call);
    } else {
        retries::agent_lost(context, call, if has_shut_down { Departure::Graceful } else { Departure::Sudden });
    }
}

/// If the agent has a newer stream to this router, writes the row for that one. This fences off the router that had it.
fn move_to_present_stream(context: &mut Context, call: &mut Call) {
    let Some(attempt) = &call.attempt else { return };
    let agent = context.agents.get(&attempt.agent).filter(|agent| agent.epoch == call.record.epoch);
    let newer_connection =
        agent.and_then(|agent| agent.connection()).filter(|connection| *connection > call.record.connection);
    let (Some(agent), Some(connection)) = (agent, newer_connection) else {
        delivery::deliver(context, call);
        return;
    };
    let agent_has_it = agent.slots.get(&attempt.id).is_some_and(|slot| slot.was_given);
    // If the agent does not number its streams, this `hello` may be an old one that does not list its newer work.
    let may_have_started = attempt.stage != AttemptStage::Claimed && !agent.numbers_its_streams;
    let may_have_acted_once = may_have_started && call.record.delivery == Delivery::AtMostOnce;
    // A rate has allowed the start for then, and not for now.
    let is_late_for_rate = || !may_have_acted_once && matches!(turns::rate_turn(context, call), Ok(Some(_)));
    if !agent_has_it && (agent.is_overbooked() || is_late_for_rate()) {
        if may_have_acted_once {
            retries::agent_lost(context, call, Departure::Sudden);
        } else {
            retries::undo_attempt(context, call);
        }
        return;
    }
    call.record.connection = connection;
    rows::store(context, call);
}

/// The handler has gone another way than before, because its code has changed or because it is not deterministic.
fn entry_was_skipped(context: &Context, call: &mut Call, entry_id: &str) {
    // Otherwise a failing handler whose steps have new names in each attempt would be retried for ever.
    let earlier_retries = call.attempt.as_ref().map_or(0, |attempt| attempt.earlier_retries);
    call.record.retries = call.record.retries.max(earlier_retries);
    receiving::put_back_if_unseen(context, call, entry_id);
}

fn handler_returned(context: &mut Context, call: &mut Call, agent: &AgentId, outcome: Outcome) {
    let skill = &call.record.skill;
    let requests = call.attempt.as_ref().and_then(|attempt| attempt.requests.as_ref());
    let has_made_entry = requests.is_some_and(|requests| requests.has_made_entry);
    match outcome {
        Outcome::Result(result) => match check_result(context, agent, skill, &result) {
            Ok(()) => ending::succeed(context, call, result),
            Err(error) => ending::fail(context, call, error),
        },
        Outcome::Refused(error) => ending::fail(context, call, error),
        Outcome::Suspended(entry_ids) => suspending::suspend(context, call, &entry_ids),
        Outcome::Declined(reason) if has_made_entry => {
            let message = format!("it declined the call after it had begun its work: {reason}");
            ending::fail(context, call, handler_error(skill, &agent.name, &Failure { message, ..Failure::default() }));
        }
        Outcome::Declined(reason) => {
            let reason = clip(&reason, 500).into_owned();
            call.declined.push(Declined { skill: skill.clone(), agent: agent.name.to_string(), reason });
            retries::undo_attempt(context, call);
        }
        Outcome::Failed(failure) if failure.outcome_unknown && call.record.delivery == Delivery::AtMostOnce => {
            let cause = clip(&failure.message, MAX_MESSAGE_BYTES);
            let message = format!("`{skill}` runs at most once; find out whether the work was done: {cause}");
            ending::fail(context, call, Code::OutcomeUnknown.error(message));
        }
        Outcome::Failed(failure) => {
            let error = match failure.cause_code.as_str() {
                // This one is passed on unwrapped, so that every caller above knows not to fall back.
                "BUDGET_EXCEEDED" => budget_error(call, &failure),
                _ => handler_error(skill, &agent.name, &failure),
            };
            // A cause is the failure of a nested call, which has had its own retries.
            if failure.permanent || !failure.cause_code.is_empty() {
                ending::fail(context, call, error);
            } else if let Some(ms) = failure.retry_after_ms {
                retries::put_off(context, call, ms, error);
            } else {
                retries::handler_failed(context, call, error);
            }
        }
    }
}

fn check_result(context: &Context, agent: &AgentId, skill: &str, result: &str) -> Result<(), Error> {
    let Some(schema) = context.directory.skill_of(agent, skill).and_then(|own| own.output.as_ref()) else {
        return Ok(());
    };
    schema.validate(result).map_err(|violation| {
        let message = format!("the result of `{skill}` on `{}` does not fit its schema: {violation}", agent.name);
        Code::InvalidResult.error(message).with("field", violation.field)
    })
}

fn budget_error(call: &Call, failure: &Failure) -> Error {
    let refusal = call.output.over_budget.as_ref().or(call.output.last_budget_refusal.as_ref()).cloned();
    refusal.unwrap_or_else(|| Code::BudgetExceeded.error(clip(&failure.message, MAX_MESSAGE_BYTES)))
}

fn handler_error(skill: &str, agent: &str, failure: &Failure) -> Error {
    let message = clip(&failure.message, MAX_MESSAGE_BYTES);
    // This one is passed on unwrapped, or else every handler of a loop would add its own words.
    if failure.cause_code == "HOPS_EXCEEDED" {
        return Code::HopsExceeded.error(message);
    }
    let error = Code::HandlerFailed.error(format!("`{skill}` failed on `{agent}`: {message}")).with("reason", message);
    match failure.cause_code.as_str() {
        "" => error,
        code => error.with("cause_code", clip(code, 64)),
    }
}
