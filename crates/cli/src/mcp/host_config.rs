//! `reach mcp --print-config`: what a host needs to start this command.

use anyhow::Context;
use reach_json::quote;
use reach_proto::names::LEAD;
use reach_sdk::Config;
use serde_json::json;

use crate::{error::CliResult, terminal::print_lines};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Host {
    /// For .mcp.json
    ClaudeCode,
    /// For claude_desktop_config.json
    ClaudeDesktop,
    /// For .cursor/mcp.json
    Cursor,
    /// For .vscode/mcp.json
    Vscode,
    /// For ~/.codex/config.toml
    Codex,
}

/// A host has neither the shell's `PATH` nor its variables, so everything but a token is spelled out.
pub fn print(host: Host, config: &Config, lists_skills: bool) -> CliResult {
    let command = std::env::current_exe().context("cannot find this command's own path")?.display().to_string();
    let args = arguments(config, lists_skills)?;
    let stdio = json!({"type": "stdio", "command": command, "args": args});
    let text = match host {
        Host::ClaudeCode | Host::ClaudeDesktop => {
            format!("{:#}", json!({"mcpServers": {"reach": {"command": command, "args": args}}}))
        }
        Host::Cursor => format!("{:#}", json!({"mcpServers": {"reach": stdio}})),
        Host::Vscode => format!("{:#}", json!({"servers": {"reach": stdio}})),
        // TOML's strings and lists are written as JSON's are.
        Host::Codex => format!(
            "[mcp_servers.reach]\ncommand = {}\nargs = {}\nenv_vars = [\"REACH_TOKEN\", \"REACH_TOKEN_FILE\"]",
            quote(&command),
            json!(args)
        ),
    };
    print_lines(text.lines().map(str::to_owned));
    Ok(())
}

fn arguments(config: &Config, lists_skills: bool) -> anyhow::Result<Vec<String>> {
    let token_file = config.token_file.as_ref().map(std::path::absolute).transpose()?;
    let options = [
        ("--as", Some(config.name.clone()).filter(|name| name != LEAD)),
        ("--url", Some(config.url.clone())),
        ("--team", config.team.clone()),
        ("--token-file", token_file.map(|path| path.display().to_string())),
    ];
    let mut args = vec!["mcp".to_owned()];
    for (flag, value) in options {
        args.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
    }
    if lists_skills {
        args.push("--skills".to_owned());
    }
    Ok(args)
}
