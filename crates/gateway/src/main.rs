//! The gateway, as a service of its own.

use std::process::ExitCode;

use clap::Parser;
use reach_gateway::Upstreams;
use reach_host::{RegistryUrl, RouterUrl, SchedulerUrl, Serving, TrackerUrl};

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
    let args = Args::parse();
    reach_host::run(&args.serving, 8080, |tasks, _| {
        let upstreams = Upstreams {
            registry: args.registry.connect(),
            tracker: args.tracker.connect(),
            router: args.router.connect(),
            scheduler: args.scheduler.connect(),
        };
        Ok(reach_gateway::start(upstreams, tasks))
    })
}
