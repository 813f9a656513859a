//! One call: its options, its envelope, and the wait for its result.
//!
//! A call's future is copied in memory several times, and is as large as its largest wait. So the waits that a plain call
//! never comes to are boxed. Without that, the future would take 17 kB.

use futures::TryStreamExt;
use reach_json::Fingerprinter;
use reach_proto::{
    Code, Error, Json,
    v1::{self, CallRequest, CallResponse, Progress, call_event::Event, entry_request::Action},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    agent::{Context, EntryId, HANDLER_RETURNED, WaitKind},
    client::Client,
    request_fields::{random_key, to_json},
    telemetry,
    transport::{WantedEvents, connection_cut},
    watching::Streamed,
};

impl Client {
    /// Prepares a call of a skill, by its name or in any words.
    pub fn call(&self, intent: &str, payload: &(impl Serialize + ?Sized)) -> Call {
        Call::new(self.clone(), intent, payload)
    }
}

impl Context {
    /// Prepares a nested call. It inherits the trace, spends a hop, and is replayed if this call runs again.
    pub fn call(&self, intent: &str, payload: &(impl Serialize + ?Sized)) -> Call {
        self.client().call(intent, payload).nested_in(self)
    }
}

/// A call that is ready to be made. Dropping it while it waits cancels nothing that has started.
#[must_use = "a call is made by `result` or `response`"]
pub struct Call {
    client: Client,
    envelope: CallRequest,
    /// Why the payload could not be written as JSON. This is reported when the call is made.
    unwritable: Option<Error>,
    on_progress: Option<Box<dyn FnMut(Progress) + Send>>,
    on_waiting: Option<Box<dyn FnMut(String) + Send>>,
    on_output: Option<Box<dyn FnMut(Streamed) + Send>>,
    parent: Option<(Context, EntryId)>,
}

impl Call {
    fn new(client: Client, intent: &str, payload: &(impl Serialize + ?Sized)) -> Self {
        let config = client.config();
        let payload = to_json("the payload", payload);
        let unwritable = payload.as_ref().err().cloned();
        let envelope = CallRequest {
            reach: Some(config.call_defaults.clone()),
            routing: config.routing,
            intent: intent.to_owned(),
            payload: payload.ok(),
            ..Default::default()
        };
        Self { client, envelope, unwritable, on_progress: None, on_waiting: None, on_output: None, parent: None }
    }

    fn nested_in(mut self, parent: &Context) -> Self {
        let payload = Json::given(&self.envelope.payload).unwrap_or("null");
        let id = parent
            .name_entry(&format!("call:{}", Fingerprinter::default().text(&self.envelope.intent).json(payload).hex()));
        self.envelope.parent = Some(v1::Parent {
            context: parent.parent_context().to_owned(),
            occurrence: id.occurrence,
            step_id: id.step.clone().unwrap_or_default(),
        });
        Self { parent: Some((parent.clone(), id)), ..self }
    }

    /// Sets the idempotency key. Calls that share one have one outcome.
    pub fn key(self, key: &str) -> Self {
        self.envelope(|envelope| envelope.idempotency_key = key.to_owned())
    }

    /// Considers only this agent's skills.
    pub fn to(self, agent_id: &str) -> Self {
        self.envelope(|envelope| envelope.to = agent_id.to_owned())
    }

    /// Adds a label to find and sum it by. Nested calls inherit it.
    pub fn label(self, name: &str, value: &str) -> Self {
        self.envelope(|envelope| drop(envelope.labels.insert(name.to_owned(), value.to_owned())))
    }

    /// The most that it and its nested calls may use, as in `json!({"usd": 5})`.
    pub fn budget(self, amounts: serde_json::Value) -> Self {
        self.envelope(|envelope| envelope.budget = Some(amounts.into()))
    }

    /// Changes the trace, the timeouts or the retries.
    pub fn header(self, change: impl FnOnce(&mut v1::CallHeader)) -> Self {
        self.envelope(|envelope| change(envelope.reach.get_or_insert_default()))
    }

    /// Changes anything else, such as the priority or the strategy.
    pub fn envelope(mut self, change: impl FnOnce(&mut CallRequest)) -> Self {
        change(&mut self.envelope);
        self
    }

    /// Streams the handler's reports, and their partial output, to `report`.
    pub fn on_progress(self, report: impl FnMut(Progress) + Send + 'static) -> Self {
        Self { on_progress: Some(Box::new(report)), ..self }
    }

    /// Streams the handler's chunks to `take`, each once, through any outage. With `nested`, those of its nested calls too.
    pub fn on_output(self, nested: bool, take: impl FnMut(Streamed) + Send + 'static) -> Self {
        Self { on_output: Some(Box::new(take)), ..self }.envelope(|envelope| envelope.nested = nested)
    }

    /// Tells `report` why the call waits, whenever that changes: for a slot, an agent or an approval.
    pub fn on_waiting(self, report: impl FnMut(String) + Send + 'static) -> Self {
        Self { on_waiting: Some(Box::new(report)), ..self }
    }

    /// Makes the call, and gives the handler's result.
    pub async fn result<T: DeserializeOwned>(self) -> Result<T, Error> {
        let result = self.response().await?.result;
        serde_json::from_str(Json::given(&result).unwrap_or("null")).map_err(|cause| {
            Code::InvalidResult.error(format!("the result is not of the type that was expected: {cause}"))
        })
    }

    /// Makes the call, and gives the result with who made it and in how many attempts.
    pub async fn response(self) -> Result<CallResponse, Error> {
        self.make().await?.into_result()
    }

    /// Stores the call, and gives its key and state at once. It then needs no caller.
    pub async fn start(self) -> Result<CallResponse, Error> {
        self.envelope(|envelope| envelope.wait = Some(false)).make().await
    }

    async fn make(mut self) -> Result<CallResponse, Error> {
        if let Some(error) = self.unwritable.take() {
            return Err(error);
        }
        // The hub derives the key of a nested call, and of one with its own trace.
        let has_own_trace = self.envelope.reach.as_ref().is_some_and(|header| !header.trace_id.is_empty());
        if self.envelope.idempotency_key.is_empty() && self.parent.is_none() && !has_own_trace {
            self.envelope.idempotency_key = random_key();
        }
        if !has_own_trace {
            self.join_current_trace();
        }
        let Some((parent, mut id)) = self.parent.take() else { return self.send_until_ended().await };
        let CallRequest { to, idempotency_key, .. } = &self.envelope;
        if !to.is_empty() || !idempotency_key.is_empty() {
            id.text += &format!(":{}", Fingerprinter::default().text(to).text(idempotency_key).hex());
        }
        let journal = parent.journal();
        let _open = journal.open_within_step(&id);
        match Box::pin(self.make_as_entry(&parent, &id)).await {
            // A task that the handler has left behind makes its call by itself.
            Err(error) if error.detail(HANDLER_RETURNED) == true => self.send_until_ended().await,
            ending => ending,
        }
    }

    async fn make_as_entry(&mut self, parent: &Context, id: &EntryId) -> Result<CallResponse, Error> {
        let journal = parent.journal();
        if let Some(replayed) = journal.replay_or_wait_for_turn(id, WaitKind::Call).await? {
            return Ok(CallResponse { deduplicated: true, ..nested_response(parent, replayed)? });
        }
        // Only a call of its own brings the events that come before the outcome.
        if self.has_listener() {
            return journal.during_call(self.send_until_ended()).await;
        }
        let mut resender = self.client.hub.resender();
        loop {
            match journal.request(&id.text, WaitKind::Call, Action::Call(self.envelope.clone())).await {
                Ok(entry) => return nested_response(parent, entry),
                Err(refusal) => journal.during_call(resender.wait_to_resend(refusal)).await?,
            }
        }
    }

    fn has_listener(&self) -> bool {
        self.on_progress.is_some() || self.on_waiting.is_some() || self.on_output.is_some()
    }

    fn join_current_trace(&mut self) {
        let span = match &self.parent {
            Some((parent, _)) => parent.parent_span(),
            None => telemetry::current_span(),
        };
        let Some(span) = span else { return };
        let header = self.envelope.reach.get_or_insert_default();
        header.trace_id = span.trace_id;
        header.parent_span_id = span.span_id;
    }

    /// Sends the call, and sends it again under the same key through an outage of the hub.
    async fn send_until_ended(&mut self) -> Result<CallResponse, Error> {
        let client = self.client.clone();
        let mut resender = client.hub.resender();
        loop {
            match self.send_once().await {
                Ok(response) => {
                    resender.record_success();
                    return Ok(response);
                }
                Err(error) => resender.wait_to_resend(error).await?,
            }
        }
    }

    async fn send_once(&mut self) -> Result<CallResponse, Error> {
        let wanted = if self.has_listener() { WantedEvents::All } else { WantedEvents::OutcomeOnly };
        let transport = &self.client.hub.transport;
        // Chunks need a stream of their own, on which a slow reader holds up no other call.
        let mut events = match self.on_output {
            Some(_) => Box::pin(transport.watch(self.envelope.clone())).await?,
            None => transport.call(self.envelope.clone(), wanted).await?,
        };
        loop {
            let received = events.try_next().await?.ok_or_else(connection_cut)?;
            match received.event {
                Some(Event::Response(response)) => return Ok(response),
                Some(Event::Error(error)) => return Err(error),
                Some(Event::Progress(progress)) => {
                    if let Some(report) = &mut self.on_progress {
                        report(progress);
                    }
                }
                Some(Event::Waiting(reason)) => {
                    if let Some(report) = &mut self.on_waiting {
                        report(reason);
                    }
                }
                Some(Event::Chunk(chunk)) => {
                    self.take_output(received.event_id, Streamed::Chunk(received.event_id, chunk))
                }
                Some(Event::Reset(reset)) => self.take_output(received.event_id, Streamed::Reset(reset.after)),
                _ => {}
            }
        }
    }

    fn take_output(&mut self, event_id: i64, event: Streamed) {
        self.envelope.after_id = event_id;
        if let Some(take) = &mut self.on_output {
            take(event);
        }
    }
}

fn nested_response(parent: &Context, entry: v1::JournalEntry) -> Result<CallResponse, Error> {
    if let Some(error) = entry.error {
        return Err(error);
    }
    let call = entry.call.unwrap_or_default();
    Ok(CallResponse {
        result: entry.result,
        skill: entry.name,
        agent_id: call.agent_id,
        attempts: call.attempts,
        trace_id: parent.trace_id().to_owned(),
        state: v1::CallState::Succeeded.into(),
        idempotency_key: call.idempotency_key,
        ..CallResponse::default()
    })
}
