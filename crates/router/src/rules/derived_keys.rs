//! The keys that the hub derives, which no caller may use.
//!
//! Whoever could make a call under a node's key would choose that node's result, and get around its approval.

use reach_json::{Fingerprinter, clip};
use reach_proto::{Code, Error};

use super::CallKey;

/// A run's id, a trace's id and a fingerprint all have this many hex digits.
const ID_DIGITS: usize = 32;
/// No node's key is longer: a run's id, every mark, and a node's id of 256 bytes.
const MAX_NODE_KEY_BYTES: usize = 340;

pub fn nested_key(fingerprint: &str) -> String {
    format!("nested-{fingerprint}")
}

pub fn trace_key(fingerprint: &str) -> String {
    format!("trace-{fingerprint}")
}

/// Whether a key has the form of one that the hub derives.
pub fn is_derived(key: &str) -> bool {
    let fingerprint = key.strip_prefix("nested-").or_else(|| key.strip_prefix("trace-"));
    fingerprint.is_some_and(is_hex_id) || run_of(key).is_some()
}

/// The run's id, if `key` has the form of a node's: that id, any marks such as `:item-3`, a dot, and the node's id.
pub fn run_of(key: &str) -> Option<&str> {
    let (head, _node_id) = key.split_once('.')?;
    let mut parts = head.split(':');
    // A run's id is a UUID of version 7, so most of the ids that users make cannot pass for one.
    let run_id =
        parts.next().filter(|id| is_hex_id(id) && id.as_bytes()[12] == b'7' && b"89ab".contains(&id.as_bytes()[16]))?;
    let is_mark =
        |mark: &str| mark == "fallback" || ["item-", "retry-", "failure-"].iter().any(|start| mark.starts_with(start));
    parts.all(is_mark).then_some(run_id)
}

fn is_hex_id(text: &str) -> bool {
    text.len() == ID_DIGITS && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hubs_own_forms_are_derived() {
        let run = uuid::Uuid::now_v7().simple().to_string();
        let random = "0123456789ab4def8123456789abcdef";
        let derived = [
            format!("{run}.review"),
            format!("{run}:item-3:fallback:retry-2.a.b"),
            nested_key(random),
            trace_key(random),
        ];
        for key in derived {
            assert!(is_derived(&key), "{key}");
        }
        for key in [run.clone(), format!("{run}:mine.a"), format!("{random}.pdf"), nested_key(random) + "-1"] {
            assert!(!is_derived(&key), "{key}");
        }
    }
}
