//! Carries all of a client's calls on one `CallBatch` stream.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicI64, Ordering},
};

use futures::StreamExt;
use prost::Message;
use reach_proto::{
    BATCH_BYTES, Error, MAX_FRAME_BYTES, batched,
    v1::{BatchCall, CallBatchRequest, CallBatchResponse, CallEvent, CallRequest},
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{
    grpc::Grpc,
    shared::{Events, WantedEvents, connection_cut},
};

/// Where the events of one call go. They are boxed, since a channel starts with room for 32.
type Caller = UnboundedSender<Box<Result<CallEvent, Error>>>;
/// The callers of the open calls, by each call's id on the stream.
type Callers = HashMap<i64, Caller>;

/// What a caller asks of the task that owns the stream.
enum Command {
    Call(Box<BatchCall>, Caller),
    /// The caller of the call with this id no longer waits for it.
    HangUp(i64),
}

pub struct CallBatch {
    commands: UnboundedSender<Command>,
    next_id: AtomicI64,
}

impl CallBatch {
    pub fn new(grpc: Grpc) -> Self {
        let (commands, receiver) = unbounded_channel();
        tokio::spawn(run(grpc, receiver));
        Self { commands, next_id: AtomicI64::new(1) }
    }

    pub fn call(&self, call: CallRequest, wanted: WantedEvents) -> Result<Events<CallEvent>, Error> {
        // The hub would end the stream, and every other call on it, at a frame that it cannot read.
        let max_bytes = MAX_FRAME_BYTES - 2 * BATCH_BYTES;
        if call.encoded_len() > max_bytes {
            let message = format!("the call is larger than {max_bytes} bytes");
            return Err(Error::limit(message, "max_request_bytes", max_bytes));
        }
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (caller, events): (Caller, _) = unbounded_channel();
        let call = Box::new(BatchCall { id, call: Some(call), watch: wanted == WantedEvents::All });
        self.commands.send(Command::Call(call, caller)).map_err(|_| connection_cut())?;

        let mut guard = HangUpGuard { id, commands: Some(self.commands.clone()) };
        let events = UnboundedReceiverStream::new(events).map(move |event| {
            guard.disarm_at_outcome(&event);
            *event
        });
        Ok(events.boxed())
    }
}

/// Hangs up if it is dropped before its call's outcome.
struct HangUpGuard {
    id: i64,
    /// This is `None` once the outcome has come.
    commands: Option<UnboundedSender<Command>>,
}

impl HangUpGuard {
    fn disarm_at_outcome(&mut self, event: &Result<CallEvent, Error>) {
        if event.as_ref().is_ok_and(CallEvent::is_last) {
            self.commands = None;
        }
    }
}

impl Drop for HangUpGuard {
    fn drop(&mut self) {
        if let Some(commands) = self.commands.take() {
            let _ = commands.send(Command::HangUp(self.id));
        }
    }
}

/// Opens a stream whenever there is a call and none is open. When one breaks, its callers are told why.
async fn run(grpc: Grpc, mut commands: UnboundedReceiver<Command>) {
    while let Some(first) = commands.recv().await {
        // With no stream open, a hang-up is for a call whose stream has already broken.
        if matches!(first, Command::HangUp(_)) {
            continue;
        }
        let mut callers = Callers::new();
        let ending = run_one_stream(&grpc, first, &mut commands, &mut callers).await;
        if let Err(error) = ending {
            for caller in callers.into_values() {
                let _ = caller.send(Box::new(Err(error.clone())));
            }
        }
    }
}

/// Serves one stream until it breaks or the client is dropped.
async fn run_one_stream(
    grpc: &Grpc,
    first: Command,
    commands: &mut UnboundedReceiver<Command>,
    callers: &mut Callers,
) -> Result<(), Error> {
    let (outbox, queued) = unbounded_channel();
    forward_command(first, callers, &outbox);
    let frames = batched(UnboundedReceiverStream::new(queued), add_to_frame);
    let mut answers: Events<CallBatchResponse> = grpc.open("/reach.v1.RouterService/CallBatch", frames).await?;
    loop {
        tokio::select! {
            command = commands.recv() => match command {
                Some(command) => forward_command(command, callers, &outbox),
                None => return Ok(()),
            },
            received = answers.next() => {
                let Some(frame) = received else { return Err(connection_cut()) };
                for event in frame?.events {
                    deliver_event(event, callers);
                }
            }
        }
    }
}

fn forward_command(command: Command, callers: &mut Callers, outbox: &UnboundedSender<Command>) {
    match &command {
        Command::Call(call, caller) => callers.insert(call.id, caller.clone()),
        Command::HangUp(id) => callers.remove(id),
    };
    let _ = outbox.send(command);
}

/// Puts a command in a frame, and gives its size in bytes.
fn add_to_frame(frame: &mut CallBatchRequest, command: Command) -> usize {
    match command {
        Command::Call(call, _) => frame.calls.push_mut(*call).encoded_len(),
        Command::HangUp(id) => {
            frame.hang_ups.push(id);
            size_of::<i64>()
        }
    }
}

fn deliver_event(event: CallEvent, callers: &mut Callers) {
    let caller = if event.is_last() { callers.remove(&event.id) } else { callers.get(&event.id).cloned() };
    if let Some(caller) = caller {
        let _ = caller.send(Box::new(Ok(event)));
    }
}
