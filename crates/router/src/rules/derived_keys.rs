//! The keys that the hub derives, which no caller may use.
//!
//! Whoever could make a call under a node's key would choose that node's result, and get around its approval.

use reach_json::{Fingerprinter, clip};
pub use reach_proto::derived_keys::{is_derived, nested_key, run_of, trace_key};
use reach_proto::{Code, Error, derived_keys::ID_DIGITS};

use super::CallKey;

/// No node's key is longer: a run's id, every mark, and a node's id of 256 bytes.
const MAX_NODE_KEY_BYTES: usize = 340;

impl CallKey {
    /// Where a user's key is kept if it looks like a node's, so that it can never be taken for one.
    pub fn kept_apart(&self) -> Self {
        Self { team: self.team.clone(), text: format!("own:{}", self.text).into() }
    }
}

/// The beginnings of `key` that could be a node's key, and `key` itself.
pub fn possible_node_keys(key: &str) -> Vec<&str> {
    let ends = (ID_DIGITS..key.len().min(MAX_NODE_KEY_BYTES)).chain([key.len()]);
    ends.filter_map(|end| key.get(..end)).collect()
}

/// A call as an owner of requests, which is also how the keys of its approvals start. Each round is another owner.
pub fn call_owner(key: &str, round: i32) -> String {
    let call = Fingerprinter::default().text(key).hex();
    if round == 0 { format!("call/{call}/") } else { format!("call/{call}-{round}/") }
}

pub fn derived_key_refusal(key: &CallKey) -> Error {
    let key = clip(&key.text, 200);
    let message = format!(
        "the key {key:?} is of a form that the hub keeps for nodes, nested calls and traces; choose another. \
        Such a key's call can be read, or cancelled while it exists"
    );
    Code::PermissionDenied.error(message).with("idempotency_key", key)
}
