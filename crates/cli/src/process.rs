//! Child processes. Each leads a process group, so that it can be stopped with whatever it has started.

pub mod watchdog;

use std::{path::PathBuf, process::Stdio, time::Duration};

use anyhow::Context;
use reach_sdk::Config;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

/// The variables that hold a hub's keys, which no child gets.
pub const HUB_SECRETS: [&str; 3] = ["REACH_AUTH_SECRET", "REACH_AUTH_SECOND_SECRET", "REACH_OIDC_CLIENT_SECRET"];

/// The variable by which a skill's command ties the requests that it makes to its attempt.
pub const PARENT_CONTEXT: &str = "REACH_PARENT_CONTEXT";

/// A program and its arguments, from a file in `folder`.
#[derive(Clone)]
pub struct Program {
    pub words: Vec<String>,
    pub folder: PathBuf,
}

impl Program {
    /// The command, with no shell and no input, for a program that may use the hub of `config`.
    pub fn command(&self, config: &Config) -> Command {
        let name = self.name();
        // A bare name is looked up in PATH. A path is relative to the file that names it.
        let executable = if name.contains('/') { self.folder.join(name) } else { PathBuf::from(name) };
        let mut command = Command::new(executable);
        command.args(&self.words[1..]).current_dir(&self.folder).stdin(Stdio::null()).process_group(0);
        command.env("REACH_URL", &config.url);
        // The child must not pass for this process, or for the attempt that started this process.
        command.env_remove("REACH_AGENT_ID").env_remove("REACH_ROLE").env_remove(PARENT_CONTEXT);
        for key in HUB_SECRETS {
            command.env_remove(key);
        }
        match (&config.token, &config.token_file) {
            (Some(token), _) => command.env("REACH_TOKEN", token).env_remove("REACH_TOKEN_FILE"),
            // The child has another working folder.
            (None, Some(file)) => command.env("REACH_TOKEN_FILE", std::path::absolute(file).unwrap_or(file.clone())),
            (None, None) => &mut command,
        };
        if let Some(team) = &config.team {
            command.env("REACH_TEAM", team);
        }
        command
    }

    /// Starts the command, and tells the watchdog of its group.
    pub fn start(&self, command: &mut Command) -> anyhow::Result<(Child, Group)> {
        // The lock is taken before the spawn, so that `kill_all` cannot miss a child that is just starting.
        let mut groups = watchdog::groups();
        let child = command.spawn().with_context(|| format!("cannot start `{}`", self.name()))?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let Some(leader) = leader {
            groups.add(leader);
        }
        Ok((child, Group { leader }))
    }

    pub fn name(&self) -> &str {
        &self.words[0]
    }
}

/// A child and its descendants. Dropping it kills them.
pub struct Group {
    /// This is `None` once the group is released.
    leader: Option<Pid>,
}

impl Group {
    /// Sends SIGTERM to the child alone.
    pub fn terminate_leader(&self) {
        if let Some(leader) = self.leader {
            let _ = kill_process(leader, Signal::TERM);
        }
    }

    /// Sends SIGTERM to the whole group, and kills what is left after `grace`.
    pub async fn stop(self, child: &mut Child, grace: Duration) {
        let Some(leader) = self.leader else { return };
        let _ = kill_process_group(leader, Signal::TERM);
        let all_exited = async {
            let _ = child.wait().await;
            while test_kill_process_group(leader).is_ok() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        if tokio::time::timeout(grace, all_exited).await.is_ok() {
            self.release();
        }
    }

    /// Leaves the group alone from now on. Its id may be given to another once it is empty.
    pub fn release(mut self) {
        if let Some(leader) = self.leader.take() {
            watchdog::groups().remove(leader);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            let _ = kill_process_group(leader, Signal::KILL);
            watchdog::groups().remove(leader);
        }
    }
}
