//! The error codes, and the one place where each gets its gRPC and HTTP status.

use std::{collections::HashMap, fmt};

use reach_json::{Faults, Invalid, clip};
use serde_json::{Map, Value};
use tonic::Status;
use tonic_types::{ErrorDetails, StatusExt};

use crate::{Error, Json};

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $grpc:ident, $http:literal;)*) => {
        /// What kind of thing went wrong. `docs/errors.md` says what to do about each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($(#[$doc])* $variant,)* }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The code as users see it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Its HTTP status.
            pub fn http(self) -> u16 {
                match self { $(Self::$variant => $http,)* }
            }

            fn grpc(self) -> tonic::Code {
                match self { $(Self::$variant => tonic::Code::$grpc,)* }
            }
        }
    };
}

codes! {
    /// The request is malformed.
    InvalidArgument = "INVALID_ARGUMENT", InvalidArgument, 400;
    /// The graph has faults.
    InvalidGraph = "INVALID_GRAPH", InvalidArgument, 400;
    /// The caller's token is missing or refused.
    Unauthenticated = "UNAUTHENTICATED", Unauthenticated, 401;
    /// The work has used up a budget.
    BudgetExceeded = "BUDGET_EXCEEDED", FailedPrecondition, 402;
    /// The caller may not do this.
    PermissionDenied = "PERMISSION_DENIED", PermissionDenied, 403;
    /// An approver said no, or did not answer in time.
    Rejected = "REJECTED", PermissionDenied, 403;
    /// The thing named does not exist.
    NotFound = "NOT_FOUND", NotFound, 404;
    /// No skill fits the intent.
    NoRoute = "NO_ROUTE", NotFound, 404;
    /// The key was used for something else.
    KeyConflict = "KEY_CONFLICT", AlreadyExists, 409;
    /// The request already has another answer.
    AlreadyResolved = "ALREADY_RESOLVED", FailedPrecondition, 409;
    /// A handler that runs again asks a skill for something else than it did before.
    Diverged = "DIVERGED", FailedPrecondition, 409;
    /// A nested call would wait for a turn that only its own end could free.
    Deadlock = "DEADLOCK", FailedPrecondition, 409;
    /// Somebody cancelled the work.
    Cancelled = "CANCELLED", Cancelled, 409;
    /// Something is past a stated limit.
    LimitExceeded = "LIMIT_EXCEEDED", ResourceExhausted, 413;
    /// The payload does not fit the skill's schema, or could not be bound.
    InvalidPayload = "INVALID_PAYLOAD", InvalidArgument, 422;
    /// A chain of nested calls is too long.
    HopsExceeded = "HOPS_EXCEEDED", FailedPrecondition, 422;
    /// Too many calls are waiting.
    Overloaded = "OVERLOADED", ResourceExhausted, 429;
    /// The hub met a fault of its own.
    Internal = "INTERNAL", Internal, 500;
    /// The handler failed.
    HandlerFailed = "HANDLER_FAILED", Aborted, 502;
    /// The result does not fit the skill's schema.
    InvalidResult = "INVALID_RESULT", Aborted, 502;
    /// The agent was lost, and the work may or may not have happened.
    OutcomeUnknown = "OUTCOME_UNKNOWN", Unknown, 502;
    /// No agent could take or finish the call.
    AgentUnreachable = "AGENT_UNREACHABLE", Unavailable, 503;
    /// The hub, or a part of it, cannot be reached.
    Unavailable = "UNAVAILABLE", Unavailable, 503;
    /// The work took too long.
    TimedOut = "TIMED_OUT", DeadlineExceeded, 504;
}

const DOMAIN: &str = "reach";
/// A status's metadata holds only strings. This entry lists the details whose values are JSON text.
const JSON_KEYS: &str = "json_keys";

impl Code {
    /// An error of this kind.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { code: self.name().to_owned(), message: message.into(), details: Some(Json::new("{}")) }
    }

    /// An error of this kind that lists everything wrong with `what`, such as "the graph".
    pub fn faults(self, what: &str, faults: &Faults) -> Error {
        let message = match faults.len() {
            1 => format!("{what} has a fault: {faults}"),
            count => format!("{what} has {count} faults: {faults}"),
        };
        self.error(message).with("faults", serde_json::to_value(faults.list()).unwrap_or_default())
    }

    /// An error for JSON text that was refused: `LIMIT_EXCEEDED` if it is past a limit, and otherwise of this kind.
    /// `setting` names the limit on its size.
    pub fn unreadable(self, what: &str, setting: &str, invalid: &Invalid) -> Error {
        let message = format!("{what} {invalid}");
        match invalid {
            Invalid::TooLarge(max) => Error::limit(message, setting, *max),
            Invalid::TooDeep(max) => Error::limit(message, "max_json_depth", *max),
            Invalid::Syntax { .. } => self.error(message),
        }
    }
}

impl Error {
    /// `LIMIT_EXCEEDED`, naming the setting and its value.
    pub fn limit(message: impl fmt::Display, setting: &str, max: usize) -> Self {
        Code::LimitExceeded.error(format!("{message} ({setting})")).with("limit", setting).with("max", max)
    }

    /// The answer to a body or a frame that no service would read.
    pub fn request_too_large(what: &str) -> Self {
        let max = crate::MAX_FRAME_BYTES;
        Self::limit(format!("{what} is larger than {max} bytes"), "max_request_bytes", max)
    }

    /// The code. One from a later version counts as a failure of the handler, which nothing retries.
    pub fn kind(&self) -> Code {
        Code::ALL.iter().copied().find(|code| code.name() == self.code).unwrap_or(Code::HandlerFailed)
    }

    /// Adds a detail.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        let mut details = self.detail_map();
        details.insert(key.to_owned(), value.into());
        self.details = Some(Value::from(details).into());
        self
    }

    /// The same error with one detail less.
    pub fn without(mut self, key: &str) -> Self {
        let mut details = self.detail_map();
        if details.remove(key).is_some() {
            self.details = Some(Value::from(details).into());
        }
        self
    }

    /// One detail, or null.
    pub fn detail(&self, key: &str) -> Value {
        self.detail_map().remove(key).unwrap_or_default()
    }

    /// The same error, cut so that its status fits [`STOCK_HEADER_BYTES`](crate::STOCK_HEADER_BYTES).
    pub fn shortened(&self) -> Self {
        // A status holds the message twice: once percent-encoded, at up to three times its size, and once in base 64.
        let mut short = Self { message: clip(&self.message, 300).into_owned(), ..self.kind().error("") };
        let mut room_bytes = 1200_usize;
        for (key, mut value) in self.detail_map() {
            if let Value::Array(items) = &mut value {
                // A list keeps its first items, in up to three quarters of the room that is left.
                let mut used_bytes = 0;
                items.retain(|item| {
                    used_bytes += item.to_string().len() + 1;
                    used_bytes < room_bytes / 4 * 3
                });
            }
            let detail_bytes = key.len() + value.to_string().len();
            if detail_bytes <= room_bytes {
                room_bytes -= detail_bytes;
                short = short.with(&key, value);
            }
        }
        short.with("shortened", true)
    }

    fn detail_map(&self) -> Map<String, Value> {
        Json::given(&self.details).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let mut metadata = HashMap::new();
        let mut json_keys = Vec::new();
        for (key, value) in error.detail_map() {
            if let Value::String(text) = value {
                metadata.insert(key, text);
            } else {
                metadata.insert(key.clone(), value.to_string());
                json_keys.push(key);
            }
        }
        if !json_keys.is_empty() {
            metadata.insert(JSON_KEYS.to_owned(), json_keys.join(","));
        }
        let details = ErrorDetails::with_error_info(&error.code, DOMAIN, metadata);
        Status::with_error_details(error.kind().grpc(), error.message, details)
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let Some(mut info) = status.get_details_error_info().filter(|info| info.domain == DOMAIN) else {
            return from_transport(&status);
        };
        let json_keys = info.metadata.remove(JSON_KEYS).unwrap_or_default();
        let mut details = Map::new();
        for (key, text) in info.metadata {
            let is_json = json_keys.split(',').any(|json_key| json_key == key);
            let parsed: Option<Value> = if is_json { serde_json::from_str(&text).ok() } else { None };
            details.insert(key, parsed.unwrap_or(Value::String(text)));
        }
        details.sort_keys();
        Self { code: info.reason, message: status.message().to_owned(), details: Some(Value::from(details).into()) }
    }
}

/// A status that gRPC or a proxy made, not Reach.
fn from_transport(status: &Status) -> Error {
    let code = match status.code() {
        tonic::Code::OutOfRange => Code::LimitExceeded,
        tonic::Code::Unimplemented => Code::NotFound,
        tonic::Code::Unauthenticated => Code::Unauthenticated,
        tonic::Code::PermissionDenied => Code::PermissionDenied,
        _ => Code::Unavailable,
    };
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    match (causes.last(), status.message()) {
        (Some(root), _) => code.error(root.to_string()),
        (None, "") => code.error(status.code().description()),
        (None, message) => code.error(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_survives_a_status() {
        for code in Code::ALL {
            let error = code.error("a\0b 财经").with("a", "7").with("b", 7).with("c", vec!["x"]);
            assert_eq!(Error::from(Status::from(error.clone())), error);
        }
    }

    #[test]
    fn a_shortened_error_fits_a_stock_proxy() {
        let mut faults = Faults::default();
        (0..500).for_each(|index| faults.add(format!("nodes[{index}]"), "财经".repeat(10)));
        let short = Code::InvalidGraph.faults("the graph", &faults).shortened();
        assert_eq!(short.detail("faults")[0]["place"], "nodes[0]");
        let response = Status::from(short).into_http::<()>();
        assert!(response.headers().values().map(|value| value.len()).sum::<usize>() < crate::STOCK_HEADER_BYTES);
    }
}
