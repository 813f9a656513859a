//! Checks the token of every request to the API, and ends a stream when its token expires or is revoked.

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::request::Parts,
    middleware::{Next, from_fn_with_state},
    response::Response,
};
use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use reach_auth::{Access, Keys, Pass};
use reach_proto::{Error, routes::WATCH_LINK_PREFIX};
use tokio::time::Instant;
use tonic::Status;

use crate::{Rpc, cut_short, error_response};

/// What anyone may reach. On the public port, it tells nothing of a team's work without a link, which is its own permission.
const OPEN: [&str; 10] = [
    "/healthz",
    "/readyz",
    "/metrics",
    "/openapi.json",
    "/grpc.health.",
    "/grpc.reflection.",
    "/dashboard/",
    "/.well-known/agent-card.json",
    "/.well-known/agent.json",
    WATCH_LINK_PREFIX,
];

/// The routes behind a check of tokens, if there are keys.
pub fn guarded(routes: Router, keys: Option<&Keys>) -> Router {
    match keys {
        Some(keys) => routes.layer(from_fn_with_state(keys.clone(), guard)),
        None => routes,
    }
}

async fn guard(State(keys): State<Keys>, request: Request, next: Next) -> Response {
    let rpc = Rpc::at(request.uri().path());
    let (parts, body) = request.into_parts();
    let pass = match check(&keys, rpc, &parts).await {
        Ok(pass) => pass,
        Err(error) => return error_response(&parts.headers, error),
    };
    let mut request = Request::from_parts(parts, body);
    let Some(pass) = pass else { return next.run(request).await };
    request.extensions_mut().insert(pass.clone());
    // The gateway's HTTP requests end with the RPCs behind them. An operator's RPC is short, and may be the very one
    // that revokes its token.
    let Some(rpc) = rpc.filter(|rpc| rpc.access != Access::Operate) else { return next.run(request).await };
    let expires_at = Instant::now() + pass.left;
    if rpc.method.is_client_streaming() {
        // The answer is cut only while its client reads it. One that has stopped reading must not go on writing.
        let ending = token_ending(&keys, pass.clone(), expires_at);
        request = request.map(|body| failing_at(body, ending));
    }
    let response = tokio::select! {
        biased;
        response = next.run(request) => response,
        error = keys.revocations().when_revoked(pass.clone()) => return Status::from(error).into_http(),
    };
    if !rpc.method.is_server_streaming() {
        return response;
    }
    cut_short(response, token_ending(&keys, pass, expires_at), Error::from)
}

fn token_ending(keys: &Keys, pass: Pass, expires_at: Instant) -> impl Future<Output = Error> + use<> {
    let revoked = keys.revocations().when_revoked(pass.clone());
    let refused = keys.clone().when_refused(pass);
    async move {
        tokio::select! {
            error = revoked => error,
            error = refused => error,
            () = tokio::time::sleep_until(expires_at) => Pass::expired(),
        }
    }
}

/// The body, until `ending` completes and it fails with that error.
fn failing_at(body: Body, ending: impl Future<Output = Error> + Send + 'static) -> Body {
    let frames = async_stream::stream! {
        let mut frames = BodyStream::new(body).take_until(Box::pin(ending));
        while let Some(frame) = frames.next().await {
            yield frame;
        }
        if let Some(error) = frames.take_result() {
            yield Err(axum::Error::new(Status::from(error)));
        }
    };
    Body::new(StreamBody::new(frames))
}

/// The role of an HTTP request is checked when the gateway has made an RPC of it.
async fn check(keys: &Keys, rpc: Option<&Rpc>, request: &Parts) -> Result<Option<Pass>, Error> {
    let path = request.uri.path();
    match rpc {
        Some(rpc) if rpc.access == Access::Internal => keys.check_service(&request.headers).map(|()| None),
        Some(rpc) if rpc.access == Access::ByLink => Ok(None),
        None if path == "/" || OPEN.iter().any(|open| path.starts_with(open)) => Ok(None),
        _ => {
            let pass = keys.check_user(&request.headers).await?;
            // A WebSocket's refusal is clearest before its upgrade.
            match rpc {
                Some(rpc) => rpc.access.check(rpc.method.name(), pass.grant.role)?,
                None if path == "/v1/connect" => Access::Connect.check("Connect", pass.grant.role)?,
                None => {}
            }
            Ok(Some(pass))
        }
    }
}
