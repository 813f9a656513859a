//! Links that read one call's events and nothing else. A link says what it allows, and is signed.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reach_json::Faults;
use reach_proto::{
    Code, Error,
    names::Team,
    options::Options,
    routes::WATCH_LINK_PREFIX,
    time::{Micros, timestamp},
    v1::{CallResponse, CreateWatchLinkRequest, WatchLink},
};

use crate::{rules::CallKey, runtime::Router};

const DEFAULT_LIFE_MS: i64 = 3_600_000;

/// The team, the key, the call's trace, when the link expires, and whether it gives nested calls.
type Signed = (String, String, String, i64, bool);

pub struct Link {
    pub key: CallKey,
    /// A key may be used again once its call has expired, and the link must not show that other call.
    pub trace_id: String,
    pub expires_at: Micros,
    pub with_nested_calls: bool,
}

impl Router {
    pub(super) async fn new_link(
        &self,
        team: &Team,
        call: CallResponse,
        request: &CreateWatchLinkRequest,
    ) -> Result<WatchLink, Error> {
        let mut faults = Faults::default();
        (Options { place: "", faults: &mut faults }).duration("expires_in_ms", request.expires_in_ms);
        faults.or(()).map_err(|faults| Code::InvalidArgument.faults("the request", &faults))?;
        let expires_at = self.ledger.db.now() + Micros::from_millis(request.expires_in_ms.unwrap_or(DEFAULT_LIFE_MS));
        let signed: Signed = (team.to_string(), call.idempotency_key, call.trace_id, expires_at.0, request.nested);
        let mut bytes = serde_json::to_vec(&signed).expect("texts and numbers are JSON");
        bytes.extend(self.signature(&bytes).await?.as_bytes());
        let path = format!("{WATCH_LINK_PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes));
        Ok(WatchLink { path, expires_at: Some(timestamp(expires_at)) })
    }

    pub(super) async fn check_link(&self, link: &str) -> Result<Link, Error> {
        let not_ours = || Code::PermissionDenied.error("the link is not one that this hub has made");
        let bytes = URL_SAFE_NO_PAD.decode(link).map_err(|_| not_ours())?;
        let (signed, signature) = bytes.split_last_chunk::<{ blake3::OUT_LEN }>().ok_or_else(not_ours)?;
        // Hashes are compared in constant time.
        if self.signature(signed).await? != *signature {
            return Err(not_ours());
        }
        let (team, key, trace_id, expires_at, with_nested_calls): Signed =
            serde_json::from_slice(signed).map_err(|_| not_ours())?;
        if Micros(expires_at) <= self.ledger.db.now() {
            return Err(expired());
        }
        Ok(Link {
            key: CallKey::new(&Team::stored(&team), &key),
            trace_id,
            expires_at: Micros(expires_at),
            with_nested_calls,
        })
    }

    async fn signature(&self, signed: &[u8]) -> Result<blake3::Hash, Error> {
        let key = self.link_key.get_or_try_init(|| self.ledger.link_key()).await?;
        Ok(blake3::keyed_hash(key, signed))
    }
}

pub fn expired() -> Error {
    Code::PermissionDenied.error("the link has expired; ask for a new one")
}
