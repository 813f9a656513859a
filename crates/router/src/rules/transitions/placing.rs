//! Getting a call to a slot: its skill, its approvals, its wait, and its claim.

use reach_json::clip;
use reach_proto::{
    Code, Error,
    ids::AttemptId,
    time::Micros,
    v1::{CallState, call_event::Event},
};

use super::{
    approvals,
    candidates::{self, Candidate},
    ending, graph_calls, handover, journal_rows, replies, rows, tallies, turns,
};
use crate::rules::{
    AgentId, CallRecord, JournalSummary, Keeping,
    call::{Attempt, AttemptStage, Call, Phase},
    context::Context,
    parts::queue::QueuePlace,
};

/// A queued call is looked at ten times within its `queue_timeout_ms`, but within these bounds.
const SHORTEST_REVIEW_MS: i64 = 10;
const LONGEST_REVIEW_MS: i64 = 3000;
/// How long a stored call that fits no agent makes way for the rest of its backlog.
const UNSERVED_CALL_PAUSE: Micros = Micros::from_millis(30_000);

/// Moves a call on that has no slot: to an agent or a graph, to another router, to its approver, or into a queue or a backlog.
pub fn place(context: &mut Context, call: &mut Call) {
    rows::stop_waiting(context, call);
    while is_first_choice_declined(context, call) {
        call.choices.pop_front();
    }
    if call.choices.is_empty() {
        ending::give_up(context, call, declined_by_all(call));
        return;
    }
    let free = free_candidate(context, call);
    if free.is_none()
        && let Some(graph) = context.directory.catalogue(&call.key.team).graph(&call.record.skill).cloned()
    {
        graph_calls::start(context, call, &graph);
        return;
    }
    match turns::review_turn(context, call) {
        // It is placed again once its row is written.
        Ok(true) => return rows::store(context, call),
        Ok(false) => {}
        Err(error) => return ending::give_up(context, call, error),
    }
    let missing_approver = approvals::missing_approver(context, call);
    if missing_approver.is_none() && turns::waits_for_turn(&call.record) {
        turns::wait_for_turn(context, call);
        return;
    }
    if let Some(candidate) = free {
        give_to(context, call, &candidate);
        return;
    }
    if call.record.rate_wait.take().is_some() {
        // It must not hold up the others in the rate's queue while it waits for a slot.
        rows::store(context, call);
        return;
    }
    let candidates = candidates::for_call(context, call);
    if missing_approver.is_none()
        && let Some(remote) = candidates::best_if_all_remote(&candidates)
    {
        handover::hand_over(context, call, &remote.agent);
        return;
    }
    if let Err(overloaded) = count_as_waiting(context, call) {
        ending::give_up(context, call, overloaded);
        return;
    }
    let backlog = (call.record.keeping >= Keeping::WithoutTimeLimit).then(|| call.record.backlog(&call.key.team));
    let is_behind =
        !call.is_from_backlog && backlog.as_ref().is_some_and(|backlog| context.backlogs.is_behind(backlog));
    if is_behind && missing_approver.is_none() {
        join_backlog(context, call);
        return;
    }
    if call.record.keeping != Keeping::WhileWanted && !call.record.was_stored() {
        // It is placed again once its row is written.
        rows::store(context, call);
        return;
    }
    if let Some(approver) = missing_approver {
        approvals::open_gate(context, call, approver);
        return;
    }
    let mut place = context.queue.push(&call.key, &call.record, call.target(), context.now);
    place.unserved_since = candidates.is_empty().then_some(context.now);
    if let Some(backlog) = backlog {
        context.backlogs.enter_queue(&backlog, call.bytes());
        place.backlog = Some((backlog, call.bytes()));
    }
    replies::announce(context, call, || Event::Waiting(place.reason()));
    call.phase = Phase::Queued(place);
    review_wait(context, call);
}

/// Unloads a call until the older ones of its backlog have had their turn, or its `queue_timeout_ms` needs a look.
pub fn join_backlog(context: &mut Context, call: &mut Call) {
    let is_unserved = candidates::for_call(context, call).is_empty();
    let record = &mut call.record;
    record.is_in_backlog = true;
    record.unserved_since = is_unserved.then(|| record.unserved_since.unwrap_or(context.now));
    record.pause_clock(context.now);
    let wake_at = record.queue_timeout_ms().map_or(Micros::MAX, |ms| context.now + Micros::from_millis(ms));
    rows::unload(context, call, wake_at);
}

/// Counts a call against the limits on waiting calls. One that has had no attempt and has no row may be refused.
pub fn count_as_waiting(context: &Context, call: &mut Call) -> Result<(), Error> {
    let limits = &context.waiting_limits;
    let record = &call.record;
    let is_accepted = record.attempts > 0 || (record.keeping == Keeping::WithoutCaller && record.was_stored());
    let reservation = match record.keeping {
        // The backlogs bound how many of these are in memory.
        Keeping::WithoutTimeLimit | Keeping::Always => return Ok(()),
        _ if is_accepted => limits.count(&call.key.team, &record.skill, call.bytes()),
        _ => limits.reserve(&call.key.team, &record.skill, call.bytes())?,
    };
    call.reservation = Some(reservation);
    Ok(())
}

/// Makes the call's first choice its skill. Gives that skill's least loaded free agent, if the call needs no approval.
pub fn free_candidate(context: &Context, call: &mut Call) -> Option<Candidate> {
    if let Some(choice) = call.choices.front() {
        call.record.skill = choice.skill.clone();
        call.record.route = choice.route.clone().map(Box::new);
    }
    if approvals::missing_approver(context, call).is_some() {
        return None;
    }
    candidates::for_call(context, call)
        .into_iter()
        .filter(|candidate| candidate.capacity.has_slot(&call.record.parent_agent))
        .min_by_key(|candidate| (call.was_sent_here && candidate.is_remote, candidate.load))
}

pub fn give_to(context: &mut Context, call: &mut Call, candidate: &Candidate) {
    if candidate.is_remote {
        handover::hand_over(context, call, &candidate.agent);
    } else {
        claim(context, call, &candidate.agent);
    }
}

/// A slot has come free for a queued call.
pub fn take_from_queue(context: &mut Context, call: &mut Call, candidate: &Candidate) {
    let has_become_gated = approvals::missing_approver(context, call).is_some();
    let has_become_limited =
        call.record.turn.is_none() && candidates::terms(context, call).is_some_and(|terms| terms.concurrency.is_some());
    if has_become_gated || has_become_limited {
        place(context, call);
    } else {
        give_to(context, call, candidate);
    }
}

/// Looks for another way for a queued call, and ends its wait once nobody could serve it for `queue_timeout_ms`.
pub fn review_wait(context: &mut Context, call: &mut Call) {
    let candidates = candidates::for_call(context, call);
    if let Some(remote) = candidates::best_if_all_remote(&candidates) {
        handover::hand_over(context, call, &remote.agent);
        return;
    }
    let is_served = !candidates.is_empty();
    if !is_served && widen_choice(context, call) {
        place(context, call);
        return;
    }
    let Phase::Queued(place) = &mut call.phase else { return };
    let was_served = place.unserved_since.is_none();
    place.unserved_since = if is_served { None } else { place.unserved_since.or(Some(context.now)) };
    let reason = place.reason();
    let give_up_at = time_to_give_up(context, place.unserved_since, &call.record);
    if give_up_at <= context.now {
        ending::give_up(context, call, no_agent(call));
        return;
    }
    let waits_without_limit = call.record.queue_timeout_ms().is_none();
    if !is_served && waits_without_limit && holds_up_backlog(context, place) {
        call.is_from_backlog = false;
        call.record.pause_clock(context.now);
        rows::unload(context, call, context.now + UNSERVED_CALL_PAUSE);
        return;
    }
    if is_served != was_served {
        replies::announce(context, call, || Event::Waiting(reason.clone()));
    }
    let timeout_ms = call.record.queue_timeout_ms().unwrap_or(i64::MAX);
    let review_at = context.now + Micros::from_millis((timeout_ms / 10).clamp(SHORTEST_REVIEW_MS, LONGEST_REVIEW_MS));
    context.timers.set(call, review_at.min(give_up_at));
}

/// Whether rows that an agent here could serve are waiting behind a queued call.
fn holds_up_backlog(context: &Context, place: &QueuePlace) -> bool {
    let Some((backlog, _)) = &place.backlog else { return false };
    context.backlogs.has_rows(backlog) && candidates::has_local_agent(context, backlog)
}

/// When a call's `queue_timeout_ms` is over. The time in which no agent could have joined does not count.
pub fn time_to_give_up(context: &Context, unserved_since: Option<Micros>, record: &CallRecord) -> Micros {
    match (unserved_since, context.outages.joinable_since(), record.queue_timeout_ms()) {
        (Some(unserved), Some(joinable), Some(ms)) => unserved.max(joinable) + Micros::from_millis(ms),
        _ => Micros::MAX,
    }
}

/// Drops something that keeps agents from a call that nobody can take. Says whether there was anything to drop.
fn widen_choice(context: &Context, call: &mut Call) -> bool {
    if call.avoided.take().is_some() || is_first_choice_declined(context, call) {
        return true;
    }
    let best_bidder_has_left = call.choices.len() > 1 && call.target() != call.record.to;
    if best_bidder_has_left {
        call.choices.pop_front();
    }
    best_bidder_has_left
}

/// Whether somebody has declined the call's first choice, and nobody else is there to take it.
fn is_first_choice_declined(context: &Context, call: &mut Call) -> bool {
    let Some(choice) = call.choices.front() else { return false };
    call.record.skill.clone_from(&choice.skill);
    let was_declined = call.declined.iter().any(|declined| declined.skill == choice.skill);
    was_declined && candidates::for_call(context, call).is_empty()
}

/// Takes one of an agent's slots, and stores the attempt. It is delivered once the row is written.
fn claim(context: &mut Context, call: &mut Call, agent: &AgentId) {
    rows::stop_waiting(context, call);
    let is_of_another_skill =
        |journal: &JournalSummary| !journal.skill.is_empty() && journal.skill != call.record.skill;
    if call.record.journal.as_ref().is_some_and(is_of_another_skill) {
        // Its steps may have the same names, and mean something else.
        journal_rows::discard(context, call);
    }
    let rate_turn = match turns::rate_turn(context, call) {
        Ok(rate_turn) => rate_turn,
        Err(error) => return ending::give_up(context, call, error),
    };
    if let Some(turn) = &rate_turn {
        call.record_if_refused = Some(Box::new(turns::waiting_for_rate(context, call, turn)));
    }
    let attempt_id: AttemptId = context.new_id();
    let terms = candidates::terms(context, call);
    let declared = context.directory.skill_of(agent, &call.record.skill).map(|skill| &skill.declared);
    let entry = context.directory.entry(agent);

    let record = &mut call.record;
    record.timeout_ms = record.timeout_ms.or(declared.and_then(|skill| skill.timeout_ms));
    record.max_duration_ms = record.max_duration_ms.or(declared.and_then(|skill| skill.max_duration_ms));
    record.deadline = record.deadline.or(Some(context.now + Micros::from_millis(record.max_duration_ms())));
    record.delivery = terms.map(|terms| terms.delivery).unwrap_or_default();
    record.state = CallState::Running;
    record.epoch = entry.map(|entry| entry.epoch).unwrap_or_default();
    record.connection = entry.map(|entry| entry.connection).unwrap_or_default();
    record.attempt_id = attempt_id.clone();
    record.agent_id = agent.name.to_string();
    record.attempts += 1;
    record.rate_wait = None;
    if record.try_id.is_empty() {
        record.try_id = attempt_id.clone();
    }

    context.agents.occupy(agent, &attempt_id, call, &context.directory);
    call.avoided = None;
    call.is_from_backlog = false;
    let rate_start = rate_turn.map(|turn| Box::new((turn, context.now)));
    call.attempt =
        Some(Attempt { rate_start, ..Attempt::new(agent.clone(), &call.record, AttemptStage::Claimed, context.now) });
    tallies::note_claim(call);
    rows::store(context, call);
}

fn declined_by_all(call: &Call) -> Error {
    let reasons: Vec<_> =
        call.declined.iter().map(|declined| format!("`{}`: {}", declined.agent, declined.reason)).collect();
    let agents: Vec<_> = call.declined.iter().map(|declined| &*declined.agent).collect();
    let message = format!("every agent that fits declined the call; {}", clip(&reasons.join("; "), 2000));
    Code::NoRoute.error(message).with("declined", agents)
}

pub fn no_agent(call: &Call) -> Error {
    let skill = call.record.skill.as_str();
    let ms = call.record.queue_timeout_ms().unwrap_or_default();
    let message =
        format!("no agent could take `{skill}` for {ms} ms: each is offline, draining, or stuck in cancelled handlers");
    Code::AgentUnreachable.error(message).with("skill", skill).with("queue_timeout_ms", ms)
}
