//! The entries that a handler can make: steps, sleeps, asks and receives. Nested calls are in `call_options.rs`.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use reach_json::Fingerprinter;
use reach_proto::{
    Code, Error, Json,
    v1::{self, entry_request::Action},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    context::Context,
    journal::EntryId,
    waits::{Outcome, WaitKind},
};
use crate::{
    errors::{Failure, StepError},
    request_fields::to_json,
};

/// A step that takes longer is shown as running, which also counts as progress.
const QUICK_STEP: Duration = Duration::from_millis(100);

impl Context {
    /// Runs `work`, and stores its result before it returns. When the handler runs again, the stored result is given
    /// back instead. `work` gets a context whose [`idempotency_key`](Self::idempotency_key) is this step's alone.
    pub fn step<T, W, F>(&self, name: &str, work: W) -> impl Future<Output = Result<T, StepError>> + use<T, W, F>
    where
        T: Serialize + DeserializeOwned,
        W: FnOnce(Context) -> F,
        F: Future<Output = Result<T, Failure>>,
    {
        let id = self.name_entry(&format!("step:{}", name.replace('%', "%25").replace('/', "%2F").replace('#', "%23")));
        let context = self.clone();
        let name = name.to_owned();
        async move {
            let entry =
                context.run_step(&id, &name, work).await.map_err(|refusal| StepError::refused(&name, &refusal))?;
            if let Some(error) = entry.error {
                return Err(StepError::recorded(&name, &error));
            }
            serde_json::from_str(Json::given(&entry.result).unwrap_or("null")).map_err(|cause| {
                let error =
                    Code::InvalidResult.error(format!("its stored result is not of the expected type: {cause}"));
                StepError::refused(&name, &error)
            })
        }
    }

    /// Waits until a deadline that is stored the first time. A long sleep unloads the handler.
    pub fn sleep(&self, length: Duration) -> impl Future<Output = Result<(), Error>> + use<> {
        let sleeping = self.entry(self.name_entry("sleep"), WaitKind::SleepOrAsk, Action::SleepMs(millis(length)));
        async { sleeping.await.map(drop) }
    }

    /// Gives the next message that is sent to this call, or `None` at the timeout. With a timeout of zero it only looks.
    /// If the future is dropped before it ends, it takes no message.
    pub fn receive<T: DeserializeOwned>(
        &self,
        timeout: Option<Duration>,
    ) -> impl Future<Output = Result<Option<T>, Error>> + use<T> {
        let action = Action::Receive(v1::Receive { timeout_ms: timeout.map(millis) });
        let receiving = self.entry(self.name_entry("receive"), WaitKind::Receive, action);
        async {
            serde_json::from_str(Json::given(&receiving.await?.result).unwrap_or("null")).map_err(|cause| {
                Code::InvalidPayload.error(format!("the message is not of the type that was expected: {cause}"))
            })
        }
    }

    /// Prepares a request that belongs to this call.
    pub fn ask(&self, kind: &str, to: &str, payload: &impl Serialize) -> Ask {
        let request = to_json("the payload", payload).map(|payload| v1::CreateRequestRequest {
            r#type: kind.to_owned(),
            to: to.to_owned(),
            payload: Some(payload),
            ..Default::default()
        });
        let payload = request.as_ref().ok().and_then(|request| Json::given(&request.payload)).unwrap_or("null");
        let id = self.name_entry(&format!("ask:{}", Fingerprinter::default().text(kind).text(to).json(payload).hex()));
        Ask { context: self.clone(), id, request }
    }

    /// An entry that is one request. A recorded failure is an error here.
    fn entry(&self, id: EntryId, kind: WaitKind, action: Action) -> impl Future<Output = Outcome> + use<> {
        let context = self.clone();
        async move {
            let journal = context.journal();
            let _open = journal.open_within_step(&id);
            let mut entry = match journal.replay_or_wait_for_turn(&id, kind).await? {
                Some(replayed) => replayed,
                None => journal.request(&id.text, kind, action).await?,
            };
            entry.error.take().map_or(Ok(entry), Err)
        }
    }

    async fn run_step<T: Serialize, F>(&self, id: &EntryId, name: &str, work: impl FnOnce(Context) -> F) -> Outcome
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let journal = self.journal();
        let Some(_name) = journal.reserve_name(id) else {
            let message = "another step of that name is unfinished; put what differs between them into the name";
            return Err(Code::InvalidArgument.error(message));
        };
        let _open = journal.open_within_step(id);
        if let Some(replayed) = journal.replay_or_wait_for_turn(id, WaitKind::Commit).await? {
            return Ok(replayed);
        }
        if self.has_budget() {
            journal.request(&id.text, WaitKind::Commit, Action::CheckBudget(true)).await?;
        }
        let _running = journal.start_step(id);
        journal.held.wait_until_confirmed().await;
        if self.is_cancelled() {
            return Err(Code::Cancelled.error("the handler's own call has been cancelled"));
        }
        let began = Instant::now();
        let mut working = pin!(self.within_step(&id.text, work));
        let returned = tokio::select! {
            biased;
            returned = &mut working => returned,
            () = tokio::time::sleep(QUICK_STEP) => {
                journal.tell(&id.text, Action::StepBegan(name.to_owned()));
                working.await
            }
        };
        let written = returned.and_then(|value| self.written_result(&value));
        let (result, error) = match written {
            Ok(result) => (Some(result), None),
            Err(failure) if failure.is_never_recorded() => {
                return Ok(v1::JournalEntry { error: Some(failure.as_step_error()), ..Default::default() });
            }
            Err(failure) => (None, Some(failure.as_step_error())),
        };
        let took_us = began.elapsed().as_micros().try_into().unwrap_or(i64::MAX);
        let ending = v1::StepEnding { name: name.to_owned(), result: result.clone(), error, took_us };
        let entry = journal.request(&id.text, WaitKind::Commit, Action::StepEnded(ending)).await?;
        Ok(v1::JournalEntry { result, ..entry })
    }

    fn written_result(&self, value: &impl Serialize) -> Result<Json, Failure> {
        let text = serde_json::to_string(value)
            .map_err(|cause| Failure::permanent(format!("its result cannot be written as JSON: {cause}")))?;
        let max = self.max_result_bytes();
        if text.len() > max {
            return Err(Failure::permanent(format!("its result has {} bytes, and is larger than {max}", text.len())));
        }
        Ok(Json::new(text))
    }
}

/// A request that is ready to be made. A rejection or an expiry is a value, and not an error.
#[must_use = "a request is made by `answer`"]
pub struct Ask {
    context: Context,
    id: EntryId,
    request: Result<v1::CreateRequestRequest, Error>,
}

impl Ask {
    /// The fields that an approval may have: JSON Schema, or the short form.
    pub fn answer_schema(mut self, schema: Value) -> Self {
        self.request =
            self.request.map(|request| v1::CreateRequestRequest { answer_schema: Some(schema.into()), ..request });
        self
    }

    /// Lets the request expire after this long.
    pub fn expires_in(mut self, length: Duration) -> Self {
        self.request =
            self.request.map(|request| v1::CreateRequestRequest { expires_in_ms: Some(millis(length)), ..request });
        self
    }

    /// Makes the request, and gives it once it has ended.
    pub async fn answer(self) -> Result<v1::Request, Error> {
        let entry = self.context.entry(self.id, WaitKind::SleepOrAsk, Action::Ask(self.request?)).await?;
        Ok(entry.request.unwrap_or_default())
    }
}

fn millis(length: Duration) -> i64 {
    length.as_micros().div_ceil(1000).try_into().unwrap_or(i64::MAX)
}
