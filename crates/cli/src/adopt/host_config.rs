//! The MCP servers in a host's own file: Claude Code's, Claude Desktop's, Cursor's, VS Code's, Gemini's, Windsurf's or
//! Codex's.

mod variables;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde_json::Value;

use self::variables::Variables;
use super::{
    mcp::{Address, Launch, Server, ToolFilter},
    web::Web,
};
use crate::{
    error::{CliError, CliResult},
    files,
};

/// Where the hosts keep their servers, as JSON pointers.
const PLACES: [&str; 4] = ["/mcpServers", "/servers", "/mcp/servers", "/mcp_servers"];

pub struct Listed {
    pub name: String,
    pub server: anyhow::Result<Server>,
}

/// The servers that are named in `wanted`, or else all that are turned on.
pub fn read(path: &Path, wanted: &[String]) -> CliResult<Vec<Listed>> {
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let text = files::text(path)?;
    let file = if is_toml { parse_toml(&text) } else { parse_json(&text) };
    let file = file.map_err(|fault| CliError::input(format!("{} cannot be read: {fault}", path.display())))?;
    let variables = Variables::new(std::path::absolute(path)?, &file, is_toml);

    let mut entries = entries(&file);
    let names: Vec<_> = entries.iter().map(|(name, _)| name.as_str()).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        let known = names.join(", ");
        return Err(CliError::input(format!("{} has no server named {unknown:?}; it has {known}", path.display())));
    }
    entries.retain(|(name, entry)| match wanted {
        [] => is_turned_on(&file, name, entry) && *name != "reach" && !is_reach_itself(entry),
        _ => wanted.contains(name),
    });
    if entries.is_empty() {
        let places = "`mcpServers`, `servers` or `mcp_servers`";
        return Err(CliError::input(format!("{} has no MCP server to adopt, under {places}", path.display())));
    }
    Ok(entries
        .into_iter()
        .map(|(name, entry)| Listed { name: name.clone(), server: server(entry, &variables) })
        .collect())
}

/// The parser's own message quotes the line, which may hold a key.
fn parse_toml(text: &str) -> Result<Value, String> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("{} on line {}", error.message(), before.matches('\n').count() + 1)
    })
}

fn parse_json(text: &str) -> Result<Value, String> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).map_err(|error| error.to_string())
}

fn entries(file: &Value) -> Vec<(&String, &Value)> {
    // Claude Code's own file also has servers for each project, which count in that project's folder.
    let folder = std::env::current_dir().unwrap_or_default();
    let of_project = &file["projects"][&*folder.to_string_lossy()]["mcpServers"];
    let lists = [of_project].into_iter().chain(PLACES.iter().filter_map(|place| file.pointer(place)));
    let mut entries: Vec<(&String, &Value)> = Vec::new();
    for (name, entry) in lists.filter_map(Value::as_object).flatten() {
        if entries.iter().all(|(earlier, _)| *earlier != name) {
            entries.push((name, entry));
        }
    }
    entries
}

fn is_turned_on(file: &Value, name: &str, entry: &Value) -> bool {
    let names_it = |list: &Value| texts(list).map(|names| names.iter().any(|each| each == name));
    let is_allowed =
        names_it(&file["mcp"]["allowed"]) != Some(false) && names_it(&file["mcp"]["excluded"]) != Some(true);
    is_allowed && entry["disabled"] != true && entry["enabled"] != false
}

/// Adopting the team tools would hand the team its own tools, under another's name.
fn is_reach_itself(entry: &Value) -> bool {
    let program = Path::new(entry["command"].as_str().unwrap_or_default()).file_name().unwrap_or_default();
    program == "reach" && texts(&entry["args"]).is_some_and(|args| args.iter().any(|arg| arg == "mcp"))
}

fn server(entry: &Value, variables: &Variables) -> anyhow::Result<Server> {
    if entry["sandboxEnabled"] == true {
        bail!("its host runs it in a sandbox, which Reach does not have");
    }
    let first =
        |keys: &[&str]| keys.iter().map(|key| &entry[key]).find(|value| !value.is_null()).unwrap_or(&Value::Null);
    let address = match (entry["command"].as_str(), first(&["httpUrl", "url", "serverUrl"]).as_str()) {
        (Some(command), _) if !command.is_empty() => Address::Command(launch(command, entry, variables)?),
        (_, Some(url)) => Address::Url(Web::new(&variables.expand(url)?, headers(entry, variables)?)?),
        _ => bail!("it has neither a `command` nor a `url`"),
    };
    let filter = ToolFilter {
        only: texts(first(&["includeTools", "enabled_tools"])),
        except: texts(first(&["excludeTools", "disabledTools", "disabled_tools"])).unwrap_or_default(),
    };
    Ok(Server::new(address, filter))
}

fn launch(command: &str, entry: &Value, variables: &Variables) -> anyhow::Result<Launch> {
    let mut words = vec![variables.expand(command)?];
    if !entry["args"].is_null() {
        for argument in texts(&entry["args"]).context("its `args` must be a list")? {
            words.push(variables.expand(&argument)?);
        }
    }
    let mut environment = Vec::new();
    if let Some(file) = entry["envFile"].as_str() {
        environment = read_env_file(&variables.path(file)?)?;
    }
    for (name, value) in pairs(&entry["env"]) {
        environment.push((name, variables.expand_environment_value(&value)?));
    }
    let folder: Option<PathBuf> = entry["cwd"].as_str().map(|folder| variables.path(folder)).transpose()?;
    Ok(Launch { words, environment, folder: folder.or_else(|| variables.project_folder()) })
}

fn read_env_file(path: &Path) -> anyhow::Result<Vec<(String, String)>> {
    let text = files::text(path).map_err(|error| anyhow::anyhow!("its `envFile`: {}", error.message()))?;
    let mut variables = Vec::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        // The error does not quote the line, which may hold a key.
        let bad_line = || format!("line {} of {} must have the form NAME=VALUE", index + 1, path.display());
        variables.push(variable_in(line).with_context(bad_line)?);
    }
    Ok(variables)
}

/// As in the hosts, nothing in a value is expanded. The libraries for such files would cut `pa$sword` short.
fn variable_in(line: &str) -> Option<(String, String)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let value = value.trim();
    let value = match value.chars().next().filter(|first| ['"', '\''].contains(first)) {
        Some(quote) => {
            let is_last = |(end, _): &(usize, &str)| {
                let rest = value[end + 1..].trim_start();
                *end > 0 && (rest.is_empty() || rest.starts_with('#'))
            };
            &value[1..value.match_indices(quote).find(is_last)?.0]
        }
        None => value.split_once(" #").map_or(value, |(value, _comment)| value.trim_end()),
    };
    Some((name.trim().to_owned(), value.to_owned()))
}

fn headers(entry: &Value, variables: &Variables) -> anyhow::Result<Vec<(String, String)>> {
    let mut headers = Vec::new();
    for (name, value) in pairs(&entry["headers"]).chain(pairs(&entry["http_headers"])) {
        headers.push((name, variables.expand(&value)?));
    }
    for (name, variable) in pairs(&entry["env_http_headers"]) {
        headers
            .extend(std::env::var(variable).ok().filter(|value| !value.trim().is_empty()).map(|value| (name, value)));
    }
    if let Some(variable) = entry["bearer_token_env_var"].as_str() {
        headers.push(("authorization".to_owned(), format!("Bearer {}", variables::required(variable)?)));
    }
    Ok(headers)
}

/// A number or a boolean counts as its text.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn texts(list: &Value) -> Option<Vec<String>> {
    Some(list.as_array()?.iter().filter_map(text).collect())
}

fn pairs(object: &Value) -> impl Iterator<Item = (String, String)> {
    object.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name.clone(), text(value)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_in_an_environment_file_stays_as_it_is_written() {
        let cases = [
            ("A=pa$sword", Some("pa$sword")),
            (r#"A={"a":1}"#, Some(r#"{"a":1}"#)),
            (r#"export A = "C:\Users\me" # a "path""#, Some(r"C:\Users\me")),
            ("A=it's two words # a note", Some("it's two words")),
            ("A='x # y'", Some("x # y")),
            ("A=", Some("")),
            ("A=\"not closed", None),
            ("A", None),
        ];
        for (line, value) in cases {
            assert_eq!(variable_in(line), value.map(|value| ("A".to_owned(), value.to_owned())), "{line}");
        }
    }
}
