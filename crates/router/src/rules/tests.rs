//! Drives two routers through random orders of submissions, approvals, bids, nested calls, steps, suspensions,
//! messages, turns, results, timeouts, losses, cancels, late news and crashes.

mod agents;
mod calls;
mod durable;
mod tracker;
mod turns;
mod world;

use std::sync::Arc;

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use self::{
    calls::{CALLS, TOP_LEVEL_CALLS},
    tracker::Verdict,
    world::World,
};
use super::*;

#[derive(Clone, Debug)]
enum Move {
    /// A key, and a router.
    Submit(usize, usize),
    /// One of an agent's handlers makes its nested call, on a router. It may have made the context up.
    Nest {
        agent: usize,
        which: usize,
        router: usize,
        forged: bool,
    },
    Cancel(usize, usize),
    /// The durable call is sent its one message, on a router.
    Message(usize),
    /// A router tells calls of the endings that are stored for them.
    Announce(usize),
    /// An agent's durable handler makes its next entry.
    Advance(usize),
    /// An agent unloads its durable handler.
    Suspend(usize),
    /// One of the routers' questions reaches the tracker, which says where that request stands.
    Ask(usize),
    /// The approver answers one of the pending requests.
    Answer(usize, Verdict),
    /// One of the stored withdrawals reaches the tracker.
    Withdraw(usize),
    HangUp(usize),
    /// The database finishes one of the reads and writes that are under way.
    Commit(usize),
    /// One of the callers that have been sent on arrives.
    Follow(usize),
    /// A router gets the other's notices and its report on slots.
    Relay(usize),
    /// A router catches up with the directory.
    ReadDirectory(usize),
    /// A router learns which other is alive.
    Renew(usize),
    /// A router reads the ledger for calls to adopt, and for unloaded ones that are due.
    Sweep(usize),
    /// A router's stream to the other breaks.
    Unlink(usize),
    /// An agent reads what has been sent to it. It answers offers with this bid, or declines them.
    Hear(usize, Option<u8>),
    Finish {
        agent: usize,
        which: usize,
        fails: bool,
    },
    Wait(i64),
    /// An agent gives up its stream. Its router does, or does not, notice.
    Cut(usize, bool),
    /// An agent, and a router.
    Connect(usize, usize),
    Kill(usize),
    /// A router is replaced. Its writes that were under way may still commit, or are lost.
    Crash(usize, bool),
}

fn moves() -> impl Strategy<Value = Move> {
    let two = || 0..2usize;
    let verdicts = vec![Verdict::Approve, Verdict::ApproveWithEdit, Verdict::Reject];
    prop_oneof![
        12 => (0..TOP_LEVEL_CALLS, two()).prop_map(|(key, router)| Move::Submit(key, router)),
        6 => (two(), two(), two(), prop::bool::weighted(0.2))
            .prop_map(|(agent, which, router, forged)| Move::Nest { agent, which, router, forged }),
        2 => two().prop_map(|router| Move::Submit(durable::DURABLE_CALL, router)),
        2 => two().prop_map(Move::Message),
        3 => two().prop_map(Move::Announce),
        10 => two().prop_map(Move::Advance),
        3 => two().prop_map(Move::Suspend),
        8 => (0..4usize).prop_map(Move::Ask),
        3 => (0..4usize, prop::sample::select(verdicts)).prop_map(|(which, verdict)| Move::Answer(which, verdict)),
        2 => (0..4usize).prop_map(Move::Withdraw),
        2 => (0..TOP_LEVEL_CALLS, two()).prop_map(|(key, router)| Move::Cancel(key, router)),
        3 => (0..6usize).prop_map(Move::HangUp),
        32 => (0..6usize).prop_map(Move::Commit),
        6 => (0..6usize).prop_map(Move::Follow),
        5 => two().prop_map(Move::Relay),
        3 => two().prop_map(Move::ReadDirectory),
        2 => two().prop_map(Move::Renew),
        2 => two().prop_map(Move::Sweep),
        1 => two().prop_map(Move::Unlink),
        14 => (two(), prop::option::weighted(0.8, any::<u8>())).prop_map(|(agent, bid)| Move::Hear(agent, bid)),
        4 => (two(), 0..3usize, any::<bool>()).prop_map(|(agent, which, fails)| Move::Finish { agent, which, fails }),
        5 => prop_oneof![0..3_000i64, 0..40_000i64].prop_map(Move::Wait),
        2 => (two(), any::<bool>()).prop_map(|(agent, noticed)| Move::Cut(agent, noticed)),
        6 => (two(), two()).prop_map(|(agent, router)| Move::Connect(agent, router)),
        1 => two().prop_map(Move::Kill),
        1 => (two(), any::<bool>()).prop_map(|(router, commits)| Move::Crash(router, commits)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 20_000, ..Default::default() })]

    #[test]
    fn a_key_has_one_outcome_attempts_follow_the_table_gates_hold_and_nothing_leaks(script in vec(moves(), 0..500)) {
        let mut world = World::new();
        script.into_iter().for_each(|next| world.play(next));
        world.finish_what_is_on_its_way();
        world.assert_no_request_outlives_its_call();
        world.heal();
        // The run of an unloaded call may never come back.
        world.play(Move::Wait(2 * world::APPROVAL_TIMEOUT_MS));
        world.heal();
        prop_assert!(world.callers.is_empty(), "a caller was never answered");
        prop_assert!(world.ledger.values().all(|row| !row.record.is_open()), "a call never ended");

        (0..TOP_LEVEL_CALLS).for_each(|number| world.play(Move::Submit(number, number % 2)));
        world.heal();
        prop_assert!((0..TOP_LEVEL_CALLS).all(|number| world.has_ended(number)), "a call never ended");
        prop_assert!((0..2).all(|agent| world.held(agent).next().is_none()), "a result was never acknowledged");
        prop_assert!(!world.turns.has_holders_or_waiters(), "a turn leaked");
        world.assert_attempts_without_a_result_were_withdrawn();
        for rules in &mut world.routers {
            let context = &rules.context;
            prop_assert!(rules.calls.is_empty() && context.queue.lengths().is_empty(), "a call was never forgotten");
            prop_assert!(context.timers.next().is_none(), "a timer outlived its call");
            prop_assert!(context.offers.is_empty(), "an offer was never forgotten");
            prop_assert!(context.waiting_limits.is_empty(), "room for waiting calls leaked");
            prop_assert!(rules.report_busy_slots().agents.iter().all(|agent| agent.in_use == 0), "a slot leaked");
        }
    }
}

#[test]
fn a_durable_handler_that_is_unloaded_at_every_wait_does_each_entry_once() {
    let mut world = World::new();
    world.play(Move::Submit(durable::DURABLE_CALL, 0));
    world.unloads_waiting_handlers = true;
    world.heal();
    world.heal();
    for id in durable::SCRIPT {
        assert_eq!(world.stored_entry(id).map(|entry| entry.record.state), Some(EntryState::Succeeded), "{id}");
    }
    let record = &world.ledger[&calls::key(durable::DURABLE_CALL)].record;
    assert_eq!((record.state, record.retries), (reach_proto::v1::CallState::Succeeded, 0));
    assert!(record.attempts >= 3, "it was not unloaded for its sleep and for its gated call");
}
