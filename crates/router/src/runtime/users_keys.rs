//! Keeps the keys that users choose apart from those that the hub derives.

use reach_proto::Error;

use super::Router;
use crate::rules::{
    CallKey,
    derived_keys::{derived_key_refusal, is_derived, possible_node_keys, run_of},
};

impl Router {
    /// The key under which to store a call whose key a user chose. It refuses one that the hub derives.
    ///
    /// Handlers make keys by adding to their own call's, as in `RUN_ID.report-part-1`. Nothing tells those from the key
    /// of another node, so they are accepted and kept apart.
    pub async fn users_key(&self, key: CallKey) -> Result<CallKey, Error> {
        if !is_derived(&key.text) {
            return Ok(key);
        }
        let Some(run_id) = run_of(&key.text) else { return Err(derived_key_refusal(&key)) };
        let calls = Box::pin(self.ledger.records(&key.team, &possible_node_keys(&key.text))).await?;
        match calls.get(&key) {
            // A ledger of format 1 may hold a user's call under this very key.
            Some(record) if !record.fingerprint.is_empty() && record.from != format!("run:{run_id}") => Ok(key),
            // It extends the key of a call that exists.
            None if !calls.is_empty() => Ok(key.kept_apart()),
            _ => Err(derived_key_refusal(&key)),
        }
    }
}
