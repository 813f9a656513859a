//! A hub as child processes, which end when it is dropped.

use std::{fmt, net::TcpListener, time::Duration};

use anyhow::{Context as _, ensure};
use reach_sdk::{Agent, Client, Config, Connected, Context, Skill};
use serde_json::value::RawValue;
use tempfile::TempDir;
use tokio::process::{Child, Command};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Store {
    Embedded,
    Cluster,
}

pub struct Hub {
    url: String,
    /// The first holds the router.
    processes: Vec<Child>,
    folder: TempDir,
}

impl fmt::Display for Store {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Embedded => "embedded: `reach dev` on SQLite",
            Self::Cluster => "cluster: five processes on PostgreSQL and Redis",
        })
    }
}

impl Hub {
    pub async fn start(store: Store) -> anyhow::Result<Self> {
        let ports = (0..5).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
        let addresses =
            ports.into_iter().map(|port| Ok(port.local_addr()?.to_string())).collect::<anyhow::Result<Vec<_>>>()?;
        let mut hub = Self { url: format!("http://{}", addresses[4]), processes: Vec::new(), folder: TempDir::new()? };
        let command = |name: &str, address: &str| {
            let mut command = Command::new(std::env::current_exe()?.with_file_name(name));
            command.env("REACH_LISTEN", address).env("REACH_LOG", "error").kill_on_drop(true);
            anyhow::Ok(command)
        };
        let setting =
            |name: &str| std::env::var(name).with_context(|| format!("{name} is not set; use scripts/with-services"));
        let checked = match store {
            Store::Embedded => {
                let mut dev = command("reach", &addresses[4])?;
                dev.arg("dev")
                    .env("REACH_DATA_DIR", hub.folder.path())
                    .env_remove("DATABASE_URL")
                    .env_remove("REDIS_URL");
                hub.processes.push(dev.spawn().context("cannot start `reach`")?);
                &addresses[4..]
            }
            Store::Cluster => {
                let urls = ["ROUTER", "REGISTRY", "TRACKER", "SCHEDULER"].iter().zip(&addresses);
                let urls = urls.map(|(name, address)| (format!("REACH_{name}_URL"), format!("http://{address}")));
                for (name, address) in
                    ["router", "registry", "protocol-tracker", "scheduler", "gateway"].iter().zip(&addresses)
                {
                    let mut service = command(&format!("reach-{name}"), address)?;
                    service
                        .env("DATABASE_URL", setting("TEST_DATABASE_URL")?)
                        .env("REDIS_URL", setting("TEST_REDIS_URL")?);
                    hub.processes.push(
                        service.envs(urls.clone()).spawn().with_context(|| format!("cannot start `reach-{name}`"))?,
                    );
                }
                &addresses[..]
            }
        };
        let http = reqwest::Client::builder().no_proxy().build()?;
        for address in checked {
            while !http
                .get(format!("http://{address}/readyz"))
                .send()
                .await
                .is_ok_and(|answer| answer.status().is_success())
            {
                ensure!(
                    hub.processes.iter_mut().all(|process| matches!(process.try_wait(), Ok(None))),
                    "the hub has ended"
                );
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(hub)
    }

    fn config(&self, team: &str, name: &str) -> Config {
        let mut config = Config::new(name);
        (config.url, config.team, config.max_task_concurrency) = (self.url.clone(), Some(team.to_owned()), Some(1024));
        config
    }

    pub fn client(&self, team: &str, name: &str) -> anyhow::Result<Client> {
        Ok(Client::new(self.config(team, name))?)
    }

    /// An agent whose skills give back their payload.
    pub async fn worker(&self, team: &str, skills: impl IntoIterator<Item = Skill>) -> anyhow::Result<Connected> {
        let echo = |payload: Box<RawValue>, _: Context| async { Ok(payload) };
        let agent =
            skills.into_iter().fold(Agent::new(self.config(team, "worker"))?, |agent, skill| agent.skill(skill, echo));
        Ok(agent.connect().await?)
    }

    /// The most memory that the router's process has held, as Linux reports it.
    pub fn router_peak_megabytes(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.processes[0].id()?)).ok()?;
        let kibibytes: f64 =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim_end_matches("kB").trim().parse().ok()?;
        Some(kibibytes * 1024.0 / 1e6)
    }
}
