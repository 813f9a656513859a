//! What every Reach process needs: a listener, health and reflection, channels to other services, background tasks
//! and logs. A service gives this crate a [`Service`], and is then served on a port or wired in-process alike.

mod approvals;
mod backing;
mod balancer;
mod channel;
mod limits;
mod members;
mod server;
mod service;
mod stream;
mod tasks;

use std::{io::IsTerminal, net::SocketAddr, process::ExitCode, time::Duration};

pub use approvals::Approvals;
pub use backing::{Backing, BackingUrls};
pub use channel::{Channel, RegistryUrl, RouterUrl, SchedulerUrl, TrackerUrl, Urls};
pub use limits::Limits;
pub use members::Members;
pub use server::{Listen, Listener, Serving, error_body, error_response, is_grpc};
pub use service::{Readiness, Service};
pub use stream::{Answers, KEEPALIVE, kept_alive, stopping_error};
pub use tasks::{Tasks, termination};
use tracing_subscriber::EnvFilter;

/// With the C library's allocator, which this replaces for SQLite too, a busy hub spends a fifth of its time there.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Sends logs to standard error, filtered by `REACH_LOG`, or else by `default`.
pub fn log_to_stderr(default: &str) {
    let filter = EnvFilter::try_from_env("REACH_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let terminal = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(terminal)
        // Reporting that standard error is closed, on standard error, would panic.
        .log_internal_errors(false)
        .with_writer(std::io::stderr)
        .init();
}

/// The whole of a service's binary: serves what `start` makes until a signal comes or a task fails.
pub fn run(
    serving: &Serving,
    default_port: u16,
    start: impl FnOnce(&Tasks, SocketAddr) -> anyhow::Result<Service>,
) -> ExitCode {
    log_to_stderr("info,sqlx=error");
    let tasks = Tasks::default();
    let served = async {
        tasks.stop_on(termination()?, Duration::from_millis(serving.stop_delay_ms));
        let listener = serving.listen.bind(default_port).await?;
        let service = start(&tasks, listener.address)?;
        listener.serve(service, Duration::from_millis(serving.drain_ms), &tasks).await
    };
    block_on(served).map_or_else(
        |error| {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Runs a program's main task. Its end does not wait for work on other threads, such as the loading of a model.
pub fn block_on<T>(main: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Runtime::new().expect("the system lets a process have threads");
    let output = runtime.block_on(main);
    runtime.shutdown_background();
    output
}
