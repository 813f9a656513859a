//! A program from its arguments to its exit code.

use std::{io::IsTerminal, path::PathBuf, process::ExitCode, time::Duration};

use reach_clients::{Authority, Channel, Credentials, RegistryUrl, follow_revocations};
use reach_telemetry::{LogFormat, spans};

use crate::{Listen, Service, Tasks, Tls, termination};

/// With the C library's allocator, which this replaces for SQLite too, a busy hub spends a fifth of its time there.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The filter of a server's logs, unless `REACH_LOG` gives one.
pub const SERVER_LOGS: &str = "info,sqlx=error,opentelemetry=warn";

/// Where a service of a cluster listens, how it logs, and how it stops.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Serving {
    #[command(flatten)]
    listen: Listen,
    /// After SIGTERM, how long it says that it is not ready and still takes requests
    #[arg(long, env = "REACH_STOP_DELAY_MS", default_value_t = 750)]
    stop_delay_ms: u64,
    /// After that, how long the requests in flight have to end
    #[arg(long, env = "REACH_DRAIN_MS", default_value_t = 26_000)]
    drain_ms: u64,
    /// How log lines are written [default: text on a terminal, and else json]
    #[arg(long, env = "REACH_LOG_FORMAT", ignore_case = true)]
    log_format: Option<LogFormat>,
    #[command(flatten)]
    tls: Tls,
    /// The authority that signs the other services' certificates, as PEM, for their URLs with https
    #[arg(long, env = "REACH_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

/// What a service is given to start with.
pub struct Host<'a> {
    /// The owner of its tasks.
    pub tasks: &'a Tasks,
    /// What it checks tokens with, and calls other services with.
    pub credentials: Credentials,
    /// Where it listens.
    pub url: String,
}

impl Host<'_> {
    /// A channel to the registry, over which this process also learns which tokens are revoked.
    pub fn join_registry(&self, url: &RegistryUrl) -> anyhow::Result<Channel> {
        let registry = url.connect(&self.credentials)?;
        if let Some(keys) = self.credentials.keys.clone() {
            self.tasks.spawn("revocations", follow_revocations(registry.clone(), keys));
        }
        Ok(registry)
    }
}

/// Reads the program's settings, or exits. An error names the variable of each flag that it is about.
pub fn settings<A: clap::Parser>() -> A {
    A::try_parse().unwrap_or_else(|error| {
        let _ = error.print();
        let command = A::command();
        let message = error.to_string();
        let words: Vec<_> = message.split("Usage:").take(1).flat_map(|fault| fault.split([' ', '\'', '\n'])).collect();
        let variables =
            command.get_arguments().filter_map(|arg| Some((format!("--{}", arg.get_long()?), arg.get_env()?)));
        for (flag, variable) in variables.filter(|(flag, _)| error.use_stderr() && words.contains(&flag.as_str())) {
            eprintln!("{flag} is also the variable {}.", variable.display());
        }
        std::process::exit(error.exit_code())
    })
}

/// The whole of the binary `name`: serves what `start` makes until a signal comes or a task fails.
pub fn run(
    name: &'static str,
    serving: &Serving,
    default_port: u16,
    start: impl FnOnce(Host<'_>) -> anyhow::Result<Service>,
) -> ExitCode {
    let format = if std::io::stderr().is_terminal() { LogFormat::Text } else { LogFormat::Json };
    reach_telemetry::log_to_stderr(SERVER_LOGS, serving.log_format.unwrap_or(format));
    let tasks = Tasks::default();
    let served = async {
        tasks.stop_on(termination()?, Duration::from_millis(serving.stop_delay_ms));
        spans::start(name);
        let listener = serving.listen.bind(default_port, &serving.tls).await?;
        let authority = serving.tls_ca.clone().map(Authority::open).transpose()?;
        let credentials = Credentials { keys: listener.keys.clone(), authority, certificate_name: None };
        let service = start(Host { tasks: &tasks, credentials, url: listener.url() })?;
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

/// Runs a program's main task, and sends its last spans. Its end does not wait for work on other threads, such as the
/// loading of a model.
pub fn block_on<T>(main: impl Future<Output = T>) -> T {
    // It fails only if a provider is installed already.
    let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
    // Each thread builds up a heap of its own, of about 2 MiB, and a burst would otherwise start 512 of them. These are
    // enough for SQLite's batchers and readers, and for heavy work and the model on every core.
    let blocking_threads = 12 + 2 * std::thread::available_parallelism().map_or(1, usize::from);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(blocking_threads).build();
    let runtime = runtime.expect("the system lets a process have threads");
    let output = runtime.block_on(main);
    spans::finish();
    runtime.shutdown_background();
    output
}
