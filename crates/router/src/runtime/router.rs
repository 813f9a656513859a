//! What the router's handlers share.

use std::{ops::Deref, sync::Arc};

use reach_clients::{Approvals, Channel, Members};
use reach_embedding::Embedder;
use reach_host::{Limits, Tasks};
use reach_proto::{ids::RouterId, internal::directory_service_client::DirectoryServiceClient};

use super::{
    SemanticScorer, directory_follower::DirectoryFollower, engine_handle::EngineHandle, liveness::Liveness,
    rate_limits::RateLimits, request_pusher::RequestPusher, stored_calls_limit::StoredCallsLimit,
};
use crate::{Settings, cluster::Peers, rules::WaitingLimits, store::Ledger};

#[derive(Clone)]
pub struct Router(pub(super) Arc<Shared>);

pub struct Shared {
    pub id: RouterId,
    pub settings: Settings,
    pub limits: Limits,
    pub engine: EngineHandle,
    pub waiting_limits: WaitingLimits,
    pub rate_limits: Option<RateLimits>,
    pub stored_calls_limit: StoredCallsLimit,
    pub approvals: Approvals,
    pub ledger: Ledger,
    pub directory: DirectoryFollower,
    pub liveness: Liveness,
    pub peers: Peers,
    pub link_key: tokio::sync::OnceCell<[u8; 32]>,
    pub embedder: Embedder,
    pub scorer: SemanticScorer,
    pub members: Members,
    pub registry: DirectoryServiceClient<Channel>,
    pub request_pusher: RequestPusher,
    pub tasks: Tasks,
}

impl Deref for Router {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Router {
    /// A stopping router sees its callers through, by way of the routers that its agents go to. This completes once it
    /// is stopping and no other router is left.
    pub async fn stopping_alone(self) {
        self.tasks.stopping().await;
        self.peers.none_left().await;
    }
}
