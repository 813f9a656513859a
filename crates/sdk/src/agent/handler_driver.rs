//! Polls a handler. Each time that it has run as far as it can, this gives it one outcome, lends its slot, or unloads it.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture, task::AtomicWaker};
use reach_proto::{Code, Error, v1};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, Sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::journal::{HANDLER_RETURNED, Journal, JournalState};

pub struct HandlerDriver<'a> {
    journal: &'a Journal,
    /// Absent for a handler that is never unloaded.
    suspend_after: Option<Duration>,
    slot: Slot,
    /// What the hub was last told.
    lending: v1::Lending,
    /// The waker that the handler is polled with.
    relay: Arc<Relay>,
    /// Runs out when the handler has only waited for long enough.
    idle_timer: Option<Pin<Box<Sleep>>>,
}

enum Slot {
    Held(#[expect(dead_code, reason = "dropping it frees the slot")] OwnedSemaphorePermit),
    Lent,
    Wanted(BoxFuture<'static, Option<OwnedSemaphorePermit>>),
}

/// Passes a wake-up on to the attempt's task. The number of its clones tells how many things the handler awaits.
#[derive(Default)]
struct Relay(AtomicWaker);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }
}

impl<'a> HandlerDriver<'a> {
    pub fn new(journal: &'a Journal, permit: OwnedSemaphorePermit, suspend_after: Option<Duration>) -> Self {
        let lending = v1::Lending::default();
        Self { journal, suspend_after, slot: Slot::Held(permit), lending, relay: Arc::default(), idle_timer: None }
    }

    /// Gives what the handler returns, or what it waited for when it was unloaded.
    pub async fn run<T>(
        mut self,
        handler: impl Future<Output = T>,
        cancel: &CancellationToken,
    ) -> Result<T, v1::Suspension> {
        let journal = self.journal;
        let draining = &journal.held.draining;
        // It has come here because nobody else could take it, and would only be sent back.
        let leaves_at_drain = self.suspend_after.is_some() && !draining.is_cancelled();
        let mut handler = pin!(handler);
        let mut cancelled = pin!(cancel.cancelled().fuse());
        let mut drain_begun = pin!(draining.cancelled().fuse());
        let waker = Waker::from(self.relay.clone());
        let ending = poll_fn(|context| {
            self.relay.0.register(context.waker());
            {
                let mut state = journal.lock();
                state.driver = None;
                state.awaits_only_entries = false;
                state.holds_back_steps = leaves_at_drain && draining.is_cancelled();
            }
            if let Poll::Ready(output) = handler.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Poll::Ready(Ok(output));
            }
            let mut state = journal.lock();
            state.driver = Some(context.waker().clone());
            if !state.has_made_entry() {
                return Poll::Pending;
            }
            if cancelled.poll_unpin(context).is_ready() {
                state.end(
                    Code::Cancelled.error("the handler's own call has been cancelled, or given to another attempt"),
                );
            }
            if drain_begun.poll_unpin(context).is_ready() {
                context.waker().wake_by_ref();
            }
            self.after_poll(&mut state, context, &waker).map(Err)
        });
        let ending = ending.await;
        if ending.is_ok() {
            journal.abandon_receives();
        }
        // This comes before the handler is dropped, so that an unloaded one abandons nothing.
        journal.lock().end(attempt_is_over(ending.is_ok()));
        ending
    }

    fn after_poll(
        &mut self,
        state: &mut JournalState,
        context: &mut Context<'_>,
        waker: &Waker,
    ) -> Poll<v1::Suspension> {
        for answer in self.journal.held.lock().take_answers(&self.journal.attempt_id, context.waker()) {
            state.take_answer(answer);
        }
        let open = state.waits.open();
        let waits = open.calls > 0 || (open.entries > 0 && state.working_steps == 0 && !state.waits.has_ready());
        let may_work = self.update_slot(waits, context);
        state.has_lent_slot = !matches!(self.slot, Slot::Held(_));
        self.tell_hub(state.has_lent_slot, state.has_lent_slot && open.calls > 0 && state.working_steps > 0);

        if state.waits.has_ready() {
            self.idle_timer = None;
            if may_work {
                state.waits.give_next();
                context.waker().wake_by_ref();
            }
            return Poll::Pending;
        }
        self.poll_unloading(state, context, waker)
    }

    /// Says whether the handler may go on. Beside an open nested call it does so without a slot, as that may need it.
    fn update_slot(&mut self, waits: bool, context: &mut Context<'_>) -> bool {
        if waits {
            self.slot = Slot::Lent;
            return true;
        }
        if matches!(self.slot, Slot::Lent) {
            self.slot = Slot::Wanted(self.journal.held.slots.clone().acquire_owned().map(Result::ok).boxed());
        }
        if let Slot::Wanted(acquiring) = &mut self.slot {
            let Poll::Ready(permit) = acquiring.poll_unpin(context) else { return false };
            self.slot = permit.map_or(Slot::Lent, Slot::Held);
        }
        true
    }

    fn tell_hub(&mut self, waiting: bool, step_running: bool) {
        if (waiting, step_running) != (self.lending.waiting, self.lending.step_running) {
            self.lending = v1::Lending { attempt_id: self.journal.attempt_id.clone(), waiting, step_running };
            self.journal.held.lock().set_lending(self.lending.clone());
        }
    }

    fn poll_unloading(
        &mut self,
        state: &mut JournalState,
        context: &mut Context<'_>,
        waker: &Waker,
    ) -> Poll<v1::Suspension> {
        let open = state.waits.open();
        let is_at_rest = state.is_durable && !state.is_over() && state.working_steps == 0 && open.commits == 0;
        let only_waits = is_at_rest && state.waits.all_only_wait();
        // This driver holds two references itself. Any other is held by something that is no entry, such as a socket.
        let awaits_only_entries = only_waits && Arc::strong_count(&self.relay) - 2 == state.waits.count_holding(waker);
        state.awaits_only_entries = awaits_only_entries;
        let Some(suspend_after) = self.suspend_after.filter(|_| only_waits) else {
            self.idle_timer = None;
            let must_leave = state.holds_back_steps && (open.entries > 0 || state.waits.has_held_back_step());
            return if is_at_rest && must_leave { Poll::Ready(v1::Suspension::default()) } else { Poll::Pending };
        };
        let is_draining = self.journal.held.draining.is_cancelled();
        if is_draining && !awaits_only_entries && state.holds_back_steps {
            return Poll::Ready(v1::Suspension::default());
        }
        let due_at = Instant::now() + suspend_after;
        let is_due_now = awaits_only_entries && (is_draining || state.waits.has_sleep_past(due_at));
        if !is_due_now {
            let timer = self.idle_timer.get_or_insert_with(|| Box::pin(sleep_until(due_at)));
            std::task::ready!(timer.poll_unpin(context));
        }
        Poll::Ready(v1::Suspension { entry_ids: state.waits.entries().map(|(_, id, _)| id.to_owned()).collect() })
    }
}

pub fn attempt_is_over(has_returned: bool) -> Error {
    let what = if has_returned { "has returned" } else { "has been unloaded" };
    Code::Cancelled
        .error(format!("the handler {what}, so its context makes no more entries"))
        .with(HANDLER_RETURNED, has_returned)
}
