//! Drives runs of random graphs through random orders of starts, results, failures, timeouts, cancels and restarts.

use std::{collections::BTreeMap, sync::Arc};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use reach_proto::{
    Code, Json,
    internal::{Order, OrderKind, ShapeAnswer},
    v1::{NodeState, RunEvent, call_event},
};
use serde_json::{Value, json};

use super::*;
use crate::{Job, Limits};

#[derive(Clone, Debug)]
enum Move {
    /// The router answers one of the open orders.
    Answer(usize, Option<Code>),
    Start(usize),
    Wait(i64),
    Cancel,
    Restart,
    Retry,
}

fn moves() -> impl Strategy<Value = Move> {
    let codes = vec![Code::HandlerFailed, Code::TimedOut, Code::AgentUnreachable, Code::OutcomeUnknown];
    prop_oneof![
        20 => (0..8usize, prop::option::weighted(0.2, prop::sample::select(codes))).prop_map(|(which, code)| Move::Answer(which, code)),
        8 => (0..8usize).prop_map(Move::Start),
        3 => (0..30_000i64).prop_map(Move::Wait),
        1 => Just(Move::Cancel),
        3 => Just(Move::Restart),
        3 => Just(Move::Retry),
    ]
}

/// Up to eight nodes, each with some of the earlier ones as its parents.
fn graphs() -> impl Strategy<Value = Value> {
    vec((any::<u8>(), any::<u8>(), 0..11u8), 1..8).prop_map(|nodes| {
        let node = |(index, (some, others, kind)): (usize, (u8, u8, u8))| {
            let parents: Vec<_> = (0..index)
                .filter(|parent| (some & others) >> parent & 1 == 1)
                .map(|parent| format!("n{parent}"))
                .collect();
            let mut node = match kind {
                0 => json!({"approval": {"to": "lead"}}),
                1 => json!({"intent": "work", "when": "false"}),
                2 => json!({"intent": "work", "fallback": {"intent": "spare"}}),
                3 => json!({"intent": "work", "for_each": "input.three", "fallback": {"intent": "spare"}}),
                5 => json!({"intent": "work", "for_each": "input.three", "tolerate": 1}),
                6 => json!({"approval": {"to": "lead", "on_reject": "continue"}}),
                4 => json!({"intent": "work", "for_each": "input.none"}),
                _ => json!({"intent": "work"}),
            };
            node["id"] = json!(format!("n{index}"));
            node["depends_on"] = json!(parents);
            node
        };
        let nodes: Vec<_> = nodes.into_iter().enumerate().map(node).collect();
        json!({"input": {"three": [1, 2, 3], "none": []}, "max_duration_ms": 60_000, "nodes": nodes})
    })
}

enum Waiting {
    Order(Box<Order>),
    Approval(usize),
}

struct World {
    document: String,
    run: Run,
    now: Micros,
    log: Vec<RunEvent>,
    outputs: Vec<(Job, Arc<str>)>,
    waiting: Vec<Waiting>,
    /// The router's ledger: how each key ended.
    ledger: BTreeMap<String, Option<Code>>,
}

/// The run that these events leave.
fn load(document: &str, log: &[RunEvent], outputs: &[(Job, Arc<str>)]) -> Run {
    let request = v1::CreateRunRequest { document: document.to_owned(), ..Default::default() };
    let graph = crate::read(request, &Limits::DEFAULT).unwrap().1;
    let mut history = History::new(graph.nodes.len());
    for event in log {
        history.apply(graph.ids.get(&event.node_id).copied(), event);
    }
    let summary = v1::Run { run_id: "run".into(), ..Default::default() };
    Run::new(&summary, graph, history, outputs.to_vec(), Limits::DEFAULT, Shapes::default())
}

impl World {
    fn new(graph: &Value) -> Self {
        let document = graph.to_string();
        let run = load(&document, &[], &[]);
        let mut world = Self {
            document,
            run,
            now: Micros::ZERO,
            log: Vec::new(),
            outputs: Vec::new(),
            waiting: Vec::new(),
            ledger: BTreeMap::new(),
        };
        world.play(Move::Restart);
        world
    }

    fn has_ended(&self) -> bool {
        self.run.history.state.has_ended()
    }

    fn state(&self, node: usize) -> NodeState {
        self.run.history.nodes[node].shown.state()
    }

    fn assert_may_work(&self, job: Job) {
        let mut parents = self.run.graph.nodes[job.node].parents.iter().map(|parent| self.state(*parent));
        assert!(
            parents.all(|state| matches!(state, NodeState::Succeeded | NodeState::Skipped)),
            "a node came before its parents"
        );
        assert!(self.outputs.iter().all(|(done, _)| *done != job), "what had succeeded was begun again");
    }

    fn apply_effects(&mut self) {
        while self.run.advance() {}
        for effect in std::mem::take(&mut self.run.effects) {
            match effect {
                Effect::Record(event, output) => {
                    assert_eq!(event.seq, self.log.len() as i64 + 1);
                    self.log.push(*event);
                    if let Some(output) = output {
                        self.outputs.push(output);
                    }
                }
                Effect::Order(order) => {
                    if order.kind() == OrderKind::Call {
                        self.assert_may_work(self.run.calls[&(order.id as u32)].job);
                    }
                    self.waiting.retain(|open| !matches!(open, Waiting::Order(open) if open.id == order.id));
                    self.waiting.push(Waiting::Order(order));
                }
                Effect::Ask(node, _) => {
                    self.assert_may_work(Job { node, item: None });
                    self.waiting.push(Waiting::Approval(node));
                }
                Effect::Withdraw(node) => {
                    self.waiting.retain(|open| !matches!(open, Waiting::Approval(open) if *open == node))
                }
                Effect::Report(_)
                | Effect::TaskReady
                | Effect::AddNodes(..)
                | Effect::Claim(..)
                | Effect::Output(_) => {}
            }
        }
        assert_eq!(self.has_ended(), self.waiting.is_empty(), "a run ends when, and only when, it waits for nothing");
    }

    fn answer(&mut self, which: usize, code: Option<Code>) -> Event {
        match self.waiting.remove(which) {
            Waiting::Approval(node) => {
                let status = if code.is_none() { v1::RequestStatus::Approved } else { v1::RequestStatus::Rejected };
                Event::Approval(node, Box::new(Ok(v1::Request { status: status.into(), ..Default::default() })))
            }
            Waiting::Order(order) if order.kind() == OrderKind::Describe => {
                Event::Shape(order.id as u32, ShapeAnswer::default())
            }
            Waiting::Order(order) => {
                let code = if order.kind() == OrderKind::Cancel { Some(Code::Cancelled) } else { code };
                let code = *self.ledger.entry(order.call.unwrap().idempotency_key).or_insert(code);
                let result = code.is_none().then(|| Json::new("{}"));
                let error = code.map(|code| code.error("no"));
                let response = v1::CallResponse { result, error, attempts: 1, ..Default::default() };
                Event::Call(order.id as u32, Box::new(call_event::Event::Response(response)))
            }
        }
    }

    fn play(&mut self, next: Move) {
        match next {
            Move::Retry if self.has_ended() && self.run.history.state != RunState::Succeeded => {
                self.run = load(&self.document, &self.log, &self.outputs);
                self.run.retry(crate::Retry { force: true, fresh: false }, self.now).unwrap();
                self.run.start(self.now);
            }
            _ if self.has_ended() => {}
            Move::Answer(which, code) => {
                let event = self.answer(which % self.waiting.len(), code);
                self.run.handle(event, self.now);
            }
            Move::Start(which) => {
                if let Some(Waiting::Order(order)) = self
                    .waiting
                    .get(which)
                    .filter(|open| matches!(open, Waiting::Order(order) if order.kind() == OrderKind::Call))
                {
                    let started = call_event::Event::Started(v1::Started { attempt: 1, ..Default::default() });
                    self.run.handle(Event::Call(order.id as u32, Box::new(started)), self.now);
                }
            }
            Move::Wait(ms) => {
                self.now = self.now + Micros::from_millis(ms);
                self.run.handle(Event::TimePassed, self.now);
            }
            Move::Cancel => self.run.handle(Event::Cancelled("lead".into()), self.now),
            Move::Restart => {
                let resumed = load(&self.document, &self.log, &self.outputs);
                assert_eq!(resumed.history, self.run.history, "the run that was read is not the one that was written");
                self.run = resumed;
                self.waiting.clear();
                self.run.start(self.now);
            }
            Move::Retry => {}
        }
        self.apply_effects();
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_run_ends_and_no_node_works_early_or_twice(graph in graphs(), script in vec(moves(), 0..60)) {
        let mut world = World::new(&graph);
        for next in script {
            world.play(next);
        }
        for _ in 0..100 {
            world.play(Move::Answer(0, None));
        }

        let states: Vec<_> = (0..world.run.graph.nodes.len()).map(|node| world.state(node)).collect();
        prop_assert!(world.has_ended() && states.iter().all(|state| state.has_ended()), "{states:?}");
        let went_well = states.iter().all(|state| matches!(state, NodeState::Succeeded | NodeState::Skipped));
        prop_assert_eq!(world.run.history.state == RunState::Succeeded, went_well);
    }
}

fn started(graph: &Value) -> World {
    let mut world = World::new(graph);
    while matches!(&world.waiting[0], Waiting::Order(order) if order.kind() == OrderKind::Describe) {
        world.play(Move::Answer(0, None));
    }
    world
}

fn tell_waiting(world: &mut World, call: u32, reason: &str) {
    world.run.handle(Event::Call(call, Box::new(call_event::Event::Waiting(reason.into()))), world.now);
    world.apply_effects();
}

#[test]
fn a_run_only_waits_once_every_open_node_has_named_its_request() {
    let mut world =
        started(&json!({"nodes": [{"id": "pay", "intent": "pay"}, {"id": "ask", "approval": {"to": "lead"}}]}));
    let pending =
        v1::Request { req_id: "asked".into(), status: v1::RequestStatus::Pending.into(), ..Default::default() };
    world.run.handle(Event::Approval(1, Box::new(Ok(pending))), world.now);
    assert!(!world.run.only_waits(), "the call may be at work");

    tell_waiting(&mut world, 1, &v1::Request::waiting_reason("lead", "gate"));
    assert!(world.run.only_waits());
    assert_eq!(world.run.awaited_requests().collect::<Vec<_>>(), ["gate", "asked"]);

    tell_waiting(&mut world, 1, "no agent has a free slot");
    assert!(!world.run.only_waits(), "nothing would wake it when a slot is free");
}

#[test]
fn a_gated_call_under_the_graphs_own_key_keeps_its_run_in_memory() {
    let mut world = started(&json!({"nodes": [{"id": "pay", "intent": "pay", "idempotency_key": "order-1"}]}));
    tell_waiting(&mut world, 1, &v1::Request::waiting_reason("lead", "gate"));
    assert!(!world.run.only_waits());
}

#[test]
fn a_gated_fan_out_records_one_request_however_many_items_wait() {
    let mut world = started(
        &json!({"input": {"all": [1, 2, 3]}, "nodes": [{"id": "pay", "intent": "pay", "for_each": "input.all"}]}),
    );
    let events_before = world.log.len();
    for call in 1..=3 {
        tell_waiting(&mut world, call, &v1::Request::waiting_reason("lead", &format!("gate-{call}")));
    }
    assert_eq!(world.log.len(), events_before + 1);
    assert_eq!(world.run.awaited_requests().count(), 3);
}

#[test]
fn the_time_that_a_run_is_unloaded_counts_toward_its_timeout() {
    let world = World::new(&json!({"timeout_ms": 1000, "nodes": [{"id": "ask", "approval": {"to": "lead"}}]}));
    let mut woken = load(&world.document, &world.log, &[]);
    woken.wake(Micros::from_millis(900), world.run.last_progress_at());
    assert_eq!(woken.next_timer(), Some(Micros::from_millis(1000)));
}

#[test]
fn a_loaded_run_gives_its_window_first_to_the_calls_that_it_had() {
    let nodes = json!([
        {"id": "list", "intent": "list"},
        {"id": "many", "intent": "pay", "depends_on": ["list"], "for_each": "input.all"},
        {"id": "early", "intent": "pay"},
    ]);
    let mut world = started(&json!({"input": {"all": vec![0; 2000]}, "nodes": nodes}));
    tell_waiting(&mut world, 2, &v1::Request::waiting_reason("lead", "gate"));
    world.play(Move::Answer(0, None));
    assert_eq!(world.state(1), NodeState::Ready);

    world.play(Move::Restart);
    assert!(world.run.calls.values().any(|call| call.job == Job::whole_node(2)));
}
