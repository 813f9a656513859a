//! An MCP server's process. Whatever it prints that is not a JSON-RPC message is logged, and not passed on.

use std::{borrow::Cow, process::Stdio, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reach_json::{Tree, array, object};
use reach_proto::MAX_FRAME_BYTES;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream},
    process::{ChildStdin, Command},
    sync::watch,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    process::{Program, SIGNING_KEYS},
    terminal::short,
};

/// Dropping it kills the server, and what that has started.
pub struct Process {
    exit_message: watch::Receiver<Option<String>>,
    _task: AbortOnDropHandle<()>,
}

/// How long its pipes and its exit are waited for, once one of them has come to an end.
const EXIT_WAIT: Duration = Duration::from_millis(500);

impl Process {
    /// Starts the server. Returns the process, a stream of the messages that it prints, and its standard input.
    pub fn start(words: &[String]) -> anyhow::Result<(Self, DuplexStream, ChildStdin)> {
        let program = Program { words: words.to_vec(), folder: ".".into() };
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        for secret in SIGNING_KEYS.into_iter().chain(["REACH_TOKEN", "REACH_TOKEN_FILE", "REACH_ADOPT_TOKEN"]) {
            command.env_remove(secret);
        }
        let (mut child, group) = program.start(&mut command)?;
        let stdin = child.stdin.take().expect("all three are piped");
        let stdout = child.stdout.take().expect("all three are piped");
        let stderr = child.stderr.take().expect("all three are piped");
        let (messages, sink) = tokio::io::duplex(64 << 10);
        let (exit_sender, exit_message) = watch::channel(None);
        let task = tokio::spawn(async move {
            let last_line = Arc::new(Mutex::new(String::new()));
            let relay_stdout = relay(stdout, Some(sink), last_line.clone());
            let relay_stderr = relay(stderr, None, last_line.clone());
            let relays = AbortOnDropHandle::new(tokio::spawn(futures::future::join(relay_stdout, relay_stderr)));
            let status = match child.wait().await {
                Ok(status) => status.to_string(),
                Err(cause) => cause.to_string(),
            };
            // This kills the server's descendants, which could otherwise keep its pipes open.
            drop(group);
            let _ = tokio::time::timeout(EXIT_WAIT, relays).await;
            let last_line = last_line.lock();
            let quoted = if last_line.is_empty() { String::new() } else { format!(", after printing: {last_line}") };
            exit_sender.send_replace(Some(format!("`{}` ended with {status}{quoted}", program.name())));
        });
        Ok((Self { exit_message, _task: AbortOnDropHandle::new(task) }, messages, stdin))
    }

    /// Says how the process ended. It waits a moment, since a pipe may close just before the exit is seen.
    pub async fn exit_message(&self) -> Option<String> {
        let mut receiver = self.exit_message.clone();
        let waited = tokio::time::timeout(2 * EXIT_WAIT, receiver.wait_for(Option::is_some)).await;
        let Ok(Ok(message)) = waited else { return None };
        message.clone()
    }
}

/// Reads a pipe to its end. JSON-RPC messages go to `messages`, if that is given. All other text is logged, and its
/// latest line is kept in `last_line`.
async fn relay(pipe: impl AsyncRead + Unpin, mut messages: Option<DuplexStream>, last_line: Arc<Mutex<String>>) {
    let mut pipe = BufReader::new(pipe);
    loop {
        let mut line = Vec::new();
        let read = (&mut pipe).take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line).await;
        if matches!(read, Ok(0) | Err(_)) {
            return;
        }
        let text = String::from_utf8_lossy(&line);
        // Text that was printed without a line break shares its line with the next message.
        let message_start = text.find('{').filter(|&at| messages.is_some() && is_message(&text[at..]));
        let (noise, message) = text.split_at(message_start.unwrap_or(text.len()));
        if !noise.trim().is_empty() {
            let noise = short(noise.trim_end(), 500);
            tracing::info!("the server printed: {noise}");
            *last_line.lock() = noise;
        }
        if message_start.is_some()
            && let Some(messages) = &mut messages
        {
            let _ = messages.write_all(make_readable(message).as_bytes()).await;
        }
    }
}

fn is_message(line: &str) -> bool {
    #[derive(serde::Deserialize)]
    struct Marked {
        jsonrpc: String,
    }
    serde_json::from_str(line).is_ok_and(|Marked { jsonrpc }| jsonrpc == "2.0")
}

/// rmcp silently drops a message that it cannot parse, such as one with half of an emoji, and the request would then
/// wait for ever. So a list of tools loses the tools at fault, and any other such answer becomes an error.
fn make_readable(message: &str) -> Cow<'_, str> {
    let Some(cause) = parse_error(message) else { return message.into() };
    let tree = Tree::new(message.trim_end());
    if let Some(tools) = tree.get("result").and_then(|result| result.get("tools")) {
        let repaired = message.replacen(tools.text(), &readable_tools(tools), 1);
        if parse_error(&repaired).is_none() {
            return repaired.into();
        }
    }
    // Only an answer has a request waiting for it. An answer has an `id` and no `method`.
    let Some(id) = tree.get("id") else { return message.into() };
    if tree.get("method").is_some() {
        return message.into();
    }
    let error = json!({"code": -32700, "message": format!("its answer cannot be read: {cause}")}).to_string();
    let answer = object([("jsonrpc", "\"2.0\""), ("id", id.text()), ("error", error.as_str())]);
    format!("{answer}\n").into()
}

/// A JSON list of those tools that can be parsed.
fn readable_tools(tools: &Tree<'_>) -> String {
    let mut readable = Vec::new();
    for tool in tools.items() {
        match parse_error(tool.text()) {
            None => readable.push(tool.text()),
            Some(cause) => {
                let name = short(&tool.get("name").and_then(Tree::as_str).unwrap_or_default(), 200);
                tracing::warn!("`{name}` is left out: {cause}");
            }
        }
    }
    array(readable)
}

fn parse_error(text: &str) -> Option<serde_json::Error> {
    serde_json::from_str::<Value>(text).err()
}
