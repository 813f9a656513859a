//! Checks the token of every request to the API, and ends a stream when its token expires or is revoked.

use axum::{
    Router,
    extract::{Request, State},
    http::request::Parts,
    middleware::{Next, from_fn_with_state},
    response::Response,
};
use reach_auth::{Access, Keys, Pass};
use reach_proto::{Error, routes::WATCH_LINK_PREFIX};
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
    let left = pass.left;
    let mut revoked = Box::pin(keys.revocations().when_revoked(pass));
    let response = tokio::select! {
        biased;
        response = next.run(request) => response,
        error = &mut revoked => return Status::from(error).into_http(),
    };
    if !rpc.method.is_server_streaming() {
        return response;
    }
    let expiry = tokio::time::sleep(left);
    let ending = async {
        tokio::select! {
            error = revoked => error,
            () = expiry => Pass::expired(),
        }
    };
    cut_short(response, ending, Error::from)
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
