//! Revokes tokens, and keeps this process's copy of the revocations in step with the table.

use std::time::Duration;

use reach_auth::{Caller, Keys};
use reach_proto::{
    Code, Error,
    names::{Name, Team},
    time::{Micros, timestamp},
    v1::{Revocation, RevokeTokenRequest},
};
use reach_telemetry::audit;

use super::Registry;
use crate::store::{NewRevocation, RevocationWritten};

const TOPIC: &str = "revocations";
const MAX_OF_TEAM: usize = 10_000;
const MAX_KEY_BYTES: usize = 1024;
/// With Redis down, this is how long another replica may take to see a revocation.
const RE_READ: Duration = Duration::from_secs(1);
/// A revoked token's row outlasts the token by 50 days, which is the largest leeway that a service can be set to give.
const KEPT_AFTER_EXPIRY: Micros = Micros::from_millis(u32::MAX as i64);

impl Registry {
    pub async fn revoke(&self, caller: &Caller, request: &RevokeTokenRequest) -> Result<Revocation, Error> {
        let Some(keys) = &self.keys else {
            return Err(Code::InvalidArgument.error("this hub asks for no tokens, so none can be revoked"));
        };
        let new = new_revocation(keys, &caller.team, request).await?;
        let by = caller.name("")?;
        let revoked_at = match self.store.revoke(&new, MAX_OF_TEAM).await? {
            RevocationWritten::New(at) => {
                let action = if new.token_id.is_empty() { "revoke_name" } else { "revoke_token" };
                audit::record(action, &caller.team, &by, &new.name);
                self.bus.wake(TOPIC);
                at
            }
            RevocationWritten::Earlier(at) => at,
            RevocationWritten::TeamIsFull => {
                let message = format!("the team has {MAX_OF_TEAM} revocations, which is the most that it may have");
                return Err(Error::limit(message, "max_revocations", MAX_OF_TEAM));
            }
        };
        self.read_revocations(keys).await?;
        Ok(Revocation { name: new.name, revoked_at: Some(timestamp(revoked_at)) })
    }

    /// While the database is down, the last copy serves.
    pub async fn follow_revocations(self, keys: Keys) -> anyhow::Result<()> {
        let mut news = self.bus.subscribe(TOPIC);
        loop {
            let _ = self.read_revocations(&keys).await;
            news.woken_within(RE_READ).await;
        }
    }

    async fn read_revocations(&self, keys: &Keys) -> Result<(), Error> {
        if let Some(list) = self.store.revocations_after(keys.revocations().version()).await? {
            keys.revocations().update(list);
        }
        Ok(())
    }
}

async fn new_revocation<'a>(
    keys: &Keys,
    team: &'a Team,
    request: &'a RevokeTokenRequest,
) -> Result<NewRevocation<'a>, Error> {
    let RevokeTokenRequest { token, name, idempotency_key: request_key } = request;
    if token.is_empty() == name.is_empty() {
        return Err(Code::InvalidArgument.error("give either a `token` or a `name` to revoke"));
    }
    if request_key.len() > MAX_KEY_BYTES {
        return Err(Error::limit(format!("the key has over {MAX_KEY_BYTES} bytes"), "max_key_bytes", MAX_KEY_BYTES));
    }
    if token.is_empty() {
        let name = Name::member(name).map_err(|bad| Code::InvalidArgument.error(format!("`name`: {bad}")))?;
        return Ok(NewRevocation {
            team,
            token_id: String::new(),
            name: name.to_string(),
            expires_at: None,
            request_key,
        });
    }
    let pass = keys.read_to_revoke(token.trim()).await.map_err(|error| match error.kind() {
        Code::Unauthenticated => {
            Code::InvalidArgument.error(format!("the token to revoke is not accepted anyway: {}", error.message))
        }
        _ => error,
    })?;
    if pass.grant.team != **team {
        let message = format!("the token to revoke is another team's; revoke it in `{}`", pass.grant.team);
        return Err(Code::PermissionDenied.error(message));
    }
    let expires_at = Some(pass.expires_at + KEPT_AFTER_EXPIRY);
    Ok(NewRevocation { team, token_id: pass.token_id(), name: pass.grant.name.clone(), expires_at, request_key })
}
