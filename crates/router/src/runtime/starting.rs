//! Puts the router together, and starts its tasks.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use reach_clients::{Approvals, Channel, Members};
use reach_embedding::Embedder;
use reach_host::{Backing, Limits, Readiness};
use reach_proto::{
    Error, ids::RouterId, internal::directory_service_client::DirectoryServiceClient, time::Micros, trace,
    with_message_limits,
};

use super::{
    Router, SemanticScorer, announcing, backlog_loader, directory_follower::DirectoryFollower, effects::Effects,
    engine::Engine, engine_handle::EngineHandle, lingering_turns, liveness::Liveness, nested_calls::make_nested_calls,
    rate_limits::RateLimits, rebalancing, request_pusher::RequestPusher, requests::Requests, router::Shared,
    stored_calls_limit::StoredCallsLimit,
};
use crate::{
    Role, Settings,
    cluster::{Connector, Peers},
    maintenance::{self, Lease},
    rules::{Dispatcher, WaitingLimits},
    store::{Ledger, SCHEMA},
    telemetry::LoadGauges,
};

const REGISTRY_RETRY_PAUSE: Duration = Duration::from_millis(200);
const WARNING_INTERVAL: Duration = Duration::from_secs(3);
const GAUGE_INTERVAL: Duration = Duration::from_secs(1);

impl Router {
    /// Starts what needs neither the database nor the registry.
    pub fn start(settings: Settings, limits: Limits, backing: &Backing, registry: Channel, tracker: Channel) -> Self {
        let Backing { tasks, bus, .. } = backing;
        let id = RouterId::from(trace::new_span_id());
        let ledger = Ledger::new(backing.db(SCHEMA.service), bus.clone());
        let waiting_limits = WaitingLimits::new(settings.max_waiting_calls, settings.max_waiting_bytes);
        let peers = Peers::default();

        let (engine, messages) = EngineHandle::new();
        let approvals = Approvals::new(tracker.clone(), &id);
        let requests = Requests::start(approvals.clone(), engine.clone(), tasks);
        let (nested_calls, entry_effects) = tokio::sync::mpsc::unbounded_channel();
        let effects = Effects::start(&ledger, engine.clone(), requests, nested_calls, peers.clone(), tasks);
        let rules = Dispatcher::new(settings.policy(), id.clone(), waiting_limits.clone());
        tasks.spawn("calls", Engine::new(rules, effects, ledger.db.clone(), bus.clone()).run(messages));
        tasks.spawn("router metrics", keep_gauges(engine.clone()));

        let rate_limits = settings.max_calls_per_second.map(RateLimits::new);
        if let Some(rate_limits) = rate_limits.clone() {
            tasks.spawn("rate limits", rate_limits.share(bus.clone(), id.clone()));
        }
        let embedder = Embedder::new(settings.scoring.embedding.clone());
        let directory_client = with_message_limits!(client DirectoryServiceClient::new(registry.clone()));
        let router = Self(Arc::new(Shared {
            stored_calls_limit: StoredCallsLimit::new(ledger.clone(), settings.max_stored_calls),
            scorer: SemanticScorer::new(embedder.clone(), Some(ledger.db.clone())),
            directory: DirectoryFollower::new(directory_client.clone(), engine.clone()),
            request_pusher: RequestPusher::start(tracker, bus.clone(), tasks),
            liveness: Liveness::default(),
            link_key: Default::default(),
            members: Members::new(registry),
            registry: directory_client,
            tasks: tasks.clone(),
            id,
            settings,
            limits,
            engine,
            waiting_limits,
            rate_limits,
            ledger,
            peers,
            embedder,
            approvals,
        }));
        tasks.spawn("nested calls", make_nested_calls(router.clone(), entry_effects));
        router
    }

    /// Makes the router ready, and then starts its chores.
    pub async fn prepare(self, role: Role, tracker: Channel, readiness: Readiness) -> anyhow::Result<()> {
        let lease = self.new_lease(&role);
        if let Role::Cluster { credentials, rebalances, .. } = role {
            if rebalances {
                self.tasks.spawn("rebalancing", rebalancing::rebalance(self.engine.clone()));
            }
            let connector = Connector { credentials, peers: self.peers.clone(), rules: self.engine.as_recipient() };
            self.tasks.spawn("streams to routers", connector.follow(lease.peers()));
            let embedder = self.embedder.clone();
            self.tasks.spawn("loading the model", async move {
                // A failure is logged, and the next intent tries again.
                let _ = embedder.load().await;
                Ok(())
            });
        }
        self.ledger.db.prepare(&SCHEMA).await?;
        self.ledger.db.warm_up().await;
        let mut warned_at = Instant::now();
        while let Err(error) = self.join_hub(&lease).await {
            if warned_at.elapsed() > WARNING_INTERVAL {
                tracing::warn!("the router is waiting for the registry: {}", error.message);
                warned_at = Instant::now();
            }
            tokio::time::sleep(REGISTRY_RETRY_PAUSE).await;
        }
        readiness.set();
        maintenance::start(&self.tasks, &self.ledger, self.engine.as_recipient(), lease, tracker);
        maintenance::start_deleting(&self.tasks, &self.ledger, Micros::from_millis(self.settings.usage_retention_ms));
        self.start_waking_calls();
        self.directory.follow().await
    }

    /// Starts the tasks that bring news, or a free slot, to the calls that are only rows.
    fn start_waking_calls(&self) {
        let tasks = &self.tasks;
        tasks
            .spawn("answers to stored calls", self.clone().announce_request_endings(self.approvals.for_stored_calls()));
        let router = self.clone();
        tasks.spawn_chore("announcing endings", announcing::PAUSE, move || router.clone().announce_call_endings());
        let router = self.clone();
        let load_backlogs = move || backlog_loader::load_backlogs(router.ledger.clone(), router.engine.clone());
        tasks.spawn_chore("loading backlogs", backlog_loader::BUSY_PAUSE, load_backlogs);
        let router = self.clone();
        let free_turns = move || lingering_turns::free_turns(router.ledger.clone(), router.engine.clone());
        tasks.spawn_chore("freeing turns", lingering_turns::PAUSE, free_turns);
    }

    async fn join_hub(&self, lease: &Lease) -> Result<(), Error> {
        lease.renew().await?;
        self.directory.apply_changes(Duration::ZERO).await
    }

    fn new_lease(&self, role: &Role) -> Lease {
        let router = self.clone();
        Lease {
            router_id: self.id.clone(),
            url: match role {
                Role::Embedded => String::new(),
                Role::Cluster { url, .. } => url.clone(),
            },
            shares_database: self.ledger.db.is_shared(),
            silent_agents: Box::new(move || router.liveness.silent_agents(&router.directory.read())),
            live_peers: Default::default(),
            registry: self.registry.clone(),
            rules: self.engine.as_recipient(),
            tasks: self.tasks.clone(),
        }
    }
}

async fn keep_gauges(engine: EngineHandle) -> anyhow::Result<()> {
    let mut gauges = LoadGauges::register();
    while let Some(load) = engine.ask(Dispatcher::load).await {
        gauges.set(&load);
        tokio::time::sleep(GAUGE_INTERVAL).await;
    }
    Ok(())
}
