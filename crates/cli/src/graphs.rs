//! `reach graphs`.

use std::path::{Path, PathBuf};

use reach_proto::v1;
use reach_sdk::Client;

use crate::{
    error::{CliError, CliResult},
    files,
    terminal::{Output, instant, short, table},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the saved graphs, as with no command
    List,
    /// Save a graph under its `graph_name`. Changed content is a new version
    Apply {
        /// The graph, as YAML or JSON
        file: PathBuf,
    },
    /// Show a graph with its versions, its next times and its skips
    Show {
        /// The graph
        name: String,
        /// Show this version, and not the latest
        #[arg(long, id = "graph_version", value_name = "NUMBER")]
        version: Option<i32>,
    },
    /// Stop a graph's schedule
    Pause {
        /// The graph
        name: String,
    },
    /// Let a paused schedule go on from now
    Resume {
        /// The graph
        name: String,
    },
    /// Forget a graph and its versions. Its runs go on
    Remove {
        /// The graph
        name: String,
    },
}

pub async fn run(args: Args, client: &Client, output: Output) -> CliResult {
    match args.action.unwrap_or(Action::List) {
        Action::List => {
            let list = client.all(v1::ListGraphsRequest::default()).await?;
            let header = ["GRAPH", "VERSION", "SCHEDULE", "NEXT", "DESCRIPTION"];
            output.show(&list, |list| table(header, list.graphs.iter().map(row), "No saved graph."));
        }
        Action::Apply { file } => {
            let saved = save(&file, files::graph(&file)?.document, client).await?;
            let verb = if saved.changed { "is saved as" } else { "is unchanged at" };
            output.show(&saved, |saved| vec![with_next_time(saved, &format!("{verb} version {}", saved.version))]);
        }
        Action::Show { name, version } => {
            let graph = client.send(v1::GetGraphRequest { graph_name: name, version: version.unwrap_or(0) }).await?;
            output.show(&graph, describe);
        }
        Action::Pause { name } => {
            let graph = client.send(v1::PauseGraphRequest { graph_name: name, ..Default::default() }).await?;
            output.show(&graph, |graph| vec![format!("{} is paused", graph.graph_name)]);
        }
        Action::Resume { name } => {
            let graph = client.send(v1::ResumeGraphRequest { graph_name: name, ..Default::default() }).await?;
            output.show(&graph, |graph| vec![with_next_time(graph, "is resumed")]);
        }
        Action::Remove { name } => {
            let graph = client.send(v1::RemoveGraphRequest { graph_name: name }).await?;
            output.show(&graph, |graph| vec![format!("{} is removed", graph.graph_name)]);
        }
    }
    Ok(())
}

/// Saves the text of the file at `path`.
pub async fn save(path: &Path, document: String, client: &Client) -> CliResult<v1::SavedGraph> {
    let request = v1::SaveGraphRequest { document, ..Default::default() };
    client.send(request).await.map_err(|error| CliError::of_graph_file(path, error))
}

fn with_next_time(graph: &v1::SavedGraph, news: &str) -> String {
    let next = match graph.next_times.first() {
        _ if graph.paused => "; it is paused".to_owned(),
        Some(time) => format!("; it next runs at {}", instant(Some(*time))),
        None => String::new(),
    };
    format!("{} {news}{next}", graph.graph_name)
}

fn schedule(graph: &v1::SavedGraph) -> String {
    let Some(v1::Schedule { cron, timezone, .. }) = &graph.schedule else { return String::new() };
    format!("{} in {}", short(cron, 40), if timezone.is_empty() { "UTC" } else { timezone })
}

fn row(graph: &v1::SavedGraph) -> [String; 5] {
    let next = if graph.paused { "paused".to_owned() } else { instant(graph.next_times.first().copied()) };
    [graph.graph_name.clone(), graph.version.to_string(), schedule(graph), next, short(&graph.description, 60)]
}

fn describe(graph: &v1::SavedGraph) -> Vec<String> {
    let mut lines = vec![format!("graph {}, version {}", graph.graph_name, graph.version)];
    if graph.schedule.is_some() {
        let paused = if graph.paused { ", paused" } else { "" };
        lines.push(format!("  schedule: {}, as {}{paused}", schedule(graph), graph.runs_as));
    }
    lines.extend(graph.next_times.iter().map(|time| format!("  next: {}", instant(Some(*time)))));
    if !graph.last_run_id.is_empty() {
        lines.push(format!("  last scheduled run: {}", graph.last_run_id));
    }
    for skip in &graph.skips {
        let until =
            if skip.last_time == skip.first_time { String::new() } else { format!(" to {}", instant(skip.last_time)) };
        lines.push(format!("  skipped: {}{until}: {}", instant(skip.first_time), skip.reason));
    }
    for version in &graph.versions {
        lines.push(format!(
            "  version {}: saved by {} at {}",
            version.version,
            version.saved_by,
            instant(version.saved_at)
        ));
    }
    lines.push(String::new());
    lines.extend(graph.document.lines().map(String::from));
    lines
}
