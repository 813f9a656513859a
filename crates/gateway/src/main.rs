//! The gateway, as a service of its own.

use std::process::ExitCode;

use clap::Parser;
use reach_clients::{RegistryUrl, RouterUrl, SchedulerUrl, TrackerUrl};
use reach_gateway::Upstreams;
use reach_host::Serving;

/// Reach's gateway: the hub's one address, for gRPC, HTTP and WebSocket. It listens on port 8080 by default.
#[derive(Parser)]
#[command(version)]
struct Args {
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    registry: RegistryUrl,
    #[command(flatten)]
    tracker: TrackerUrl,
    #[command(flatten)]
    router: RouterUrl,
    #[command(flatten)]
    scheduler: SchedulerUrl,
}

fn main() -> ExitCode {
    let args: Args = reach_host::settings();
    reach_host::run("reach-gateway", &args.serving, 8080, |host| {
        let upstreams = Upstreams {
            registry: host.join_registry(&args.registry)?,
            tracker: args.tracker.connect(&host.credentials)?,
            router: args.router.connect(&host.credentials)?,
            scheduler: args.scheduler.connect(&host.credentials)?,
        };
        Ok(reach_gateway::start(upstreams, host.credentials.keys, host.tasks))
    })
}
