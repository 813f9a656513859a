//! Checks the token of every request to the API, and ends a stream when its token expires.

use axum::{
    Router,
    extract::{Request, State},
    middleware::{Next, from_fn_with_state},
    response::Response,
};
use reach_auth::{Access, Keys, Pass, is_watch_link};
use reach_proto::Error;

use crate::{Rpc, cut_short, error_response};

/// What anyone may reach. On the public port, it tells nothing of a team's work.
const OPEN: [&str; 8] = [
    "/healthz",
    "/readyz",
    "/metrics",
    "/openapi.json",
    "/grpc.health.",
    "/grpc.reflection.",
    "/dashboard/",
    "/.well-known/agent-card.json",
];

/// The routes behind a check of tokens, if there are keys.
pub fn guarded(routes: Router, keys: Option<&Keys>) -> Router {
    match keys {
        Some(keys) => routes.layer(from_fn_with_state(keys.clone(), guard)),
        None => routes,
    }
}

async fn guard(State(keys): State<Keys>, mut request: Request, next: Next) -> Response {
    let rpc = Rpc::at(request.uri().path());
    let pass = match check(&keys, rpc, &request) {
        Ok(Some(pass)) => pass,
        Ok(None) => return next.run(request).await,
        Err(error) => return error_response(request.headers(), error),
    };
    // The gateway's HTTP streams end with the gRPC streams behind them.
    let expiry = rpc.is_some_and(|rpc| rpc.method.is_server_streaming()).then(|| tokio::time::sleep(pass.left));
    request.extensions_mut().insert(pass);
    match (next.run(request).await, expiry) {
        (response, Some(expiry)) => {
            cut_short(response, futures::FutureExt::map(expiry, |()| Pass::expired()), Error::from)
        }
        (response, None) => response,
    }
}

/// The role of an HTTP request is checked when the gateway has made an RPC of it.
fn check(keys: &Keys, rpc: Option<&Rpc>, request: &Request) -> Result<Option<Pass>, Error> {
    match rpc {
        Some(rpc) if rpc.access == Access::Internal => keys.check_service(request.headers()).map(|()| None),
        Some(rpc) if rpc.access == Access::ByLink => Ok(None),
        None if is_watch_link(request) => Ok(None),
        None if request.uri().path() == "/" || OPEN.iter().any(|path| request.uri().path().starts_with(path)) => {
            Ok(None)
        }
        _ => {
            let pass = keys.check_user(request.headers())?;
            // A WebSocket's refusal is clearest before its upgrade.
            match rpc {
                Some(rpc) => rpc.access.check(rpc.method.name(), pass.grant.role)?,
                None if request.uri().path() == "/v1/connect" => Access::Connect.check("Connect", pass.grant.role)?,
                None => {}
            }
            Ok(Some(pass))
        }
    }
}
