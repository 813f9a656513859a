//! One provider's addresses and keys, which are fetched when a token needs them.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use jsonwebtoken::{
    DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::RwLock;
use reach_proto::{Code, Error};
use reqwest::Url;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::Mutex;

/// A key that the provider has withdrawn is refused after this long.
const MAX_AGE: Duration = Duration::from_secs(300);
/// Tokens with unknown keys cause no more than one fetch in this time.
const MIN_FETCH_GAP: Duration = Duration::from_secs(1);

pub struct Provider {
    issuer: String,
    pub http: reqwest::Client,
    published: RwLock<Option<Arc<Published>>>,
    /// Held during a fetch.
    last_fetch: Mutex<Option<Fetch>>,
}

struct Fetch {
    began_at: Instant,
    outcome: Result<Arc<Published>, Error>,
}

pub struct Published {
    pub discovery: Discovery,
    /// Each with its id, if it has one.
    keys: Vec<(Option<String>, DecodingKey)>,
    fetched_at: Instant,
}

/// Kubernetes, which signs nobody in, has only the first two.
#[derive(Deserialize)]
pub struct Discovery {
    issuer: String,
    jwks_uri: String,
    #[serde(default)]
    pub authorization_endpoint: String,
    #[serde(default)]
    pub token_endpoint: String,
}

#[derive(Deserialize)]
struct PublishedKeys {
    keys: Vec<Value>,
}

impl Published {
    fn keys_for(&self, header: &Header) -> Vec<DecodingKey> {
        let fits = |id: &Option<String>, key: &DecodingKey| {
            key.family() == header.alg.family() && (header.kid.is_none() || *id == header.kid)
        };
        self.keys.iter().filter(|(id, key)| fits(id, key)).map(|(_, key)| key.clone()).collect()
    }
}

impl Provider {
    pub fn new(issuer: &str, http: reqwest::Client) -> anyhow::Result<Self> {
        secure_url(issuer).context("REACH_OIDC_ISSUER")?;
        let issuer = issuer.trim_end_matches('/').to_owned();
        Ok(Self { issuer, http, published: RwLock::default(), last_fetch: Mutex::default() })
    }

    /// Some providers end their name with a slash, which is easily left out of a setting.
    pub fn is_named(&self, issuer: &str) -> bool {
        issuer.trim_end_matches('/') == self.issuer
    }

    /// The keys that may have signed a token with this header.
    pub async fn keys_for(self: &Arc<Self>, header: &Header) -> Result<Vec<DecodingKey>, Error> {
        let keys = self.published().await?.keys_for(header);
        if keys.is_empty() {
            return self.fresh_keys_for(header).await;
        }
        Ok(keys)
    }

    /// The same from the provider itself, which may have rotated its keys.
    pub async fn fresh_keys_for(&self, header: &Header) -> Result<Vec<DecodingKey>, Error> {
        Ok(self.fetch_again().await?.keys_for(header))
    }

    /// While the provider is down, what it last published serves.
    pub async fn published(self: &Arc<Self>) -> Result<Arc<Published>, Error> {
        let Some(known) = self.published.read().clone() else { return self.fetch_again().await };
        if known.fetched_at.elapsed() < MAX_AGE {
            return Ok(known);
        }
        // Only the first request waits for news. After a failure none does, since each would wait out its timeout.
        let Ok(last_fetch) = self.last_fetch.try_lock() else { return Ok(known) };
        let is_down = last_fetch.as_ref().is_some_and(|fetch| fetch.outcome.is_err());
        drop(last_fetch);
        if is_down {
            let this = self.clone();
            tokio::spawn(async move { this.fetch_again().await });
            return Ok(known);
        }
        Ok(self.fetch_again().await.unwrap_or(known))
    }

    /// Gives the outcome of a fetch that began after this call. All who wait meanwhile share one.
    async fn fetch_again(&self) -> Result<Arc<Published>, Error> {
        let asked_at = Instant::now();
        let mut last_fetch = self.last_fetch.lock().await;
        if let Some(fetch) = &*last_fetch {
            if fetch.began_at >= asked_at {
                return fetch.outcome.clone();
            }
            tokio::time::sleep(MIN_FETCH_GAP.saturating_sub(fetch.began_at.elapsed())).await;
        }
        let began_at = Instant::now();
        let outcome = self.fetch().await.map(Arc::new).map_err(|cause| {
            Code::Unavailable.error(format!("the keys of the provider {} cannot be fetched: {cause:#}", self.issuer))
        });
        let was_down = last_fetch.as_ref().is_some_and(|fetch| fetch.outcome.is_err());
        match &outcome {
            Ok(published) => *self.published.write() = Some(published.clone()),
            Err(error) if !was_down => tracing::warn!("{}", error.message),
            Err(_) => {}
        }
        *last_fetch = Some(Fetch { began_at, outcome: outcome.clone() });
        outcome
    }

    async fn fetch(&self) -> anyhow::Result<Published> {
        let discovery: Discovery = self.get(&format!("{}/.well-known/openid-configuration", self.issuer)).await?;
        ensure!(self.is_named(&discovery.issuer), "it calls itself {:?}", reach_json::clip(&discovery.issuer, 200));
        let key_set: PublishedKeys = self.get(&discovery.jwks_uri).await?;
        let keys = key_set.keys.into_iter().filter_map(signing_key).collect();
        Ok(Published { discovery, keys, fetched_at: Instant::now() })
    }

    async fn get<T: DeserializeOwned>(&self, url: &str) -> anyhow::Result<T> {
        let answer = self.http.get(secure_url(url)?).send().await?;
        ensure!(answer.status().is_success(), "{} answered {}", answer.url(), answer.status());
        Ok(answer.json().await?)
    }
}

/// A key of a kind that is not known, or one for encryption, is passed over.
fn signing_key(published: Value) -> Option<(Option<String>, DecodingKey)> {
    let jwk: Jwk = serde_json::from_value(published).ok()?;
    if jwk.common.public_key_use == Some(PublicKeyUse::Encryption) {
        return None;
    }
    let key = DecodingKey::from_jwk(&jwk).ok()?;
    Some((jwk.common.key_id, key))
}

/// Whoever can change what a provider publishes can make tokens, so it must come over TLS or from this machine.
pub fn secure_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).with_context(|| format!("{:?} is not a URL", reach_json::clip(text, 200)))?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    ensure!(url.scheme() == "https" || (url.scheme() == "http" && is_loopback), "{url} must start with https://");
    Ok(url)
}
