//! Signing and checking tokens. The hub's own are JWTs under HS256.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation, errors::ErrorKind};
use reach_proto::{Code, Error, trace};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Grant, OidcSettings, Pass, Revocations, SignIn,
    oidc::Oidc,
    pass::{Lifetime, since_epoch, time_left},
};

/// The audiences of users' and services' tokens. A token of one kind is refused where the other is needed.
const USER_AUDIENCE: &str = "reach";
const SERVICE_AUDIENCE: &str = "reach.internal";
/// A service makes a token for each request. It lasts this long so that replicas' clocks may differ.
const SERVICE_TOKEN_LIFETIME: Duration = Duration::from_secs(3600);
/// How often the token of an open stream is checked against its provider's keys.
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);
/// RFC 7518 asks for a key as long as the hash.
const MIN_KEY_BYTES: usize = 32;

/// The settings of tokens.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Secrets {
    /// The key that signs tokens. With it, every caller needs one. Prefer the variable, which others cannot see
    #[arg(long, env = "REACH_AUTH_SECRET", hide_env_values = true, value_name = "KEY")]
    auth_secret: Option<String>,
    /// Another key whose tokens are accepted, while keys are rotated
    #[arg(long, env = "REACH_AUTH_SECOND_SECRET", hide_env_values = true, value_name = "KEY")]
    auth_second_secret: Option<String>,
    /// How far the clock that made a token may differ from this one
    #[arg(long, env = "REACH_TOKEN_LEEWAY_MS", default_value_t = 60_000)]
    token_leeway_ms: u32,
}

/// The keys that sign and check tokens.
#[derive(Clone)]
pub struct Keys(Arc<KeySet>);

struct KeySet {
    signing: EncodingKey,
    accepted: Vec<DecodingKey>,
    leeway: Duration,
    oidc: Option<Oidc>,
    revocations: Revocations,
}

#[derive(Serialize, Deserialize)]
struct Claims<T> {
    aud: String,
    exp: u64,
    /// It has a fraction, so that a token made just after its name was revoked is told from one made just before.
    #[serde(default)]
    iat: f64,
    /// It keeps two tokens with the same claims apart, so that each can be revoked alone.
    #[serde(skip_deserializing)]
    jti: String,
    #[serde(flatten)]
    rest: T,
}

impl Secrets {
    /// The keys, or `None` if the hub uses no tokens. With `oidc`, they also check the tokens of its providers.
    pub fn keys(&self, oidc: Option<&OidcSettings>) -> anyhow::Result<Option<Keys>> {
        let oidc = oidc.map(Oidc::new).transpose()?.flatten();
        let first = key_bytes(self.auth_secret.as_deref());
        let second = key_bytes(self.auth_second_secret.as_deref());
        let Some(first) = first else {
            anyhow::ensure!(second.is_none(), "REACH_AUTH_SECOND_SECRET is set, and REACH_AUTH_SECRET is not");
            anyhow::ensure!(
                oidc.is_none(),
                "REACH_OIDC_ISSUER is set, and REACH_AUTH_SECRET is not; the services need it for their own tokens"
            );
            return Ok(None);
        };
        check_key_length("REACH_AUTH_SECRET", first)?;
        if let Some(second) = second {
            check_key_length("REACH_AUTH_SECOND_SECRET", second)?;
        }
        let signing = EncodingKey::from_secret(first)?;
        let mut accepted = vec![DecodingKey::from_secret(first)?];
        if let Some(second) = second {
            accepted.push(DecodingKey::from_secret(second)?);
        }
        let leeway = Duration::from_millis(self.token_leeway_ms.into());
        Ok(Some(Keys(Arc::new(KeySet { signing, accepted, leeway, oidc, revocations: Revocations::default() }))))
    }
}

/// The key in a setting, unless that is blank. It is trimmed, since a key from a file often ends in a line break.
fn key_bytes(setting: Option<&str>) -> Option<&[u8]> {
    let key = setting?.trim();
    if key.is_empty() { None } else { Some(key.as_bytes()) }
}

fn check_key_length(setting: &str, key: &[u8]) -> anyhow::Result<()> {
    anyhow::ensure!(
        key.len() >= MIN_KEY_BYTES,
        "{setting} has under {MIN_KEY_BYTES} bytes, and could be guessed; make one with `openssl rand -hex 32`"
    );
    Ok(())
}

impl Keys {
    /// Signs a user's token.
    pub fn token(&self, grant: &Grant, lifetime: Duration) -> String {
        self.sign(USER_AUDIENCE, grant, lifetime)
    }

    /// Adds a service's token to a request for the internal package.
    pub fn vouch(&self, headers: &mut HeaderMap) {
        let token = self.sign(SERVICE_AUDIENCE, (), SERVICE_TOKEN_LIFETIME);
        let mut value = HeaderValue::try_from(format!("Bearer {token}")).expect("a token is visible ASCII");
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }

    /// Checks that a service sent a request.
    pub fn check_service(&self, headers: &HeaderMap) -> Result<(), Error> {
        let claims = self.decode::<()>(SERVICE_AUDIENCE, bearer_token(headers)?)?;
        time_left(claims.exp as f64, self.0.leeway)?;
        Ok(())
    }

    /// Checks the user's token of a request.
    pub async fn check_user(&self, headers: &HeaderMap) -> Result<Pass, Error> {
        let pass = self.verify(bearer_token(headers)?).await?;
        self.0.revocations.check(&pass).await?;
        Ok(pass)
    }

    /// Checks all of a user's token but whether it is revoked.
    pub async fn verify(&self, token: &str) -> Result<Pass, Error> {
        let leeway = self.0.leeway;
        if let Some(oidc) = &self.0.oidc
            && let Some((grant, lifetime)) = oidc.verify(token, leeway).await?
        {
            return Pass::new(token, grant, &lifetime, leeway);
        }
        let claims = self.decode::<Grant>(USER_AUDIENCE, token)?;
        Pass::new(token, claims.rest, &Lifetime { iat: claims.iat, exp: claims.exp as f64 }, leeway)
    }

    /// Reads a token that is to be revoked. A provider's need not be valid now: it may become so, or still have a stream open.
    pub async fn read_to_revoke(&self, token: &str) -> Result<Pass, Error> {
        if let Some(oidc) = &self.0.oidc
            && let Some((grant, lifetime)) = oidc.claimed_by(token).await
        {
            return Pass::new(token, grant, &lifetime, self.0.leeway);
        }
        self.verify(token).await
    }

    /// Completes once a token is no longer accepted, as when its provider has withdrawn its key.
    pub async fn when_refused(self, pass: Pass) -> Error {
        if self.0.oidc.is_none() {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(RECHECK_INTERVAL).await;
            match self.verify(pass.token()).await {
                Err(error) if error.kind() == Code::Unauthenticated => return error,
                _ => {}
            }
        }
    }

    /// This process's copy of the revocations. No user's token is accepted until that has been filled.
    pub fn revocations(&self) -> &Revocations {
        &self.0.revocations
    }

    /// How the dashboard signs in through a provider, if it does.
    pub fn sign_in(&self) -> Option<&SignIn> {
        self.0.oidc.as_ref()?.sign_in.as_ref()
    }

    fn sign(&self, audience: &str, rest: impl Serialize, lifetime: Duration) -> String {
        let now = since_epoch();
        let claims = Claims {
            aud: audience.to_owned(),
            exp: (now + lifetime).as_secs_f64().ceil() as u64,
            iat: now.as_millis() as f64 / 1000.0,
            jti: trace::new_span_id(),
            rest,
        };
        jsonwebtoken::encode(&Header::default(), &claims, &self.0.signing).expect("the key is for HMAC")
    }

    /// Tries each accepted key. It checks everything but the expiry.
    fn decode<T: DeserializeOwned>(&self, audience: &str, token: &str) -> Result<Claims<T>, Error> {
        let mut validation = Validation::default();
        validation.set_audience(&[audience]);
        validation.validate_exp = false;
        validation.validate_nbf = true;
        validation.leeway = self.0.leeway.as_secs();
        for key in &self.0.accepted {
            let error = match jsonwebtoken::decode::<Claims<T>>(token, key, &validation) {
                Ok(decoded) => return Ok(decoded.claims),
                Err(error) => error,
            };
            let reason = match error.kind() {
                ErrorKind::InvalidSignature => continue,
                ErrorKind::ImmatureSignature => "the token is not valid yet; check the clocks",
                _ if audience == SERVICE_AUDIENCE => "only the hub's own services may call this",
                _ => "the token is not of the form that `reach token create` makes",
            };
            return Err(Code::Unauthenticated.error(reason));
        }
        Err(Code::Unauthenticated.error("the token was not signed with this hub's REACH_AUTH_SECRET"))
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<&str, Error> {
    let Some(header) = headers.get(AUTHORIZATION) else {
        let message = "this hub needs a token; make one with `reach token create`, and set REACH_TOKEN";
        return Err(Code::Unauthenticated.error(message));
    };
    match header.to_str().unwrap_or_default().split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Code::Unauthenticated.error("the header `Authorization` must be `Bearer TOKEN`")),
    }
}
