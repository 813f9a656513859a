//! The registry, as a service of its own.

use std::process::ExitCode;

use clap::Parser;
use reach_host::{BackingUrls, Serving};

/// Reach's registry: cards, and who is online. It listens on port 8081 by default.
#[derive(Parser)]
#[command(version)]
struct Args {
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    backing: BackingUrls,
    #[command(flatten)]
    settings: reach_registry::Settings,
}

fn main() -> ExitCode {
    let args: Args = reach_host::settings();
    reach_host::run("reach-registry", &args.serving, 8081, |host| {
        reach_registry::start(args.settings, host.credentials.keys, &args.backing.open(host.tasks)?)
    })
}
