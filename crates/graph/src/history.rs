//! A run's state, which is the fold of its events and nothing else. So a run that is read back from its events is the
//! same as the run that wrote them.

use reach_proto::{
    Error,
    ids::Epoch,
    time::{Micros, micros},
    v1::{NodeState, RunEvent, RunItem, RunNode, RunState, Task, TaskDescription},
};

/// A node, or one item of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    /// The node's place in the graph.
    pub node: usize,
    /// The item's place in the list.
    pub item: Option<usize>,
}

impl Job {
    pub(crate) fn whole_node(node: usize) -> Self {
        Self { node, item: None }
    }

    pub(crate) fn item_of(node: usize, item: usize) -> Self {
        Self { node, item: Some(item) }
    }
}

/// What nodes and items have in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JobStatus {
    pub state: NodeState,
    pub on_fallback: bool,
    pub attempts: i32,
}

/// Where a run and each of its nodes stand.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// The `seq` of the last event.
    pub seq: i64,
    /// The run's state.
    pub state: RunState,
    /// Why it did not succeed. While it is running, why it is cancelling what is left.
    pub error: Option<Error>,
    /// How many times it has been retried.
    pub generation: i32,
    /// The latest generation that replayed nothing. Later ones replay what their nodes have done since.
    pub fresh_generation: i32,
    /// When it was started, or last retried.
    pub started_at: Micros,
    /// Whether its latest retry was forced.
    pub was_forced: bool,
    /// Whether it was open, and has been closed.
    pub is_closed: bool,
    /// In the graph's order.
    pub nodes: Vec<NodeHistory>,
}

/// Where one node stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeHistory {
    /// What users see of it, without the fields that come from the graph or from its output.
    pub shown: RunNode,
    /// Whether it was skipped in a way that skips all of its descendants too.
    pub(crate) skips_descendants: bool,
    /// Why it, or the first of its items to do so, fell back.
    fallback_reason: String,
    pub(crate) items: Vec<Item>,
    /// For a task that somebody holds.
    pub(crate) claim: Option<Box<Claim>>,
}

/// A member's hold on a task.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// Of the event that began it, which tells it from the task's other claims.
    pub seq: i64,
    /// Who holds it.
    pub holder: String,
    /// The holder's process, or 0 if it has none.
    pub epoch: Epoch,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Item {
    pub state: NodeState,
    pub fallback: bool,
    pub attempts: i32,
    pub error: Option<Box<Error>>,
    pub fallback_reason: Option<Box<str>>,
}

impl History {
    /// A run of this many nodes, before its first event.
    pub fn new(nodes: usize) -> Self {
        Self { nodes: vec![NodeHistory::pending(); nodes], ..Self::default() }
    }

    /// Applies the next event. `node` is the place of the node that it names.
    pub fn apply(&mut self, node: Option<usize>, event: &RunEvent) {
        self.seq = event.seq;
        match node.and_then(|node| self.nodes.get_mut(node)) {
            Some(node) => node.apply(event),
            None if event.added_nodes > 0 => {
                self.nodes.extend(std::iter::repeat_n(NodeHistory::pending(), event.added_nodes as usize));
            }
            None if event.closed => self.is_closed = true,
            None => self.apply_to_run(event),
        }
    }

    fn apply_to_run(&mut self, event: &RunEvent) {
        if event.run_state() == RunState::Running && event.error.is_none() {
            self.started_at = event.at.map_or(Micros::ZERO, micros);
            self.was_forced = event.forced;
        }
        self.state = event.run_state();
        self.error = event.error.clone();
        self.generation = event.generation;
        if event.fresh {
            self.fresh_generation = event.generation;
        }
    }

    /// The task at `place`, as users see it. `parents` has the id and the place of each of its parents.
    pub fn shown_task<'a>(
        &self,
        place: usize,
        id: &str,
        written: &TaskDescription,
        parents: impl Iterator<Item = (&'a str, usize)>,
    ) -> Task {
        let shown = &self.nodes[place].shown;
        let has_holder = matches!(shown.state(), NodeState::Running | NodeState::Succeeded | NodeState::Failed);
        let mut task = Task {
            id: id.to_owned(),
            title: written.title.clone(),
            description: written.description.clone(),
            role: written.role.clone(),
            state: shown.state,
            holder: if has_holder { shown.agent_id.clone() } else { String::new() },
            error: shown.error.clone(),
            reason: shown.reason.clone(),
            ..Task::default()
        };
        for (parent_id, parent) in parents {
            task.depends_on.push(parent_id.to_owned());
            let parent = &self.nodes[parent];
            if !parent.shown.state().has_ended() || parent.blocks_children() {
                task.blocked_by.push(parent_id.to_owned());
            }
        }
        task
    }

    pub(crate) fn status(&self, job: Job) -> JobStatus {
        let NodeHistory { shown, items, .. } = &self.nodes[job.node];
        match job.item {
            Some(index) => {
                let item = &items[index];
                JobStatus { state: item.state, on_fallback: item.fallback, attempts: item.attempts }
            }
            None => JobStatus { state: shown.state(), on_fallback: shown.used_fallback, attempts: shown.attempts },
        }
    }
}

impl NodeHistory {
    fn pending() -> Self {
        Self { shown: RunNode { state: NodeState::Pending.into(), ..Default::default() }, ..Default::default() }
    }

    /// Whether it has ended in a way that keeps its children from running.
    pub(crate) fn blocks_children(&self) -> bool {
        self.skips_descendants
            || matches!(self.shown.state(), NodeState::Failed | NodeState::TimedOut | NodeState::Cancelled)
    }

    /// Its items, without their values, inputs and outputs.
    pub fn shown_items(&self) -> impl Iterator<Item = RunItem> {
        self.items.iter().zip(0..).map(|(item, index)| RunItem {
            index,
            state: item.state.max(NodeState::Pending).into(),
            error: item.error.as_deref().cloned(),
            used_fallback: item.fallback,
            reason: item.fallback_reason.as_deref().unwrap_or_default().to_owned(),
            attempts: item.attempts,
            ..RunItem::default()
        })
    }

    fn apply(&mut self, event: &RunEvent) {
        self.apply_details(event);
        match event.item.map(|item| item as usize) {
            Some(index) if index < self.items.len() => self.apply_to_item(index, event),
            _ => self.apply_to_node(event),
        }
    }

    /// Applies what an event says about the call, whether that is the node's own or an item's.
    fn apply_details(&mut self, event: &RunEvent) {
        let shown = &mut self.shown;
        replace_unless_empty(&mut shown.agent_id, &event.agent_id);
        replace_unless_empty(&mut shown.skill, &event.skill);
        replace_unless_empty(&mut shown.req_id, &event.req_id);
        if !event.input_sources.is_empty() {
            shown.input_sources.clone_from(&event.input_sources);
        }
        if event.fallback && !shown.used_fallback {
            shown.used_fallback = true;
            self.fallback_reason = match event.item {
                Some(item) => format!("item {item}: {}", event.reason),
                None => event.reason.clone(),
            };
        }
        if event.state() == NodeState::Running || event.attempts > 0 {
            shown.started_at = shown.started_at.or(event.at);
        }
    }

    fn apply_to_item(&mut self, index: usize, event: &RunEvent) {
        let state = event.state();
        let item = &mut self.items[index];
        self.shown.attempts += event.attempts - item.attempts;
        if state.has_ended() {
            self.shown.items_ended += 1;
        }
        if event.error.is_some() {
            self.shown.items_failed += 1;
        }
        let error = event.error.clone().map(Box::new);
        let new_reason = || event.fallback.then(|| event.reason.as_str().into());
        let fallback_reason = item.fallback_reason.take().or_else(new_reason);
        *item = Item { state, fallback: event.fallback, attempts: event.attempts, error, fallback_reason };
    }

    fn apply_to_node(&mut self, event: &RunEvent) {
        let state = event.state();
        let shown = &mut self.shown;
        if state == NodeState::Pending {
            // Only a retry, or the release of a failed task, makes a node pending again. It keeps the items that have succeeded.
            for item in &mut self.items {
                if item.state != NodeState::Succeeded {
                    *item = Item::default();
                }
            }
            *shown = RunNode::default();
        } else if event.items > 0 {
            self.items.resize(event.items as usize, Item::default());
            shown.items = event.items;
            shown.items_ended = self.items.iter().filter(|item| item.state.has_ended()).count() as i32;
            shown.attempts = self.items.iter().map(|item| item.attempts).sum();
        } else if self.items.is_empty() {
            shown.attempts = event.attempts;
        }
        if state == NodeState::Ready {
            shown.ready_at = shown.ready_at.or(event.at);
        }
        // Why the fallback was used is shown whenever there is nothing else to say.
        let reason = if event.reason.is_empty() && shown.used_fallback { &self.fallback_reason } else { &event.reason };
        shown.reason.clone_from(reason);
        shown.state = event.state;
        shown.error = event.error.clone();
        shown.finished_at = if state.has_ended() { event.at } else { None };
        self.skips_descendants = event.skips_descendants;
        self.claim = event
            .holder_epoch
            .map(|epoch| Box::new(Claim { seq: event.seq, holder: event.agent_id.clone(), epoch: Epoch(epoch) }));
    }
}

fn replace_unless_empty(current: &mut String, new: &str) {
    if !new.is_empty() {
        new.clone_into(current);
    }
}
