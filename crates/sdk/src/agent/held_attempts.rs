//! The attempts that an agent holds, and its slots. After each new `welcome`, the hub is told about them all again.

use std::{collections::HashMap, sync::Arc, task::Waker};

use parking_lot::{Mutex, MutexGuard};
use reach_proto::{
    Error,
    v1::{self, entry_answer::Answer},
};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc::UnboundedSender};
use tokio_util::sync::CancellationToken;

use super::{
    attempt::{Attempt, AttemptState, Signals},
    liveness::Liveness,
    to_hub::ToHub,
};

pub struct HeldAttempts {
    /// One permit for each handler that may work at once.
    pub slots: Arc<Semaphore>,
    /// Woken when the hub has confirmed that the agent is not lost.
    pub confirmed: Notify,
    /// Fires when the agent begins to drain.
    pub draining: CancellationToken,
    table: Mutex<AttemptTable>,
}

impl HeldAttempts {
    pub fn new(slot_count: usize) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(slot_count)),
            confirmed: Notify::new(),
            draining: CancellationToken::new(),
            table: Mutex::default(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, AttemptTable> {
        self.table.lock()
    }

    /// Waits for a slot, and for the hub's answer if the agent is unconfirmed. Then it starts the attempt, and gives
    /// the slot. Gives `None` if the attempt was dropped meanwhile.
    pub async fn start_when_ready(&self, attempt_id: &str, signals: &Signals) -> Option<OwnedSemaphorePermit> {
        let slot = self.slots.clone().acquire_owned().await.ok()?;
        loop {
            // This listens before the check, so that an answer that comes just after the check is not missed.
            let confirmed = self.confirmed.notified();
            {
                let mut table = self.lock();
                if signals.forget.is_cancelled() {
                    return None;
                }
                table.ask_to_confirm_after_silence();
                if table.liveness.open_question().is_none() {
                    table.start(attempt_id);
                    return Some(slot);
                }
            }
            confirmed.await;
        }
    }

    /// Waits for the hub's answer if the agent is unconfirmed, since its attempts may have been replaced.
    pub async fn wait_until_confirmed(&self) {
        loop {
            let confirmed = self.confirmed.notified();
            {
                let mut table = self.lock();
                table.ask_to_confirm_after_silence();
                if table.liveness.open_question().is_none() {
                    return;
                }
            }
            confirmed.await;
        }
    }
}

/// How far the agent has come in shutting down.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Serving,
    /// It has asked the hub for no more calls.
    Draining,
    /// It has drained, and said goodbye.
    Leaving,
}

/// The part of [`HeldAttempts`] that is behind its lock. A change and its message are made under that one lock, so a
/// new stream either repeats the change or carries its message.
#[derive(Default)]
pub struct AttemptTable {
    attempts: HashMap<String, Attempt>,
    /// The queue of the stream to the hub, while there is one.
    outbox: Option<UnboundedSender<ToHub>>,
    pub liveness: Liveness,
    phase: Phase,
}

impl AttemptTable {
    pub fn is_connected(&self) -> bool {
        self.outbox.is_some()
    }

    /// Whether the agent has begun to drain. This stays true after its goodbye.
    pub fn is_draining(&self) -> bool {
        self.phase != Phase::Serving
    }

    pub fn is_leaving(&self) -> bool {
        self.phase == Phase::Leaving
    }

    pub fn is_empty(&self) -> bool {
        self.attempts.is_empty()
    }

    pub fn ids(&self) -> Vec<String> {
        self.attempts.keys().cloned().collect()
    }

    /// Takes a delivery, unless it is held already. Gives what will tell its handler to stop.
    pub fn deliver(&mut self, attempt_id: &str) -> Option<Signals> {
        if self.attempts.contains_key(attempt_id) {
            return None;
        }
        let signals = Signals::default();
        self.attempts.insert(attempt_id.to_owned(), Attempt::queued(signals.clone()));
        Some(signals)
    }

    fn start(&mut self, attempt_id: &str) {
        let Some(attempt) = self.attempts.get_mut(attempt_id) else { return };
        attempt.start();
        self.send(ToHub::Started(attempt_id.to_owned()));
    }

    pub fn set_lending(&mut self, lending: v1::Lending) {
        let Some(attempt) = self.attempts.get_mut(&lending.attempt_id) else { return };
        attempt.set_lending(lending.clone());
        self.send(ToHub::Lending(lending));
    }

    /// Sends a request to an attempt's journal, and keeps it until its last answer.
    pub fn send_request(&mut self, mut request: v1::EntryRequest) {
        let Some(attempt) = self.attempts.get_mut(&request.attempt_id) else { return };
        if matches!(request.action, Some(v1::entry_request::Action::StepBegan(_))) {
            request.request_id = 0;
        } else {
            attempt.requests.insert(request.request_id, request.clone());
        }
        self.send(ToHub::Entry(Box::new(request)));
    }

    pub fn forget_request(&mut self, attempt_id: &str, request_id: i64) {
        if let Some(attempt) = self.attempts.get_mut(attempt_id) {
            attempt.requests.remove(&request_id);
        }
    }

    pub fn add_answer(&mut self, answer: v1::EntryAnswer) {
        let Some(attempt) = self.attempts.get_mut(&answer.attempt_id) else { return };
        if !matches!(answer.answer, Some(Answer::Wait(_))) {
            attempt.requests.remove(&answer.request_id);
        }
        attempt.answers.push(answer);
        attempt.waker.take().into_iter().for_each(Waker::wake);
    }

    /// The answers that have come for an attempt. `waker` is woken by the next.
    pub fn take_answers(&mut self, attempt_id: &str, waker: &Waker) -> Vec<v1::EntryAnswer> {
        let Some(attempt) = self.attempts.get_mut(attempt_id) else { return Vec::new() };
        attempt.waker = Some(waker.clone());
        std::mem::take(&mut attempt.answers)
    }

    /// Sends a chunk or usage, and keeps it until the hub has stored it. After the attempt's result it is ignored.
    pub fn send_output(&mut self, output: v1::Output) -> Result<(), Error> {
        let Some(attempt) = self.attempts.get_mut(&output.attempt_id).filter(|attempt| !attempt.is_finished()) else {
            return Ok(());
        };
        let numbered = attempt.output.add(output)?;
        self.send(ToHub::Output(numbered));
        Ok(())
    }

    pub fn acknowledge_output(&mut self, ack: &v1::OutputAck) {
        if let Some(attempt) = self.attempts.get_mut(&ack.attempt_id) {
            attempt.output.acknowledge(ack.number);
        }
    }

    /// Sends a progress report, unless too many of the attempt's reports wait already.
    pub fn report_progress(&self, progress: v1::AttemptProgress) {
        let Some(attempt) = self.attempts.get(&progress.attempt_id) else { return };
        if let Some(message) = attempt.progress_budget.admit(progress) {
            self.send(message);
        }
    }

    /// Sends a result, and keeps it until the hub acknowledges it. The result of a dropped attempt is thrown away.
    pub fn finish(&mut self, result: v1::AttemptResult) {
        let Some(attempt) = self.attempts.get_mut(&result.attempt_id) else { return };
        attempt.finish(result.clone());
        self.send(ToHub::Result(result));
    }

    pub fn acknowledge(&mut self, attempt_id: &str) {
        self.attempts.remove(attempt_id);
    }

    pub fn cancel(&self, attempt_id: &str) {
        if let Some(attempt) = self.attempts.get(attempt_id) {
            attempt.signals.cancel.cancel();
        }
    }

    pub fn cancel_all(&self) {
        for attempt in self.attempts.values() {
            attempt.signals.cancel.cancel();
        }
    }

    /// Cancels and drops the attempts that have no result yet, so that their calls count as lost.
    pub fn drop_unfinished(&mut self) {
        for (_, attempt) in self.attempts.extract_if(|_, attempt| !attempt.is_finished()) {
            attempt.signals.cancel.cancel();
        }
    }

    /// Asks the hub whether this process still counts as alive, if it has heard nothing for too long.
    pub fn ask_to_confirm_after_silence(&mut self) {
        if let Some(question) = self.liveness.check_silence() {
            self.send(ToHub::Confirm(question));
        }
    }

    /// Before a `hello`, an unconfirmed agent drops what it has not started. The hub delivers again whatever still
    /// stands, so there is then nothing left to confirm.
    pub fn drop_queued_if_unconfirmed(&mut self) {
        self.liveness.check_silence();
        let Some(question) = self.liveness.open_question() else { return };
        for (_, attempt) in self.attempts.extract_if(|_, attempt| attempt.is_queued()) {
            attempt.signals.forget.cancel();
        }
        self.liveness.confirm(question);
        self.liveness.restart_silence();
    }

    /// Asks the hub to deliver no more calls.
    pub fn begin_drain(&mut self) {
        if self.phase == Phase::Serving {
            self.phase = Phase::Draining;
        }
        self.send(ToHub::Drain);
    }

    pub fn say_goodbye(&mut self) {
        self.phase = Phase::Leaving;
        self.send(ToHub::Goodbye);
    }

    /// Sends a message if there is a stream. Otherwise the message is lost.
    pub fn send(&self, message: ToHub) {
        if let Some(outbox) = &self.outbox {
            let _ = outbox.send(message);
        }
    }

    /// Takes a new stream into use, and says on it all that the hub may have missed.
    pub fn connect(&mut self, outbox: UnboundedSender<ToHub>) {
        self.outbox = Some(outbox);
        for (attempt_id, attempt) in &self.attempts {
            self.send_state(attempt_id, attempt);
        }
        if self.is_draining() {
            self.send(ToHub::Drain);
        }
        if self.is_leaving() {
            self.send(ToHub::Goodbye);
        }
        if let Some(question) = self.liveness.open_question() {
            self.send(ToHub::Confirm(question));
        }
    }

    pub fn disconnect(&mut self) {
        self.outbox = None;
    }

    fn send_state(&self, attempt_id: &str, attempt: &Attempt) {
        if matches!(attempt.state, AttemptState::Running | AttemptState::Waiting(_)) {
            self.send(ToHub::Started(attempt_id.to_owned()));
        }
        for output in attempt.output.unacknowledged() {
            self.send(ToHub::Output(output.clone()));
        }
        for request in attempt.requests.values() {
            self.send(ToHub::Entry(Box::new(request.clone())));
        }
        match &attempt.state {
            AttemptState::Queued | AttemptState::Running => {}
            AttemptState::Waiting(lending) => self.send(ToHub::Lending(lending.clone())),
            AttemptState::Finished(result) => self.send(ToHub::Result(result.clone())),
        }
    }
}
