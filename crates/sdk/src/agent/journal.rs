//! One attempt's use of its call's journal. `handler_driver.rs` decides when the handler is given each outcome.

use std::{
    collections::{HashMap, HashSet},
    future::poll_fn,
    sync::Arc,
    task::Waker,
};

use parking_lot::{Mutex, MutexGuard};
use reach_proto::{
    Error,
    v1::{self, entry_answer::Answer, entry_request::Action},
};

use super::{
    held_attempts::HeldAttempts,
    replay::Replay,
    waits::{Outcome, WaitKind, Waits},
};

/// The order of a turn, and of whatever else comes after every entry that has ended.
const LAST: i64 = i64::MAX;

/// The detail of an error by which a nested call knows that it has outlived its handler, and may go on by itself.
pub const HANDLER_RETURNED: &str = "handler_returned";

pub struct Journal {
    pub attempt_id: String,
    pub held: Arc<HeldAttempts>,
    state: Mutex<JournalState>,
}

#[derive(Default)]
pub struct JournalState {
    pub waits: Waits,
    last_number: i64,
    pub replay: Replay,
    /// How often each id has been used, by its text before the `#`.
    counts: HashMap<String, i32>,
    pub is_durable: bool,
    /// The entries that did not succeed, and that no other has followed yet.
    unkept: Vec<String>,
    /// The ids of the unfinished steps, up to the `#`.
    unfinished_names: HashSet<String>,
    /// For each step whose code runs: how many entries inside it are open.
    running_steps: HashMap<String, usize>,
    pub working_steps: usize,
    pub has_lent_slot: bool,
    /// The handler only waits, and for nothing but its entries.
    pub awaits_only_entries: bool,
    /// The agent drains, so no further step starts outside those that run.
    pub holds_back_steps: bool,
    /// Set once the attempt is over. Every entry then fails with it.
    ending: Option<Error>,
    pub driver: Option<Waker>,
}

/// An entry that the handler has made.
pub struct EntryId {
    pub text: String,
    pub occurrence: i32,
    /// The step that it is in.
    pub step: Option<String>,
}

/// Undoes something in the journal's state when it is dropped, since a handler can give up an entry at any `await`.
pub struct Guard<'a, F: FnMut(&mut JournalState)>(&'a Journal, F);

impl<F: FnMut(&mut JournalState)> Drop for Guard<'_, F> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        (self.1)(&mut state);
        state.wake_driver();
    }
}

impl Journal {
    pub fn new(attempt_id: String, held: Arc<HeldAttempts>, replay: Replay) -> Self {
        let state = JournalState { is_durable: replay.is_durable, replay, ..JournalState::default() };
        Self { attempt_id, held, state: Mutex::new(state) }
    }

    pub fn lock(&self) -> MutexGuard<'_, JournalState> {
        self.state.lock()
    }

    /// Counts an entry. `name` is its id up to the `#`, without the step's.
    pub fn name_entry(&self, step: Option<&str>, name: &str) -> EntryId {
        let stem = step.map_or_else(|| name.to_owned(), |step| format!("{step}/{name}"));
        let mut state = self.lock();
        let count = state.counts.entry(stem.clone()).or_default();
        let occurrence = *count;
        *count += 1;
        EntryId { text: format!("{stem}#{occurrence}"), occurrence, step: step.map(str::to_owned) }
    }

    /// Marks the step around an entry as waiting for it, until the guard is dropped.
    pub fn open_within_step(&self, id: &EntryId) -> Guard<'_, impl FnMut(&mut JournalState) + use<>> {
        let step = id.step.clone();
        self.lock().count_open_entry(step.as_deref(), 1);
        Guard(self, move |state: &mut JournalState| state.count_open_entry(step.as_deref(), -1))
    }

    /// It gives nothing while another step of that name is unfinished.
    pub fn reserve_name(&self, id: &EntryId) -> Option<Guard<'_, impl FnMut(&mut JournalState) + use<>>> {
        let stem = id.text.rsplit_once('#').map_or("", |(stem, _)| stem).to_owned();
        let is_free = self.lock().unfinished_names.insert(stem.clone());
        is_free.then(|| Guard(self, move |state: &mut JournalState| _ = state.unfinished_names.remove(&stem)))
    }

    pub fn start_step(&self, id: &EntryId) -> Guard<'_, impl FnMut(&mut JournalState) + use<>> {
        let id = id.text.clone();
        let mut state = self.lock();
        state.running_steps.insert(id.clone(), 0);
        state.working_steps += 1;
        state.wake_driver();
        Guard(self, move |state: &mut JournalState| {
            state.working_steps -= usize::from(state.running_steps.remove(&id) == Some(0));
        })
    }

    /// Does what comes before any entry. Gives its outcome if it is replayed, and otherwise waits for its turn.
    pub async fn replay_or_wait_for_turn(
        &self,
        id: &EntryId,
        kind: WaitKind,
    ) -> Result<Option<v1::JournalEntry>, Error> {
        let (unkept, replayed) = {
            let mut state = self.lock();
            state.is_durable |= kind != WaitKind::Call;
            let unkept = if state.is_durable { std::mem::take(&mut state.unkept) } else { Vec::new() };
            (unkept, state.replay.take(&id.text))
        };
        if let Some((entry, repeated)) = replayed {
            repeated.iter().for_each(|call| self.tell(call, Action::Repeat(true)));
            // A replayed entry does nothing, so it need not wait until these are stored.
            unkept.iter().for_each(|earlier| self.tell(earlier, Action::Keep(true)));
            let kind = if kind == WaitKind::Commit { WaitKind::Turn } else { kind };
            let outcome =
                self.wait(&id.text, kind, |state, number| state.waits.make_ready(number, entry.order, Ok(entry)));
            return outcome.await.map(Some);
        }
        let keep = |earlier| self.request(earlier, WaitKind::Commit, Action::Keep(true));
        futures::future::try_join_all(unkept.iter().map(String::as_str).map(keep)).await?;
        self.wait_for_turn(kind == WaitKind::Commit && id.step.is_none()).await?;
        Ok(None)
    }

    async fn wait_for_turn(&self, is_outermost_step: bool) -> Result<(), Error> {
        let kind = {
            let state = self.lock();
            if state.holds_back_steps && is_outermost_step {
                WaitKind::TurnOfStep
            } else if state.waits.has_ready() || (state.has_lent_slot && state.waits.open().calls == 0) {
                WaitKind::Turn
            } else {
                return state.ending.clone().map_or(Ok(()), Err);
            }
        };
        let make_ready = |state: &mut JournalState, number| {
            if kind == WaitKind::Turn {
                state.waits.make_ready(number, LAST, Ok(v1::JournalEntry::default()));
            }
        };
        self.wait("", kind, make_ready).await.map(drop)
    }

    /// Sends a request, and gives its last answer.
    pub async fn request(&self, entry_id: &str, kind: WaitKind, action: Action) -> Outcome {
        self.wait(entry_id, kind, |_, number| self.send(number, entry_id, action)).await
    }

    /// Lends the handler's slot while it waits for a nested call that does not go by the agent's stream.
    pub async fn during_call<T>(&self, call: impl Future<Output = T>) -> T {
        let number = self.add_wait("", WaitKind::Call, |_, _| {});
        let _guard = self.forget_on_drop(number);
        let outcome = call.await;
        self.lock().waits.make_ready(number, LAST, Ok(v1::JournalEntry::default()));
        self.lock().wake_driver();
        // This fails only once the attempt is over, when there is no slot to wait for.
        let _ = poll_fn(|context| self.lock().waits.poll(number, context.waker())).await;
        outcome
    }

    /// Sends a request whose answer nobody waits for.
    pub fn tell(&self, entry_id: &str, action: Action) {
        let mut state = self.lock();
        if state.ending.is_none() {
            self.send(state.next_number(), entry_id, action);
        }
    }

    fn wait(
        &self,
        entry_id: &str,
        kind: WaitKind,
        begin: impl FnOnce(&mut JournalState, i64),
    ) -> impl Future<Output = Outcome> {
        let number = self.add_wait(entry_id, kind, begin);
        let guard = self.forget_on_drop(number);
        let entry_id = entry_id.to_owned();
        async move {
            let _guard = guard;
            let entry = poll_fn(|context| self.lock().waits.poll(number, context.waker())).await?;
            let is_unapproved = entry.request.as_ref().is_some_and(|request| !request.is_approved());
            if (entry.error.is_some() || is_unapproved) && !entry.kept {
                self.lock().unkept.push(entry_id);
            }
            Ok(entry)
        }
    }

    fn add_wait(&self, entry_id: &str, kind: WaitKind, begin: impl FnOnce(&mut JournalState, i64)) -> i64 {
        let mut state = self.lock();
        let number = state.next_number();
        state.waits.add(number, entry_id, kind);
        match state.ending.clone() {
            Some(error) => state.waits.end_all(&error),
            None => begin(&mut state, number),
        }
        state.wake_driver();
        number
    }

    fn forget_on_drop(&self, number: i64) -> Guard<'_, impl FnMut(&mut JournalState)> {
        Guard(self, move |state: &mut JournalState| {
            if let Some((entry_id, kind)) = state.waits.remove(number) {
                self.abandon(state, number, entry_id, kind);
            }
        })
    }

    fn abandon(&self, state: &mut JournalState, number: i64, entry_id: String, kind: WaitKind) {
        let is_entry =
            matches!(kind, WaitKind::SleepOrAsk | WaitKind::Receive | WaitKind::Call) && !entry_id.is_empty();
        if !is_entry || state.ending.is_some() {
            return;
        }
        self.held.lock().forget_request(&self.attempt_id, number);
        self.send(state.next_number(), &entry_id, Action::Abandon(true));
        if kind == WaitKind::Receive {
            state.unkept.push(entry_id);
        }
    }

    /// The handler has returned. The receives that it has left behind take no message.
    pub fn abandon_receives(&self) {
        let mut state = self.lock();
        let receives = state.waits.entries().filter(|(_, _, kind)| *kind == WaitKind::Receive);
        for (number, entry_id) in receives.map(|(number, id, _)| (number, id.to_owned())).collect::<Vec<_>>() {
            self.abandon(&mut state, number, entry_id, WaitKind::Receive);
        }
    }

    fn send(&self, request_id: i64, entry_id: &str, action: Action) {
        let attempt_id = self.attempt_id.clone();
        let request = v1::EntryRequest { attempt_id, request_id, entry_id: entry_id.to_owned(), action: Some(action) };
        self.held.lock().send_request(request);
    }
}

impl JournalState {
    pub fn has_made_entry(&self) -> bool {
        !self.counts.is_empty()
    }

    pub fn is_over(&self) -> bool {
        self.ending.is_some()
    }

    pub fn was_unloaded(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.detail(HANDLER_RETURNED) == false)
    }

    /// Fails every entry from now on.
    pub fn end(&mut self, error: Error) {
        self.waits.end_all(&error);
        self.ending.get_or_insert(error);
    }

    pub fn take_answer(&mut self, answer: v1::EntryAnswer) {
        let number = answer.request_id;
        match answer.answer {
            Some(Answer::Wait(wait)) => self.waits.note_waiting(number, wait),
            Some(Answer::Ended(entry)) => self.waits.make_ready(number, entry.order, Ok(entry)),
            Some(Answer::Refusal(error)) => self.waits.make_ready(number, LAST, Err(error)),
            Some(Answer::Done(_)) | None => self.waits.make_ready(number, 0, Ok(v1::JournalEntry::default())),
        }
    }

    fn next_number(&mut self) -> i64 {
        self.last_number += 1;
        self.last_number
    }

    fn count_open_entry(&mut self, step: Option<&str>, change: isize) {
        let Some(open) = step.and_then(|step| self.running_steps.get_mut(step)) else { return };
        self.working_steps -= usize::from(*open == 0);
        *open = open.saturating_add_signed(change);
        self.working_steps += usize::from(*open == 0);
    }

    /// The driver takes its waker back while it polls the handler, so only another task's change wakes it.
    fn wake_driver(&mut self) {
        self.driver.take().into_iter().for_each(Waker::wake);
    }
}
