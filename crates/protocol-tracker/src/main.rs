//! The protocol-tracker, as a service of its own.

use std::process::ExitCode;

use clap::Parser;
use reach_clients::RegistryUrl;
use reach_host::{BackingUrls, Serving};

/// Reach's protocol-tracker: requests and inboxes. It listens on port 8082 by default.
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
    limits: reach_host::Limits,
    #[command(flatten)]
    settings: reach_protocol_tracker::Settings,
}

fn main() -> ExitCode {
    let args: Args = reach_host::settings();
    reach_host::run("reach-protocol-tracker", &args.serving, 8082, |host| {
        Ok(reach_protocol_tracker::start(
            args.settings,
            args.limits,
            &args.backing.open(host.tasks)?,
            host.join_registry(&args.registry)?,
        ))
    })
}
