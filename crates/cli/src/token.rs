//! `reach token`.

use std::time::Duration;

use reach_auth::{Grant, Role, Secrets};
use reach_proto::names::{BadName, LEAD, Name, Team};
use reach_sdk::{Client, Config, v1};

use crate::{
    arguments::duration,
    error::{CliError, CliResult},
    terminal::{Output, plain, print_json, print_lines},
};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print a token, signed with REACH_AUTH_SECRET. Its team is --team
    Create {
        /// The bearer's name
        #[arg(long, value_parser = parse_name)]
        name: Name,
        /// What it may do
        #[arg(long, ignore_case = true)]
        role: Role,
        /// Let it use any name that starts with --name, as the pods of a Deployment do
        #[arg(long)]
        prefix: bool,
        /// A group that it is in, and is addressed as. It may be given again
        #[arg(long = "group", value_name = "GROUP", value_parser = parse_name)]
        groups: Vec<Name>,
        /// How long it lasts
        #[arg(long, value_name = "TIME", value_parser = duration, default_value = "90d")]
        expires_in: Duration,
        #[command(flatten)]
        secrets: Secrets,
    },
    /// Have the hub refuse a token from now on. It takes an operator's token, or else REACH_AUTH_SECRET
    Revoke {
        /// The token to revoke
        #[arg(id = "revoked", value_name = "TOKEN", required_unless_present = "name", conflicts_with = "name")]
        token: Option<String>,
        /// Revoke every token that has been made with this --name
        #[arg(long, value_parser = parse_name)]
        name: Option<Name>,
        #[command(flatten)]
        secrets: Secrets,
    },
}

/// The life of the token with which the holder of the signing key revokes another.
const OWN_TOKEN_LIFETIME: Duration = Duration::from_secs(120);
/// Who revokes, when the command has the signing key and no name.
const KEY_HOLDER: &str = "signing-key";

pub async fn run(action: Action, config: Config, output: Output) -> CliResult {
    match action {
        Action::Create { name, role, prefix, groups, expires_in, secrets } => {
            let keys = secrets.keys(None)?;
            let keys = keys.ok_or_else(|| CliError::input("set REACH_AUTH_SECRET to the hub's signing key"))?;
            let groups = groups.iter().map(Name::to_string).collect();
            let grant =
                Grant { name: name.to_string(), prefix, is_service_account: false, team: team(&config)?, role, groups };
            print_token(&keys.token(&grant, expires_in), output);
            Ok(())
        }
        Action::Revoke { token, name, secrets } => {
            let name = name.as_ref().map(Name::to_string).unwrap_or_default();
            let request = v1::RevokeTokenRequest { token: token.unwrap_or_default(), name, ..Default::default() };
            revoke(request, &secrets, config, output).await
        }
    }
}

fn print_token(token: &str, output: Output) {
    match output {
        Output::Json => print_json(&reach_json::object([("token", reach_json::quote(token).as_str())])),
        Output::Text => print_lines([token.to_owned()]),
    }
}

async fn revoke(request: v1::RevokeTokenRequest, secrets: &Secrets, mut config: Config, output: Output) -> CliResult {
    if config.current_token()?.is_none()
        && let Some(keys) = secrets.keys(None)?
    {
        let team = match Grant::claimed_by(&request.token) {
            Some(revoked) if config.team.is_none() => revoked.team,
            _ => team(&config)?,
        };
        // The audit log must not say that the lead did it.
        let name = if config.name == LEAD { KEY_HOLDER.to_owned() } else { config.name.clone() };
        let role = Role::Operator;
        let grant = Grant { name, prefix: false, is_service_account: false, team, role, groups: Vec::new() };
        config.name.clone_from(&grant.name);
        config.token = Some(keys.token(&grant, OWN_TOKEN_LIFETIME));
    }
    let wanted_team = config.team.clone();
    let client = Client::new(config)?;
    let team = client.send(v1::GetIdentityRequest {}).await?.team;
    if let Some(wanted) = wanted_team.filter(|wanted| *wanted != team) {
        let message = format!("--team is `{}`, but your token revokes only in `{}`", plain(&wanted), plain(&team));
        return Err(CliError::input(message));
    }
    let is_by_name = request.token.is_empty();
    let revocation = client.send(request).await?;
    output.show(&revocation, |revocation| {
        let name = plain(&revocation.name);
        let team = plain(&team);
        match is_by_name {
            true => vec![
                format!("Every token that has been made for `{name}` in the team `{team}` is revoked."),
                "A token with a prefix goes by that prefix, and not by the names that it allows.".to_owned(),
            ],
            false => vec![format!("The token of `{name}` in the team `{team}` is revoked.")],
        }
    });
    Ok(())
}

fn team(config: &Config) -> CliResult<String> {
    let team = config.team.as_deref().unwrap_or("default").parse::<Team>();
    Ok(team.map_err(|bad| CliError::input(format!("--team: {bad}")))?.to_string())
}

/// What the command's token says of its bearer, if it is one of the hub's own.
pub fn own_grant(config: &Config) -> Option<Grant> {
    Grant::claimed_by(&config.current_token().ok()??)
}

/// The name under which the command acts. Only the hub can tell that from a provider's token.
pub async fn own_name(config: Config) -> CliResult<String> {
    if config.current_token()?.is_none() || own_grant(&config).is_some() {
        return Ok(config.name);
    }
    Ok(Client::new(config)?.send(v1::GetIdentityRequest {}).await?.name)
}

fn parse_name(text: &str) -> Result<Name, String> {
    let name = Name::member(text).map_err(|bad: BadName| bad.to_string())?;
    if name.is_reserved() {
        return Err("only the hub may use this name".into());
    }
    Ok(name)
}
