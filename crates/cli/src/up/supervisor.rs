//! The agents that `reach up` has started: those in this process, and its children.

use std::{process::ExitStatus, time::Duration};

use anyhow::bail;
use parking_lot::Mutex;
use reach_auth::{Grant, Keys, Role};
use reach_sdk::{Agent, Config, Error};
use tokio::{process::Command, sync::watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    process::Program,
    terminal::{Output, plain},
};

/// How long the team gets to join, before a graph is run without it.
pub const JOIN_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a child gets after SIGTERM: an SDK's default drain, and a little for its clean-up.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(40);
/// How long a child's own children get after it has exited.
const GRACE: Duration = Duration::from_secs(5);
/// How long the tokens of a team's own agents last: a year.
const TOKEN_LIFETIME: Duration = Duration::from_secs(365 * 86_400);

/// Holds a child's exit status, once it has exited by itself.
pub type ExitWatch = watch::Receiver<Option<ExitStatus>>;

/// A child process that the supervisor has started.
pub struct ChildHandle {
    pub exit: ExitWatch,
    /// Cancelling this stops the child before the rest of the team.
    pub stop: CancellationToken,
}

/// One of the team file's commands.
struct TeamCommand {
    command_line: String,
    exit: ExitWatch,
}

pub struct Supervisor {
    /// The ids that the team file's commands will take are unknown. So on a hub with tokens, the token in these
    /// settings is valid for any name.
    pub config: Config,
    keys: Option<Keys>,
    output: Output,
    team_commands: Mutex<Vec<TeamCommand>>,
    stopping: CancellationToken,
    killing: CancellationToken,
    tasks: TaskTracker,
}

impl Supervisor {
    pub fn new(mut config: Config, keys: Option<Keys>, output: Output) -> Self {
        if let Some(keys) = &keys {
            config.token = Some(token(keys, &config, None));
        }
        Self {
            config,
            keys,
            output,
            team_commands: Mutex::default(),
            stopping: CancellationToken::new(),
            killing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// The settings of an agent whose id is known. Its token is for that name alone, so it cannot approve as another.
    pub fn config_for(&self, agent_id: &str) -> Config {
        let mut config = self.config.clone();
        if let Some(keys) = &self.keys {
            config.token = Some(token(keys, &config, Some(agent_id)));
        }
        config
    }

    /// Serves an agent in this process. Returns once it has joined.
    pub async fn serve(&self, agent: Agent) -> Result<(), Error> {
        let serving = agent.connect().await?.serve_until(self.stopping.clone().cancelled_owned());
        self.tasks.spawn(self.killing.clone().run_until_cancelled_owned(async {
            if let Err(error) = serving.await {
                tracing::warn!("{}", plain(&error.message));
            }
        }));
        Ok(())
    }

    /// Starts one of the team file's commands.
    pub fn start_command(&self, program: &Program) -> anyhow::Result<()> {
        let child = self.start(program, program.command(&self.config))?;
        let command = TeamCommand { command_line: command_line(program), exit: child.exit };
        self.team_commands.lock().push(command);
        Ok(())
    }

    /// Starts a program that is to join under this id and role.
    pub fn start_teammate(&self, program: &Program, agent_id: &str, role: &str) -> anyhow::Result<ChildHandle> {
        let mut command = program.command(&self.config_for(agent_id));
        command.env("REACH_AGENT_ID", agent_id).env("REACH_ROLE", role);
        self.start(program, command)
    }

    fn start(&self, program: &Program, mut command: Command) -> anyhow::Result<ChildHandle> {
        if self.output == Output::Json {
            // Standard output is kept for one JSON value, so children print to standard error.
            command.stdout(std::io::stderr());
        }
        let (mut child, group) = program.start(&mut command)?;
        let command_line = command_line(program);
        let (exit_sender, exit) = watch::channel(None);
        let stop = self.stopping.child_token();
        let stopping = stop.clone();
        let supervise = async move {
            if let Some(Ok(status)) = stopping.run_until_cancelled(child.wait()).await {
                if !status.success() {
                    tracing::warn!("`{command_line}` has ended with {status}");
                }
                exit_sender.send_replace(Some(status));
            } else {
                group.terminate_leader();
                let _ = tokio::time::timeout(DRAIN_TIMEOUT, child.wait()).await;
            }
            group.stop(&mut child, GRACE).await;
        };
        // `kill` drops this future, and with it the group, which kills the group's processes.
        self.tasks.spawn(self.killing.clone().run_until_cancelled_owned(supervise));
        Ok(ChildHandle { exit, stop })
    }

    /// How many of the team file's commands have exited with success. One that has failed is an error.
    pub fn finished_commands(&self) -> anyhow::Result<usize> {
        let commands = self.team_commands.lock();
        let mut finished = 0;
        for TeamCommand { command_line, exit } in commands.iter() {
            let Some(status) = *exit.borrow() else { continue };
            if !status.success() {
                bail!("the team cannot start: `{command_line}` ended with {status}");
            }
            finished += 1;
        }
        Ok(finished)
    }

    /// Has every agent finish its calls, clean up and leave.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Ends every agent at once.
    pub async fn kill(&self) {
        self.killing.cancel();
        self.shut_down().await;
    }
}

fn command_line(program: &Program) -> String {
    plain(&program.words.join(" "))
}

/// Signs an agent's token for one name, or for any name if `name` is `None`.
fn token(keys: &Keys, config: &Config, name: Option<&str>) -> String {
    let grant = Grant {
        name: name.unwrap_or_default().to_owned(),
        prefix: name.is_none(),
        is_service_account: false,
        team: config.team.clone().unwrap_or_else(|| "default".into()),
        role: Role::Agent,
        groups: Vec::new(),
    };
    keys.token(&grant, TOKEN_LIFETIME)
}
