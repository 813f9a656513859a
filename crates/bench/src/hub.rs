//! A hub as child processes, which end when it is dropped.

use std::{fmt, net::TcpListener, time::Duration};

use anyhow::{Context as _, ensure};
use reach_bench::{SLOTS, with_echo};
use reach_sdk::{Agent, Client, Config, Connected, Skill};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::linux;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Store {
    Embedded,
    Cluster,
}

pub struct Hub {
    url: String,
    /// The first holds the router.
    processes: Vec<Process>,
    folder: TempDir,
}

struct Process {
    name: &'static str,
    address: String,
    command: Command,
    child: Child,
}

const SERVICES: [&str; 5] = ["router", "registry", "protocol-tracker", "scheduler", "gateway"];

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
        let ports = SERVICES.iter().map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
        let mut addresses = Vec::new();
        for port in ports {
            addresses.push(port.local_addr()?.to_string());
        }
        let gateway = &addresses[SERVICES.len() - 1];
        let mut hub = Self { url: format!("http://{gateway}"), processes: Vec::new(), folder: TempDir::new()? };
        match store {
            Store::Embedded => {
                let mut dev = hub.command("reach", with_model)?;
                dev.arg("dev").env("REACH_DATA_DIR", hub.folder.path());
                dev.env_remove("DATABASE_URL").env_remove("REDIS_URL");
                hub.processes.push(Process::start("reach", gateway, dev)?);
            }
            Store::Cluster => {
                for (name, address) in SERVICES.into_iter().zip(&addresses) {
                    let mut service = hub.command(&format!("reach-{name}"), with_model)?;
                    service
                        .env("DATABASE_URL", setting("TEST_DATABASE_URL")?)
                        .env("REDIS_URL", setting("TEST_REDIS_URL")?);
                    for (upstream, address) in ["ROUTER", "REGISTRY", "TRACKER", "SCHEDULER"].iter().zip(&addresses) {
                        service.env(format!("REACH_{upstream}_URL"), format!("http://{address}"));
                    }
                    hub.processes.push(Process::start(name, address, service)?);
                }
            }
        }
        hub.wait_until_ready().await?;
        Ok(hub)
    }

    /// Kills the router's process, and returns once a new one is ready.
    pub async fn restart_router(&mut self) -> anyhow::Result<()> {
        self.restart_first(1).await
    }

    /// The same for every process.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.restart_first(self.processes.len()).await
    }

    async fn restart_first(&mut self, count: usize) -> anyhow::Result<()> {
        for process in &mut self.processes[..count] {
            process.child.kill().await?;
        }
        for process in &mut self.processes[..count] {
            process.child = process.command.spawn()?;
        }
        self.wait_until_ready().await
    }

    fn command(&self, program: &str, with_model: bool) -> anyhow::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name(program));
        command.env("REACH_LOG", "error,audit=off").kill_on_drop(true);
        if !with_model {
            command.env("REACH_EMBEDDING_MODEL", self.folder.path());
        }
        Ok(command)
    }

    async fn wait_until_ready(&mut self) -> anyhow::Result<()> {
        let http = reqwest::Client::builder().no_proxy().build()?;
        let urls: Vec<_> = self.processes.iter().map(|process| format!("http://{}/readyz", process.address)).collect();
        for url in urls {
            while !http.get(&url).send().await.is_ok_and(|answer| answer.status().is_success()) {
                for process in &mut self.processes {
                    ensure!(process.child.try_wait()?.is_none(), "`{}` has ended", process.name);
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(())
    }

    pub fn config(&self, team: &str, name: &str) -> Config {
        let mut config = Config::new(name);
        config.url = self.url.clone();
        config.team = Some(team.to_owned());
        config.max_task_concurrency = Some(SLOTS);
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
        let agent = skills.into_iter().fold(Agent::new(self.config(team, id))?, with_echo);
        Ok(agent.connect().await?)
    }

    /// The most memory that the router's process has held.
    pub fn router_peak_megabytes(&self) -> anyhow::Result<f64> {
        linux::peak_megabytes(self.processes[0].id()?)
    }

    /// The memory that all its processes hold.
    pub fn megabytes(&self) -> anyhow::Result<f64> {
        self.processes.iter().map(|process| linux::megabytes(process.id()?)).sum()
    }

    /// The sum of each process's most.
    pub fn peak_megabytes(&self) -> anyhow::Result<f64> {
        self.processes.iter().map(|process| linux::peak_megabytes(process.id()?)).sum()
    }

    /// A count that grows by the bytes written: to PostgreSQL's log, or to the disk by the one process.
    pub async fn bytes_written(&self) -> anyhow::Result<f64> {
        if let [only] = &self.processes[..] {
            return linux::bytes_written(only.id()?);
        }
        Ok(query("SELECT pg_current_wal_lsn() - '0/0'").await?.trim().parse()?)
    }

    /// The processor time that each program has used, PostgreSQL among them.
    pub async fn cpu_seconds(&self) -> anyhow::Result<Vec<(&'static str, f64)>> {
        let mut seconds = Vec::new();
        for process in &self.processes {
            seconds.push((process.name, linux::cpu_seconds(process.id()?)?));
        }
        if self.processes.len() > 1 {
            seconds.push(("PostgreSQL", postgres_cpu_seconds().await?));
        }
        Ok(seconds)
    }

    /// How busy all of those programs are over the coming `duration`.
    pub async fn percent_of_a_core(&self, duration: Duration) -> anyhow::Result<f64> {
        let total = async || anyhow::Ok(self.cpu_seconds().await?.iter().map(|(_, seconds)| seconds).sum::<f64>());
        let before = total().await?;
        tokio::time::sleep(duration).await;
        Ok((total().await? - before) / duration.as_secs_f64() * 100.0)
    }
}

impl Process {
    fn start(name: &'static str, address: &str, mut command: Command) -> anyhow::Result<Self> {
        let child = command.env("REACH_LISTEN", address).spawn().with_context(|| format!("cannot start `{name}`"))?;
        Ok(Self { name, address: address.to_owned(), command, child })
    }

    fn id(&self) -> anyhow::Result<u32> {
        self.child.id().with_context(|| format!("`{}` has ended", self.name))
    }
}

async fn postgres_cpu_seconds() -> anyhow::Result<f64> {
    // The server's first process is told the time of those that have ended.
    let sql = "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()
        UNION SELECT CAST(split_part(pg_read_file('postmaster.pid'), chr(10), 1) AS INT)";
    let mut seconds = 0.0;
    for id in query(sql).await?.lines() {
        // A process may have ended since the query.
        seconds += linux::cpu_seconds(id.parse()?).unwrap_or(0.0);
    }
    Ok(seconds)
}

async fn query(sql: &str) -> anyhow::Result<String> {
    let output = Command::new("psql").args(["-XAtc", sql, &setting("TEST_DATABASE_URL")?]).output().await?;
    ensure!(output.status.success(), "psql failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn setting(name: &str) -> anyhow::Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set; use scripts/with-services"))
}
