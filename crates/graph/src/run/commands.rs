//! Hands each command to its rule, and has those for an open run.

use reach_proto::{
    Code, Error,
    time::Micros,
    v1::{self, RunEvent, RunState},
};

use super::{Command, Effect, Run};

impl Run {
    /// Carries a command out, or changes nothing. It gives the task that the command was about, if there is one.
    /// [`advance`](Self::advance) does what follows from it.
    pub fn obey(&mut self, command: Command, now: Micros) -> Result<Option<v1::Task>, Error> {
        self.now = now;
        if self.history.state.has_ended() || self.history.error.is_some() {
            return Err(Code::AlreadyResolved.error(format!("the run {} has ended, or is being stopped", self.id)));
        }
        let seq_before = self.history.seq;
        let task = match command {
            Command::AddNodes(nodes) => self.add_nodes(nodes).map(|()| None),
            Command::Close => {
                self.close();
                Ok(None)
            }
            Command::Claim { id, by, role } => self.claim(&id, by, &role),
            Command::Finish { id, by, outcome, result } => self.finish(&id, &by, outcome, &result).map(Some),
            Command::Release { id, by } => self.release(&id, &by).map(Some),
            Command::EndClaim { id, seq, reason } => self.end_claim(&id, seq, reason).map(|()| None),
        };
        if self.history.seq > seq_before {
            self.last_progress_at = now;
        }
        task
    }

    /// Whether it is open or has tasks.
    pub fn takes_commands(&self) -> bool {
        self.takes_nodes() || self.graph.has_tasks
    }

    fn add_nodes(&mut self, written: Vec<v1::Node>) -> Result<(), Error> {
        if !self.takes_nodes() {
            let why = if self.graph.is_open { "has been closed" } else { "was not submitted with `open: true`" };
            return Err(Code::AlreadyResolved.error(format!("the run {} {why}, so it takes no more nodes", self.id)));
        }
        let first = self.graph.nodes.len();
        self.graph.add(&written, self.job_count - first, &self.limits)?;
        let count = written.len();
        self.effects.push(Effect::AddNodes(first, written));
        self.record(None, RunEvent { added_nodes: count as i32, ..self.event_of_open_run() }, None);
        self.job_count += count;
        self.unended_nodes += count;
        self.outputs.resize_with(first + count, || None);
        for node in first..first + count {
            let parents = self.graph.nodes[node].parents.iter().map(|parent| &self.history.nodes[*parent]);
            self.unended_parents.push(parents.filter(|parent| !parent.shown.state().has_ended()).count());
            self.decide_if_possible(node);
        }
        Ok(())
    }

    /// Queues a pending node whose parents have all ended, or one of whose parents has failed.
    pub(super) fn decide_if_possible(&mut self, node: usize) {
        let is_blocked =
            self.graph.nodes[node].parents.iter().any(|parent| self.history.nodes[*parent].blocks_children());
        if is_blocked || self.unended_parents[node] == 0 {
            self.to_decide.push_back(node);
        }
    }

    fn close(&mut self) {
        if self.takes_nodes() {
            self.record(None, RunEvent { closed: true, ..self.event_of_open_run() }, None);
        }
    }

    fn event_of_open_run(&self) -> RunEvent {
        RunEvent { run_state: RunState::Running.into(), generation: self.history.generation, ..Default::default() }
    }
}
