//! Starts hubs from the binaries beside this one, puts them under load, and prints what it measures.

mod durable;
mod growth;
mod hub;
mod limits;
mod linux;
mod listing;
mod paths;
mod requests;
mod routing;
mod saved;
mod streams;
mod throughput;
mod waiting;

use std::{fmt::Display, path::PathBuf, time::Duration};

use clap::{Parser, ValueEnum};

use reach_bench::Work;

use crate::hub::{Hub, Store};

/// Measures Reach. The `cluster` store needs TEST_DATABASE_URL and TEST_REDIS_URL, as scripts/with-services sets them.
#[derive(Parser)]
struct Args {
    /// What to measure [default: everything]
    suites: Vec<Suite>,
    /// Where to measure it [default: both]
    #[arg(long = "store")]
    stores: Vec<Store>,
    /// How long each measurement lasts. The soak lasts 60 times as long
    #[arg(long, default_value_t = 10_000)]
    duration_ms: u64,
    /// How many skills the routing suite offers
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u16).range(1..=2000))]
    skills: u16,
    /// How many requests the requests suite leaves pending
    #[arg(long, default_value_t = 100_000)]
    pending: usize,
    /// How many nodes the larger graphs of the sizes suite have. The larger board has half as many
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(10..))]
    nodes: u32,
    /// How many agents the idle suite ends with. Each takes an open file here, and one in the hub
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(10..))]
    agents: u16,
    /// How many calls the stored and listing suites add to the store
    #[arg(long, default_value_t = 1_000_000)]
    stored: usize,
    /// How many runs the waiting suite ends with. A tenth of them are its burst
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u32).range(10..))]
    runs: u32,
    /// How many calls sleep in the durable suite. Its longer journal has a hundredth as many steps
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    sleepers: u32,
    /// How many calls stream at once in the streams suite
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    streams: u16,
    /// How many values have a limit each in the limits suite
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(2..))]
    keys: u32,
    /// How many graphs the schedules suite saves
    #[arg(long, default_value_t = 10_000)]
    schedules: usize,
    /// JSON graphs for the paths suite, whose nodes call `work` with the `ms` to sleep [default: one of 1,000 nodes]
    #[arg(long, num_args = 1..)]
    graphs: Vec<PathBuf>,
}

/// The load shares its cores with the hub, so it should cost little.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Suite {
    Calls,
    Graphs,
    Paths,
    Stored,
    Requests,
    Routing,
    Sizes,
    Idle,
    Soak,
    Waiting,
    Durable,
    Streams,
    Limits,
    Listing,
    Schedules,
    Boards,
}

fn show(what: &str, figure: impl Display) {
    println!("    {what:<60}{figure}");
}

fn chosen<T: ValueEnum>(given: &[T]) -> &[T] {
    if given.is_empty() { T::value_variants() } else { given }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let duration = Duration::from_millis(args.duration_ms);
    for store in chosen(&args.stores) {
        println!("{store}");
        for suite in chosen(&args.suites) {
            println!("  {suite:?}");
            let hub = Hub::start(*store, matches!(suite, Suite::Routing));
            match suite {
                Suite::Calls => throughput::run(&hub.await?, Work::Calls, duration).await?,
                Suite::Graphs => throughput::run(&hub.await?, Work::Graphs, duration).await?,
                Suite::Paths => paths::run(&hub.await?, duration, &args.graphs).await?,
                Suite::Stored => throughput::stored(*store, duration, args.stored).await?,
                Suite::Requests => requests::run(&hub.await?, duration, args.pending).await?,
                Suite::Routing => routing::run(&mut hub.await?, duration, args.skills.into()).await?,
                Suite::Sizes => growth::sizes(*store, args.nodes as usize).await?,
                Suite::Idle => growth::idle(*store, duration, args.agents.into()).await?,
                Suite::Soak => growth::soak(*store, 60 * duration).await?,
                Suite::Waiting => waiting::run(&mut hub.await?, duration, args.runs as usize).await?,
                Suite::Durable => durable::run(&hub.await?, duration, args.sleepers as usize).await?,
                Suite::Streams => streams::run(&hub.await?, duration, args.streams.into()).await?,
                Suite::Limits => limits::run(&hub.await?, args.keys as usize).await?,
                Suite::Listing => listing::run(&hub.await?, args.stored).await?,
                Suite::Schedules => saved::schedules(&hub.await?, duration, args.schedules).await?,
                Suite::Boards => saved::boards(&hub.await?, duration, args.nodes as usize / 2).await?,
            }
        }
    }
    Ok(())
}
