//! Drives a board through random additions, claims, finishes, releases and restarts.

use std::{collections::HashMap, sync::Arc};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use reach_proto::{
    Code, Error, Json,
    ids::Epoch,
    v1::{NodeState, RunEvent, TaskOutcome},
};

use super::*;
use crate::{Claim, Job, Limits};

#[derive(Clone, Debug)]
enum Move {
    /// A task whose parents are the set bits. One that names the task itself, or a later one, is refused.
    Add(u8),
    Claim(i64),
    Finish(usize, i64, TaskOutcome),
    Release(usize),
    LoseHolder(usize),
    Restart,
}

fn moves() -> impl Strategy<Value = Move> {
    let outcomes = prop::sample::select(vec![TaskOutcome::Done, TaskOutcome::Failed, TaskOutcome::Released]);
    prop_oneof![
        4 => (any::<u8>(), any::<u8>(), 0..8u8).prop_map(|(some, others, shift)| Move::Add((some & others) >> shift)),
        4 => (1..3i64).prop_map(Move::Claim),
        8 => (0..6usize, 1..3i64, outcomes).prop_map(|(task, member, outcome)| Move::Finish(task, member, outcome)),
        2 => (0..6usize).prop_map(Move::Release),
        1 => (0..6usize).prop_map(Move::LoseHolder),
        1 => Just(Move::Restart),
    ]
}

#[derive(Default)]
struct Stored {
    nodes: Vec<v1::Node>,
    log: Vec<RunEvent>,
    outputs: Vec<(Job, Arc<str>)>,
    claims: HashMap<String, Claim>,
}

struct Board {
    run: Run,
    stored: Stored,
}

fn member(number: i64) -> Claimer {
    Claimer { name: format!("m{number}"), epoch: Epoch(number) }
}

fn task(id: &str, parents: &[&str]) -> v1::Node {
    let depends_on = parents.iter().map(|parent| (*parent).to_owned()).collect();
    v1::Node { id: id.into(), task: Some(Default::default()), depends_on, ..Default::default() }
}

fn load(stored: &Stored) -> Run {
    let request = v1::CreateRunRequest { open: true, nodes: stored.nodes.clone(), ..Default::default() };
    let graph = crate::read(request, &Limits::DEFAULT).unwrap().1;
    let mut history = History::new(0);
    for event in &stored.log {
        history.apply(graph.ids.get(&event.node_id).copied(), event);
    }
    let mut run =
        Run::new(&v1::Run::default(), graph, history, stored.outputs.clone(), Limits::DEFAULT, Shapes::default());
    run.start(Micros::ZERO);
    run
}

impl Board {
    fn new() -> Self {
        Self { run: load(&Stored::default()), stored: Stored::default() }
    }

    fn obey(&mut self, command: Command) -> Result<Option<v1::Task>, Error> {
        let answer = self.run.obey(command, Micros::ZERO);
        self.store();
        answer
    }

    fn store(&mut self) {
        while self.run.advance() {}
        for effect in std::mem::take(&mut self.run.effects) {
            match effect {
                Effect::Record(event, output) => {
                    self.stored.log.push(*event);
                    self.stored.outputs.extend(output);
                }
                Effect::AddNodes(first, nodes) => {
                    assert_eq!(first, self.stored.nodes.len());
                    self.stored.nodes.extend(nodes);
                }
                Effect::Claim(id, Some(claim)) => assert_eq!(self.stored.claims.insert(id, claim), None, "two holders"),
                Effect::Claim(id, None) => assert!(self.stored.claims.remove(&id).is_some()),
                Effect::TaskReady => {}
                other => panic!("a board does not do {other:?}"),
            }
        }
    }

    fn state(&self, node: usize) -> NodeState {
        self.run.history.nodes[node].shown.state()
    }

    fn play(&mut self, next: Move) {
        match next {
            Move::Add(parents) => {
                let count = self.stored.nodes.len();
                let ids: Vec<_> = (0..8).filter(|bit| parents >> bit & 1 == 1).map(|bit| format!("t{bit}")).collect();
                let node = v1::Node { depends_on: ids, ..task(&format!("t{count}"), &[]) };
                let is_sound = u32::from(parents).checked_shr(count as u32).unwrap_or(0) == 0;
                assert_eq!(self.obey(Command::AddNodes(vec![node])).is_ok(), is_sound);
            }
            Move::Claim(by) => drop(self.claim(by)),
            Move::Finish(task, by, outcome) => {
                let id = format!("t{task}");
                let is_holder = self.stored.claims.get(&id).is_some_and(|claim| claim.epoch == Epoch(by));
                assert_eq!(self.obey(Command::Finish { id, by: member(by), outcome, result: None }).is_ok(), is_holder);
            }
            Move::Release(task) => drop(self.obey(Command::Release { id: format!("t{task}"), by: "lead".into() })),
            Move::LoseHolder(task) => {
                let id = format!("t{task}");
                let seq = self.stored.claims.get(&id).map_or(0, |claim| claim.seq);
                drop(self.obey(Command::EndClaim { id: id.clone(), seq, reason: "lost".into() }));
                assert!(!self.stored.claims.contains_key(&id));
            }
            Move::Restart => {
                self.store();
                let resumed = load(&self.stored);
                assert_eq!(resumed.history, self.run.history);
                self.run = resumed;
                self.store();
            }
        }
        self.check_states();
    }

    fn claim(&mut self, by: i64) -> Option<String> {
        let first_ready = (0..self.stored.nodes.len()).find(|node| self.state(*node) == NodeState::Ready);
        let claimed = self.obey(Command::Claim { id: String::new(), by: member(by), role: String::new() }).unwrap();
        let claimed = claimed.map(|task| task.id);
        assert_eq!(claimed, first_ready.map(|node| format!("t{node}")));
        claimed
    }

    /// Whatever has happened, a task's parents decide whether it is skipped, pending or under way.
    fn check_states(&self) {
        for (place, node) in self.run.graph.nodes.iter().enumerate() {
            let parents: Vec<_> = node.parents.iter().map(|parent| self.state(*parent)).collect();
            let is_blocked = parents.iter().any(|state| matches!(state, NodeState::Failed | NodeState::Skipped));
            let is_early = parents.iter().any(|state| *state != NodeState::Succeeded);
            assert_eq!(self.state(place) == NodeState::Skipped, is_blocked, "{}", node.id);
            assert_eq!(self.state(place) == NodeState::Pending, is_early && !is_blocked, "{}", node.id);
            assert_eq!(self.state(place) == NodeState::Running, self.stored.claims.contains_key(&node.id));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_task_has_one_holder_and_every_board_can_be_finished(script in vec(moves(), 0..80)) {
        let mut board = Board::new();
        for next in script {
            board.play(next);
        }
        for task in 0..board.stored.nodes.len() {
            board.play(Move::Release(task));
        }
        while let Some(id) = board.claim(1) {
            board.obey(Command::Finish { id, by: member(1), outcome: TaskOutcome::Done, result: None }).unwrap();
        }
        prop_assert!(board.run.only_waits());
        board.obey(Command::Close).unwrap();
        prop_assert_eq!(board.run.history.state, RunState::Succeeded);
    }
}

#[test]
fn a_refused_addition_changes_nothing() {
    let reading = |id: &str, parent: &str, source: &str| v1::Node {
        data_mapping: Some(Json::new(format!(r#"{{"x": "{source}"}}"#))),
        ..task(id, &[parent])
    };
    let mut board = Board::new();
    board.obey(Command::AddNodes(vec![task("b", &["a"]), task("a", &[]), task("apart", &[])])).unwrap();
    let many_far_reads = |source| (0..40).map(|number| reading(&format!("r{number}"), "b", source)).collect();
    let refused = [
        (vec![task("c", &["d", "b"]), task("d", &["c"])], "there is a cycle: c -> d -> c"),
        (vec![task("c", &["b"]), task("a", &[])], "another node is also named `a`"),
        (vec![reading("c", "b", "apart")], "`apart` is not an ancestor of `c`"),
        (many_far_reads("apart"), "`apart` is not an ancestor of `r0`"),
        (Vec::new(), "at least one"),
    ];
    for (nodes, expected) in refused {
        let error = board.obey(Command::AddNodes(nodes)).unwrap_err();
        assert!(error.kind() == Code::InvalidGraph && error.message.contains(expected), "{error}");
        assert_eq!((board.run.graph.nodes.len(), board.run.graph.ids.len()), (3, 3));
    }
    board.obey(Command::AddNodes(vec![reading("c", "b", "a")])).unwrap();
    board.obey(Command::AddNodes(many_far_reads("a"))).unwrap();
}
