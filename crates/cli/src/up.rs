//! `reach up`: a hub and its team from one file. And `reach spawn`, which adds a teammate to it.

mod spawner;
mod supervisor;

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use reach_host::{Tasks, termination};
use reach_sdk::{Client, Code, Config, v1};
use serde_json::json;

use self::supervisor::{JOIN_TIMEOUT, Supervisor};
use crate::{
    agents::is_live,
    command_agent,
    error::{CliError, CliResult},
    files::{self, GraphFile, TeamFile},
    graphs, hub, runs,
    terminal::Output,
};

/// A command may start any number of agents, so the count of agents and the offered skills may disagree on whether the
/// team is complete. Once one of them says that it is, the other gets this long to agree.
const SETTLE_TIME: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Args {
    /// The team file, as YAML or JSON
    team: PathBuf,
    /// Run this graph once the agents have joined, and then shut them down
    #[arg(long, value_name = "GRAPH")]
    run: Option<PathBuf>,
    /// The graph's input, in place of its own
    #[arg(long, value_name = "JSON|@FILE", requires = "run")]
    input: Option<String>,
    #[command(flatten)]
    hub: hub::Settings,
}

#[derive(clap::Args)]
pub struct Spawn {
    /// The teammate's id
    name: String,
    /// One of the team file's roles
    #[arg(long)]
    role: String,
    /// Its first message
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
}

pub async fn spawn(Spawn { name, role, prompt }: Spawn, client: &Client, output: Output) -> CliResult {
    let mut payload = json!({"name": name, "role": role});
    if let Some(prompt) = prompt {
        payload["prompt"] = prompt.into();
    }
    let answer = match client.call(spawner::SKILL, &payload).response().await {
        Ok(answer) => answer,
        Err(error) if error.kind() == Code::NoRoute => {
            let advice = "only a hub from `reach up`, whose team file has `roles`, starts teammates";
            return Err(CliError::Hub(Code::NoRoute.error(advice)));
        }
        Err(error) => return Err(CliError::Hub(error)),
    };
    output.show(&answer, |_| vec![format!("{name} has joined as {role}")]);
    Ok(())
}

pub async fn run(args: Args, mut config: Config, output: Output) -> CliResult {
    let mut team = files::team(&args.team)?;
    let saved_graphs = std::mem::take(&mut team.graphs);
    let graph = args.run.as_deref().map(files::graph).transpose()?;
    let input = files::json_argument("--input", args.input.as_deref())?;
    let signal = termination()?;
    let tasks = Tasks::default();
    let hub = hub::start(args.hub, &Default::default(), &tasks).await?;
    config.url = hub.url;
    let supervisor = Arc::new(Supervisor::new(config, hub.keys, output));
    let client = Client::new(supervisor.config.clone())?;
    let has_graph = graph.is_some();
    let work = async {
        hub.readiness.wait().await;
        warn_of_earlier_runs(&client).await?;
        for (path, file) in &saved_graphs {
            graphs::save(path, file.document.clone(), &client).await?;
        }
        let expected_agents = start_team(team, &supervisor).await?;
        // With no graph to run, the team serves until a signal comes.
        let Some(GraphFile { document, mut nodes, .. }) = graph else { return std::future::pending().await };
        nodes.retain(|node| saved_graphs.iter().all(|(_, saved)| saved.name != node.intent));
        wait_for_team(&client, &supervisor, expected_agents, &nodes).await?;
        let run = client.send(v1::CreateRunRequest { document, input, ..Default::default() }).await?;
        runs::follow(&run, None, &client, output).await
    };
    let result = tokio::select! {
        result = work => result,
        () = tasks.stopping() => Ok(()),
        () = signal => {
            if has_graph {
                Err(CliError::from(anyhow!("stopped before the run ended; it goes on when this hub next starts")))
            } else {
                Ok(())
            }
        }
    };
    // The agents get time to finish their calls, unless a further signal comes.
    tokio::select! {
        () = supervisor.shut_down() => {}
        () = termination()? => supervisor.kill().await,
    }
    tasks.stop();
    hub.serving.await.context("the hub failed")??;
    result
}

/// A hub resumes the runs that its data folder holds, which may surprise whoever starts it.
async fn warn_of_earlier_runs(client: &Client) -> CliResult {
    let running = v1::ListRunsRequest { state: v1::RunState::Running.into(), page_size: 10, ..Default::default() };
    // A board is meant to outlast its hub's restarts.
    for run in client.send(running).await?.runs.iter().filter(|run| run.board.is_empty()) {
        tracing::warn!("the earlier run {0} goes on; `reach runs cancel {0}` stops it", run.run_id);
    }
    Ok(())
}

/// Starts the team, and returns how many agents are expected to join.
async fn start_team(team: TeamFile, supervisor: &Arc<Supervisor>) -> CliResult<usize> {
    let expected = team.cards.len() + team.commands.len() + usize::from(!team.roles.is_empty());
    // An agent may spawn or call as soon as it starts, so what this process serves joins first.
    if !team.roles.is_empty() {
        supervisor.serve(spawner::agent(team.roles, supervisor.clone())?).await?;
    }
    for card in team.cards {
        let config = supervisor.config_for(&card.card.agent_id);
        supervisor.serve(command_agent::agent(card, config)?).await?;
    }
    for program in &team.commands {
        supervisor.start_command(program)?;
    }
    Ok(expected)
}

/// Waits until there are as many agents as `expected`, and every skill that a node names is offered.
async fn wait_for_team(client: &Client, supervisor: &Supervisor, expected: usize, nodes: &[v1::Node]) -> CliResult {
    let began = Instant::now();
    let mut partly_ready_since = None;
    let intents: HashSet<&str> =
        nodes.iter().map(|node| node.intent.as_str()).filter(|intent| !intent.is_empty()).collect();
    // An intent in free text may be routed to a skill of any name, so it need not match one.
    let skill_names: HashSet<&str> =
        intents.iter().copied().filter(|intent| reach_matching::spelled_like_a_name(intent)).collect();
    while began.elapsed() < JOIN_TIMEOUT {
        let finished = supervisor.finished_commands()?;
        let agents: Vec<_> = client.list_teammates().await?.into_iter().filter(is_live).collect();
        let skills = agents.iter().flat_map(|agent| &agent.skills);
        let offered: HashSet<&str> = skills.map(|skill| skill.name.as_str()).collect();
        let all_joined = agents.len() + finished >= expected;
        if all_joined && skill_names.is_subset(&offered) {
            return Ok(());
        }
        if all_joined || intents.is_subset(&offered) {
            let since = partly_ready_since.get_or_insert_with(Instant::now);
            if since.elapsed() > SETTLE_TIME {
                return Ok(());
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    tracing::warn!("not every agent has joined; running the graph anyway");
    Ok(())
}
