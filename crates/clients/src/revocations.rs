//! Keeps a service's copy of the revoked tokens in step with the registry. While that is down, the last copy serves.

use std::time::{Duration, Instant};

use reach_auth::Keys;
use reach_proto::{
    internal::{ReadRevocationsRequest, directory_service_client::DirectoryServiceClient},
    with_message_limits,
};

use crate::Channel;

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// The registry answers well within this time. A replica that does not is frozen, and the next request goes to another.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const WARN_AFTER: Duration = Duration::from_secs(10);

/// It never completes.
pub async fn follow_revocations(registry: Channel, keys: Keys) -> anyhow::Result<()> {
    let mut registry = with_message_limits!(client DirectoryServiceClient::new(registry));
    let mut updated_at = Instant::now();
    let mut has_warned = false;
    loop {
        let request = ReadRevocationsRequest { after_version: keys.revocations().version() };
        if let Ok(Ok(answer)) = tokio::time::timeout(ANSWER_TIMEOUT, registry.read_revocations(request)).await {
            keys.revocations().update(answer.into_inner());
            updated_at = Instant::now();
            has_warned = false;
            continue;
        }
        if !has_warned && updated_at.elapsed() > WARN_AFTER {
            tracing::warn!("the registry cannot be reached, so tokens that are revoked meanwhile are still accepted");
            has_warned = true;
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
