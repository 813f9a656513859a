//! The forms of the keys that the hub derives for nodes, nested calls and traces.

/// A run's id, a trace's id and a fingerprint all have this many hex digits.
pub const ID_DIGITS: usize = 32;

/// The key of a call that a handler makes.
pub fn nested_key(fingerprint: &str) -> String {
    format!("nested-{fingerprint}")
}

/// The key of a call that is known by its place in a trace.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hubs_own_forms_are_derived() {
        let run = "0123456789ab7def8123456789abcdef".to_owned();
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
