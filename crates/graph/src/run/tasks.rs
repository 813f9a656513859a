//! Tasks: nodes that a member claims, and then finishes or loses.

use reach_json::{Tree, clip, object};
use reach_proto::{
    Code, Error, Json,
    ids::Epoch,
    json,
    paging::PAGE_BYTES,
    v1::{NodeState, RunEvent, Task, TaskOutcome},
};

use super::{Claimer, Run};
use crate::Job;

/// The most of a holder's own words that an error or a reason quotes.
const MAX_QUOTED_BYTES: usize = 2000;

impl Run {
    /// Gives `None` if no such task is ready yet.
    pub(super) fn claim(&mut self, id: &str, by: Claimer, role: &str) -> Result<Option<Task>, Error> {
        if !id.is_empty() {
            return self.claim_by_id(id, by);
        }
        while let Some(node) = self.first_ready_task(role) {
            // A task whose input cannot be bound has failed, and makes way for the next.
            if let Ok(task) = self.give(node, &by) {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    fn first_ready_task(&self, role: &str) -> Option<usize> {
        [role, ""].iter().filter_map(|role| self.ready_tasks.get(*role)?.first().copied()).min()
    }

    fn claim_by_id(&mut self, id: &str, by: Claimer) -> Result<Option<Task>, Error> {
        let node = self.find_task(id)?;
        match self.history.nodes[node].shown.state() {
            NodeState::Ready => self.give(node, &by).map(Some),
            NodeState::Pending => Ok(None),
            // A holder whose first answer was lost gets it again.
            _ if self.is_held_by(node, &by) => Ok(Some(self.task_with_inputs(node)?)),
            _ => Err(self.not_open(node)),
        }
    }

    fn give(&mut self, node: usize, by: &Claimer) -> Result<Task, Error> {
        let job = Job::whole_node(node);
        if let Err(error) = self.payload_of(&self.graph.nodes[node].primary) {
            self.fail(job, error.clone());
            return Err(error);
        }
        let event = self.event(job, NodeState::Running);
        let attempts = event.attempts + 1;
        self.record(
            Some(job),
            RunEvent { agent_id: by.name.clone(), holder_epoch: Some(by.epoch.0), attempts, ..event },
            None,
        );
        self.task_with_inputs(node)
    }

    pub(super) fn finish(
        &mut self,
        id: &str,
        by: &Claimer,
        outcome: TaskOutcome,
        result: &Option<Json>,
    ) -> Result<Task, Error> {
        let node = self.find_task(id)?;
        if !self.is_held_by(node, by) {
            return Err(self.not_the_holder(node, by));
        }
        let job = Job::whole_node(node);
        let result = Json::given(result);
        match outcome {
            TaskOutcome::Unspecified | TaskOutcome::Done => {
                let output = result.unwrap_or("null");
                self.check_room_for(output.len())?;
                self.end(job, self.event(job, NodeState::Succeeded), Some(output.into()));
            }
            TaskOutcome::Failed => {
                let message = with_words(format!("`{}` failed at the task", by.name), result);
                self.fail(job, Code::HandlerFailed.error(message).with("holder", by.name.as_str()));
            }
            TaskOutcome::Released => self.make_ready(node, with_words(format!("`{}` gave it back", by.name), result)),
        }
        Ok(self.shown_task(node))
    }

    pub(super) fn release(&mut self, id: &str, by: &str) -> Result<Task, Error> {
        let node = self.find_task(id)?;
        match self.history.nodes[node].shown.state() {
            NodeState::Running => self.make_ready(node, format!("`{by}` released it")),
            NodeState::Failed => self.reopen(node),
            NodeState::Pending | NodeState::Ready => {}
            _ => return Err(self.not_open(node)),
        }
        Ok(self.shown_task(node))
    }

    pub(super) fn end_claim(&mut self, id: &str, seq: i64, reason: String) -> Result<(), Error> {
        let node = self.find_task(id)?;
        if self.history.nodes[node].claim.as_ref().is_some_and(|claim| claim.seq == seq) {
            self.make_ready(node, reason);
        }
        Ok(())
    }

    fn make_ready(&mut self, node: usize, reason: String) {
        let job = Job::whole_node(node);
        self.record(Some(job), RunEvent { reason, ..self.event(job, NodeState::Ready) }, None);
    }

    /// Makes a failed task pending again, with the descendants that it has had skipped.
    fn reopen(&mut self, task: usize) {
        let mut reopened = vec![task];
        self.record_pending(task);
        let mut next = 0;
        while let Some(&node) = reopened.get(next) {
            next += 1;
            self.unended_nodes += 1;
            for child in self.graph.nodes[node].children.clone() {
                self.unended_parents[child] += 1;
                if self.history.nodes[child].shown.state() == NodeState::Skipped {
                    self.record_pending(child);
                    reopened.push(child);
                }
            }
        }
        // The answer shows the task as ready, so it is not left to the queue.
        self.decide(task);
        // Those that have another failed parent are skipped again.
        reopened[1..].iter().for_each(|node| self.decide_if_possible(*node));
    }

    fn find_task(&self, id: &str) -> Result<usize, Error> {
        let found = self.graph.ids.get(id).copied().filter(|node| self.graph.nodes[*node].task.is_some());
        found.ok_or_else(|| {
            Code::NotFound.error(format!("there is no task {:?}", clip(id, 300))).with("id", clip(id, 300))
        })
    }

    /// A claim that a process has made is that process's alone.
    fn is_held_by(&self, node: usize, member: &Claimer) -> bool {
        let Some(claim) = &self.history.nodes[node].claim else { return false };
        claim.holder == member.name && (claim.epoch == Epoch::default() || claim.epoch == member.epoch)
    }

    fn not_open(&self, node: usize) -> Error {
        let task = self.shown_task(node);
        let state = json::choice("reach.v1.NodeState", task.state);
        let message = match task.state() {
            NodeState::Running => format!("the task `{}` is held by `{}`", task.id, task.holder),
            _ => format!("the task `{}` has ended as {state}", task.id),
        };
        Code::AlreadyResolved.error(message).with("state", state).with("holder", task.holder)
    }

    fn not_the_holder(&self, node: usize, by: &Claimer) -> Error {
        let task = self.shown_task(node);
        let why = match task.state() {
            state if state.has_ended() => return self.not_open(node),
            NodeState::Running if task.holder == by.name => "the process that claimed it has left".to_owned(),
            NodeState::Running => format!("`{}` does", task.holder),
            _ if task.reason.is_empty() => "claim it first".to_owned(),
            _ => task.reason.clone(),
        };
        let message = format!("`{}` does not hold the task `{}`: {why}", by.name, task.id);
        Code::PermissionDenied.error(message).with("holder", task.holder)
    }

    fn shown_task(&self, place: usize) -> Task {
        let node = &self.graph.nodes[place];
        let parents = node.parents.iter().map(|parent| (self.graph.nodes[*parent].id.as_str(), *parent));
        let written = node.task.as_deref().expect("`find_task` gives only tasks");
        Task { run_id: self.id.clone(), ..self.history.shown_task(place, &node.id, written, parents) }
    }

    /// A task with what its holder needs for the work.
    fn task_with_inputs(&self, place: usize) -> Result<Task, Error> {
        let node = &self.graph.nodes[place];
        let mut task = self.shown_task(place);
        let mut results = Vec::new();
        let mut bytes = 0;
        for &parent in &node.parents {
            let Some(output) = &self.outputs[parent] else { continue };
            let id = &self.graph.nodes[parent].id;
            if bytes + output.text().len() > PAGE_BYTES {
                task.large_parents.push(id.clone());
            } else {
                bytes += output.text().len();
                results.push((id.as_str(), output.text()));
            }
        }
        task.parent_results = Some(Json::new(object(results)));
        task.input = Some(self.payload_of(&node.primary)?).filter(|input| input != "{}").map(Json::new);
        Ok(task)
    }
}

/// `sentence`, and then the start of what the holder gave with it.
fn with_words(sentence: String, result: Option<&str>) -> String {
    let Some(result) = result else { return sentence };
    let words = Tree::new(result).as_str().unwrap_or(result.into());
    format!("{sentence}: {}", clip(&words, MAX_QUOTED_BYTES))
}
