//! How other tasks reach the one that runs the rules.

use std::sync::Arc;

use futures::Stream;
use reach_proto::internal::SlotReport;
use tokio::sync::{mpsc, oneshot};

use crate::rules::{Dispatcher, Event, Recipient};

/// Its queue is bounded by its senders, each of which has a bounded number of calls open.
#[derive(Clone)]
pub struct EngineHandle(mpsc::UnboundedSender<ToEngine>);

pub enum ToEngine {
    Event(Event),
    Events(Vec<Event>),
    Question(Box<dyn FnOnce(&Dispatcher) + Send>),
    WatchSlots(mpsc::UnboundedSender<SlotReport>),
}

impl EngineHandle {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<ToEngine>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn as_recipient(&self) -> Arc<dyn Recipient<Event>> {
        Arc::new(self.clone())
    }

    /// The rules take these in one turn, so what follows from them shares its frames and commits.
    pub fn send_all(&self, events: Vec<Event>) {
        let _ = self.0.send(ToEngine::Events(events));
    }

    /// The answer is `None` only when the process is ending.
    pub async fn ask<T: Send + 'static>(&self, question: impl FnOnce(&Dispatcher) -> T + Send + 'static) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        let _ = self.0.send(ToEngine::Question(Box::new(|rules| drop(sender.send(question(rules))))));
        answer.await.ok()
    }

    /// The use of every agent's slots, and from then on its changes.
    pub fn slot_reports(&self) -> impl Stream<Item = SlotReport> + use<> {
        let (sender, mut reports) = mpsc::unbounded_channel();
        let _ = self.0.send(ToEngine::WatchSlots(sender));
        futures::stream::poll_fn(move |context| reports.poll_recv(context))
    }
}

impl Recipient<Event> for EngineHandle {
    fn send(&self, event: Event) {
        // The engine is gone only when the process is ending.
        let _ = self.0.send(ToEngine::Event(event));
    }
}
