//! The variables in a host's file, such as `${API_KEY}`, `${env:API_KEY}` and `${workspaceFolder}`.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde_json::Value;

/// A project keeps a host's file in one of these folders.
const SETTINGS_FOLDERS: [&str; 4] = [".vscode", ".cursor", ".gemini", ".codex"];

pub struct Variables {
    file: PathBuf,
    /// The defaults of VS Code's `inputs`, by id.
    inputs: HashMap<String, String>,
    /// Codex takes every value as it is written.
    is_literal: bool,
}

impl Variables {
    pub fn new(file: PathBuf, content: &Value, is_literal: bool) -> Self {
        let inputs = [&content["inputs"], &content["mcp"]["inputs"]].into_iter().filter_map(Value::as_array).flatten();
        let default = |input: &Value| Some((input["id"].as_str()?.to_owned(), input["default"].as_str()?.to_owned()));
        Self { file, inputs: inputs.filter_map(default).collect(), is_literal }
    }

    /// The folder of the project that the file belongs to, in which its host starts servers.
    pub fn project_folder(&self) -> Option<PathBuf> {
        let folder = self.file.parent()?;
        if SETTINGS_FOLDERS.iter().any(|name| folder.ends_with(name)) {
            // The one in the user's home is for every project.
            return folder
                .parent()
                .filter(|project| Some(*project) != std::env::home_dir().as_deref())
                .map(Path::to_owned);
        }
        self.file.ends_with(".mcp.json").then(|| folder.to_owned())
    }

    fn workspace(&self) -> PathBuf {
        self.project_folder().or_else(|| std::env::current_dir().ok()).unwrap_or_default()
    }

    /// A path, which may be relative to the project.
    pub fn path(&self, text: &str) -> anyhow::Result<PathBuf> {
        Ok(self.workspace().join(self.expand(text)?))
    }

    /// Gemini also takes `$NAME` as the whole of such a value.
    pub fn expand_environment_value(&self, text: &str) -> anyhow::Result<String> {
        let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match text.strip_prefix('$').filter(is_name) {
            // For the other hosts it is text, such as a password that starts with a dollar sign.
            Some(name)
                if !self.is_literal
                    && let Ok(value) = std::env::var(name) =>
            {
                Ok(value)
            }
            _ => self.expand(text),
        }
    }

    pub fn expand(&self, text: &str) -> anyhow::Result<String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${").filter(|_| !self.is_literal)
            && let Some((variable, after)) = after.split_once('}')
        {
            expanded.push_str(before);
            expanded.push_str(&self.value_of(variable)?);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn value_of(&self, variable: &str) -> anyhow::Result<String> {
        if let Some((name, default)) = variable.split_once(":-") {
            return Ok(std::env::var(name)
                .ok()
                .filter(|value| !value.is_empty())
                .unwrap_or_else(|| default.to_owned()));
        }
        match variable.split_once(':').unwrap_or(("", variable)) {
            ("", "userHome") => required("HOME"),
            ("", "workspaceFolder") => Ok(self.workspace().display().to_string()),
            ("", "workspaceFolderBasename") => {
                Ok(self.workspace().file_name().unwrap_or_default().display().to_string())
            }
            ("", "pathSeparator" | "/") => Ok("/".to_owned()),
            ("" | "env", name) => required(name),
            ("file", path) => {
                let path = match path.strip_prefix("~/") {
                    Some(in_home) => Path::new(&required("HOME")?).join(in_home),
                    None => self.workspace().join(path),
                };
                let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
                Ok(text.trim().to_owned())
            }
            ("input", id) if let Some(default) = self.inputs.get(id) => Ok(default.clone()),
            _ => anyhow::bail!("only its host can fill in ${{{variable}}}; use ${{env:NAME}} in its place"),
        }
    }
}

pub fn required(name: &str) -> anyhow::Result<String> {
    std::env::var(name).ok().with_context(|| format!("it needs the variable {name}, which is not set"))
}
