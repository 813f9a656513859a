//! Tokens from the providers of OpenID Connect that a hub trusts.

mod claims;
mod provider;
mod settings;
mod sign_in;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, errors::ErrorKind};
use reach_json::clip;
use reach_proto::{Code, Error};
use serde::Deserialize;
use serde_json::Value;

use self::{claims::ClaimMapping, provider::Provider};
pub use self::{
    settings::OidcSettings,
    sign_in::{CodeExchange, SignIn},
};
use crate::{Grant, pass::Lifetime};

/// How long a provider has to answer.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Oidc {
    providers: Vec<Arc<Provider>>,
    audiences: Vec<String>,
    mapping: ClaimMapping,
    pub sign_in: Option<SignIn>,
}

#[derive(Deserialize)]
struct Issued {
    iss: String,
}

impl Oidc {
    /// It is `None` if no issuer is set. No provider has to be up yet.
    pub fn new(settings: &OidcSettings) -> anyhow::Result<Option<Self>> {
        let issuers: Vec<_> = settings.oidc_issuer.iter().map(|url| url.trim()).filter(|url| !url.is_empty()).collect();
        if issuers.is_empty() {
            return Ok(None);
        }
        let http = http_client(settings)?;
        let providers = issuers.into_iter().map(|issuer| Provider::new(issuer, http.clone()).map(Arc::new));
        let providers = providers.collect::<anyhow::Result<Vec<_>>>()?;
        let sign_in = SignIn::new(settings, providers[0].clone());
        let mut audiences = vec![settings.oidc_audience.clone()];
        audiences.extend(sign_in.as_ref().map(|sign_in| sign_in.client_id.clone()));
        Ok(Some(Self { providers, audiences, mapping: ClaimMapping::new(settings)?, sign_in }))
    }

    /// Checks all of a token but its expiry. It gives `None` for one that is not signed with a private key, as the hub's
    /// own are not.
    pub async fn verify(&self, token: &str, leeway: Duration) -> Result<Option<(Grant, Lifetime)>, Error> {
        let header = jsonwebtoken::decode_header(token).ok();
        let Some(header) = header.filter(|header| header.alg.family() != AlgorithmFamily::Hmac) else {
            return Ok(None);
        };
        let provider = self.provider_of(token)?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "aud"]);
        validation.set_audience(&self.audiences);
        validation.validate_exp = false;
        validation.validate_nbf = true;
        validation.leeway = leeway.as_secs();
        let mut verified = self.verify_with(token, provider.keys_for(&header).await?, &validation)?;
        // Only its signature can tell that a token with no key id is from a new key.
        if verified.is_none() && header.kid.is_none() {
            verified = self.verify_with(token, provider.fresh_keys_for(&header).await?, &validation)?;
        }
        let refusal = || Code::Unauthenticated.error("the token was not signed with a current key of its issuer");
        verified.map(Some).ok_or_else(refusal)
    }

    /// It gives `None` if none of the keys has signed the token.
    fn verify_with(
        &self,
        token: &str,
        keys: Vec<DecodingKey>,
        validation: &Validation,
    ) -> Result<Option<(Grant, Lifetime)>, Error> {
        for key in keys {
            let error = match jsonwebtoken::decode::<Value>(token, &key, validation) {
                Ok(decoded) => return self.read_claims(&decoded.claims, validation.leeway).map(Some),
                Err(error) => error,
            };
            let reason = match error.kind() {
                ErrorKind::InvalidSignature => continue,
                ErrorKind::ImmatureSignature => "the token is not valid yet; check the clocks".to_owned(),
                ErrorKind::InvalidAudience => {
                    format!("the token's audience is not `{}` (REACH_OIDC_AUDIENCE)", self.audiences[0])
                }
                _ => format!("the provider's token cannot be used: {}", clip(&error.to_string(), 200)),
            };
            return Err(Code::Unauthenticated.error(reason));
        }
        Ok(None)
    }

    /// What a token of one of the providers claims, even if it is not valid yet or its key has been withdrawn. It gives
    /// `None` if it names a current key that has not signed it, since it has then been mistyped.
    pub async fn claimed_by(&self, token: &str) -> Option<(Grant, Lifetime)> {
        let header = jsonwebtoken::decode_header(token).ok()?;
        let keys = self.provider_of(token).ok()?.keys_for(&header).await.unwrap_or_default();
        let (signed_part, signature) = token.rsplit_once('.')?;
        let has_signed = |key| jsonwebtoken::crypto::verify(signature, signed_part.as_bytes(), key, header.alg);
        if header.kid.is_some() && !keys.is_empty() && !keys.iter().any(|key| has_signed(key).unwrap_or(false)) {
            return None;
        }
        self.read_claims(&jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?, 0).ok()
    }

    fn read_claims(&self, claims: &Value, leeway_s: u64) -> Result<(Grant, Lifetime), Error> {
        let seconds = |claim| claims.get(claim).and_then(Value::as_f64).unwrap_or_default();
        // The provider's clock may be ahead, and the revocation of a name must still cover what it has just issued.
        let lifetime = Lifetime { iat: seconds("iat") - leeway_s as f64, exp: seconds("exp") };
        Ok((self.mapping.grant(claims)?, lifetime))
    }

    /// The claim is not checked yet, so it only picks among the providers that are trusted.
    fn provider_of(&self, token: &str) -> Result<&Arc<Provider>, Error> {
        let claimed = jsonwebtoken::dangerous::insecure_decode_claims::<Issued>(token);
        let issuer = claimed.map(|claims| claims.iss).unwrap_or_default();
        self.providers.iter().find(|provider| provider.is_named(&issuer)).ok_or_else(|| {
            let issuer = clip(&issuer, 200);
            Code::Unauthenticated.error(format!("the token's issuer, {issuer:?}, is not in REACH_OIDC_ISSUER"))
        })
    }
}

fn http_client(settings: &OidcSettings) -> anyhow::Result<reqwest::Client> {
    // A redirect could lead from TLS to plain HTTP, or take the client's secret elsewhere.
    let mut builder = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    if let Some(path) = &settings.oidc_ca {
        let cannot = || format!("REACH_OIDC_CA: cannot read certificates from {}", path.display());
        let pem = std::fs::read(path).with_context(cannot)?;
        let authorities = reqwest::Certificate::from_pem_bundle(&pem).with_context(cannot)?;
        anyhow::ensure!(!authorities.is_empty(), cannot());
        builder = builder.tls_certs_merge(authorities);
    }
    builder.build().context("cannot set up TLS for REACH_OIDC_ISSUER")
}
