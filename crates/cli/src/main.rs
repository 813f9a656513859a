//! The `reach` command: a whole hub, agents that are commands, and a client for people and scripts.

mod accounting;
mod adopt;
mod agents;
mod arguments;
mod bench;
mod call_list;
mod calls;
mod check;
mod chunks;
mod command_agent;
mod error;
mod eval;
mod files;
mod gate;
mod graphs;
mod hub;
mod init;
mod mcp;
mod messages;
mod process;
mod requests;
mod runs;
mod stored_calls;
mod tasks;
mod terminal;
mod token;
mod trace;
mod up;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use reach_sdk::{Client, Config};

use crate::{error::CliResult, process::watchdog, terminal::Output};

/// Reach lets AI agents in any language work as one team.
#[derive(Parser)]
#[command(
    name = "reach",
    version,
    after_help = "Exits 0 on success, 1 when the work failed or was rejected, and 2 on bad usage or a bad file."
)]
struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Everywhere")]
struct Global {
    /// The hub's address
    #[arg(long, global = true, env = "REACH_URL", default_value = "http://127.0.0.1:8080")]
    url: String,
    /// The token to send
    #[arg(long, global = true, env = "REACH_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file with the token, which is read again as it changes. It outranks REACH_TOKEN
    #[arg(long, global = true, env = "REACH_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<String>,
    /// The name to act under, on a hub without tokens
    #[arg(long = "as", global = true, id = "as", value_name = "NAME", default_value = "lead")]
    name: String,
    /// The team to act in, on a hub without tokens; or that of a new token
    #[arg(long, global = true, id = "in_team", value_name = "TEAM", env = "REACH_TEAM")]
    team: Option<String>,
    /// Print only what the HTTP route returns
    #[arg(long, global = true)]
    json: bool,
    /// How log lines are written
    #[arg(long, global = true, env = "REACH_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: reach_telemetry::LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Write a small team that `reach up` runs
    Init {
        /// Where to write it
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Run the whole hub in one process
    Dev {
        #[command(flatten)]
        tls: reach_host::Tls,
        #[command(flatten)]
        settings: hub::Settings,
    },
    /// Serve a card whose skills are commands
    Agent {
        /// The card, as YAML or JSON
        card: PathBuf,
        /// Serve /metrics and /readyz on this port
        #[arg(long, env = "REACH_METRICS_PORT", value_name = "PORT")]
        metrics_port: Option<u16>,
    },
    /// Run a hub and the agents of a team file
    Up(up::Args),
    /// Start a teammate under a running `reach up`, and wait until it has joined
    Spawn(up::Spawn),
    /// List the team's agents, or show, shut down or remove one
    Agents(agents::Args),
    /// List who can be sent requests and messages, or add a name
    Members(agents::Members),
    /// Explain where an intent would go, and call nothing
    Route(calls::RouteArgs),
    /// Call a skill, by its name or in any words
    Call(calls::Args),
    /// List calls, or start, show, watch or cancel one, or send one a message
    Calls(stored_calls::Args),
    /// Add up what handlers have reported using
    Usage(accounting::UsageArgs),
    /// Check a graph, a card or a team file. Needs no hub
    Check {
        /// The file, as YAML or JSON
        file: PathBuf,
    },
    /// Run a graph from a file, or a saved one, and follow it
    Run(runs::Submit),
    /// List runs, or show, watch, cancel, retry, add to or close one
    Runs(runs::Args),
    /// List the saved graphs, or save, show, pause, resume or remove one
    Graphs(graphs::Args),
    /// List a board's tasks, add, claim, finish or release one, or close the board
    Tasks(tasks::Args),
    /// List the requests that wait for you, or make, show or answer one
    Requests(requests::Args),
    /// Put a message in a member's inbox
    Send(messages::Send),
    /// Read your messages, which removes them
    Inbox(messages::Inbox),
    /// Print the runs, calls and requests of a trace as a tree
    Trace {
        /// The trace's id, or that of one of its runs
        id: String,
        /// Print only what has failed, and what is above that
        #[arg(long)]
        failed: bool,
    },
    /// Join the team, and serve the team tools to an MCP client over standard I/O
    Mcp(mcp::Args),
    /// Join an MCP server or an A2A agent to the team, under its own name unless --as gives one
    #[command(subcommand)]
    Adopt(adopt::Kind),
    /// As a coding agent's PreToolUse hook, deny changes until its latest plan is approved. Exits 0 to allow, or else 2
    Gate(gate::Args),
    /// Measure routing on a catalogue of skills. Needs no hub
    Eval(eval::Args),
    /// Measure a hub's rates and times. It stores what it sends, so give it a team of its own
    Bench(bench::Args),
    /// Make a token, or revoke one
    #[command(subcommand)]
    Token(token::Action),
    /// Kill the process groups that are named on standard input, once that is closed
    #[command(name = watchdog::COMMAND, hide = true)]
    Watchdog,
}

impl Global {
    fn config(&self) -> Config {
        let mut config = Config::new("");
        config.name = self.name.clone();
        config.url = self.url.clone();
        config.token_file = self.token_file.as_deref().filter(|path| !path.is_empty()).map(PathBuf::from);
        let is_outranked = config.token_file.is_some() && self.token == std::env::var("REACH_TOKEN").ok();
        config.token = self.token.clone().filter(|token| !token.is_empty() && !is_outranked);
        if let Some(grant) = token::own_grant(&config) {
            config.name = grant.name_for(Some(&self.name)).to_owned();
        }
        config.team = self.team.clone().filter(|team| !team.is_empty());
        config
    }

    /// The settings for a teammate, which `reach up` may have started and named.
    fn agent_config(&self) -> Config {
        Self { name: self.agent_name(), ..self.clone() }.config()
    }

    /// The name from `--as`. If that is the default, `REACH_AGENT_ID` overrides it.
    fn agent_name(&self) -> String {
        if self.name == reach_proto::names::LEAD { Config::new(&self.name).name } else { self.name.clone() }
    }

    /// Inside a skill's command: what ties a call to that attempt, unless the call is for another hub or team.
    fn parent_context(&self) -> Option<String> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let is_same_team =
            variable("REACH_URL").as_ref() == Some(&self.url) && variable("REACH_TEAM") == self.config().team;
        variable(process::PARENT_CONTEXT).filter(|_| is_same_team)
    }

    fn output(&self) -> Output {
        if self.json { Output::Json } else { Output::Text }
    }
}

/// The default log filter of every command but `reach dev`.
const COMMAND_LOGS: &str =
    "warn,sqlx=error,reach=info,reach_router=warn,reach_scheduler=warn,reach_registry=warn,reach_protocol_tracker=warn";

impl Command {
    fn exports_spans(&self) -> bool {
        matches!(self, Self::Dev { .. } | Self::Up(_) | Self::Agent { .. } | Self::Adopt(_))
    }

    fn starts_child_processes(&self) -> bool {
        matches!(self, Self::Up(_) | Self::Agent { .. } | Self::Adopt(adopt::Kind::Mcp { url: None, .. }))
    }
}

fn main() -> ExitCode {
    let Args { command, global } = reach_host::settings();
    if let Command::Gate(args) = &command {
        gate::run(args, &global.agent_name(), global.agent_config());
    }
    if let Command::Watchdog = &command {
        watchdog::watch();
        return ExitCode::SUCCESS;
    }
    let logs = match command {
        Command::Dev { .. } => reach_host::SERVER_LOGS,
        _ => COMMAND_LOGS,
    };
    reach_telemetry::log_to_stderr(logs, global.log_format);
    let result = reach_host::block_on(run(command, &global));
    watchdog::kill_all();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => error.report(global.output()),
    }
}

async fn run(command: Command, global: &Global) -> CliResult {
    let client = || Client::new(global.config());
    let output = global.output();
    if command.exports_spans() {
        reach_telemetry::spans::start("reach");
    }
    if command.starts_child_processes() {
        watchdog::start()?;
    }
    match command {
        Command::Init { folder } => init::run(&folder, output),
        Command::Dev { tls, settings } => hub::serve(settings, &tls).await,
        Command::Agent { card, metrics_port } => {
            let mut config = global.config();
            config.metrics_port = metrics_port;
            command_agent::serve(&card, config).await
        }
        Command::Up(args) => up::run(args, global.config(), output).await,
        Command::Spawn(args) => up::spawn(args, &client()?, output).await,
        Command::Agents(args) => agents::run(args, &client()?, output).await,
        Command::Members(args) => agents::members(args, &client()?, output).await,
        Command::Route(args) => calls::route(args, &client()?, output).await,
        Command::Call(args) => calls::call(args, global.parent_context(), &client()?, output).await,
        Command::Calls(args) => stored_calls::run(args, &client()?, output).await,
        Command::Usage(args) => accounting::show_usage(args, &client()?, output).await,
        Command::Check { file } => check::run(&file, output),
        Command::Run(args) => runs::submit(args, &client()?, output).await,
        Command::Runs(args) => runs::run(args, &client()?, output).await,
        Command::Graphs(args) => graphs::run(args, &client()?, output).await,
        Command::Tasks(args) => tasks::run(args, global.agent_config(), output).await,
        Command::Requests(args) => {
            requests::run(args, &token::own_name(global.config()).await?, &client()?, output).await
        }
        Command::Send(args) => messages::send(args, &client()?, output).await,
        Command::Inbox(args) => messages::inbox(args, &client()?, output).await,
        Command::Trace { id, failed } => trace::run(id, failed, &client()?, output).await,
        Command::Mcp(args) => mcp::run(args, global.agent_config()).await,
        Command::Adopt(kind) => adopt::run(kind, global.agent_config()).await,
        Command::Gate(_) | Command::Watchdog => unreachable!("`main` runs it"),
        Command::Eval(args) => eval::run(args, output).await,
        Command::Bench(args) => bench::run(args, global.config(), output).await,
        Command::Token(action) => token::run(action, global.config(), output).await,
    }
}
