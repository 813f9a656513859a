//! How users' code says no: a handler with a [`Failure`], and a hook with a [`Reject`].

use std::{any::Any, fmt::Display, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use reach_json::clip;
use reach_proto::{
    Code, Error,
    v1::{self, attempt_result::Outcome},
};
use serde_json::{Map, Value};

const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// Why a handler has no result. `?` makes one from any error; a nested call's is permanent.
#[derive(Clone, Debug)]
pub struct Failure(pub(crate) Outcome);

impl Failure {
    /// A failure after which the call may be tried again.
    pub fn new(message: impl Display) -> Self {
        Self::with_message(message, v1::Failure::default())
    }

    /// A failure that another attempt would repeat.
    pub fn permanent(message: impl Display) -> Self {
        Self::with_message(message, v1::Failure { permanent: true, ..Default::default() })
    }

    /// The work may have been done, as when a server has gone in the middle of a request. The call of an `at_most_once`
    /// skill ends with `OUTCOME_UNKNOWN`, and any other may be tried again.
    pub fn outcome_unknown(message: impl Display) -> Self {
        Self::with_message(message, v1::Failure { outcome_unknown: true, ..Default::default() })
    }

    /// Asks to be tried again after `wait`, as when a provider is overloaded. It spends no retry, and holds back the
    /// skill's rate for as long.
    pub fn retry_after(wait: Duration, message: impl Display) -> Self {
        let retry_after_ms = Some(wait.as_micros().div_ceil(1000).try_into().unwrap_or(i64::MAX));
        Self::with_message(message, v1::Failure { retry_after_ms, ..Default::default() })
    }

    /// No work was done, and another agent should take the call.
    pub fn decline(reason: impl Display) -> Self {
        Self(Outcome::Declined(clipped(reason)))
    }

    /// The result would have at least this many bytes, which is past
    /// [`max_result_bytes`](crate::Context::max_result_bytes).
    pub fn oversized(bytes: usize) -> Self {
        let oversized_bytes = bytes.try_into().unwrap_or(i64::MAX);
        Self::with_message("the result is too large", v1::Failure { oversized_bytes, ..Default::default() })
    }

    fn with_message(message: impl Display, rest: v1::Failure) -> Self {
        Self(Outcome::Failure(v1::Failure { message: clipped(message), ..rest }))
    }

    /// The failure of a step, as the journal holds it.
    pub(crate) fn as_step_error(&self) -> Error {
        let failure = match &self.0 {
            Outcome::Failure(failure) => failure.clone(),
            _ => v1::Failure { message: self.to_string(), permanent: true, ..Default::default() },
        };
        let error = Code::HandlerFailed
            .error(failure.message)
            .with("permanent", failure.permanent || failure.oversized_bytes > 0);
        let error = error.with("cause_code", failure.cause_code);
        failure.retry_after_ms.into_iter().fold(error, |error, ms| error.with("retry_after_ms", ms))
    }

    /// Whether a step that fails so has not been done at all, and is left out of the journal.
    pub(crate) fn is_never_recorded(&self) -> bool {
        let Outcome::Failure(failure) = &self.0 else { return false };
        failure.retry_after_ms.is_some() || failure.cause_code == Code::BudgetExceeded.name()
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            Outcome::Failure(failure) => out.write_str(&failure.message),
            Outcome::Declined(reason) => write!(out, "it declined the call: {reason}"),
            Outcome::Result(_) | Outcome::Suspended(_) => Ok(()),
        }
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        if let Some(step) = (&error as &dyn Any).downcast_ref::<StepError>() {
            let rest = v1::Failure {
                permanent: step.permanent,
                cause_code: step.cause_code.clone(),
                retry_after_ms: step.retry_after_ms,
                ..Default::default()
            };
            return Self::with_message(step, rest);
        }
        match (&error as &dyn Any).downcast_ref::<Error>() {
            Some(nested) => {
                Self::with_message(nested, v1::Failure { cause_code: nested.code.clone(), ..Default::default() })
            }
            None => Self::new(error),
        }
    }
}

/// Why a step has no result. It is the same when the failure is replayed. `?` turns it into the handler's [`Failure`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepError {
    /// The step's name.
    pub step: String,
    /// The message of its code's failure.
    pub cause: String,
    /// Another attempt would repeat it.
    pub permanent: bool,
    /// The code of the hub's error that caused it, or empty.
    pub cause_code: String,
    /// Set if its code has asked to be tried again after this long.
    pub retry_after_ms: Option<i64>,
}

impl StepError {
    pub(crate) fn recorded(step: &str, error: &Error) -> Self {
        if error.kind() != Code::HandlerFailed {
            return Self::refused(step, error);
        }
        Self {
            step: step.to_owned(),
            cause: error.message.clone(),
            permanent: error.detail("permanent") == true,
            cause_code: error.detail("cause_code").as_str().unwrap_or_default().to_owned(),
            retry_after_ms: error.detail("retry_after_ms").as_i64(),
        }
    }

    pub(crate) fn refused(step: &str, error: &Error) -> Self {
        Self {
            step: step.to_owned(),
            cause: error.to_string(),
            permanent: true,
            cause_code: error.code.clone(),
            retry_after_ms: None,
        }
    }
}

impl Display for StepError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "step `{}` failed: {}", self.step, self.cause)
    }
}

impl std::error::Error for StepError {}

/// A hook's refusal of a request.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reject(pub(crate) Map<String, Value>);

impl Reject {
    /// A refusal, with the reason that the asker sees.
    pub fn new(reason: &str) -> Self {
        Self(Map::new()).with("reason", reason)
    }

    /// Adds a detail, such as a `suggestion`.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.to_owned(), value.into());
        self
    }
}

/// Runs users' code. If it panics, the error is "panicked: " and the panic's message.
pub(crate) async fn catch_panic<T>(work: impl Future<Output = T>) -> Result<T, String> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.map_err(|panic| format!("panicked: {}", panic_message(&*panic)))
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    if let Some(message) = panic.downcast_ref::<String>() {
        return message;
    }
    panic.downcast_ref::<&'static str>().copied().unwrap_or("with no message")
}

fn clipped(message: impl Display) -> String {
    clip(&message.to_string(), MAX_MESSAGE_BYTES).into_owned()
}
