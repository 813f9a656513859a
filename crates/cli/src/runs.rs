//! `reach run` and `reach runs`.

mod items;
mod mermaid;
mod progress;
mod state;
mod summary;
mod timeline;

use std::path::{Path, PathBuf};

use reach_proto::{
    time::{Micros, micros},
    v1,
};
use reach_sdk::Client;

pub use self::{state::node_state, summary::heading};
use self::{state::run_state, summary::outputs};
use crate::{
    accounting::{BudgetFlags, LabelFlags, amounts},
    arguments,
    error::{CliError, CliResult},
    files,
    terminal::{Output, between, instant, short, table},
};

#[derive(clap::Args)]
pub struct Submit {
    /// A YAML or JSON file or, if there is no such file, the name of a saved graph
    graph: PathBuf,
    /// The graph's input, in place of its own
    #[arg(long, value_name = "JSON|@FILE")]
    input: Option<String>,
    /// The idempotency key. The same graph under it again gives the same run
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    budget: BudgetFlags,
    /// Print the run's id, and return
    #[arg(long)]
    detach: bool,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    listing: Listing,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Args)]
struct Listing {
    /// List only the runs in this state, such as running or failed
    #[arg(long, value_parser = |text: &str| arguments::choice("reach.v1.RunState", text))]
    state: Option<i32>,
    /// Only those of the graph with this name
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    #[command(flatten)]
    labels: LabelFlags,
    /// Only those made since then, such as 1d, or 2026-01-31T08:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The most runs to list, newest first
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(i32).range(1..))]
    limit: i32,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the runs, as with no command
    List(Listing),
    /// Draw a run's timeline and its critical path
    Show {
        /// The run
        id: String,
        /// What to draw
        #[arg(long, value_enum, default_value_t = Format::Timeline)]
        format: Format,
    },
    /// List the items of a node that has `for_each`
    Items {
        /// The run
        id: String,
        /// The node
        node: String,
        /// Only those in this state, such as failed
        #[arg(long, value_parser = |text: &str| arguments::choice("reach.v1.NodeState", text))]
        state: Option<i32>,
    },
    /// Add nodes to an open run
    Add {
        /// The run
        id: String,
        /// A YAML or JSON file with `nodes`
        file: PathBuf,
    },
    /// Let an open run end once its nodes have
    Close {
        /// The run
        id: String,
    },
    /// Follow a run to its end
    Watch {
        /// The run
        id: String,
    },
    /// Cancel what is left of a run
    Cancel {
        /// The run
        id: String,
    },
    /// Run again whatever did not succeed, and follow the run
    Retry {
        /// The run
        id: String,
        /// Also run nodes whose outcome is unknown, although they may have done their work
        #[arg(long)]
        force: bool,
        /// Replay nothing: handlers do their steps and nested calls anew
        #[arg(long)]
        fresh: bool,
        #[command(flatten)]
        budget: BudgetFlags,
        /// Print the run's id, and return
        #[arg(long)]
        detach: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A Gantt chart
    Timeline,
    /// The graph, as a Mermaid flowchart
    Mermaid,
}

pub async fn submit(args: Submit, client: &Client, output: Output) -> CliResult {
    let input = files::json_argument("--input", args.input.as_deref())?;
    let idempotency_key = args.key.unwrap_or_default();
    let labels = args.labels.labels()?;
    let budget = args.budget.budget();
    let run = match saved_name(&args.graph) {
        Some(graph_name) => {
            let start =
                v1::StartGraphRequest { graph_name, input, idempotency_key, labels, budget, ..Default::default() };
            client.send(start).await?
        }
        None => {
            let document = files::graph(&args.graph)?.document;
            client
                .send(v1::CreateRunRequest { document, input, idempotency_key, labels, budget, ..Default::default() })
                .await?
        }
    };
    if args.detach {
        print_id(&run, output);
        return Ok(());
    }
    follow(&run, None, client, output).await
}

/// The argument as a saved graph's name, unless it is a file or is spelled like one.
fn saved_name(argument: &Path) -> Option<String> {
    let extension = argument.extension().unwrap_or_default().to_ascii_lowercase();
    let is_file = argument.is_file() || ["yaml", "yml", "json"].iter().any(|known| extension == *known);
    let name = reach_graph::check_saved_name(argument.to_str()?).ok()?;
    (!is_file).then(|| name.to_string())
}

pub async fn run(args: Args, client: &Client, output: Output) -> CliResult {
    match args.action.unwrap_or(Action::List(args.listing)) {
        Action::List(listing) => list(listing, client, output).await?,
        Action::Show { id, format } => show(id, format, client, output).await?,
        Action::Items { id, node, state } => {
            let list =
                v1::ListRunItemsRequest { run_id: id, node_id: node, state: state.unwrap_or(0), ..Default::default() };
            output.show(&client.all(list).await?, items::as_table);
        }
        Action::Add { id, file } => {
            let request = v1::AddNodesRequest { run_id: id, document: files::text(&file)?, ..Default::default() };
            let run = client.send(request).await.map_err(|error| CliError::of_graph_file(&file, error))?;
            output.show(&run, |run| vec![format!("the run {} has {} nodes", run.run_id, run.node_count)]);
        }
        Action::Close { id } => {
            output.show(&client.send(v1::CloseRunRequest { run_id: id, ..Default::default() }).await?, heading);
        }
        Action::Watch { id } => {
            let run = get_first_page(id, client).await?;
            follow(&run, None, client, output).await?;
        }
        Action::Cancel { id } => {
            let run = client.send(v1::CancelRunRequest { run_id: id, ..Default::default() }).await?;
            output.show(&run, heading);
        }
        Action::Retry { id, force, fresh, budget, detach } => {
            let before = get_first_page(id.clone(), client).await?;
            if matches!(before.state(), v1::RunState::Running | v1::RunState::Succeeded) {
                eprintln!("there is nothing to retry: the run is {}", run_state(&before));
            }
            let run = client
                .send(v1::RetryRunRequest { run_id: id, force, fresh, budget: budget.budget(), ..Default::default() })
                .await?;
            if detach {
                print_id(&run, output);
            } else {
                follow(&run, before.finished_at.map(micros), client, output).await?;
            }
        }
    }
    Ok(())
}

async fn list(listing: Listing, client: &Client, output: Output) -> CliResult {
    let request = v1::ListRunsRequest {
        state: listing.state.unwrap_or(0),
        graph_name: listing.graph.unwrap_or_default(),
        label: listing.labels.pairs,
        since: listing.since.unwrap_or_default(),
        page_size: listing.limit,
        page_token: String::new(),
    };
    let list = client.send(request).await?;
    let header = ["RUN", "GRAPH", "STATE", "NODES", "STARTED", "TOOK", "USAGE"];
    output.show(&list, |list| table(header, list.runs.iter().map(row), "No run."));
    Ok(())
}

fn row(run: &v1::Run) -> [String; 7] {
    [
        run.run_id.clone(),
        short(&run.graph_name, 40),
        run_state(run),
        run.node_count.to_string(),
        instant(run.created_at),
        between(run.created_at, run.finished_at),
        short(&amounts(&run.usage), 50),
    ]
}

async fn show(run_id: String, format: Format, client: &Client, output: Output) -> CliResult {
    let run = client.all(v1::GetRunRequest { run_id, ..Default::default() }).await?;
    output.show(&run, |run| match format {
        Format::Timeline => [heading(run), timeline::draw(run)].concat(),
        Format::Mermaid => mermaid::draw(run),
    });
    Ok(())
}

/// Reads a run with only its first node, for callers that need no more than its state.
async fn get_first_page(run_id: String, client: &Client) -> CliResult<v1::Run> {
    Ok(client.send(v1::GetRunRequest { run_id, page_size: 1, ..Default::default() }).await?)
}

fn print_id(run: &v1::Run, output: Output) {
    output.show(run, |run| vec![run.run_id.clone()]);
}

/// Shows a run's progress, from its start or `since` a time, and then how it ended.
pub async fn follow(run: &v1::Run, since: Option<Micros>, client: &Client, output: Output) -> CliResult {
    if output == Output::Text {
        progress::show(run, since, client).await?;
    }
    let run = client.wait_for_run(&run.run_id).await?;
    output.show(&run, |run| [heading(run), outputs(run)].concat());
    if run.state() != v1::RunState::Succeeded {
        return Err(CliError::AlreadyReported);
    }
    Ok(())
}
