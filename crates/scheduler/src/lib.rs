//! The scheduler: runs and their history, saved graphs, and boards of tasks. It also serves what reads every service, which is traces and the team tools.
//!
//! A run is its graph and an append-only log of events. A call is sent only after the event that allows it is stored,
//! and always under the same key, so a crash at any point repeats no work.

mod api;
mod maintenance;
mod rules;
mod runtime;
mod settings;
mod store;
mod telemetry;
mod tools;
mod traces;

use std::sync::Arc;

use reach_clients::Channel;
use reach_host::{Backing, Limits, Readiness, Service};
use reach_proto::{
    v1::{
        graph_service_server::GraphServiceServer, scheduler_service_server::SchedulerServiceServer,
        task_service_server::TaskServiceServer,
    },
    with_message_limits,
};
pub use settings::{Settings, Upstreams};

pub use crate::tools::tool_names;
use crate::{maintenance::Chores, runtime::Scheduler};

/// Starts the scheduler. It becomes ready once its database is.
pub fn start(settings: &Settings, limits: Limits, backing: &Backing, upstreams: Upstreams) -> Service {
    let tracker = upstreams.tracker.clone();
    let router = upstreams.router.clone();
    let scheduler = Scheduler::start(settings, limits, backing, upstreams);
    let readiness = Readiness::default();
    backing.tasks.spawn_graceful("scheduler", chores(&scheduler, tracker, router).run(readiness.clone()));
    backing.tasks.spawn("starting duties", scheduler.clone().start_duties(readiness.clone()));
    Service::new("reach-scheduler", &readiness)
        .grpc(with_message_limits!(server GraphServiceServer::new(scheduler.clone())))
        .grpc(with_message_limits!(server TaskServiceServer::new(scheduler.clone())))
        .grpc(with_message_limits!(server SchedulerServiceServer::new(scheduler)))
}

fn chores(scheduler: &Scheduler, tracker: Channel, router: Channel) -> Chores {
    Chores {
        scheduler_id: scheduler.id.clone(),
        store: scheduler.store.clone(),
        runs: Arc::new(scheduler.clone()),
        approvals: scheduler.approvals.for_unloaded_runs(),
        tracker,
        router,
        tasks: scheduler.tasks.clone(),
    }
}
