//! The whole hub in one process: the five libraries, wired together by the same gRPC clients as in a cluster.

use std::{
    fs::{DirBuilder, File, TryLockError},
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use reach_host::{Backing, Limits, Listen, Readiness, Tasks, Tls};
use reach_router::Role;
use reach_sql::Database;
use tokio::task::JoinHandle;

use crate::error::CliResult;

#[derive(clap::Args)]
#[group(id = "hub")]
pub struct Settings {
    #[command(flatten)]
    listen: Listen,
    /// Where the hub keeps its databases
    #[arg(long, env = "REACH_DATA_DIR", value_name = "DIR", default_value = ".reach")]
    data_dir: PathBuf,
    /// PostgreSQL to use in place of the data folder, as postgres://USER:PASSWORD@HOST/NAME
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// Redis to use in place of the bus within the process, as redis://HOST:PORT
    #[arg(long, env = "REDIS_URL", hide_env_values = true, value_name = "URL")]
    redis_url: Option<String>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    registry: reach_registry::Settings,
    #[command(flatten)]
    tracker: reach_protocol_tracker::Settings,
    #[command(flatten)]
    router: reach_router::Settings,
    #[command(flatten)]
    scheduler: reach_scheduler::Settings,
}

/// A hub that serves until its tasks are stopped.
pub struct Hub {
    /// Where programs on this machine find it.
    pub url: String,
    pub keys: Option<reach_auth::Keys>,
    pub readiness: Readiness,
    pub serving: JoinHandle<anyhow::Result<()>>,
}

/// How long a stopping hub waits for the requests in flight. With no other replica, none of them waits for long.
const DRAIN: Duration = Duration::from_secs(3);

/// `reach dev`.
pub async fn serve(settings: Settings, tls: &Tls) -> CliResult {
    let tasks = Tasks::default();
    tasks.stop_on(reach_host::termination()?, Duration::ZERO);
    Ok(start(settings, tls, &tasks).await?.serving.await.context("the hub failed")??)
}

pub async fn start(settings: Settings, tls: &Tls, tasks: &Tasks) -> anyhow::Result<Hub> {
    let Settings { listen, data_dir, database_url, redis_url, limits, .. } = settings;
    let listener = listen.bind(8080, tls).await?;
    let keys = listener.keys.clone();
    let (database, lock) = match database_url.filter(|url| !url.is_empty()) {
        Some(url) => (url.parse()?, None),
        None => (Database::Sqlite(data_dir.clone()), Some(lock(&data_dir)?)),
    };
    let backing = Backing::new(database, redis_url.as_deref().filter(|url| !url.is_empty()), tasks)?;
    let registry = reach_registry::start(settings.registry, keys.clone(), &backing)?.into_channel(tasks, keys.as_ref());
    let tracker = reach_protocol_tracker::start(settings.tracker, limits, &backing, registry.clone())
        .into_channel(tasks, keys.as_ref());
    let router =
        reach_router::start(settings.router, limits, Role::Embedded, &backing, registry.clone(), tracker.clone())?;
    let router = router.into_channel(tasks, keys.as_ref());
    let upstreams =
        reach_scheduler::Upstreams { registry: registry.clone(), tracker: tracker.clone(), router: router.clone() };
    let scheduler =
        reach_scheduler::start(&settings.scheduler, limits, &backing, upstreams).into_channel(tasks, keys.as_ref());
    let upstreams = reach_gateway::Upstreams { registry, tracker, router, scheduler };
    let gateway = reach_gateway::start(upstreams, keys.clone(), tasks);

    let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, listener.address.port()));
    let url = format!("http://{}", if listener.address.ip().is_unspecified() { loopback } else { listener.address });
    let readiness = gateway.readiness();
    let tasks = tasks.clone();
    let serving = tokio::spawn(async move {
        let _lock = lock;
        listener.serve(gateway.named("reach"), DRAIN, &tasks).await
    });
    Ok(Hub { url, keys, readiness, serving })
}

/// Takes a data folder for as long as the file is open. The kernel frees it however the process ends.
fn lock(folder: &Path) -> anyhow::Result<File> {
    let cannot = || format!("cannot use {} as the data folder; choose another with --data-dir", folder.display());
    DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(cannot)?;
    let file = File::create(folder.join("lock")).with_context(cannot)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(cause)) => Err(cause).with_context(cannot),
        Err(TryLockError::WouldBlock) => {
            bail!(
                "{} is in use by another hub; stop that one, or choose another folder with --data-dir",
                folder.display()
            )
        }
    }
}
