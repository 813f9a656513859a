//! Methods of the generated messages.

use crate::{Code, Error, Json, internal, json, v1};

impl Json {
    /// Wraps JSON text, unchecked.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into() }
    }

    /// The value, parsed, or null if it cannot be. Numbers past 64 bits lose digits, so this is for showing.
    pub fn value(&self) -> serde_json::Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// The text of an optional value, unless it is absent, empty or `null`.
    pub fn given(value: &Option<Self>) -> Option<&str> {
        value.as_ref().map(|json| json.text.as_str()).filter(|text| !matches!(text.trim_ascii(), "" | "null"))
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::new(value.to_string())
    }
}

impl v1::Priority {
    /// Sorts the most urgent first.
    pub fn rank(self) -> u8 {
        if self == Self::Unspecified { Self::Normal as u8 } else { self as u8 }
    }
}

impl v1::NodeState {
    /// Whether the state is final, short of a retry of the run.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Unspecified | Self::Pending | Self::Ready | Self::Running)
    }
}

impl v1::RunState {
    /// Whether the state is final, short of a retry.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Unspecified | Self::Running)
    }
}

impl v1::CallState {
    /// Whether the call has its outcome.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Unspecified | Self::Waiting | Self::Running | Self::Suspended)
    }
}

impl v1::CallEvent {
    /// Whether it is the call's outcome or refusal.
    pub fn is_last(&self) -> bool {
        matches!(self.event, Some(v1::call_event::Event::Response(_) | v1::call_event::Event::Error(_)))
    }
}

impl v1::CallResponse {
    /// A recorded failure as an error, whose details say what became of the call.
    pub fn into_result(mut self) -> Result<Self, Error> {
        let Some(error) = self.error.take() else { return Ok(self) };
        Err(error
            .with("skill", self.skill)
            .with("agent_id", self.agent_id)
            .with("attempts", self.attempts)
            .with("deduplicated", self.deduplicated)
            .with("trace_id", self.trace_id)
            .with("idempotency_key", self.idempotency_key))
    }
}

impl v1::Request {
    /// What the reason of a call or a node that waits for one says, between the approver and the request's id.
    const UNANSWERED: &str = "has not answered the request";

    /// Whether its addressee has said yes.
    pub fn is_approved(&self) -> bool {
        self.status() == v1::RequestStatus::Approved
    }

    /// The reason of a call or a node that waits for a request.
    pub fn waiting_reason(approver: &str, req_id: &str) -> String {
        format!("`{approver}` {} {req_id}", Self::UNANSWERED)
    }

    /// The id of the request, if `reason` is a [`waiting_reason`](Self::waiting_reason).
    pub fn awaited_in(reason: &str) -> Option<&str> {
        // A name holds no space, so a handler's error that is quoted in another reason cannot pass for this.
        let (_approver, rest) = reason.split_once(' ')?;
        rest.strip_prefix(Self::UNANSWERED)?.strip_prefix(' ')
    }

    /// The `REJECTED` of work that needed this request, which has ended without approval.
    pub fn refusal(&self) -> Error {
        let to = &self.to;
        let reason = reach_json::clip(&self.reason, 2000);
        let answer = reach_json::Tree::new(Json::given(&self.response_payload).unwrap_or("{}"));
        let suggestion = answer.get("suggestion").filter(|value| value.kind() != reach_json::Kind::Null);
        let suggestion = suggestion.map(|value| value.as_str().unwrap_or(value.text().into()));
        let suggestion = suggestion.as_deref().map(|text| reach_json::clip(text, 2000));
        let mut message = match self.status() {
            v1::RequestStatus::Rejected if reason.is_empty() => format!("`{to}` rejected it"),
            v1::RequestStatus::Rejected => format!("`{to}` rejected it: {reason}"),
            v1::RequestStatus::Cancelled => format!("its request to `{to}` was cancelled"),
            _ => format!("its request expired before `{to}` answered"),
        };
        if let Some(suggestion) = &suggestion {
            message += &format!(" (suggestion: {suggestion})");
        }
        let status = json::choice("reach.v1.RequestStatus", self.status);
        let error = Code::Rejected.error(message).with("req_id", self.req_id.as_str());
        let error = error.with("status", status).with("reason", reason);
        match suggestion {
            Some(suggestion) => error.with("suggestion", suggestion),
            None => error,
        }
    }
}

impl internal::Presence {
    /// Whether the agent's process is still counted on.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Online | Self::Draining)
    }

    /// Whether the name is an agent's, there or not.
    pub fn has_card(self) -> bool {
        !matches!(self, Self::Unspecified | Self::Removed)
    }
}

impl v1::Stop {
    /// A stop, with the words for its reason.
    pub fn new(reason: v1::StopReason) -> Self {
        let message = match reason {
            v1::StopReason::Evicted => "a newer process has joined under this agent id; give each copy its own id",
            v1::StopReason::Removed => "this agent was removed from the team",
            v1::StopReason::Goodbye | v1::StopReason::Unspecified => "this process has said goodbye",
        };
        Self { reason: reason.into(), message: message.to_owned() }
    }
}

impl v1::Rate {
    /// The time in which at most `limit` attempts start.
    pub fn span(&self) -> crate::time::Micros {
        crate::time::Micros::from_millis(self.per_ms.unwrap_or(1000))
    }
}

impl v1::Run {
    /// What its tasks are asked for by: its name if it is a board, and otherwise its id.
    pub fn board_or_id(&self) -> &str {
        if self.board.is_empty() { &self.run_id } else { &self.board }
    }
}
