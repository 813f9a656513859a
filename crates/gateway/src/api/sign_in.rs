//! The two routes by which the dashboard signs in through a provider of OpenID Connect. They need no token.

use axum::{
    body::Bytes,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use reach_auth::{CodeExchange, Keys};
use reach_host::error_response;
use reach_proto::{Code, Error};
use serde_json::{Value, json};

use crate::runtime::Gateway;

/// Says where to send the user. The object is empty on a hub with no such sign-in.
pub async fn start(State(gateway): State<Gateway>, headers: HeaderMap) -> Response {
    match gateway.keys.as_ref().and_then(Keys::sign_in) {
        Some(sign_in) => respond(&headers, sign_in.start().await),
        None => respond(&headers, Ok(json!({}))),
    }
}

/// Gives the token for the code with which the user has come back.
pub async fn finish(State(gateway): State<Gateway>, headers: HeaderMap, body: Bytes) -> Response {
    respond(&headers, exchange(gateway.keys.as_ref(), &body).await)
}

async fn exchange(keys: Option<&Keys>, body: &[u8]) -> Result<Value, Error> {
    let Some((keys, sign_in)) = keys.zip(keys.and_then(Keys::sign_in)) else {
        return Err(Code::NotFound.error("this hub has no REACH_OIDC_CLIENT_ID, and so no such sign-in"));
    };
    let exchange: CodeExchange = serde_json::from_slice(body).map_err(|_| {
        Code::InvalidArgument.error("the body must be JSON with a `code`, a `code_verifier` and a `redirect_uri`")
    })?;
    let token = sign_in.finish(&exchange).await?;
    // A user with no role hears of that here, and not from every page.
    keys.verify(&token).await?;
    Ok(json!({"token": token}))
}

fn respond(request: &HeaderMap, outcome: Result<Value, Error>) -> Response {
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")];
    match outcome {
        Ok(value) => (headers, value.to_string()).into_response(),
        Err(error) => error_response(request, error),
    }
}
