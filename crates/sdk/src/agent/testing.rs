//! Runs a handler in a test, with no hub. Its context and its replay are the real ones, over a journal in memory.

mod memory_attempt;
mod memory_call;

use reach_proto::{
    Code, Error, Json,
    usage::Amounts,
    v1::{self, output::Content},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use self::{
    memory_attempt::{AttemptEnding, run_attempt},
    memory_call::{MemoryCall, Surroundings},
};
use super::{
    context::Context,
    skills::{Handler, json_handler},
};
use crate::{
    errors::{Failure, Reject},
    request_fields::to_json,
};

/// A handler, and what stands in for the rest of its team.
#[must_use = "the handler is run by `run`"]
pub struct TestCall {
    handler: Handler,
    surroundings: Surroundings,
    crashes_everywhere: bool,
}

/// What a handler returned, as its caller would get it, and what it did on the way.
#[derive(Debug)]
#[non_exhaustive]
pub struct HandlerRun<T> {
    /// The handler's result.
    pub result: T,
    /// Its entries, in the order in which they were stored.
    pub journal: Vec<v1::JournalEntry>,
    /// What it emitted.
    pub chunks: Vec<Value>,
    /// The sums of its usage, as an object.
    pub usage: Value,
}

impl TestCall {
    /// Takes a handler as [`Agent::skill`](crate::Agent::skill) does.
    pub fn new<I, O, F>(handler: impl Fn(I, Context) -> F + Send + Sync + 'static) -> Self
    where
        I: DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        Self { handler: json_handler(handler), surroundings: Surroundings::default(), crashes_everywhere: false }
    }

    /// Serves the nested calls of one intent. An error becomes that of the call.
    pub fn skill<I: DeserializeOwned, O: Serialize>(
        mut self,
        intent: &str,
        skill: impl Fn(I) -> Result<O, Error> + Send + Sync + 'static,
    ) -> Self {
        let serve = move |payload: &str| {
            let input = serde_json::from_str(payload).map_err(|cause| Code::InvalidPayload.error(cause.to_string()))?;
            to_json("the result", &skill(input)?)
        };
        self.surroundings.skills.insert(intent.to_owned(), Box::new(serve));
        self
    }

    /// Answers the asks of one type, with an approval's fields or a rejection.
    pub fn answer<O: Serialize>(
        mut self,
        kind: &str,
        hook: impl Fn(&v1::Request) -> Result<O, Reject> + Send + Sync + 'static,
    ) -> Self {
        let answer = move |request: &v1::Request| hook(request).map(|fields| written("the answer", &fields));
        self.surroundings.answers.insert(kind.to_owned(), Box::new(answer));
        self
    }

    /// Adds a message that is there from the start, for the handler to receive.
    pub fn message(mut self, data: &impl Serialize) -> Self {
        let message = written("the message", data);
        assert!(message.text != "null", "a message cannot be null, which is what `receive` gives at a timeout");
        self.surroundings.messages.push_back(message);
        self
    }

    /// Also runs the handler again for each of its entries, with a crash just after that one is stored.
    pub fn crash_everywhere(self) -> Self {
        Self { crashes_everywhere: true, ..self }
    }

    /// Runs the handler to its end, skipping its sleeps. A failure is not retried.
    ///
    /// # Panics
    ///
    /// If the handler would wait for ever. With [`crash_everywhere`](Self::crash_everywhere), also if it does not
    /// replay a stored entry after a crash, or fails then.
    pub async fn run<T: DeserializeOwned>(&self, payload: &impl Serialize) -> Result<HandlerRun<T>, Failure> {
        let payload = written("the payload", payload).text;
        let mut call = MemoryCall::new(&self.surroundings);
        let ending = run_attempt(&self.handler, &payload, &mut call, None).await;
        let result = serde_json::from_str(&ending.expect("it was not to crash").result?)?;
        if self.crashes_everywhere {
            for ended_entries in 1..=call.ended_entries {
                self.check_crash_after(&payload, ended_entries).await;
            }
        }
        let mut chunks = Vec::new();
        let mut usage = Amounts::default();
        for content in &call.output {
            match content {
                Content::Chunk(data) => chunks.push(data.value()),
                Content::Usage(amounts) => usage.add(&Amounts::stored(&amounts.text)),
            }
        }
        Ok(HandlerRun { result, journal: call.into_journal(), chunks, usage: Json::new(usage.text()).value() })
    }

    async fn check_crash_after(&self, payload: &str, ended_entries: i64) {
        let mut call = MemoryCall::new(&self.surroundings);
        if run_attempt(&self.handler, payload, &mut call, Some(ended_entries)).await.is_some() {
            return;
        }
        let crash = format!("after a crash that followed {}", call.describe(&call.last_ended_id));
        let ending = run_attempt(&self.handler, payload, &mut call, None).await;
        let AttemptEnding { result, never_replayed } = ending.expect("it was not to crash");
        // The handler may well have failed because it went another way, and that is the more useful thing to report.
        if let Some(id) = never_replayed {
            panic!(
                "{crash}, {} was never replayed. Put whatever differs between attempts, such as a model's reply, the \
                 time or a random value, in a step.",
                call.describe(&id)
            );
        }
        if let Err(failure) = result {
            panic!("{crash}, the handler failed: {failure}");
        }
    }
}

/// What the test itself gives is JSON, or the test is wrong.
fn written(what: &str, value: &impl Serialize) -> Json {
    to_json(what, value).unwrap_or_else(|error| panic!("{error}"))
}
