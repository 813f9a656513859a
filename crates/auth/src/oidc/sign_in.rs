//! The hub's half of the dashboard's sign-in. The page may load nothing from elsewhere, so the hub talks to the provider.

use std::sync::Arc;

use reach_json::clip;
use reach_proto::{Code, Error};
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    OidcSettings,
    provider::{Provider, secure_url},
};

/// The client as which the dashboard signs in.
pub struct SignIn {
    provider: Arc<Provider>,
    pub(super) client_id: String,
    client_secret: Option<String>,
    scope: String,
}

/// What the page has once the provider has sent its user back.
#[derive(Deserialize)]
pub struct CodeExchange {
    code: String,
    code_verifier: String,
    redirect_uri: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenAnswer {
    id_token: Option<String>,
    error: String,
    error_description: String,
}

impl SignIn {
    pub(super) fn new(settings: &OidcSettings, provider: Arc<Provider>) -> Option<Self> {
        let given = |text: &Option<String>| Some(text.as_deref()?.trim().to_owned()).filter(|text| !text.is_empty());
        Some(Self {
            provider,
            client_id: given(&settings.oidc_client_id)?,
            client_secret: given(&settings.oidc_client_secret),
            scope: settings.oidc_scope.clone(),
        })
    }

    /// What the page needs to send its user to the provider.
    pub async fn start(&self) -> Result<Value, Error> {
        let published = self.provider.published().await?;
        let endpoint = secure_url(&published.discovery.authorization_endpoint).map_err(unusable)?;
        Ok(json!({"authorization_endpoint": endpoint.as_str(), "client_id": self.client_id, "scope": self.scope}))
    }

    /// Exchanges the provider's code for the user's ID token.
    pub async fn finish(&self, exchange: &CodeExchange) -> Result<String, Error> {
        let published = self.provider.published().await?;
        let endpoint = secure_url(&published.discovery.token_endpoint).map_err(unusable)?;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "authorization_code")
            .append_pair("client_id", &self.client_id)
            .append_pair("code", &exchange.code)
            .append_pair("code_verifier", &exchange.code_verifier)
            .append_pair("redirect_uri", &exchange.redirect_uri)
            .finish();
        let mut request = self.provider.http.post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if let Some(secret) = &self.client_secret {
            // RFC 6749 has both encoded as a form's values first.
            let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(encoded(&self.client_id), Some(encoded(secret)));
        }
        let answer = request.body(form).send().await.map_err(|cause| unusable(cause.into()))?;
        let TokenAnswer { id_token, error, error_description } =
            answer.json().await.map_err(|cause| unusable(cause.into()))?;
        id_token.ok_or_else(|| {
            let reason = format!("{error} {error_description}");
            Code::Unauthenticated.error(format!("the provider gave no ID token: {}", clip(reason.trim(), 300)))
        })
    }
}

fn unusable(cause: anyhow::Error) -> Error {
    Code::Unavailable.error(format!("the provider cannot be used to sign in: {cause:#}"))
}
