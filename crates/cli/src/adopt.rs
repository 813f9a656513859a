//! `reach adopt`: an agent whose skills are those of an MCP server or an A2A agent.

mod a2a;
mod mcp;
mod mcp_process;

use std::{collections::HashSet, sync::Arc, time::Duration};

use reach_json::Faults;
use reach_proto::names::LEAD;
use reach_sdk::{Agent, Config, Context, Failure, v1};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use crate::{
    problem::{Outcome, Problem},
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
        terms: Terms,
    },
    /// Make an A2A agent's skills the team's
    A2a {
        /// The agent's address, or its card's
        #[arg(id = "server", value_name = "URL")]
        url: String,
        #[command(flatten)]
        terms: Terms,
    },
}

#[derive(clap::Args)]
pub struct Terms {
    /// Text to put before each skill's name. Skills that share a name form a pool
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    /// Who must approve each call of a skill that is not marked as read-only
    #[arg(long, value_name = "NAME")]
    requires_approval: Option<String>,
    /// The bearer token that the adopted server wants
    #[arg(long, env = "REACH_ADOPT_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    server_token: Option<String>,
}

/// What an outsider can do, or why that one thing cannot be used.
type Offer = Result<(v1::Skill, Effects), String>;

#[derive(PartialEq)]
enum Effects {
    None,
    Some,
}

/// A program that knows nothing of Reach.
trait Outsider: Send + Sync + 'static {
    /// The role of its agent.
    const ROLE: &str;

    /// What it calls itself, and what it offers now.
    async fn offers(&self) -> anyhow::Result<(String, Vec<Offer>)>;
    /// Completes when it says that this has changed.
    async fn changed(&self);
    fn call(
        &self,
        skill: &str,
        payload: &RawValue,
        context: &Context,
    ) -> impl Future<Output = Result<Box<RawValue>, Failure>> + Send;
}

/// How often its offers are read, whether or not it has told of a change, and how soon after a failure.
const RE_READ: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(2);

pub async fn run(kind: Kind, config: Config) -> Outcome {
    let (stop, signal) = (CancellationToken::new(), reach_host::termination()?);
    tokio::spawn(futures::FutureExt::map(signal, {
        let stop = stop.clone();
        move |()| stop.cancel()
    }));
    match kind {
        Kind::Mcp { url, command, terms } => {
            let server = match url {
                Some(url) => mcp::Address::Url(address(&url)?, terms.server_token.clone()),
                None => mcp::Address::Command(command),
            };
            adopt(mcp::Server::new(server), &terms, config, &stop).await
        }
        Kind::A2a { url, terms } => {
            adopt(a2a::Remote::new(address(&url)?, terms.server_token.clone())?, &terms, config, &stop).await
        }
    }
}

fn address(text: &str) -> Outcome<reqwest::Url> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Problem::input("the address must start with http:// or https://; a command goes after `--`"))
}

async fn adopt<O: Outsider>(outsider: O, terms: &Terms, mut config: Config, stop: &CancellationToken) -> Outcome {
    let (outsider, mut told) = (Arc::new(outsider), HashSet::new());
    let Some((title, offers)) = stop.run_until_cancelled(outsider.offers()).await.transpose()? else { return Ok(()) };
    if config.name == LEAD {
        let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        config.name = [O::ROLE]
            .into_iter()
            .chain(words.filter(|word| *word != O::ROLE))
            .collect::<Vec<_>>()
            .join("-")
            .to_lowercase();
        config.name.truncate(config.name.floor_char_boundary(128));
    }
    config.role = O::ROLE.to_owned();
    let agent = |skills: &[v1::Skill]| {
        let add = |agent: Agent, skill: &v1::Skill| {
            let shared = Arc::new((outsider.clone(), skill.name[terms.prefix.len()..].to_owned()));
            agent.skill(skill.clone(), move |payload: Box<RawValue>, context| {
                let shared = shared.clone();
                async move { shared.0.call(&shared.1, &payload, &context).await }
            })
        };
        Agent::new(config.clone()).map(|agent| skills.iter().fold(agent, add))
    };
    let mut skills = terms.apply(offers, &mut told);
    let Some(connected) = stop.run_until_cancelled(agent(&skills)?.connect()).await.transpose()? else { return Ok(()) };
    let repertoire = connected.repertoire();
    let follow = async {
        let mut wait = RE_READ;
        loop {
            let _ = tokio::time::timeout(wait, outsider.changed()).await;
            match outsider.offers().await.map(|(_, offers)| terms.apply(offers, &mut told)) {
                Ok(now) if now == skills => wait = RE_READ,
                Ok(now) => {
                    repertoire.replace(agent(&now)?);
                    (skills, wait) = (now, RE_READ);
                }
                Err(cause) => {
                    tracing::warn!("{}", short(&format!("{cause:#}"), 2000));
                    wait = RETRY;
                }
            }
        }
    };
    tokio::select! {
        ending = connected.serve_until(stop.cancelled()) => Ok(ending?),
        failed = follow => failed,
    }
}

impl Terms {
    /// The skills that a hub will take. Why any other is left out is logged, unless it has been `told`.
    fn apply(&self, offers: Vec<Offer>, told: &mut HashSet<String>) -> Vec<v1::Skill> {
        let mut names = HashSet::new();
        let mut sound = |offer: Offer| {
            let ((mut skill, effects), mut faults) = (offer?, Faults::default());
            skill.name.insert_str(0, &self.prefix);
            skill.requires_approval = self.requires_approval.clone().filter(|_| effects == Effects::Some);
            if !names.insert(skill.name.clone()) {
                faults.add("name", "is that of another");
            }
            let skill = reach_card::Skill::compile(skill, "", &mut faults).declared;
            let name = skill.name.clone();
            faults.or(skill).map_err(|faults| format!("`{name}` is left out: {faults}"))
        };
        let mut tell = |why: String| {
            if told.insert(why.clone()) {
                tracing::warn!("{}", short(&why, 2000));
            }
        };
        offers.into_iter().filter_map(|offer| sound(offer).map_err(&mut tell).ok()).collect()
    }
}
