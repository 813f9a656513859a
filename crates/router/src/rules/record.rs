//! What is stored of a call, and what a handler carries into its nested calls.

use std::sync::Arc;

use reach_proto::{
    Error, Json,
    ids::{AttemptId, ConnectionId, Epoch, RouterId},
    internal::{AttemptContext, Placement},
    labels::Labels,
    names::{GRAPH_PREFIX, Team},
    time::{Micros, timestamp},
    usage::Amounts,
    v1::{CallResponse, CallState, Candidate, Delivery, Priority, Progress, Request, RetryPolicy},
};

use super::{Ancestor, BacklogId, CallKey, JournalSummary, TallyId, Turn};

/// A row of the ledger.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallRow {
    pub version: i64,
    pub record: CallRecord,
    /// The payload while the call is open, and then its result.
    pub body: Arc<str>,
    /// In a row that was read after its call had ended: the usage in its tally.
    pub usage: Option<Json>,
}

/// A call, but for its payload and result. Each write copies it, so the large fields that most calls lack are boxed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallRecord {
    /// Not set if the key is free.
    pub state: CallState,
    /// Of `to`, the intent and the payload. Empty for a key that was cancelled before its call came.
    pub fingerprint: Vec<u8>,
    pub from: String,
    pub to: String,
    pub intent: String,
    pub skill: String,
    pub route: Option<Box<Candidate>>,
    pub trace_id: String,
    pub span_id: String,
    pub parent_span_id: String,
    /// How many handlers deep the chain may still go, this call's included.
    pub hops: i32,
    pub priority: Priority,
    /// What nested calls' keys are made from, if not the key itself.
    pub lineage: String,
    /// For a nested call: the parent's [try](Self::try_id) that made it, and the agent of that attempt.
    pub parent_attempt: AttemptId,
    pub parent_agent: String,
    pub timeout_ms: Option<i64>,
    pub max_duration_ms: Option<i64>,
    pub queue_timeout_ms: Option<i64>,
    pub retry_policy: Option<RetryPolicy>,
    pub delivery: Delivery,
    pub attempts: i32,
    /// How many retries are spent.
    pub retries: i32,
    /// The latest attempt, and the process that it was claimed for.
    pub attempt_id: AttemptId,
    pub agent_id: String,
    pub epoch: Epoch,
    /// The router that has it in memory while it is open.
    pub router_id: RouterId,
    pub created_at: Micros,
    /// When `max_duration_ms` runs out. Waits for a slot push it back, and so does a pause of its clock.
    pub deadline: Option<Micros>,
    /// The end of the back-off.
    pub not_before: Micros,
    pub finished_at: Option<Micros>,
    pub expires_at: Option<Micros>,
    pub error: Option<Error>,
    /// Grows each time a nested call's failure is tried afresh, so that each time needs its own approval.
    pub round: i32,
    /// Each approval that it has, as `approver/skill`.
    pub approvals: Vec<String>,
    /// Names the submission that began it. Every other is a duplicate.
    pub submission_id: i64,
    /// For a nested call: the key of the call whose handler made it.
    pub parent_key: String,
    /// The stream of its agent that its router had when it wrote the row.
    pub connection: ConnectionId,
    /// Set while it is being handed to another router, or is unloaded.
    pub placement: Option<Box<Placement>>,
    /// For a nested call: the span of the handler that made it, if that has a tracer.
    pub handler_span_id: String,
    /// A random number that only the call's handlers are told, in their context.
    pub secret: u64,
    /// For a node's call: who submitted the run.
    pub submitted_by: String,
    /// For a nested call whose key was made from its parent's: that parent, as an owner of requests.
    pub parent_owner: String,
    /// Set while the call is unloaded: when a router is to load it again, if no caller has by then.
    pub wake_at: Option<Micros>,
    /// The scheduler made its key for one node, so nobody but that node's run calls it.
    pub has_node_key: bool,
    /// Set when it is unloaded at its gate. That request's answer binds it, whatever its skill's card says by then.
    pub pending_approval: Option<Box<PendingApproval>>,
    pub keeping: Keeping,
    /// Set once it has an entry or a message.
    pub journal: Option<JournalSummary>,
    /// A try is an attempt, with those that go on from its suspensions. This is the id of its first attempt. It is empty
    /// after a try has failed, until the next begins.
    pub try_id: AttemptId,
    /// Set while the time does not count toward its `deadline`.
    pub paused_since: Option<Micros>,
    /// What its handler was waiting for when it was last suspended.
    pub suspension_reason: String,
    /// The parents that are to be told of its end, since they may be suspended by then.
    pub subscribers: Vec<Subscriber>,
    /// For a nested call whose key was made from its parent's: that one's journal. The row is kept as long as that is.
    pub parent_journal: Vec<u8>,
    /// It is unloaded, and waits for a slot.
    pub is_in_backlog: bool,
    /// While it is in a backlog: since when no agent could take it, as far as its router has looked.
    pub unserved_since: Option<Micros>,
    pub labels: Labels,
    pub budget: Option<Json>,
    /// The outermost first.
    pub ancestors: Vec<Ancestor>,
    /// Its handler's last report. The row is not written for that alone.
    pub progress: Option<Box<Progress>>,
    /// Its place under its skill's `concurrency`, from when it is accepted until it ends.
    pub turn: Option<Box<Turn>>,
    /// Its place under its skill's `rate`, from when that has refused a start until it starts or waits for a slot.
    pub rate_wait: Option<Box<Turn>>,
    /// Since when its attempts have done nothing but ask to be tried again later.
    pub put_off_since: Option<Micros>,
}

/// What keeps a call that has not started. Each keeps it longer than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keeping {
    /// It goes with its last caller.
    #[default]
    WhileWanted,
    /// It is stored, and needs no caller. A nested call is kept so.
    WithoutCaller,
    /// It also waits for an agent without a limit, and keeps any outcome. A call under a `concurrency` is kept so.
    WithoutTimeLimit,
    /// It is not dropped with its parent either. A started or suspended call is kept so.
    Always,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subscriber {
    pub parent_key: String,
    /// Names the call's entry in that parent's journal.
    pub entry_key: String,
    pub try_id: AttemptId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PendingApproval {
    pub req_id: String,
    /// The request's idempotency key.
    pub request_key: String,
    pub approver: String,
}

impl CallRecord {
    pub fn was_made_by(&self, name: &str) -> bool {
        self.from == name || self.submitted_by == name
    }

    /// For a node's call: its run.
    pub fn run_id(&self) -> Option<&str> {
        self.from.strip_prefix("run:")
    }

    /// Whether a saved graph has it, in place of an agent.
    pub fn is_graph_call(&self) -> bool {
        self.agent_id.starts_with(GRAPH_PREFIX)
    }

    /// Whether it is a graph's call that has not been told of its run.
    pub fn needs_a_run(&self) -> bool {
        self.state == CallState::Suspended && self.suspension_reason.is_empty() && self.is_graph_call()
    }

    /// Whether schedulers have to hear of this row: its run is to be started, or stopped.
    pub fn is_news_for_schedulers(&self) -> bool {
        self.needs_a_run() || (self.was_stopped() && self.is_graph_call())
    }

    /// Empty if it has no journal.
    pub fn journal_id(&self) -> &[u8] {
        self.journal.as_ref().map_or(&[], |journal| &journal.id)
    }

    /// The id that its journal has, or will have.
    pub fn tally_id(&self) -> TallyId {
        match &self.journal {
            Some(journal) => journal.id.clone(),
            None => [self.created_at.0.to_be_bytes(), self.submission_id.to_be_bytes()].concat(),
        }
    }

    /// Its journal's summary, which is made at its first use.
    pub fn journal_summary(&mut self) -> &mut JournalSummary {
        if self.journal.is_none() {
            self.journal = Some(JournalSummary { id: self.tally_id(), ..JournalSummary::default() });
        }
        self.journal.as_mut().expect("it has just been set")
    }

    /// Whether its tally may exist. A handler that was stopped or replaced can report usage after the last write of its row.
    pub fn may_have_tally(&self) -> bool {
        self.journal.is_some() || self.attempts > 1 || (self.was_stopped() && self.attempts > 0)
    }

    /// Whether its own handlers have emitted or used anything.
    pub fn has_output(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.has_output)
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some() || self.ancestors.iter().any(|ancestor| ancestor.budget.is_some())
    }

    /// Every budget that covers it, each with the tally that it is on.
    pub fn budgets(&self) -> Vec<(TallyId, Amounts)> {
        let budgeted = self.ancestors_of_child().into_iter().filter(|ancestor| ancestor.budget.is_some());
        budgeted.map(|ancestor| (ancestor.tally_id, Amounts::of_field(&ancestor.budget))).collect()
    }

    /// Its ancestors, and then itself.
    pub fn ancestors_of_child(&self) -> Vec<Ancestor> {
        let turn_id = self.turn.as_deref().map(Turn::id).unwrap_or_default();
        let own = Ancestor { tally_id: self.tally_id(), gets_chunks: true, budget: self.budget.clone(), turn_id };
        [&self.ancestors[..], &[own]].concat()
    }

    /// Places a nested call beneath its parent. Its own labels come before those that it inherits.
    pub fn inherit(&mut self, parent: &Self) {
        self.ancestors = parent.ancestors_of_child();
        for (name, value) in &parent.labels {
            self.labels.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    /// The turn or the rate that it waits for, if any.
    pub fn awaited_turn(&self) -> Option<&Turn> {
        self.turn.as_deref().filter(|turn| !turn.is_held).or(self.rate_wait.as_deref())
    }

    /// Why it has no attempt at work, as far as the record says.
    pub fn waiting_reason(&self, now: Micros) -> Option<String> {
        if let Some(approval) = &self.pending_approval {
            return Some(Request::waiting_reason(&approval.approver, &approval.req_id));
        }
        match self.state {
            CallState::Suspended if self.needs_a_run() => Some("it waits for a scheduler to start its run".to_owned()),
            CallState::Suspended => Some(self.suspension_reason.clone()),
            CallState::Waiting if let Some(turn) = self.awaited_turn() => Some(turn.waiting_reason()),
            CallState::Waiting if self.is_in_backlog => {
                Some(format!("older calls of `{}` are waiting for a slot", self.skill))
            }
            CallState::Waiting if self.not_before > now && self.put_off_since.is_some() => {
                let ms = (self.not_before - now).as_millis();
                Some(format!("its handler asked to be tried again later, which is in {ms} ms"))
            }
            CallState::Waiting if self.not_before > now => Some(format!("attempt {} will be retried", self.attempts)),
            _ => None,
        }
    }

    pub fn journal_generation(&self) -> i32 {
        self.journal.as_ref().map_or(0, |journal| journal.generation)
    }

    /// Whether a handler has made an entry for it.
    pub fn has_entries(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| !journal.skill.is_empty())
    }

    /// Whether a handler has made a step, a sleep, an ask or a receive for it.
    pub fn is_durable(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.is_durable)
    }

    /// What stays the same when a run is retried: its lineage, or else its own key.
    pub fn lineage_or_key<'a>(&'a self, key: &'a CallKey) -> &'a str {
        if self.lineage.is_empty() { &key.text } else { &self.lineage }
    }

    /// When a call in a back-off is next looked at: at the end of that, or at its deadline if that comes first.
    pub fn back_off_due_at(&self) -> Micros {
        let deadline = self.deadline.filter(|_| self.paused_since.is_none());
        self.not_before.min(deadline.unwrap_or(Micros::MAX))
    }

    pub fn backlog(&self, team: &Team) -> BacklogId {
        BacklogId::new(team, self.priority.rank(), &self.to, &self.skill)
    }

    pub fn has_expired(&self, now: Micros) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }

    /// Whether the row holds a payload, and is kept until the call ends.
    pub fn is_open(&self) -> bool {
        self.expires_at.is_none()
    }

    /// Whether a row has been written for this call.
    pub fn was_stored(&self) -> bool {
        !self.router_id.is_empty()
    }

    /// The member for whom its approvals are asked.
    pub fn member(&self) -> &str {
        if self.submitted_by.is_empty() { &self.from } else { &self.submitted_by }
    }

    pub fn is_due(&self, now: Micros) -> bool {
        self.wake_at.is_some_and(|at| at <= now)
    }

    /// How long an attempt may be silent.
    pub fn timeout_ms(&self) -> i64 {
        self.timeout_ms.unwrap_or(30_000)
    }

    pub fn max_duration_ms(&self) -> i64 {
        self.max_duration_ms.unwrap_or(300_000)
    }

    /// How long it waits while no agent could take it, if that has a limit.
    pub fn queue_timeout_ms(&self) -> Option<i64> {
        self.queue_timeout_ms.or((self.keeping < Keeping::WithoutTimeLimit).then_some(30_000))
    }

    /// Whether the call was stopped from outside, which also stops its nested calls.
    pub fn was_stopped(&self) -> bool {
        matches!(self.state, CallState::Cancelled | CallState::TimedOut)
    }

    /// What the latest attempt's handler carries into its nested calls and its requests.
    pub fn attempt_context(&self, key: &CallKey) -> AttemptContext {
        AttemptContext {
            key: key.text.to_string(),
            lineage: self.lineage.clone(),
            trace_id: self.trace_id.clone(),
            span_id: self.span_id.clone(),
            hops: self.hops,
            priority: self.priority.into(),
            attempt_id: self.attempt_id.to_string(),
            agent_id: self.agent_id.clone(),
            secret: self.secret,
            round: self.round,
        }
    }

    /// Whether one of this call's handlers was given `context`. The keys of its nested calls are made from it.
    pub fn gave(&self, context: &AttemptContext) -> bool {
        self.state != CallState::Unspecified && self.secret == context.secret && self.lineage == context.lineage
    }

    /// The call as its callers see it.
    pub fn response(&self, key: &CallKey, body: &str, usage: &Option<Json>) -> CallResponse {
        let result = (self.state == CallState::Succeeded).then(|| Json::new(body));
        CallResponse { result, usage: usage.clone(), ..self.listed(key) }
    }

    /// The same without its result and its usage.
    pub fn listed(&self, key: &CallKey) -> CallResponse {
        CallResponse {
            skill: self.skill.clone(),
            agent_id: self.agent_id.clone(),
            attempts: self.attempts,
            trace_id: self.trace_id.clone(),
            state: self.state.into(),
            error: self.error.clone(),
            idempotency_key: key.text.to_string(),
            route: self.route.as_deref().cloned(),
            labels: self.labels.clone(),
            budget: self.budget.clone(),
            from: self.from.clone(),
            created_at: Some(timestamp(self.created_at)),
            finished_at: self.finished_at.map(timestamp),
            progress: self.progress.as_deref().cloned(),
            req_id: self.pending_approval.as_ref().map(|approval| approval.req_id.clone()).unwrap_or_default(),
            ..CallResponse::default()
        }
    }
}

/// The clock of `max_duration_ms`.
impl CallRecord {
    /// Whether a wait counts toward the deadline. It does only if somebody has set that, and the wait is a sleep, a
    /// receive, or the call of a graph. Such a call is suspended even while its run works.
    pub fn counts_time_of(&self, has_sleep_or_receive: bool, awaits_a_graph: impl FnOnce() -> bool) -> bool {
        self.max_duration_ms.is_some() && (has_sleep_or_receive || awaits_a_graph())
    }

    pub fn pause_clock(&mut self, now: Micros) {
        self.paused_since.get_or_insert(now);
    }

    pub fn resume_clock(&mut self, now: Micros) {
        if let Some(since) = self.paused_since.take() {
            self.deadline = self.deadline.map(|deadline| deadline + (now - since));
        }
    }

    /// Starts a `max_duration_ms` again that nobody has set.
    pub fn restart_default_duration(&mut self, now: Micros) {
        if self.max_duration_ms.is_none() && self.deadline.is_some() {
            self.deadline = Some(now + Micros::from_millis(self.max_duration_ms()));
            self.paused_since = self.paused_since.map(|_| now);
        }
    }

    /// The handler has got further than ever before, so a long loop is not ended by its fourth crash.
    pub fn restore_limits(&mut self, now: Micros) {
        self.retries = 0;
        self.put_off_since = None;
        self.restart_default_duration(now);
    }

    /// Makes the call wait for its next attempt, which goes on with the same try.
    pub fn end_suspension(&mut self, now: Micros) {
        self.state = CallState::Waiting;
        self.not_before = now;
        self.wake_at = None;
        self.resume_clock(now);
    }
}
