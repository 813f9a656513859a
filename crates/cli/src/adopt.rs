//! `reach adopt`: an agent whose skills are those of an MCP server or an A2A agent.

mod a2a;
mod asking;
mod host_config;
mod lenient_json;
mod mcp;
mod server;
mod skills;
mod web;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use reach_proto::names::LEAD;
use reach_sdk::{Agent, Config};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use self::{
    server::{AdoptedServer, Listing, Offer},
    skills::{AdoptedSkill, SkillOptions},
    web::{Web, WebOptions},
};
use crate::{
    error::{CliError, CliResult},
    terminal::short,
};

#[derive(clap::Subcommand)]
pub enum Kind {
    /// Make an MCP server's tools into skills
    #[command(group = clap::ArgGroup::new("source").required(true).args(["address", "command", "config"]))]
    Mcp {
        /// The address of a server that speaks HTTP
        #[arg(id = "address", value_name = "URL")]
        url: Option<String>,
        /// The command of a server that speaks over standard I/O
        #[arg(last = true)]
        command: Vec<String>,
        /// A host's own list of servers, such as .mcp.json or Codex's config.toml. Each becomes an agent
        #[arg(long, value_name = "FILE", conflicts_with = "headers")]
        config: Option<PathBuf>,
        /// Take only this server of that list. It may be given again
        #[arg(long = "server", value_name = "NAME", requires = "config")]
        servers: Vec<String>,
        #[command(flatten)]
        web: WebOptions,
        #[command(flatten)]
        options: SkillOptions,
    },
    /// Make an A2A agent's skills the team's
    A2a {
        /// The agent's address, or its card's
        #[arg(id = "address", value_name = "URL")]
        url: String,
        #[command(flatten)]
        web: WebOptions,
        #[command(flatten)]
        options: SkillOptions,
    },
}

/// How often a server's offers are read, even if it announces no change.
const REFRESH_INTERVAL: Duration = Duration::from_secs(60);
/// How soon they are read again after a failure.
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// The least time between two reads. A server that announces a change whenever it is read would cause a busy loop.
const MIN_REFRESH_GAP: Duration = Duration::from_millis(200);
/// It leaves room for a number that tells two names apart.
const MAX_NAME_BYTES: usize = 120;

pub async fn run(kind: Kind, config: Config) -> CliResult {
    let stop = CancellationToken::new();
    let signal = reach_host::termination()?;
    let stop_on_signal = stop.clone();
    tokio::spawn(async move {
        signal.await;
        stop_on_signal.cancel();
    });
    match kind {
        Kind::Mcp { config: Some(file), servers, options, .. } => {
            adopt_listed(&file, &servers, &options, &config, &stop).await
        }
        Kind::Mcp { url, command, web, options, .. } => {
            let address = match url {
                Some(url) => mcp::Address::Url(web.open(&url)?),
                None => mcp::Address::Command(mcp::Launch { words: command, ..Default::default() }),
            };
            adopt(mcp::Server::new(address, mcp::ToolFilter::default()), &options, config, &stop).await
        }
        Kind::A2a { url, web, options } => {
            let web: Web = web.open(&url)?;
            adopt(a2a::RemoteAgent::new(web), &options, config, &stop).await
        }
    }
}

/// Adopts the servers in a host's file. One that fails costs the others nothing.
async fn adopt_listed(
    file: &Path,
    wanted: &[String],
    options: &SkillOptions,
    config: &Config,
    stop: &CancellationToken,
) -> CliResult {
    let listed = host_config::read(file, wanted)?;
    let is_only_one = listed.len() == 1;
    let mut taken_names = HashSet::new();
    let mut adoptions = Vec::new();
    for host_config::Listed { name, server } in listed {
        let mut config = config.clone();
        let own_name = unused_name(agent_name(mcp::Server::ROLE, &name), &mut taken_names);
        if may_take_name(&config, &own_name) {
            config.name = own_name;
        } else if !is_only_one {
            let message = "each server needs a name of its own, so pick one with --server, or leave --as out and use a \
                token with the prefix `mcp-`";
            return Err(CliError::input(message));
        }
        adoptions.push(async move {
            let outcome = async { adopt(server?, options, config, stop).await }.await;
            outcome.map_err(|error| tracing::warn!("`{}` is left out: {}", short(&name, 200), error.message()))
        });
    }
    let outcomes = futures::future::join_all(adoptions).await;
    if outcomes.iter().all(Result::is_err) {
        return Err(anyhow::anyhow!("none of the servers in {} can be used", file.display()).into());
    }
    Ok(())
}

/// Names that differ only in their punctuation would otherwise make one id, and their agents would evict each other.
fn unused_name(wanted: String, taken: &mut HashSet<String>) -> String {
    let mut name = wanted.clone();
    for number in 2.. {
        if taken.insert(name.clone()) {
            break;
        }
        name = format!("{wanted}-{number}");
    }
    name
}

/// Serves the server's skills until `stop` is cancelled, and keeps the card up to date with them.
async fn adopt<S: AdoptedServer>(
    server: S,
    options: &SkillOptions,
    mut config: Config,
    stop: &CancellationToken,
) -> CliResult {
    let server = Arc::new(server);
    let mut warned = HashSet::new();
    let Some(listing) = stop.run_until_cancelled(server.list()).await else { return Ok(()) };
    let Listing { server_name, offers } = listing?;
    let own_name = agent_name(S::ROLE, &server_name);
    if may_take_name(&config, &own_name) {
        config.name = own_name;
    }
    config.role = S::ROLE.to_owned();

    let mut skills = options.apply(offers, &mut warned);
    if skills.is_empty() {
        tracing::warn!("`{}` has no skills: its server lists none, or none that is turned on", config.name);
    }
    let agent = build_agent(&server, &skills, options, &config)?;
    let Some(connected) = stop.run_until_cancelled(agent.connect()).await else { return Ok(()) };
    let connected = connected?;
    let repertoire = connected.repertoire();
    let follow_changes = async {
        loop {
            let _ = tokio::time::timeout(REFRESH_INTERVAL, server.changed()).await;
            let offers = offers_with_retries(server.as_ref()).await;
            let latest = options.apply(offers, &mut warned);
            if latest != skills {
                repertoire.replace(build_agent(&server, &latest, options, &config)?);
                skills = latest;
            }
            tokio::time::sleep(MIN_REFRESH_GAP).await;
        }
    };
    tokio::select! {
        result = connected.serve_until(stop.cancelled()) => Ok(result?),
        failed = follow_changes => failed,
    }
}

/// Makes an agent id of the role and the words of the server's name, such as `mcp-file-system`.
fn agent_name(role: &str, server_name: &str) -> String {
    let mut words = vec![role];
    for word in server_name.split(|c: char| !c.is_alphanumeric()) {
        if !word.is_empty() && word != role {
            words.push(word);
        }
    }
    let mut name = words.join("-").to_lowercase();
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

/// Whether the user has left the agent's name open, so that it may be `name`.
fn may_take_name(config: &Config, name: &str) -> bool {
    if config.name == LEAD {
        return true;
    }
    // A token for a prefix gives that prefix as the name, unless --as has given one.
    let grant = crate::token::own_grant(config);
    grant.is_some_and(|grant| grant.name == config.name && grant.allows(name))
}

/// Builds an agent that passes each call on to the server.
fn build_agent<S: AdoptedServer>(
    server: &Arc<S>,
    skills: &[AdoptedSkill],
    options: &SkillOptions,
    config: &Config,
) -> CliResult<Agent> {
    let mut agent = Agent::new(config.clone())?;
    for AdoptedSkill { skill, name_at_server } in skills.iter().cloned() {
        let server = Arc::clone(server);
        let approver = options.requires_approval.clone();
        agent = agent.skill(skill, move |payload: Box<RawValue>, context| {
            let server = Arc::clone(&server);
            let name = name_at_server.clone();
            let call = asking::AdoptedCall::new(context, approver.as_ref());
            async move { server.call(&name, &payload, &call).await }
        });
    }
    Ok(agent)
}

async fn offers_with_retries(server: &impl AdoptedServer) -> Vec<Offer> {
    loop {
        match server.list().await {
            Ok(listing) => return listing.offers,
            Err(cause) => tracing::warn!("{}", short(&format!("{cause:#}"), 2000)),
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
