//! What a run holds, and how an event is recorded in it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use reach_proto::{
    Error,
    time::{Micros, timestamp},
    v1::{self, NodeState, RunEvent, RunState},
};

use super::{Effect, Shapes};
use crate::{Doc, Graph, History, Job, Limits};

/// One run.
#[derive(Debug)]
pub struct Run {
    /// What is to be done. The owner drains it.
    pub effects: Vec<Effect>,
    pub(super) id: String,
    pub(super) trace_id: String,
    pub(super) submitted_by: String,
    pub(super) graph: Graph,
    pub(super) limits: Limits,
    pub(super) shapes: Shapes,
    pub(super) history: History,
    pub(super) now: Micros,
    /// When the graph's `timeout_ms` began to count.
    pub(super) last_progress_at: Micros,
    pub(super) outputs: Vec<Option<Doc>>,
    pub(super) item_outputs: HashMap<Job, Arc<str>>,
    /// The list of each fan-out that is under way.
    pub(super) lists: HashMap<usize, Doc>,
    /// For each node, how many of its parents have not ended.
    pub(super) unended_parents: Vec<usize>,
    /// Nodes that can now be started or skipped.
    pub(super) to_decide: VecDeque<usize>,
    pub(super) unended_nodes: usize,
    /// The open calls, by their number within the run.
    pub(super) calls: HashMap<u32, OpenCall>,
    pub(super) last_call_number: u32,
    /// The approval nodes that wait, each with its request's id once that is known.
    pub(super) approvals: HashMap<usize, Option<String>>,
    /// The tasks that can be claimed, by role.
    pub(super) ready_tasks: HashMap<String, BTreeSet<usize>>,
    /// It was called as a skill, so it needs a result even if its graph has no `output`.
    pub(super) is_child: bool,
    /// The fan-outs that show which request one of their items waits for.
    pub(super) fan_outs_showing_a_request: HashSet<usize>,
    /// The jobs that were under way when the run was last in memory, and so may have a call in the router.
    pub(super) resumed_jobs: HashSet<Job>,
    /// A window for each intent and priority.
    pub(super) windows: HashMap<(String, i32), CallWindow>,
    /// Jobs that have a place in their window, and whose call has not been opened yet.
    pub(super) to_launch: VecDeque<Job>,
    /// How many nodes and items there are, which counts against [`Limits::nodes`].
    pub(super) job_count: usize,
    /// The size of the inputs and outputs, which counts against [`Limits::run_bytes`].
    pub(super) used_bytes: usize,
}

/// Limits how many calls are open at once, and queues the jobs beyond that limit.
#[derive(Debug, Default)]
pub struct CallWindow {
    pub open: usize,
    pub waiting: VecDeque<Job>,
}

/// A call that the router has been told of.
#[derive(Debug)]
pub struct OpenCall {
    pub job: Job,
    /// True until the call itself is sent. Before that, the router is only asked for the skill's shape.
    pub describing: bool,
    /// Where each field of its input came from. The call's first event takes this, and leaves it empty.
    pub sources: BTreeMap<String, String>,
    /// The request that it waits for, if it is gated and the router can keep it while the run is unloaded.
    pub awaited_request: Option<String>,
}

impl Run {
    /// A run as its history leaves it. Nothing happens until [`start`](Self::start) or [`retry`](Self::retry).
    pub fn new(
        summary: &v1::Run,
        graph: Graph,
        history: History,
        outputs: Vec<(Job, Arc<str>)>,
        limits: Limits,
        shapes: Shapes,
    ) -> Self {
        let mut run = Self {
            effects: Vec::new(),
            id: summary.run_id.clone(),
            trace_id: summary.trace_id.clone(),
            submitted_by: summary.from.clone(),
            outputs: graph.nodes.iter().map(|_| None).collect(),
            graph,
            limits,
            shapes,
            history,
            now: Micros::ZERO,
            last_progress_at: Micros::ZERO,
            item_outputs: HashMap::new(),
            lists: HashMap::new(),
            unended_parents: Vec::new(),
            to_decide: VecDeque::new(),
            unended_nodes: 0,
            calls: HashMap::new(),
            last_call_number: 0,
            approvals: HashMap::new(),
            ready_tasks: HashMap::new(),
            is_child: !summary.parent_call.is_empty(),
            fan_outs_showing_a_request: HashSet::new(),
            resumed_jobs: HashSet::new(),
            windows: HashMap::new(),
            to_launch: VecDeque::new(),
            job_count: 0,
            used_bytes: 0,
        };
        for (job, output) in outputs {
            run.keep_output(job, output);
        }
        run
    }

    /// The start of an event that puts a job in a state, and changes nothing else.
    pub(super) fn event(&self, job: Job, state: NodeState) -> RunEvent {
        let status = self.history.status(job);
        RunEvent {
            node_id: self.graph.nodes[job.node].id.clone(),
            item: job.item.map(|item| item as i32),
            state: state.into(),
            fallback: status.on_fallback,
            attempts: status.attempts,
            ..Default::default()
        }
    }

    /// Applies an event to the history, and asks the owner to store it. With no `job`, it is about the whole run.
    pub(super) fn record(&mut self, job: Option<Job>, mut event: RunEvent, output: Option<Arc<str>>) {
        event.seq = self.history.seq + 1;
        event.at = Some(timestamp(self.now));
        let task = job.map(|job| job.node).filter(|node| self.graph.nodes[*node].task.is_some());
        let had_claim = task.is_some_and(|task| self.history.nodes[task].claim.is_some());
        self.history.apply(job.map(|job| job.node), &event);
        if let Some(task) = task {
            self.index_task(task);
            if event.state() == NodeState::Ready {
                self.effects.push(Effect::TaskReady);
            }
            let claim = self.history.nodes[task].claim.as_deref().cloned();
            if had_claim || claim.is_some() {
                self.effects.push(Effect::Claim(event.node_id.clone(), claim));
            }
        }
        let job_output = job.zip(output);
        if let Some((job, output)) = &job_output {
            self.keep_output(*job, output.clone());
        }
        self.effects.push(Effect::Record(Box::new(event), job_output));
    }

    pub(super) fn record_run(&mut self, state: RunState, error: Option<Error>, generation: i32) {
        self.record(None, RunEvent { run_state: state.into(), error, generation, ..Default::default() }, None);
    }

    /// Whether nodes can be added.
    pub fn takes_nodes(&self) -> bool {
        let is_going = self.history.state == RunState::Running && self.history.error.is_none();
        self.graph.is_open && !self.history.is_closed && is_going
    }

    /// Keeps a task among the ready ones for just as long as it is ready.
    pub(super) fn index_task(&mut self, node: usize) {
        let Some(task) = &self.graph.nodes[node].task else { return };
        let of_role = self.ready_tasks.entry(task.role.clone()).or_default();
        if self.history.nodes[node].shown.state() == NodeState::Ready {
            of_role.insert(node);
        } else {
            of_role.remove(&node);
        }
    }

    fn keep_output(&mut self, job: Job, output: Arc<str>) {
        self.used_bytes += output.len();
        if job.item.is_some() {
            self.item_outputs.insert(job, output);
        } else {
            self.outputs[job.node] = Some(Doc::new(output));
        }
    }
}
