//! The router, as a service of its own.

use std::process::ExitCode;

use clap::{ArgAction, Parser, builder::BoolishValueParser};
use reach_clients::{Credentials, RegistryUrl, TrackerUrl, Urls};
use reach_host::{BackingUrls, Limits, Serving};
use reach_router::{Role, Settings};

/// Reach's router: agent streams, routing and the call ledger. It listens on port 8083 by default.
#[derive(Parser)]
#[command(version)]
struct Args {
    #[command(flatten)]
    serving: Serving,
    /// Where the other routers reach this one [default: the address that it listens on; for 0.0.0.0, the one that the
    /// registry sees]
    #[arg(long, env = "REACH_ADVERTISE_URL", value_name = "URL")]
    advertise_url: Option<Urls>,
    /// The name in the other routers' certificates, which are reached by their addresses
    #[arg(long, env = "REACH_TLS_ROUTER_NAME", default_value = "reach-router", value_name = "NAME")]
    tls_router_name: String,
    /// Whether it sends agents on to routers that have clearly fewer
    #[arg(long, env = "REACH_REBALANCE", default_value_t = true, action = ArgAction::Set, value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    rebalance: bool,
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
    let args: Args = reach_host::settings();
    reach_host::run("reach-router", &args.serving, 8083, |host| {
        let role = Role::Cluster {
            url: args.advertise_url.map_or_else(|| host.url.clone(), |url| url.to_string()),
            credentials: Credentials { certificate_name: Some(args.tls_router_name), ..host.credentials.clone() },
            rebalances: args.rebalance,
        };
        let backing = args.backing.open(host.tasks)?;
        let registry = host.join_registry(&args.registry)?;
        let tracker = args.tracker.connect(&host.credentials)?;
        reach_router::start(args.settings, args.limits, role, &backing, registry, tracker)
    })
}
