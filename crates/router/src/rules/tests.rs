//! Drives the rules through random orders of submissions, results, timeouts, losses, cancels and crashes.

use std::collections::BTreeMap;

use clap::{Args, FromArgMatches};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use reach_json::Faults;
use reach_matching::Payload;
use reach_proto::{
    internal::Presence,
    time::millis,
    v1::{CallState, Delivery, call_event},
};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::*;
use crate::directory::Entry;

const DELIVERIES: [Delivery; 3] = [Delivery::AtLeastOnce, Delivery::Idempotent, Delivery::AtMostOnce];
const KEYS: usize = 6;
const CONCURRENCY: usize = 2;
const MAX_RETRIES: usize = 3;

#[derive(Clone, Debug)]
enum Move {
    Submit(usize),
    Cancel(usize),
    HangUp(usize),
    /// The database finishes one of the reads and writes that are under way.
    Commit(usize),
    /// An agent reads what has been sent to it.
    Hear(usize),
    Finish {
        agent: usize,
        which: usize,
        fails: bool,
    },
    Wait(i64),
    Cut(usize),
    Connect(usize),
    Kill(usize),
    /// The router dies. The writes that were under way do, or do not, commit.
    Crash(bool),
}

fn moves() -> impl Strategy<Value = Move> {
    prop_oneof![
        6 => (0..KEYS).prop_map(Move::Submit),
        1 => (0..KEYS).prop_map(Move::Cancel),
        1 => (0..20usize).prop_map(Move::HangUp),
        14 => (0..6usize).prop_map(Move::Commit),
        8 => (0..2usize).prop_map(Move::Hear),
        4 => (0..2usize, 0..3usize, any::<bool>()).prop_map(|(agent, which, fails)| Move::Finish { agent, which, fails }),
        5 => prop_oneof![0..3_000i64, 0..40_000i64].prop_map(Move::Wait),
        1 => (0..2usize).prop_map(Move::Cut),
        4 => (0..2usize).prop_map(Move::Connect),
        1 => (0..2usize).prop_map(Move::Kill),
        1 => any::<bool>().prop_map(Move::Crash),
    ]
}

/// One start of a handler.
struct Work {
    key: usize,
    agent: usize,
    /// Whether it failed, once it has returned.
    failed: Option<bool>,
    /// Its process has died.
    lost: bool,
    acknowledged: bool,
}

#[derive(Default)]
struct Process {
    epoch: i64,
    connection: i64,
    alive: bool,
    stream: Option<UnboundedReceiver<Down>>,
}

struct World {
    rules: Dispatcher,
    now: Micros,
    serial: u64,
    ledger: BTreeMap<Key, Row>,
    under_way: Vec<Effect>,
    processes: [Process; 2],
    /// By attempt id.
    work: BTreeMap<String, Work>,
    waiting: BTreeMap<u64, Key>,
    outcomes: BTreeMap<String, (CallState, Option<v1::Json>, Option<Error>)>,
}

fn team() -> Team {
    Team::stored("t")
}

fn key(number: usize) -> Key {
    Key { team: team(), text: number.to_string().into() }
}

fn agent_id(agent: usize) -> AgentId {
    (team(), Name::stored(&format!("agent-{agent}")))
}

fn new_rules(id: u64) -> Dispatcher {
    let defaults = Settings::augment_args(clap::Command::new("test")).get_matches_from(["test"]);
    Dispatcher::new(Arc::new(Settings::from_arg_matches(&defaults).unwrap()), format!("router{id}"))
}

fn returned(attempt_id: &str, fails: bool) -> (String, Report) {
    let outcome = match fails {
        true => Outcome::Failed(v1::Failure { message: attempt_id.into(), ..Default::default() }),
        false => Outcome::Result(format!("{attempt_id:?}")),
    };
    (attempt_id.to_owned(), Report::Returned(outcome))
}

impl World {
    fn new() -> Self {
        let mut world = Self {
            rules: new_rules(0),
            now: 1,
            serial: 0,
            ledger: BTreeMap::new(),
            under_way: Vec::new(),
            processes: Default::default(),
            work: BTreeMap::new(),
            waiting: BTreeMap::new(),
            outcomes: BTreeMap::new(),
        };
        (0..2).for_each(|agent| world.play(Move::Connect(agent)));
        world
    }

    fn tell(&mut self, event: Event) {
        self.rules.handle(event, self.now);
        for effect in std::mem::take(&mut self.rules.effects) {
            match effect {
                Effect::Reply(_, serial, event) => self.answered(serial, event.event.unwrap()),
                Effect::Send(link, down) => {
                    if let Down::Deliver(attempt) = &down {
                        let claimed = &self.ledger[&key(attempt.idempotency_key.parse().unwrap())].record;
                        assert_eq!((claimed.state(), &claimed.attempt_id), (CallState::Running, &attempt.attempt_id));
                    }
                    let _ = link.sender.send(down);
                }
                Effect::WithdrawGates(_) => {}
                access => self.under_way.push(access),
            }
        }
    }

    fn answered(&mut self, serial: u64, event: call_event::Event) {
        self.waiting.remove(&serial);
        if let call_event::Event::Response(response) = event {
            let stored = self.ledger[&key(response.idempotency_key.parse().unwrap())].record.state();
            assert_eq!(response.state(), stored, "an outcome was told before it was stored");
            let outcome = (stored, response.result, response.error);
            let first = self.outcomes.entry(response.idempotency_key).or_insert_with(|| outcome.clone());
            assert_eq!(*first, outcome, "a key has two outcomes");
        }
    }

    fn waiter(&mut self, key: &Key, wish: Wish) -> Waiter {
        self.serial += 1;
        self.waiting.insert(self.serial, key.clone());
        Waiter { outbox: Outbox::new().0, serial: self.serial, wish }
    }

    fn commit(&mut self, access: Effect) -> Event {
        match access {
            Effect::Write(key, row) if self.ledger.get(&key).map_or(0, |old| old.version) + 1 == row.version => {
                self.ledger.insert(key.clone(), *row);
                Event::Written(key)
            }
            Effect::Read(key) | Effect::Write(key, _) => {
                let row = self.ledger.get(&key).cloned().map(Box::new);
                Event::Found(key, row)
            }
            _ => panic!("no skill is gated"),
        }
    }

    fn publish_directory(&mut self) {
        let skill = |delivery: &Delivery| {
            let name = delivery.as_str_name().to_lowercase();
            let declared = v1::Skill { name, delivery: (*delivery).into(), ..Default::default() };
            Arc::new(reach_card::Skill::compile(declared, "", &mut Faults::default()))
        };
        let entry = |process: &Process| Entry {
            presence: if process.alive { Presence::Online } else { Presence::Offline },
            epoch: process.epoch,
            connection: process.connection,
            router_id: self.rules.router_id.clone(),
            concurrency: CONCURRENCY,
            heartbeat_timeout_ms: 15_000,
            skills: DELIVERIES.iter().map(skill).collect(),
        };
        let entries = (0..2).map(|agent| (agent_id(agent), entry(&self.processes[agent]))).collect();
        self.tell(Event::DirectoryChanged(Arc::new(Update { revision: 0, snapshot: true, entries })));
    }

    fn held(&self, agent: usize) -> impl Iterator<Item = (&String, &Work)> {
        self.work.iter().filter(move |(_, work)| work.agent == agent && !work.lost && !work.acknowledged)
    }

    fn running(&self, agent: usize) -> Vec<String> {
        self.held(agent).filter(|(_, work)| work.failed.is_none()).map(|(id, _)| id.clone()).collect()
    }

    fn report(&mut self, agent: usize, reports: Vec<(String, Report)>) {
        if let Process { connection, stream: Some(_), .. } = self.processes[agent] {
            self.tell(Event::Received { agent: agent_id(agent), connection, reports, bids: Vec::new(), drain: false });
        }
    }

    /// Holds a new start to the table of deliveries.
    fn start(&mut self, agent: usize, attempt: &v1::Attempt) {
        let key = attempt.idempotency_key.parse().unwrap();
        let earlier: Vec<_> = self.work.values().filter(|work| work.key == key).collect();
        assert!(earlier.len() <= MAX_RETRIES, "an attempt started with no retry left");
        match DELIVERIES[key % 3] {
            Delivery::AtMostOnce => assert!(earlier.is_empty(), "`at_most_once` ran twice"),
            Delivery::AtLeastOnce => {
                assert!(
                    earlier.iter().all(|work| work.lost || work.failed == Some(true)),
                    "`at_least_once` ran again for no reason"
                );
            }
            _ => {}
        }
        assert!(self.running(agent).len() < CONCURRENCY, "an agent got more than its concurrency");
        self.work
            .insert(attempt.attempt_id.clone(), Work { key, agent, failed: None, lost: false, acknowledged: false });
        self.report(agent, vec![(attempt.attempt_id.clone(), Report::Started)]);
    }

    fn connect(&mut self, agent: usize) {
        let (process, (sender, stream)) = (&mut self.processes[agent], unbounded_channel());
        process.epoch += i64::from(!process.alive);
        (process.alive, process.connection, process.stream) = (true, process.connection + 1, Some(stream));
        let link = Link { sender, connection: process.connection, epoch: process.epoch, draining: false };
        self.publish_directory();
        let is_open = |record: &Record| {
            record.state() == CallState::Running && *record.agent_id == *agent_id(agent).1 && record.epoch == link.epoch
        };
        let open = self.ledger.iter().filter(|(_, row)| is_open(&row.record));
        let open = open.map(|(key, row)| (row.record.attempt_id.clone(), key.clone())).collect();
        let held = self.held(agent).map(|(id, _)| id.clone()).collect();
        self.tell(Event::Attached { agent: agent_id(agent), link, held, open });
        let results = self.held(agent).filter_map(|(id, work)| Some(returned(id, work.failed?))).collect();
        self.report(agent, results);
    }

    fn play(&mut self, next: Move) {
        match next {
            Move::Submit(number) => {
                let choice = Choice {
                    skill: DELIVERIES[number % 3].as_str_name().to_lowercase(),
                    route: None,
                    agent: String::new(),
                };
                let submission = Submission {
                    record: Record { fingerprint: vec![1], hops: 8, ..Record::default() },
                    payload: Payload::new("{}"),
                    choices: Ok([choice].into()),
                    pool: false,
                    parent: None,
                    derived_key: false,
                    private_key: false,
                    waiter: self.waiter(&key(number), Wish::Outcome),
                };
                self.tell(Event::Submitted(key(number), Box::new(submission)));
            }
            Move::Cancel(number) => {
                let waiter = self.waiter(&key(number), Wish::Cancel { by: "lead".into(), own_only: false });
                self.tell(Event::Asked(key(number), waiter));
            }
            Move::HangUp(which) => {
                if let Some((serial, key)) =
                    self.waiting.keys().nth(which).copied().and_then(|serial| self.waiting.remove_entry(&serial))
                {
                    self.tell(Event::HungUp(key, serial));
                }
            }
            Move::Commit(which) if !self.under_way.is_empty() => {
                let access = self.under_way.remove(which % self.under_way.len());
                let event = self.commit(access);
                self.tell(event);
            }
            Move::Hear(agent) => {
                while let Some(down) = self.processes[agent].stream.as_mut().and_then(|stream| stream.try_recv().ok()) {
                    match down {
                        Down::Deliver(attempt) => match self.work.get(&attempt.attempt_id) {
                            Some(work) => {
                                assert!(!work.acknowledged && !work.lost, "a finished attempt was delivered again")
                            }
                            None => self.start(agent, &attempt),
                        },
                        Down::Ack(id) => self.work.get_mut(&id).unwrap().acknowledged = true,
                        // A handler may ignore its cancel.
                        Down::Cancel(_) => {}
                        other => panic!("a sound stream got {other:?}"),
                    }
                }
            }
            Move::Finish { agent, which, fails } => {
                if let Some(id) = self.running(agent).get(which) {
                    self.work.get_mut(id).unwrap().failed = Some(fails);
                    self.report(agent, vec![returned(id, fails)]);
                }
            }
            Move::Wait(ms) => {
                self.now += millis(ms);
                self.tell(Event::TimePassed);
            }
            Move::Cut(agent) if self.processes[agent].stream.take().is_some() => {
                self.tell(Event::Detached { agent: agent_id(agent), connection: self.processes[agent].connection });
            }
            Move::Connect(agent) if self.processes[agent].stream.is_none() => self.connect(agent),
            Move::Kill(agent) => {
                self.play(Move::Cut(agent));
                self.processes[agent].alive = false;
                self.work
                    .values_mut()
                    .filter(|work| work.agent == agent && !work.acknowledged)
                    .for_each(|work| work.lost = true);
                self.publish_directory();
            }
            Move::Crash(commits) => {
                for access in std::mem::take(&mut self.under_way).into_iter().filter(|_| commits) {
                    self.commit(access);
                }
                self.serial += 1;
                (self.rules, self.waiting) = (new_rules(self.serial), BTreeMap::new());
                self.processes.iter_mut().for_each(|process| process.stream = None);
                self.publish_directory();
                let open = self.ledger.iter().filter(|(_, row)| row.record.expires_at.is_none());
                open.map(|(key, _)| key.clone())
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|key| self.tell(Event::Orphaned(key)));
            }
            Move::Commit(_) | Move::Cut(_) | Move::Connect(_) => {}
        }
    }

    /// Lets everything work as it should, for longer than any back-off.
    fn heal(&mut self) {
        for _ in 0..40 {
            for agent in 0..2 {
                [Move::Connect(agent), Move::Hear(agent), Move::Finish { agent, which: 0, fails: false }]
                    .into_iter()
                    .for_each(|next| self.play(next));
            }
            while !self.under_way.is_empty() {
                self.play(Move::Commit(0));
            }
            self.play(Move::Wait(500));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_key_has_one_outcome_attempts_follow_the_table_and_nothing_leaks(script in vec(moves(), 0..150)) {
        let mut world = World::new();
        script.into_iter().for_each(|next| world.play(next));
        world.heal();
        prop_assert!(world.waiting.is_empty(), "a caller was never answered");
        prop_assert!(world.ledger.values().all(|row| row.record.expires_at.is_some()), "a call never ended");

        (0..KEYS).for_each(|number| world.play(Move::Submit(number)));
        world.heal();
        prop_assert_eq!(world.outcomes.len(), KEYS);
        prop_assert!((0..2).all(|agent| world.held(agent).next().is_none()), "a result was never acknowledged");
        let rules = &mut world.rules;
        prop_assert!(rules.calls.is_empty() && rules.queue.is_empty() && rules.timers.is_empty(), "a call was never forgotten");
        prop_assert!(rules.slot_report(true).agents.iter().all(|agent| agent.in_use == 0), "a slot leaked");
    }
}
