//! Keeps a service's copy of the revoked tokens in step with the registry. While that is down, the last copy serves.

use std::time::Duration;

use reach_auth::Keys;
use reach_proto::{
    internal::{ReadRevocationsRequest, directory_service_client::DirectoryServiceClient},
    with_message_limits,
};

use crate::Channel;

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// The registry answers well within this time. A replica that does not is frozen, and the next request goes to another.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

/// It never completes.
pub async fn follow_revocations(registry: Channel, keys: Keys) -> anyhow::Result<()> {
    let mut registry = with_message_limits!(client DirectoryServiceClient::new(registry));
    loop {
        let request = ReadRevocationsRequest { after_version: keys.revocations().version() };
        match tokio::time::timeout(ANSWER_TIMEOUT, registry.read_revocations(request)).await {
            Ok(Ok(answer)) => keys.revocations().update(answer.into_inner()),
            Ok(Err(_)) | Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}
