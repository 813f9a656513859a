//! What a handler knows of its call, and what it can do besides returning.

use std::sync::{Arc, OnceLock};

use reach_proto::{
    Code, Error, Json,
    trace::TraceParent,
    usage::Amounts,
    v1::{self, output::Content},
};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::journal::{EntryId, Journal};
use crate::{client::Client, request_fields::to_json, telemetry};

const MAX_NOTE_BYTES: usize = 64 << 10;

/// One attempt of a call. Clones can go to other tasks and threads.
#[derive(Clone)]
pub struct Context {
    parts: Arc<ContextParts>,
    /// The step that it was given to, if any.
    step: Option<Arc<Step>>,
}

struct Step {
    id: String,
    idempotency_key: OnceLock<String>,
}

tokio::task_local! {
    /// The context of the step whose code runs, in case that code uses an outer one.
    static STEP_CONTEXT: Context;
}

pub(super) struct ContextParts {
    /// The requests that this client makes belong to this attempt, also from other tasks.
    pub client: Client,
    pub journal: Journal,
    /// The attempt as the hub delivered it, without its payload.
    pub delivery: v1::Attempt,
    /// The handler's span. Without a tracer, this is the span of its call.
    pub span: Option<TraceParent>,
    pub cancel: CancellationToken,
    pub max_result_bytes: usize,
}

// `Context::call` is in `call_options.rs`, beside the `Call` that it makes. The other entries are in `entries.rs`.
impl Context {
    pub(super) fn new(parts: ContextParts) -> Self {
        Self { parts: Arc::new(parts), step: None }
    }

    /// What the caller asked for: the skill's name, or its own words.
    pub fn intent(&self) -> &str {
        &self.parts.delivery.intent
    }

    /// The call's key: the same for every attempt. Pass it to whatever must not happen twice. In the context that a
    /// step is given, it is a key for that step alone.
    pub fn idempotency_key(&self) -> &str {
        let v1::Attempt { idempotency_key, lineage, .. } = &self.parts.delivery;
        let Some(step) = &self.step else { return idempotency_key };
        step.idempotency_key.get_or_init(|| {
            let hash = Sha256::digest(format!("{lineage}\n{}", step.id));
            format!("step-{:032x}", u128::from_be_bytes(*hash.first_chunk().expect("it has 32 bytes")))
        })
    }

    /// The attempt's number, from 1.
    pub fn attempt(&self) -> i32 {
        self.parts.delivery.attempt
    }

    /// The call's trace: 32 hex digits.
    pub fn trace_id(&self) -> &str {
        &self.parts.delivery.trace_id
    }

    /// The handler's trace and span, as a W3C `traceparent` header.
    pub fn traceparent(&self) -> String {
        self.parts.span.as_ref().map(TraceParent::header).unwrap_or_default()
    }

    /// The span under which a nested call goes: the present one, unless that is of another trace.
    pub(crate) fn parent_span(&self) -> Option<TraceParent> {
        match telemetry::current_span() {
            Some(span) if span.trace_id == self.trace_id() => Some(span),
            _ => self.parts.span.clone(),
        }
    }

    /// Who called: a member's name, or `run:ID` for a node.
    pub fn caller(&self) -> &str {
        &self.parts.delivery.from
    }

    /// For a node: who submitted its run.
    pub fn submitted_by(&self) -> Option<&str> {
        Some(self.parts.delivery.submitted_by.as_str()).filter(|name| !name.is_empty())
    }

    /// The largest result that the hub takes.
    pub fn max_result_bytes(&self) -> usize {
        self.parts.max_result_bytes
    }

    /// Whether the handler should stop. It keeps its slot until it returns.
    pub fn is_cancelled(&self) -> bool {
        self.parts.cancel.is_cancelled()
    }

    /// Completes when the handler should stop.
    pub async fn cancelled(&self) {
        self.parts.cancel.cancelled().await;
    }

    /// Reports, perhaps with partial output, which restarts the call's silence clock. Output past
    /// [`max_result_bytes`](Self::max_result_bytes) is left out.
    pub fn progress(&self, note: &str, data: Option<Value>) {
        let data = data.map(Json::from).filter(|data| data.text.len() <= self.max_result_bytes());
        let attempt_id = self.parts.delivery.attempt_id.clone();
        let note = reach_json::clip(note, MAX_NOTE_BYTES).into_owned();
        self.parts.journal.held.lock().report_progress(v1::AttemptProgress { attempt_id, note, data });
    }

    /// Adds a chunk to the call's stream. It never waits. It fails for a chunk of over 1 MiB, and past the limits of a
    /// stream.
    pub fn emit(&self, data: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        self.send_output(Content::Chunk(to_json("the chunk", data)?))
    }

    /// Adds to the call's sums, as in `context.usage(&json!({"usd": 0.02, "input_tokens": 900}))`. It never waits. It
    /// fails for an amount that is negative or not finite.
    pub fn usage(&self, amounts: &impl Serialize) -> Result<(), Error> {
        let amounts = to_json("the usage", amounts)?;
        Amounts::parse(&amounts.text).map_err(|fault| Code::InvalidArgument.error(format!("the usage {fault}")))?;
        self.send_output(Content::Usage(amounts))
    }

    /// A client that acts in the agent's name. Its requests are withdrawn if this attempt ends without a result.
    pub fn client(&self) -> &Client {
        &self.parts.client
    }

    /// The text that ties a request to this attempt, for another process that makes one as its `parent_context`.
    pub fn parent_context(&self) -> &str {
        &self.parts.delivery.context
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.parts.journal
    }

    /// Counts an entry, within the step that makes it.
    pub(crate) fn name_entry(&self, name: &str) -> EntryId {
        self.journal().name_entry(self.present_step().as_ref().map(|step| step.id.as_str()), name)
    }

    pub(super) fn has_budget(&self) -> bool {
        self.parts.delivery.has_budget
    }

    /// The step whose code runs, even if that uses an outer context.
    fn present_step(&self) -> Option<Arc<Step>> {
        let of_this_attempt =
            |running: &Self| running.step.clone().filter(|_| Arc::ptr_eq(&running.parts, &self.parts));
        STEP_CONTEXT.try_with(of_this_attempt).ok().flatten().or_else(|| self.step.clone())
    }

    fn send_output(&self, content: Content) -> Result<(), Error> {
        let journal = self.journal();
        // An unloaded handler is dropped before its result is sent, and what it does then must not count.
        if journal.lock().was_unloaded() {
            return Ok(());
        }
        let step_id = self.present_step().map(|step| step.id.clone()).unwrap_or_default();
        let output = v1::Output { attempt_id: journal.attempt_id.clone(), number: 0, step_id, content: Some(content) };
        journal.held.lock().send_output(output)
    }

    /// Runs a step's code, with a context of its own.
    pub(super) async fn within_step<F: Future>(&self, id: &str, work: impl FnOnce(Self) -> F) -> F::Output {
        let step = Arc::new(Step { id: id.to_owned(), idempotency_key: OnceLock::new() });
        let context = Self { parts: self.parts.clone(), step: Some(step) };
        STEP_CONTEXT.scope(context.clone(), async { work(context).await }).await
    }
}
