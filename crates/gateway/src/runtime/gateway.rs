//! The state that every handler shares.

use std::{sync::Arc, time::Duration};

use reach_auth::Keys;
use reach_host::{Readiness, Tasks};
use reach_proto::v1;

use super::upstream::{Upstream, Upstreams};

/// How long a stopping gateway keeps a stream open, so that a service in the same process can end it first.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);

/// The channels to the services, and the process's signal to stop.
#[derive(Clone)]
pub struct Gateway {
    /// One for each public gRPC service.
    pub upstreams: Arc<[Upstream]>,
    /// Set if the hub asks for tokens.
    pub keys: Option<Keys>,
    tasks: Tasks,
}

impl Gateway {
    pub fn new(upstreams: Upstreams, keys: Option<Keys>, tasks: &Tasks) -> Self {
        let Upstreams { registry, tracker, router, scheduler } = upstreams;
        let upstreams = [
            Upstream::new(v1::agent_service_server::SERVICE_NAME, "router", router.clone()),
            Upstream::new(v1::protocol_tracker_service_server::SERVICE_NAME, "protocol-tracker", tracker),
            Upstream::new(v1::registry_service_server::SERVICE_NAME, "registry", registry),
            Upstream::new(v1::router_service_server::SERVICE_NAME, "router", router),
            Upstream::new(v1::scheduler_service_server::SERVICE_NAME, "scheduler", scheduler.clone()),
            Upstream::new(v1::graph_service_server::SERVICE_NAME, "scheduler", scheduler.clone()),
            Upstream::new(v1::task_service_server::SERVICE_NAME, "scheduler", scheduler),
        ];
        Self { upstreams: upstreams.into(), keys, tasks: tasks.clone() }
    }

    /// The upstream for the gRPC service with this full name.
    pub fn upstream(&self, service: &str) -> &Upstream {
        self.upstreams.iter().find(|upstream| upstream.service == service).expect("every public service has an owner")
    }

    /// Completes when the caller of this RPC, given by its name or its path, should go to another gateway.
    ///
    /// A stopping gateway ends only the streams that would stay open for ever. For any other RPC this never completes.
    pub fn shutdown_signal(&self, path: &str) -> impl Future<Output = ()> + use<> {
        let rpc = path.rsplit(['/', '.']).next().unwrap_or_default();
        let is_endless = rpc.starts_with("Watch") || matches!(rpc, "Connect" | "CallBatch" | "RunBatch");
        let stopping = is_endless.then(|| self.tasks.stopping());
        async move {
            match stopping {
                Some(stopping) => stopping.await,
                None => std::future::pending().await,
            }
            tokio::time::sleep(SHUTDOWN_GRACE).await;
        }
    }

    /// Sets `readiness` once each service has been seen to be ready.
    pub async fn await_upstreams(self, readiness: Readiness) -> anyhow::Result<()> {
        for upstream in self.upstreams.iter() {
            upstream.wait_until_ready().await;
        }
        readiness.set();
        Ok(())
    }
}
