//! The scheduler, as a service of its own.

use std::process::ExitCode;

use clap::Parser;
use reach_clients::{RegistryUrl, RouterUrl, TrackerUrl};
use reach_host::{BackingUrls, Limits, Serving};
use reach_scheduler::{Settings, Upstreams};

/// Reach's scheduler: runs of task graphs. It listens on port 8084 by default.
#[derive(Parser)]
#[command(version)]
struct Args {
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    backing: BackingUrls,
    #[command(flatten)]
    registry: RegistryUrl,
    #[command(flatten)]
    tracker: TrackerUrl,
    #[command(flatten)]
    router: RouterUrl,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    settings: Settings,
}

fn main() -> ExitCode {
    let Args { serving, backing, registry, tracker, router, limits, settings } = reach_host::settings();
    reach_host::run("reach-scheduler", &serving, 8084, |host| {
        let upstreams = Upstreams {
            registry: host.join_registry(&registry)?,
            tracker: tracker.connect(&host.credentials)?,
            router: router.connect(&host.credentials)?,
        };
        Ok(reach_scheduler::start(&settings, limits, &backing.open(host.tasks)?, upstreams))
    })
}
