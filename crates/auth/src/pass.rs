//! A token that has been checked.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use http::HeaderValue;
use reach_json::Fingerprinter;
use reach_proto::{Code, Error, names::Name, time::Micros};

use crate::Grant;

/// A token that has been checked. A server puts it among the extensions of the request that bore it.
#[derive(Clone)]
pub struct Pass {
    /// Who its bearer is.
    pub grant: Arc<Grant>,
    /// When it expires.
    pub expires_at: Micros,
    /// How long it will still be accepted.
    pub left: Duration,
    /// The start of 1970 if the token does not say.
    pub(crate) issued_at: Micros,
    fingerprint: [u8; 16],
    pub(crate) header: HeaderValue,
}

/// When a token was issued and when it expires, in seconds since 1970.
pub(crate) struct Lifetime {
    pub iat: f64,
    pub exp: f64,
}

impl Pass {
    /// Takes a token whose signature has been checked, unless it has expired or its names are not valid.
    pub(crate) fn new(token: &str, grant: Grant, lifetime: &Lifetime, leeway: Duration) -> Result<Self, Error> {
        let left = time_left(lifetime.exp, leeway)?;
        let names = grant.groups.iter().map(String::as_str).chain([grant.name_for(None), &grant.team]);
        if names.map(str::parse::<Name>).any(|name| name.is_err()) {
            return Err(Code::Unauthenticated.error("the token has a `sub`, a `team` or a group that is not a name"));
        }
        // Some algorithms allow more than one signature of the same claims, so only what is signed names the token.
        let signed_part = token.rsplit_once('.').map_or(token, |(signed_part, _)| signed_part);
        let mut header = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Code::Unauthenticated.error("the token holds a line break, or another control character"))?;
        header.set_sensitive(true);
        Ok(Self {
            grant: Arc::new(grant),
            expires_at: micros(lifetime.exp),
            left,
            issued_at: micros(lifetime.iat),
            fingerprint: Fingerprinter::default().text(signed_part).finish(),
            header,
        })
    }

    pub(crate) fn token(&self) -> &str {
        self.header.to_str().unwrap_or_default().trim_start_matches("Bearer ")
    }

    /// A name for the token, from which it cannot be made again.
    pub fn token_id(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.fingerprint))
    }

    /// The error for a token that has expired.
    pub fn expired() -> Error {
        Code::Unauthenticated
            .error("the token has expired; get a new one from your provider, or with `reach token create`")
    }
}

/// How long a token that expires at `exp` will still be accepted.
pub(crate) fn time_left(exp: f64, leeway: Duration) -> Result<Duration, Error> {
    let accepted_until = micros(exp).to_duration().saturating_add(leeway);
    accepted_until.checked_sub(since_epoch()).ok_or_else(Pass::expired)
}

fn micros(seconds: f64) -> Micros {
    Micros((seconds * 1e6) as i64)
}

pub(crate) fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
