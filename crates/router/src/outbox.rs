//! Where the events of one client's calls wait until the client reads them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use prost::Message;
use reach_proto::v1::{CallEvent, call_event::Event};
use tokio::sync::mpsc;

/// Progress reports are dropped while this many bytes of them are unread. Other events are bounded by the open calls.
const PROGRESS_BACKLOG_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Outbox {
    sender: mpsc::UnboundedSender<(u64, CallEvent)>,
    backlog: Arc<AtomicUsize>,
}

pub struct Unread {
    receiver: mpsc::UnboundedReceiver<(u64, CallEvent)>,
    backlog: Arc<AtomicUsize>,
}

impl Outbox {
    pub fn new() -> (Self, Unread) {
        let ((sender, receiver), backlog) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        (Self { sender, backlog: backlog.clone() }, Unread { receiver, backlog })
    }

    /// Leaves an event for the waiter with this serial number.
    pub fn put(&self, serial: u64, event: CallEvent) {
        let bytes = weight(&event);
        if bytes == 0 || self.backlog.load(Ordering::Relaxed) < PROGRESS_BACKLOG_BYTES {
            self.backlog.fetch_add(bytes, Ordering::Relaxed);
            let _ = self.sender.send((serial, event));
        }
    }
}

impl Unread {
    pub async fn next(&mut self) -> Option<(u64, CallEvent)> {
        self.receiver.recv().await.inspect(|(_, event)| {
            self.backlog.fetch_sub(weight(event), Ordering::Relaxed);
        })
    }
}

fn weight(event: &CallEvent) -> usize {
    match &event.event {
        Some(Event::Progress(progress)) => progress.encoded_len() + size_of::<CallEvent>(),
        _ => 0,
    }
}
