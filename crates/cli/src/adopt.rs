//! `reach adopt`: an agent whose skills are those of an MCP server or an A2A agent.

mod a2a;
mod mcp;
mod mcp_process;
mod server;
mod skills;

use std::{collections::HashSet, sync::Arc, time::Duration};

use reach_proto::names::LEAD;
use reach_sdk::{Agent, Config, v1};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use self::{
    server::{AdoptedServer, Listing, Offer},
    skills::SkillOptions,
};
use crate::{
    error::{CliError, CliResult},
    terminal::short,
};

#[derive(clap::Subcommand)]
pub enum Kind {
    /// Make an MCP server's tools into skills
    Mcp {
        /// The address of a server that speaks HTTP
        #[arg(id = "server", value_name = "URL", required_unless_present = "command", conflicts_with = "command")]
        url: Option<String>,
        /// The command of a server that speaks over standard I/O
        #[arg(last = true)]
        command: Vec<String>,
        #[command(flatten)]
        options: SkillOptions,
    },
    /// Make an A2A agent's skills the team's
    A2a {
        /// The agent's address, or its card's
        #[arg(id = "server", value_name = "URL")]
        url: String,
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
const MAX_NAME_BYTES: usize = 128;

pub async fn run(kind: Kind, config: Config) -> CliResult {
    let stop = CancellationToken::new();
    let signal = reach_host::termination()?;
    let stop_on_signal = stop.clone();
    tokio::spawn(async move {
        signal.await;
        stop_on_signal.cancel();
    });
    match kind {
        Kind::Mcp { url, command, options } => {
            let address = match url {
                Some(url) => mcp::Address::Url { url: parse_url(&url)?, token: options.server_token.clone() },
                None => mcp::Address::Command(command),
            };
            adopt(mcp::Server::new(address), &options, config, &stop).await
        }
        Kind::A2a { url, options } => {
            let agent = a2a::RemoteAgent::new(parse_url(&url)?, options.server_token.clone())?;
            adopt(agent, &options, config, &stop).await
        }
    }
}

fn parse_url(text: &str) -> CliResult<reqwest::Url> {
    match reqwest::Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(CliError::input("the address must start with http:// or https://; a command goes after `--`")),
    }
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
    let agent = build_agent(&server, &skills, &options.prefix, &config)?;
    let Some(connected) = stop.run_until_cancelled(agent.connect()).await else { return Ok(()) };
    let connected = connected?;
    let repertoire = connected.repertoire();
    let follow_changes = async {
        loop {
            let _ = tokio::time::timeout(REFRESH_INTERVAL, server.changed()).await;
            let offers = offers_with_retries(server.as_ref()).await;
            let latest = options.apply(offers, &mut warned);
            if latest != skills {
                repertoire.replace(build_agent(&server, &latest, &options.prefix, &config)?);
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

/// Builds an agent that passes each call on to the server, which knows the skills without their `prefix`.
fn build_agent<S: AdoptedServer>(
    server: &Arc<S>,
    skills: &[v1::Skill],
    prefix: &str,
    config: &Config,
) -> CliResult<Agent> {
    let mut agent = Agent::new(config.clone())?;
    for skill in skills {
        let server = Arc::clone(server);
        let name_at_server = skill.name[prefix.len()..].to_owned();
        agent = agent.skill(skill.clone(), move |payload: Box<RawValue>, context| {
            let server = Arc::clone(&server);
            let name = name_at_server.clone();
            async move { server.call(&name, &payload, &context).await }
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
