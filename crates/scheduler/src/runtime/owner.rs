//! The task that owns one run: it gives the rules their events, stores what they record, and only then acts on it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use prost::Message;
use reach_graph::{Command, Effect, Event, Run};
use reach_host::run_heavy;
use reach_proto::{
    Error, Json,
    internal::{AskRequest, Order, Withdrawal},
    paging,
    time::Micros,
    v1::{self, NodeState, RunEvent, RunState, call_event},
};
use reach_storage::{StoredForm, stored};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Scheduler, owned_runs::OwnedRun, requests::Requests};
use crate::{
    rules::{Notice, ParentCall, with_nodes},
    store::{Commit, Committed, Creation, Unloading, Verdict, topics},
    telemetry,
};

/// How long an event that nothing waits for, such as a node's start, may wait to share a commit.
const COMMIT_DELAY: Micros = Micros::from_millis(25);
/// A time that has always come, even if the clock is set back.
const AT_ONCE: Micros = Micros::ZERO;
const COMMIT_RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How long the rules may work on an async thread, and how long in one turn at a core after that.
const INLINE_TIME: Duration = Duration::from_millis(2);
const TURN_TIME: Duration = Duration::from_millis(20);
const MAX_EVENTS_AT_ONCE: usize = 1024;

pub struct Owner {
    pub summary: v1::Run,
    pub run: Run,
    /// For a child run: the call that it works for.
    pub parent: Option<ParentCall>,
    scheduler: Scheduler,
    owned: OwnedRun,
    /// How often the run has been unloaded before.
    unloads: i64,
    /// What is recorded and not yet stored, and when it has to be.
    commit: Commit,
    commit_by: Option<Micros>,
    /// What waits for that commit.
    orders: Vec<Order>,
    asks: Vec<(usize, Box<AskRequest>)>,
    has_ready_tasks: bool,
    requests: Requests,
    last_event_at: Micros,
    /// For a small run: its graph as it was written, and those who wait here for its end.
    waiters: Option<(Arc<v1::CreateRunRequest>, watch::Sender<Option<v1::Run>>)>,
}

/// Why an owner has stopped waiting.
enum Wakeup {
    EventsOrTimer,
    Commands,
    /// The run's requests will wake it, so it can leave. It is due at once if one of them has ended already.
    ReadyToUnload {
        is_due: bool,
    },
    Evicted,
}

/// A run's life in memory.
impl Owner {
    pub fn new(scheduler: &Scheduler, owned: OwnedRun, summary: v1::Run, run: Run, unloads: i64) -> Self {
        Self {
            requests: Requests::new(
                scheduler.approvals.clone(),
                owned.team.clone(),
                summary.from.clone(),
                owned.inbox.clone(),
            ),
            commit: Commit::new(&owned.id),
            commit_by: None,
            orders: Vec::new(),
            asks: Vec::new(),
            has_ready_tasks: false,
            parent: None,
            last_event_at: scheduler.now(),
            waiters: None,
            scheduler: scheduler.clone(),
            summary,
            run,
            owned,
            unloads,
        }
    }

    /// Keeps a small graph, to give the ended run to those who wait for it here.
    pub fn serve_waiters(&mut self, graph: Arc<v1::CreateRunRequest>) {
        self.waiters = Some((graph, self.owned.offer_ending()));
    }

    /// Makes the run work for a call, from its start or its retry on. The call is told so once that is stored.
    pub fn set_parent(&mut self, parent: ParentCall) {
        self.summary.parent_call.clone_from(&parent.key);
        let begun = v1::Run { run_id: self.summary.run_id.clone(), ..Default::default() };
        self.commit.notices.push((self.owned.team.clone(), Notice::for_parent(&begun, &parent)));
        self.commit.parent = Some(parent.clone());
        self.parent = Some(parent);
    }

    /// Stores what follows from the run's start. With `creation`, that is the run itself too.
    pub async fn store_start(&mut self, creation: Option<Creation>) -> Result<Committed, Error> {
        self.apply(std::iter::empty()).await;
        self.commit.creation = creation;
        self.try_to_commit().await
    }

    /// Works until the run has ended, only waits, or is another scheduler's.
    pub async fn work(mut self) {
        let eviction = self.owned.allow_eviction();
        let mut events = Vec::new();
        while !self.summary.state().has_ended() {
            self.act();
            match self.wait(&mut events, &eviction).await {
                Wakeup::EventsOrTimer => {}
                Wakeup::Commands => {
                    self.obey_commands().await;
                    // Commands are looked for first, and a steady stream of them must not hold up the events.
                    events.extend(std::iter::from_fn(|| self.owned.events.try_recv().ok()).take(MAX_EVENTS_AT_ONCE));
                }
                Wakeup::ReadyToUnload { is_due } => return self.unload(is_due).await,
                Wakeup::Evicted => return self.log_takeover(),
            }
            for event in &events {
                self.requests.record_news(event);
                if reports_usage(event) {
                    // Only the router has the sums, so those who wait read the run as any other.
                    self.waiters = None;
                }
            }
            if !events.is_empty() {
                self.last_event_at = self.scheduler.now();
            }
            self.apply(events.drain(..).chain([Event::TimePassed])).await;
            let is_commit_due = self.commit_by.is_some_and(|by| by <= self.scheduler.now());
            if is_commit_due && self.commit().await != Committed::Done {
                return self.log_takeover();
            }
        }
        self.finish();
    }

    async fn wait(&mut self, events: &mut Vec<Event>, eviction: &CancellationToken) -> Wakeup {
        let unload_at =
            self.run.only_waits().then(|| self.last_event_at + self.run.idle_time_before_unloading(self.unloads > 0));
        let is_leaving = unload_at.is_some_and(|at| at <= self.scheduler.now());
        let mut req_ids = Vec::new();
        if is_leaving {
            req_ids.extend(self.run.awaited_requests().map(str::to_owned));
        } else {
            self.requests.watch_pending();
        }
        let timers = [self.run.next_timer(), self.commit_by, unload_at.filter(|_| !is_leaving)];
        tokio::select! {
            biased;
            () = self.owned.has_commands.notified() => Wakeup::Commands,
            _ = self.owned.events.recv_many(events, MAX_EVENTS_AT_ONCE) => Wakeup::EventsOrTimer,
            all_pending = self.requests.follow_for_unloading(&self.owned.id, req_ids), if is_leaving => {
                Wakeup::ReadyToUnload { is_due: !all_pending }
            }
            () = self.scheduler.store.db.sleep_until(timers.into_iter().flatten().min()) => Wakeup::EventsOrTimer,
            () = eviction.cancelled() => Wakeup::Evicted,
        }
    }

    async fn unload(mut self, is_due: bool) {
        let wake_at = if is_due { Some(AT_ONCE) } else { self.run.next_timer() };
        let last_progress_at = self.run.last_progress_at();
        self.commit.unloading = Some(Unloading { unloads_before: self.unloads, wake_at, last_progress_at });
        self.commit().await;
        tracing::debug!(run = self.summary.run_id, "run unloaded");
        let alarm = self.scheduler.store.alarm.clone();
        drop(self);
        // A cancel or an answer may have made the row due while the run was leaving, so the index is read again.
        alarm.set(Some(AT_ONCE));
    }

    fn finish(mut self) {
        self.act();
        self.answer_waiters();
        self.scheduler.report_ending(&self.owned.team, &self.summary, self.run.history());
        let bus = self.scheduler.bus.clone();
        let topic = topics::ending(&self.owned.id);
        // Whoever hears of the end may retry the run at once, which needs it out of memory.
        drop(self);
        bus.wake(&topic);
    }

    fn log_takeover(&self) {
        tracing::info!(run = self.summary.run_id, "another scheduler has taken the run over");
    }
}

/// Running the rules, and doing what they ask.
impl Owner {
    /// Gives the rules some events, and lets them do all that follows. What takes long is done off the async threads, in
    /// turns with other runs, so that it holds up neither calls nor health checks.
    async fn apply(&mut self, mut events: impl Iterator<Item = Event>) {
        let now = self.scheduler.now();
        let has_slow_steps = self.run.has_slow_steps();
        let mut is_done = !has_slow_steps && advance_for(INLINE_TIME, &mut self.run, &mut events, now);
        while !is_done {
            is_done = run_heavy(|| advance_for(TURN_TIME, &mut self.run, &mut events, now)).await;
        }
        for effect in std::mem::take(&mut self.run.effects) {
            self.take_effect(effect, now);
        }
    }

    async fn obey_commands(&mut self) {
        // If they cannot be read, their senders ask again.
        let Ok((commands, may_have_more)) = self.scheduler.store.unanswered_commands(&self.owned.id).await else {
            return;
        };
        if may_have_more {
            self.owned.has_commands.notify_one();
        }
        for (command_id, command) in commands {
            let now = self.scheduler.now();
            let seq_before = self.run.history().seq;
            let may_take_long = self.run.has_slow_steps() || matches!(command, Command::AddNodes(_));
            let is_claim = matches!(command, Command::Claim { .. });
            let obey = || self.run.obey(command, now);
            let outcome = if may_take_long { run_heavy(obey).await } else { obey() };
            let is_fulfilled = outcome.as_ref().is_ok_and(|task| task.is_some() || !is_claim);
            let is_final = is_fulfilled && self.run.history().seq > seq_before;
            self.commit.verdicts.push(Verdict { command_id, outcome, is_final });
            self.commit_no_later_than(AT_ONCE);
            self.last_event_at = now;
            self.apply(std::iter::empty()).await;
        }
    }

    fn take_effect(&mut self, effect: Effect, now: Micros) {
        match effect {
            Effect::Record(event, output) => {
                let is_awaited = event.node_id.is_empty() || event.state().has_ended();
                self.commit_no_later_than(if is_awaited { AT_ONCE } else { now + COMMIT_DELAY });
                self.update_summary(&event);
                self.commit.add(&event);
                self.commit.outputs.extend(output);
            }
            Effect::Report(report) => {
                self.scheduler.bus.publish(&topics::events(&self.owned.id), report.encode_to_vec())
            }
            Effect::Order(order) => {
                self.commit_no_later_than(AT_ONCE);
                self.orders.push(*order);
            }
            Effect::Ask(node, ask) => {
                self.commit_no_later_than(AT_ONCE);
                self.asks.push((node, ask));
            }
            Effect::Withdraw(node) => {
                self.requests.forget(node);
                let owner = Run::request_owner(&self.owned.id, self.run.history().generation);
                self.commit.withdrawal = Some(Withdrawal::new(&self.owned.team, owner, now));
            }
            Effect::AddNodes(first, nodes) => {
                let added = stored::Graph::bytes_of(&v1::CreateRunRequest { nodes, ..Default::default() });
                self.commit.added_nodes.push((first, added));
            }
            Effect::Claim(task_id, claim) => {
                self.commit.claims.insert(task_id, claim.map(|claim| (self.owned.team.clone(), claim)));
            }
            Effect::TaskReady => {
                self.commit_no_later_than(AT_ONCE);
                self.has_ready_tasks = true;
            }
            Effect::Output(output) => self.commit.output = Some(output),
        }
    }

    fn commit_no_later_than(&mut self, time: Micros) {
        self.commit_by = Some(self.commit_by.map_or(time, |by| by.min(time)));
    }

    fn update_summary(&mut self, event: &RunEvent) {
        // A run that is cancelling what is left shows its error only once it has ended.
        let is_stopping = event.run_state() == RunState::Running && event.error.is_some();
        if event.node_id.is_empty() && !is_stopping {
            self.summary.state = event.run_state;
            self.summary.error = event.error.clone();
            self.summary.finished_at = event.at.filter(|_| event.run_state().has_ended());
            self.summary.node_count += event.added_nodes;
            self.summary.open = self.run.takes_nodes();
            self.commit.summary = Some(self.summary.clone());
        }
        if event.run_state().has_ended() {
            let parent = self.parent.as_ref();
            let failure_call = self.run.failure_call(&self.summary, parent.map(|parent| parent.hops));
            let notices = Notice::of_ending(&self.summary, self.run.history(), parent, failure_call);
            self.commit.notices.extend(notices.into_iter().map(|notice| (self.owned.team.clone(), notice)));
        }
        let ends_a_step = event.item.is_none() && event.state().has_ended() && event.state() != NodeState::Skipped;
        if ends_a_step && let Some(node) = self.run.shown(&event.node_id) {
            telemetry::step_ended(&self.summary, node, event);
        }
    }

    /// Waits for as long as the database is away.
    async fn commit(&mut self) -> Committed {
        loop {
            match self.try_to_commit().await {
                Ok(committed) => return committed,
                Err(_) => tokio::time::sleep(COMMIT_RETRY_PAUSE).await,
            }
        }
    }

    async fn try_to_commit(&mut self) -> Result<Committed, Error> {
        self.commit_by = None;
        if self.commit.is_empty() {
            return Ok(Committed::Done);
        }
        let commit = std::mem::replace(&mut self.commit, Commit::new(&self.owned.id));
        let (commit, committed) = self.scheduler.writer.exchange(commit).await;
        match &committed {
            Ok(_) if commit.verdicts.is_empty() => self.scheduler.bus.wake(&topics::events(&self.owned.id)),
            Ok(_) => {
                self.scheduler.bus.wake(&topics::events(&self.owned.id));
                self.scheduler.bus.wake(&topics::answers(&self.owned.id));
            }
            Err(_) => self.commit = commit,
        }
        self.scheduler.bus.wake_soon(topics::changes(&self.owned.team, topics::Part::Runs));
        Ok(committed?)
    }

    /// Does what has waited for a commit.
    fn act(&mut self) {
        for order in self.orders.drain(..) {
            let mut order =
                Order { team: self.owned.team.to_string(), run_budget: self.summary.budget.clone(), ..order };
            let call = order.call.get_or_insert_default();
            call.labels.clone_from(&self.summary.labels);
            if let Some(parent) = &self.parent {
                let hops = &mut call.reach.get_or_insert_default().max_hops;
                *hops = Some(hops.map_or(parent.hops, |own| own.min(parent.hops)));
                order.ancestors.clone_from(&parent.ancestors);
            }
            self.scheduler.dispatch.send(self.owned.number, Box::new(order), &self.owned.inbox);
        }
        for (node, ask) in self.asks.drain(..) {
            self.requests.ask(node, ask);
        }
        if std::mem::take(&mut self.has_ready_tasks) {
            self.scheduler.bus.wake(&topics::ready_tasks(&self.owned.team, self.summary.board_or_id()));
        }
    }
}

/// Telling of the end.
impl Owner {
    fn answer_waiters(&self) {
        // The table of owned runs holds one receiver itself.
        let Some((graph, waiters)) = self.waiters.as_ref().filter(|(_, waiters)| waiters.receiver_count() > 1) else {
            return;
        };
        if self.run.outputs().flatten().map(str::len).sum::<usize>() > paging::PAGE_BYTES {
            return;
        }
        let nodes = self.run.history().nodes.iter().zip(self.run.outputs());
        let nodes = nodes.map(|(node, output)| v1::RunNode { output: output.map(Json::new), ..node.shown.clone() });
        waiters.send_replace(Some(with_nodes(self.summary.clone(), &graph.nodes, 0, nodes)));
    }
}

fn reports_usage(event: &Event) -> bool {
    let Event::Call(_, event) = event else { return false };
    matches!(&**event, call_event::Event::Response(response) if response.usage.is_some())
}

/// Lets the rules work for a while. Says whether they have done all that there is.
fn advance_for(time: Duration, run: &mut Run, events: &mut impl Iterator<Item = Event>, now: Micros) -> bool {
    let began = Instant::now();
    while began.elapsed() < time {
        if !run.advance() {
            let Some(event) = events.next() else { return true };
            run.handle(event, now);
        }
    }
    false
}
