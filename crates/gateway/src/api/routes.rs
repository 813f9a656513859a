//! Which handler serves which path.

use axum::{
    Router,
    extract::{Request, State},
    routing::{any, get, post},
};

use super::{a2a, dashboard, grpc, http, mcp, openapi, sign_in, websocket};
use crate::runtime::Gateway;

/// Every route of the gateway.
pub fn routes(gateway: &Gateway) -> Router<Gateway> {
    let unfinished = mcp::UnfinishedWork::default();
    let mut routes = Router::new()
        .route("/openapi.json", get(openapi::serve))
        .route("/v1/connect", get(websocket::upgrade))
        .route("/", get(dashboard::page).fallback(http::serve))
        .route("/dashboard/sign-in", get(sign_in::start).post(sign_in::finish))
        .route("/dashboard/{*file}", get(dashboard::file))
        .route("/mcp", any(move |gateway, request| mcp::serve(gateway, unfinished, request)))
        .route("/a2a", post(a2a::serve))
        .route("/a2a/", post(a2a::serve))
        .route(a2a::card::PATH, get(a2a::card::serve))
        .route(a2a::card::OLDER_PATH, get(a2a::card::serve))
        .route("/{*path}", any(http::serve));
    for upstream in gateway.upstreams.iter().cloned() {
        let path = format!("/{}/{{method}}", upstream.service);
        let forward = move |State(gateway): State<Gateway>, request: Request| {
            let shutdown = gateway.shutdown_signal(request.uri().path());
            grpc::forward(upstream, shutdown, request)
        };
        routes = routes.route(&path, any(forward));
    }
    routes
}
