//! Child processes. Each leads a process group, so that it can be stopped with whatever it has started.

use std::{
    collections::HashSet,
    path::PathBuf,
    process::Stdio,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Context;
use reach_sdk::Config;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

/// The variables that hold a hub's keys, which no child gets.
pub const SIGNING_KEYS: [&str; 2] = ["REACH_AUTH_SECRET", "REACH_AUTH_SECOND_SECRET"];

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
        let mut command = Command::new(if name.contains('/') { self.folder.join(name) } else { name.into() });
        command.args(&self.words[1..]).current_dir(&self.folder).stdin(Stdio::null()).process_group(0);
        command.env("REACH_URL", &config.url).env_remove("REACH_AGENT_ID").env_remove("REACH_ROLE");
        for key in SIGNING_KEYS {
            command.env_remove(key);
        }
        command.envs(config.token.iter().map(|token| ("REACH_TOKEN", token)));
        command.envs(config.team.iter().map(|team| ("REACH_TEAM", team)));
        command
    }

    pub fn start(&self, command: &mut Command) -> anyhow::Result<(Child, Group)> {
        let mut leaders = leaders();
        let child = command.spawn().with_context(|| format!("cannot start `{}`", self.name()))?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        leaders.extend(leader);
        Ok((child, Group(leader)))
    }

    pub fn name(&self) -> &str {
        &self.words[0]
    }
}

/// A child and its descendants. Dropping it kills them.
pub struct Group(Option<Pid>);

impl Group {
    /// Sends SIGTERM to the child alone.
    pub fn terminate_leader(&self) {
        self.0.map(|leader| kill_process(leader, Signal::TERM));
    }

    /// Sends SIGTERM to all, and kills what is left after `grace`.
    pub async fn stop(self, child: &mut Child, grace: Duration) {
        let Some(leader) = self.0 else { return };
        let _ = kill_process_group(leader, Signal::TERM);
        let ending = async {
            let _ = child.wait().await;
            while test_kill_process_group(leader).is_ok() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        if tokio::time::timeout(grace, ending).await.is_ok() {
            self.release();
        }
    }

    /// Leaves the group alone from now on. Its id may be given to another once it is empty.
    pub fn release(mut self) {
        self.0.take().map(|leader| leaders().remove(&leader));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|leader| (kill_process_group(leader, Signal::KILL), leaders().remove(&leader)));
    }
}

/// Kills every group, and lets no other start. A process that ends does not wait for its tasks to drop theirs.
pub fn kill_all() {
    let leaders = leaders();
    leaders.iter().for_each(|leader| _ = kill_process_group(*leader, Signal::KILL));
    std::mem::forget(leaders);
}

fn leaders() -> MutexGuard<'static, HashSet<Pid>> {
    static LEADERS: LazyLock<Mutex<HashSet<Pid>>> = LazyLock::new(Mutex::default);
    LEADERS.lock().unwrap_or_else(PoisonError::into_inner)
}
