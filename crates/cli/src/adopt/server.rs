//! What `reach adopt` needs of a server, whichever protocol it speaks.

use reach_sdk::{Failure, v1};
use serde_json::value::RawValue;

use super::asking::AdoptedCall;

/// One skill under the server's own name for it, or the reason why it cannot be used.
pub type Offer = Result<(v1::Skill, Effects), String>;

/// Whether a skill may change anything. Only such a skill is held for `--requires-approval`.
pub enum Effects {
    ReadOnly,
    MayWrite,
}

/// What a server says of itself.
pub struct Listing {
    pub server_name: String,
    pub offers: Vec<Offer>,
}

/// A server that knows nothing of Reach, and for which an agent stands in.
pub trait AdoptedServer: Send + Sync + 'static {
    /// The role of its agent.
    const ROLE: &str;

    /// Asks the server for its name, and for what it offers now.
    async fn list(&self) -> anyhow::Result<Listing>;

    /// Completes when the server's offers may have changed.
    async fn changed(&self);

    /// Runs one attempt of a skill, which is named as the server names it.
    fn call(
        &self,
        skill: &str,
        payload: &RawValue,
        call: &AdoptedCall,
    ) -> impl Future<Output = Result<Box<RawValue>, Failure>> + Send;
}
