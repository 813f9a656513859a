//! The router, as a service of its own.

use std::process::ExitCode;

use clap::Parser;
use reach_host::{BackingUrls, Limits, Listen, RegistryUrl, TrackerUrl};
use reach_router::{Loading, Settings};

/// Reach's router: agent streams, routing and the call ledger. It listens on port 8083 by default.
#[derive(Parser)]
#[command(version)]
struct Args {
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    backing: BackingUrls,
    #[command(flatten)]
    registry: RegistryUrl,
    #[command(flatten)]
    tracker: TrackerUrl,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    settings: Settings,
}

fn main() -> ExitCode {
    let Args { listen, backing, registry, tracker, limits, settings } = Args::parse();
    reach_host::run(&listen, 8083, |tasks| {
        reach_router::start(
            settings,
            limits,
            Loading::AtStart,
            &backing.open(tasks)?,
            registry.connect(),
            tracker.connect(),
        )
    })
}
