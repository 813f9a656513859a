//! Where the events of one client's calls wait until the client reads them. A client that does not read holds little.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use prost::Message;
use reach_proto::{
    internal::Redirect,
    v1::{CallEvent, call_event::Event},
};
use tokio::sync::mpsc;

/// Progress reports are dropped while this many bytes are unread.
const PROGRESS_BACKLOG_BYTES: usize = 8 << 20;
/// Results are left in the ledger while this many are, unless they are as small as the call that waits for them.
const RESULT_BACKLOG_BYTES: usize = 32 << 20;
const SMALL_RESULT_BYTES: usize = 4 << 10;

/// What a waiter is told.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every note is an event")]
pub enum Note {
    Event(Event),
    /// Ask the router that it names. If it names none, no call has the key where the waiter was searching.
    Redirect(Box<Redirect>),
    /// The call has ended. Ask again when there is room for its result.
    Later,
}

#[derive(Clone)]
pub struct Outbox {
    sender: mpsc::UnboundedSender<(i64, Note)>,
    backlog: Arc<AtomicUsize>,
}

pub struct Unread {
    receiver: mpsc::UnboundedReceiver<(i64, Note)>,
    backlog: Arc<AtomicUsize>,
}

impl Outbox {
    pub fn new() -> (Self, Unread) {
        let ((sender, receiver), backlog) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        (Self { sender, backlog: backlog.clone() }, Unread { receiver, backlog })
    }

    /// Leaves a note for the waiter with this serial number.
    pub fn put(&self, serial: i64, note: Note) {
        let backlog = self.backlog.load(Ordering::Relaxed);
        let note = match note {
            Note::Event(Event::Progress(_)) if backlog >= PROGRESS_BACKLOG_BYTES => return,
            _ if backlog >= RESULT_BACKLOG_BYTES && note.weight() > 0 => Note::Later,
            _ => note,
        };
        self.backlog.fetch_add(note.weight(), Ordering::Relaxed);
        let _ = self.sender.send((serial, note));
    }
}

impl Unread {
    pub async fn next(&mut self) -> Option<(i64, Note)> {
        self.receiver.recv().await.inspect(|(_, note)| {
            self.backlog.fetch_sub(note.weight(), Ordering::Relaxed);
        })
    }
}

impl Note {
    fn weight(&self) -> usize {
        match self {
            Self::Event(Event::Progress(progress)) => progress.encoded_len() + size_of::<CallEvent>(),
            Self::Event(Event::Response(response)) => response
                .result
                .as_ref()
                .map(|result| result.text.len())
                .filter(|n| *n > SMALL_RESULT_BYTES)
                .unwrap_or(0),
            _ => 0,
        }
    }
}
