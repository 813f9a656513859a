//! How a command fails: what it prints, and its exit code.

use std::{fmt::Display, path::Path, process::ExitCode};

use reach_proto::{Code, Error};

use crate::terminal::{Output, plain, print_json};

/// The exit code when the work failed or was rejected.
const EXIT_FAILED: u8 = 1;
/// The exit code for bad usage or a bad file.
const EXIT_BAD_INPUT: u8 = 2;

pub type CliResult<T = ()> = Result<T, CliError>;

pub enum CliError {
    /// The hub answered with an error.
    Hub(Error),
    /// A bad file or argument. The error's detail `file` says where its `faults` are.
    Input(Error),
    /// Something failed on this machine.
    Local(anyhow::Error),
    /// The work did not succeed, and what was printed says so.
    AlreadyReported,
}

impl CliError {
    pub fn input(message: impl Display) -> Self {
        Self::Input(Code::InvalidArgument.error(message.to_string()))
    }

    pub fn in_file(path: &Path, error: Error) -> Self {
        Self::Input(error.with("file", path.display().to_string()))
    }

    /// The hub's refusal of a request that had the text of a graph's file. A fault of the graph names the file.
    pub fn of_graph_file(path: &Path, error: Error) -> Self {
        match error.kind() {
            reach_sdk::Code::InvalidGraph => Self::in_file(path, error),
            _ => error.into(),
        }
    }

    /// The error on one line, for a log.
    pub fn message(&self) -> String {
        match self {
            Self::Hub(error) | Self::Input(error) => plain(&error.message),
            Self::Local(cause) => plain(&format!("{cause:#}")),
            Self::AlreadyReported => String::new(),
        }
    }

    /// Prints the error, and returns the process's exit code.
    pub fn report(self, output: Output) -> ExitCode {
        let exit_code = self.exit_code();
        match self {
            Self::AlreadyReported => {}
            Self::Hub(error) => print_error(&error, &describe(&error), output),
            Self::Input(error) => print_error(&error, &describe_faults(&error), output),
            Self::Local(cause) => {
                let message = format!("{cause:#}");
                let text = plain(&message);
                print_error(&Code::Unavailable.error(message), &text, output);
            }
        }
        ExitCode::from(exit_code)
    }

    fn exit_code(&self) -> u8 {
        match self {
            Self::Input(_) => EXIT_BAD_INPUT,
            Self::Hub(error) if matches!(error.kind(), Code::InvalidArgument | Code::InvalidGraph) => EXIT_BAD_INPUT,
            Self::Hub(_) | Self::Local(_) | Self::AlreadyReported => EXIT_FAILED,
        }
    }
}

/// The hub's error as a line of text, with the code of the error that a handler has let through.
pub fn describe(error: &Error) -> String {
    match error.detail("cause_code").as_str() {
        Some(cause) if !cause.is_empty() => plain(&format!("{error} (caused by {cause})")),
        _ => plain(&error.to_string()),
    }
}

fn print_error(error: &Error, text: &str, output: Output) {
    match output {
        Output::Json => print_json(&reach_host::error_body(error)),
        Output::Text => eprintln!("{text}"),
    }
}

/// A line for each fault, in the form that editors jump to.
fn describe_faults(error: &Error) -> String {
    let file_prefix = error.detail("file").as_str().map(|file| format!("{file}:")).unwrap_or_default();
    let detail = error.detail("faults");
    let Some(faults) = detail.as_array() else {
        return plain(format!("{file_prefix} {}", error.message).trim_start());
    };
    let mut lines: Vec<String> = faults.iter().map(|fault| describe_fault(&file_prefix, fault)).collect();
    // The message starts with the number of faults, which may be more than are listed.
    if faults.len() > 1
        && let Some((count, _)) = error.message.split_once(" fault")
    {
        lines.push(format!("{} faults", plain(count)));
    }
    lines.join("\n")
}

fn describe_fault(file_prefix: &str, fault: &serde_json::Value) -> String {
    let mut text = file_prefix.to_owned();
    if let Some(line) = fault["line"].as_u64() {
        text += &format!("{line}:");
    }
    let place = fault["place"].as_str().unwrap_or_default();
    if !place.is_empty() {
        text += &format!(" {place}:");
    }
    let message = fault["message"].as_str().unwrap_or_default();
    plain(&format!("{text} {message}"))
}

impl From<Error> for CliError {
    fn from(error: Error) -> Self {
        Self::Hub(error)
    }
}

impl From<anyhow::Error> for CliError {
    fn from(cause: anyhow::Error) -> Self {
        Self::Local(cause)
    }
}

impl From<std::io::Error> for CliError {
    fn from(cause: std::io::Error) -> Self {
        Self::Local(cause.into())
    }
}
