//! An MCP server's process. Whatever it prints that is not a JSON-RPC message is logged, and not passed on.

use std::{path::PathBuf, process::Stdio, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reach_proto::MAX_FRAME_BYTES;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, Command},
    sync::mpsc,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    exchanges::Exchanges,
    message::{self, Fault, Incoming},
};
use crate::{
    process::{HUB_SECRETS, Program},
    terminal::short,
};

/// How to start a server.
#[derive(Default)]
pub struct Launch {
    pub words: Vec<String>,
    /// What it gets besides this process's own variables.
    pub environment: Vec<(String, String)>,
    pub folder: Option<PathBuf>,
}

/// Dropping it kills the server, and what that has started.
pub struct Process {
    input: mpsc::UnboundedSender<String>,
    _task: AbortOnDropHandle<()>,
}

/// How long its pipes are read after it has exited.
const EXIT_WAIT: Duration = Duration::from_millis(500);

impl Launch {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        for secret in HUB_SECRETS.into_iter().chain(["REACH_TOKEN", "REACH_TOKEN_FILE", "REACH_ADOPT_TOKEN"]) {
            command.env_remove(secret);
        }
        command.envs(self.environment.iter().cloned());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }
}

impl Process {
    pub fn start(launch: &Launch, exchanges: Arc<Exchanges>) -> anyhow::Result<Self> {
        let program = Program { words: launch.words.clone(), folder: ".".into() };
        let (mut child, group) = program.start(&mut launch.command())?;
        let stdin = child.stdin.take().expect("all three are piped");
        let stdout = child.stdout.take().expect("all three are piped");
        let stderr = child.stderr.take().expect("all three are piped");
        let (input, unwritten) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            let last_line = Arc::new(Mutex::new(String::new()));
            let _writing = AbortOnDropHandle::new(tokio::spawn(write_lines(stdin, unwritten)));
            let relay_stdout = relay(stdout, Some(exchanges.clone()), last_line.clone());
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
            exchanges.end(&Fault::new(format_args!("`{}` ended with {status}{quoted}", program.name())));
        });
        Ok(Self { input, _task: AbortOnDropHandle::new(task) })
    }

    /// If the process has ended, its requests hear of that by themselves.
    pub fn send(&self, message: String) {
        let _ = self.input.send(message + "\n");
    }
}

async fn write_lines(mut stdin: ChildStdin, mut lines: mpsc::UnboundedReceiver<String>) {
    while let Some(line) = lines.recv().await
        && stdin.write_all(line.as_bytes()).await.is_ok()
    {}
}

/// Reads a pipe to its end. JSON-RPC messages go to `exchanges`, if that is given. All other text is logged, and its
/// latest line is kept in `last_line`.
async fn relay(pipe: impl AsyncRead + Unpin, exchanges: Option<Arc<Exchanges>>, last_line: Arc<Mutex<String>>) {
    let mut pipe = BufReader::new(pipe);
    loop {
        let mut line = Vec::new();
        let read = (&mut pipe).take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line).await;
        if matches!(read, Ok(0) | Err(_)) {
            return;
        }
        let is_cut = line.len() == MAX_FRAME_BYTES && line.starts_with(b"{");
        let line = String::from_utf8_lossy(&line);
        let mut noise = &*line;
        if let Some(exchanges) = &exchanges {
            if is_cut {
                let fault = Fault::new(format_args!("its answer is longer than {MAX_FRAME_BYTES} bytes"));
                exchanges.deliver(Incoming::Answer { id: None, outcome: Err(fault) }, None);
            }
            let messages;
            (noise, messages) = split_line(&line);
            for message in messages {
                exchanges.deliver(message, None);
            }
        }
        if !noise.trim().is_empty() {
            let noise = short(noise.trim_end(), 500);
            tracing::info!("the server printed: {noise}");
            *last_line.lock() = noise;
        }
    }
}

/// Text that was printed without a line break shares its line with the next message.
fn split_line(line: &str) -> (&str, Vec<Incoming>) {
    let mut starts = Vec::from_iter([Some(0), line.find('{')].into_iter().flatten());
    starts.dedup();
    for start in starts {
        let messages = message::parse(&line[start..]);
        if !messages.is_empty() {
            return (&line[..start], messages);
        }
    }
    (line, Vec::new())
}
