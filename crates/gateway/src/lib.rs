//! The gateway: the hub's one address. It passes gRPC through, and serves the same API as HTTP/JSON, server-sent events
//! and a WebSocket. It keeps no state and has no rules: every route comes from the `http` options in the protos. MCP,
//! A2A and the dashboard are clients of that API.

mod api;
mod maintenance;
mod runtime;

use reach_auth::Keys;
use reach_host::{Readiness, Service, Tasks};

pub use crate::{
    api::{a2a, mcp},
    runtime::Upstreams,
};
use crate::{maintenance::hold_lease, runtime::Gateway};

/// Starts the gateway. It becomes ready once each service behind it has been, and stays so through their outages.
pub fn start(upstreams: Upstreams, keys: Option<Keys>, tasks: &Tasks) -> Service {
    tasks.spawn("gateway lease", hold_lease(upstreams.registry.clone(), tasks.clone()));
    let gateway = Gateway::new(upstreams, keys, tasks);
    let readiness = Readiness::default();
    tasks.spawn("gateway readiness", gateway.clone().await_upstreams(readiness.clone()));

    let grpc_names: Vec<_> = gateway.upstreams.iter().map(|upstream| upstream.service).collect();
    let routes = api::routes(&gateway).with_state(gateway);
    Service::new("reach-gateway", &readiness).public().routes(grpc_names, routes)
}
