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
    /// With no model, the router's memory is that of its calls alone.
    pub async fn start(store: Store, with_model: bool) -> anyhow::Result<Self> {
        let ports = (0..5).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
        let addresses =
            ports.into_iter().map(|port| Ok(port.local_addr()?.to_string())).collect::<anyhow::Result<Vec<_>>>()?;
        let mut hub = Self { url: format!("http://{}", addresses[4]), processes: Vec::new(), folder: TempDir::new()? };
        let no_model = (!with_model).then(|| hub.folder.path().to_owned());
        let command = |name: &str, address: &str| {
            let mut command = Command::new(std::env::current_exe()?.with_file_name(name));
            command.env("REACH_LISTEN", address).env("REACH_LOG", "error").kill_on_drop(true);
            command.envs(no_model.iter().map(|folder| ("REACH_EMBEDDING_MODEL", folder)));
            anyhow::Ok(command)
        };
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
        self.agent(team, "worker", skills).await
    }

    pub async fn agent(
        &self,
        team: &str,
        id: &str,
        skills: impl IntoIterator<Item = Skill>,
    ) -> anyhow::Result<Connected> {
        let echo = |payload: Box<RawValue>, _: Context| async { Ok(payload) };
        let agent =
            skills.into_iter().fold(Agent::new(self.config(team, id))?, |agent, skill| agent.skill(skill, echo));
        Ok(agent.connect().await?)
    }

    /// The most memory that the router's process has held.
    pub fn router_peak_megabytes(&self) -> anyhow::Result<f64> {
        megabytes(&self.processes[0], "VmHWM:")
    }

    /// The memory that all its processes hold.
    pub fn megabytes(&self) -> anyhow::Result<f64> {
        self.processes.iter().map(|process| megabytes(process, "VmRSS:")).sum()
    }

    /// The sum of each process's most.
    pub fn peak_megabytes(&self) -> anyhow::Result<f64> {
        self.processes.iter().map(|process| megabytes(process, "VmHWM:")).sum()
    }

    /// A count that grows by the bytes written: to PostgreSQL's log, or to the disk by the one process.
    pub async fn bytes_written(&self) -> anyhow::Result<f64> {
        if let [only] = &self.processes[..] {
            return linux_figure(only, "io", "write_bytes:");
        }
        let mut psql = Command::new("psql");
        psql.args(["-XAtc", "SELECT pg_current_wal_lsn() - '0/0'", &setting("TEST_DATABASE_URL")?]);
        Ok(String::from_utf8(psql.output().await?.stdout)?.trim().parse()?)
    }
}

fn setting(name: &str) -> anyhow::Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set; use scripts/with-services"))
}

fn megabytes(process: &Child, name: &str) -> anyhow::Result<f64> {
    Ok(linux_figure(process, "status", name)? * 1024.0 / 1e6)
}

fn linux_figure(process: &Child, file: &str, name: &str) -> anyhow::Result<f64> {
    let text = std::fs::read_to_string(format!("/proc/{}/{file}", process.id().context("the hub has ended")?))?;
    let figure = text.lines().find_map(|line| line.strip_prefix(name)).with_context(|| format!("no {name}"))?;
    Ok(figure.trim_end_matches("kB").trim().parse()?)
}
