//! The registry: cards, who is online and on which router, and the directory feed.
//!
//! Heartbeats end at the routers, which hold one lease each and report only changes, so quiet agents cost no writes.
//! The registry alone decides that an agent is lost, because only it knows whether the hub could have heard the agent.

mod api;
mod maintenance;
mod rules;
mod runtime;
mod settings;
mod store;

use anyhow::anyhow;
use reach_auth::Keys;
use reach_host::{Backing, Readiness, Service};
use reach_proto::{
    internal::directory_service_server::DirectoryServiceServer, v1::registry_service_server::RegistryServiceServer,
    with_message_limits,
};
pub use settings::Settings;

use crate::runtime::Registry;

/// Starts the registry. It becomes ready once its database is.
pub fn start(settings: Settings, keys: Option<Keys>, backing: &Backing) -> anyhow::Result<Service> {
    let policy = settings.policy();
    policy.heartbeat.check().map_err(|fault| anyhow!("REACH_HEARTBEAT_TIMEOUT_MS: {fault}"))?;
    let registry = Registry::start(policy, keys, backing);
    let readiness = Readiness::default();
    backing.tasks.spawn("registry start", prepare(registry.clone(), readiness.clone()));
    Ok(Service::new("reach-registry", &readiness)
        .grpc(RegistryServiceServer::new(registry.clone()))
        .grpc(with_message_limits!(server DirectoryServiceServer::new(registry))))
}

async fn prepare(registry: Registry, readiness: Readiness) -> anyhow::Result<()> {
    registry.store.db.prepare(&store::SCHEMA).await?;
    if let Some(keys) = registry.keys.clone() {
        registry.tasks.spawn("revocations", registry.clone().follow_revocations(keys));
    }
    readiness.set();
    let pause = reach_proto::time::duration(registry.policy.renew_ms());
    maintenance::start(&registry.tasks, pause, registry.store.clone(), registry.writer.clone());
    Ok(())
}
