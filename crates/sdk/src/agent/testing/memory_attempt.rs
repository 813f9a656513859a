//! Runs one attempt of a handler, and passes its requests to a call in memory.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use reach_proto::v1;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::memory_call::MemoryCall;
use crate::{
    agent::{
        context::{Context, ContextParts},
        handler_driver::{HandlerDriver, attempt_is_over},
        held_attempts::HeldAttempts,
        journal::Journal,
        replay::Replay,
        skills::Handler,
        to_hub::ToHub,
    },
    client::Client,
    config::Config,
    errors::Failure,
};

const ATTEMPT_ID: &str = "test";
/// Nothing can listen on this port, so a test never reaches a real hub by accident.
const NO_HUB: &str = "http://127.0.0.1:0";
/// The hub's default.
const MAX_RESULT_BYTES: usize = 16 << 20;
/// How long a handler that also awaits something else, such as a task, stands still before its sleep is skipped.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct AttemptEnding {
    pub result: Result<String, Failure>,
    /// The id of a stored entry for which the handler never asked.
    pub never_replayed: Option<String>,
}

/// Gives nothing if it crashes, which it does once `crash_after` of the call's entries have ended.
pub async fn run_attempt(
    handler: &Handler,
    payload: &str,
    call: &mut MemoryCall<'_>,
    crash_after: Option<i64>,
) -> Option<AttemptEnding> {
    let held = Arc::new(HeldAttempts::new(1));
    let (outbox, mut sent) = mpsc::unbounded_channel();
    held.lock().connect(outbox);
    held.lock().deliver(ATTEMPT_ID);
    let permit = held.slots.clone().try_acquire_owned().expect("its one slot is free");
    let replay = Replay::new(call.begin_attempt());
    let expected_ids = expected_ids(&replay);
    let context = new_context(call, replay, held.clone());
    let journal = context.journal();
    let cancel = CancellationToken::new();
    let mut driving = pin!(HandlerDriver::new(journal, permit, None).run(handler(payload, context.clone()), &cancel));

    while Some(call.ended_entries) != crash_after {
        for answer in call.answers.drain(..) {
            held.lock().add_answer(v1::EntryAnswer { attempt_id: ATTEMPT_ID.to_owned(), ..answer });
        }
        // This needs no waker. Only the driver changes what it reads, and that is polled just before it.
        let idle = poll_fn(|_| if journal.lock().awaits_only_entries { Poll::Ready(()) } else { Poll::Pending });
        tokio::select! {
            biased;
            ending = &mut driving => {
                let result = ending.expect("it is never unloaded");
                while let Ok(message) = sent.try_recv() {
                    if let ToHub::Output(output) = message {
                        call.output.extend(output.content);
                    }
                }
                let never_replayed = expected_ids.into_iter().find(|id| journal.lock().replay.is_untaken(id));
                return Some(AttemptEnding { result, never_replayed });
            }
            Some(message) = sent.recv() => {
                match message {
                    ToHub::Entry(request) => call.take_request(*request),
                    ToHub::Output(output) => call.output.extend(output.content),
                    _ => {}
                }
            }
            () = idle => assert!(
                call.skip_time(),
                "the handler would wait for ever for {}; give the test a `message` or an `answer`",
                call.describe_waits()
            ),
            () = tokio::time::sleep(PATIENCE) => {
                if journal.lock().working_steps == 0 {
                    call.skip_time();
                }
            }
        }
    }
    journal.lock().end(attempt_is_over(false));
    None
}

/// The ids of the entries that a handler which goes the same way again asks for, in the order of their endings.
fn expected_ids(replay: &Replay) -> Vec<String> {
    let mut expected: Vec<_> = replay.expected().filter(|entry| entry.state() != v1::EntryState::Cancelled).collect();
    expected.sort_by_key(|entry| entry.order);
    expected.into_iter().map(|entry| entry.id.clone()).collect()
}

fn new_context(call: &MemoryCall<'_>, replay: Replay, held: Arc<HeldAttempts>) -> Context {
    let delivery = v1::Attempt {
        attempt_id: ATTEMPT_ID.to_owned(),
        idempotency_key: call.key.clone(),
        lineage: call.key.clone(),
        attempt: call.attempts,
        from: "lead".to_owned(),
        ..Default::default()
    };
    let config = Config { url: NO_HUB.to_owned(), team: None, token: None, token_file: None, ..Config::new("test") };
    Context::new(ContextParts {
        client: Client::new(config).expect("its settings are sound"),
        journal: Journal::new(ATTEMPT_ID.to_owned(), held, replay),
        delivery,
        span: None,
        cancel: CancellationToken::new(),
        max_result_bytes: MAX_RESULT_BYTES,
    })
}
