//! Serves gRPC and HTTP on one port.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, ensure};
use axum::{
    extract::{Request, State},
    http::uri::Scheme,
    middleware::{Next, from_fn, from_fn_with_state},
    response::Response,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{conn::auto, graceful::GracefulShutdown},
    service::TowerToHyperService,
};
use reach_auth::{Doorkeeper, Keys, OidcSettings, Secrets};
use reach_clients::WINDOW_BYTES;
use reach_proto::Error;
use tokio::{net::TcpListener, time::timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tonic::Status;
use tower::Layer;

use crate::{Service, Tasks, Tls, error_response, guard::guarded, long_errors::LongErrors, observer::observe};

/// How long a client has to set TLS up.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a server listens, and who may reach it.
#[derive(Clone, clap::Args)]
pub struct Listen {
    /// The address to listen on, as HOST:PORT. Port 0 takes a free one [default: 127.0.0.1 and this program's own port]
    #[arg(long, env = "REACH_LISTEN", value_name = "ADDR")]
    pub listen: Option<String>,
    /// Listen beyond loopback without tokens, although anyone who can connect may then act under any name
    #[arg(long, env = "REACH_INSECURE", value_parser = clap::builder::BoolishValueParser::new())]
    pub insecure: bool,
    /// Host names by which this server is reached, besides localhost, with commas
    #[arg(long, env = "REACH_ALLOWED_HOSTS", value_delimiter = ',', value_name = "NAMES")]
    pub allowed_hosts: Vec<String>,
    #[command(flatten)]
    secrets: Secrets,
    #[command(flatten)]
    oidc: OidcSettings,
}

impl Listen {
    /// Opens the port.
    pub async fn bind(&self, default_port: u16, tls: &Tls) -> anyhow::Result<Listener> {
        let keys = self.secrets.keys(Some(&self.oidc))?;
        let tls = tls.acceptor()?;
        let open = self.insecure || keys.is_some();
        let asked = self.listen.clone().unwrap_or_else(|| format!("127.0.0.1:{default_port}"));
        let cannot = || format!("cannot listen on {asked}; choose another address with --listen or REACH_LISTEN");
        let addresses: Vec<_> = tokio::net::lookup_host(&asked).await.with_context(cannot)?.collect();
        ensure!(
            open || addresses.iter().all(|address| address.ip().is_loopback()),
            "{asked} is not a loopback address, and callers are not checked; set REACH_AUTH_SECRET, or else REACH_INSECURE=1"
        );
        let socket = TcpListener::bind(addresses.as_slice()).await.with_context(cannot)?;
        let doorkeeper = Doorkeeper { hosts: self.allowed_hosts.clone(), open };
        Ok(Listener { address: socket.local_addr()?, keys, socket, doorkeeper, tls })
    }
}

/// An open port.
pub struct Listener {
    /// Where it is.
    pub address: SocketAddr,
    /// What it checks tokens with, if it does.
    pub keys: Option<Keys>,
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    doorkeeper: Doorkeeper,
}

impl Listener {
    /// Its address, with `http` or `https` before it.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme(), self.address)
    }

    fn scheme(&self) -> Scheme {
        if self.tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP }
    }

    /// Serves until `tasks` are asked to stop, gives the requests in flight `drain` to end, and closes the tasks.
    /// Each request has the [`SocketAddr`] of its source and its [`Scheme`] as extensions.
    pub async fn serve(self, service: Service, drain: Duration, tasks: &Tasks) -> anyhow::Result<()> {
        let scheme = self.scheme();
        tracing::info!("{} is listening on {}", service.name, self.url());
        let app = guarded(service.into_router(tasks, self.keys.as_ref())?, self.keys.as_ref());
        let app = app.layer(from_fn_with_state(self.doorkeeper, admit)).layer(from_fn(observe));
        let mut builder = auto::Builder::new(TokioExecutor::new());
        (builder.http2())
            .timer(TokioTimer::new())
            .keep_alive_interval(Duration::from_secs(20))
            // A gateway carries every agent's stream on one connection.
            .max_concurrent_streams(1_000_000)
            .max_pending_accept_reset_streams(100_000)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(64 * WINDOW_BYTES);
        let connections = GracefulShutdown::new();
        let mut stopping = std::pin::pin!(tasks.stopping());
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                () = &mut stopping => break,
            };
            match accepted.and_then(|(stream, source)| stream.set_nodelay(true).map(|()| (stream, source))) {
                Ok((stream, source)) => {
                    let app = TowerToHyperService::new(
                        (axum::Extension(source), axum::Extension(scheme.clone())).layer(app.clone()),
                    );
                    let builder = builder.clone();
                    let watcher = connections.watcher();
                    let tls = self.tls.clone();
                    tokio::spawn(async move {
                        let stream = match tls {
                            Some(tls) => Either::Left(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.ok()?.ok()?),
                            None => Either::Right(stream),
                        };
                        watcher.watch(builder.serve_connection_with_upgrades(TokioIo::new(stream), app)).await.ok()
                    });
                }
                Err(error) => {
                    // Most often the process is out of file descriptors, which takes a moment to change.
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.socket);
        let _ = timeout(drain, connections.shutdown()).await;
        tasks.close().await
    }
}

/// Admits a request, and sees that the client can read the status that it gets.
async fn admit(State(doorkeeper): State<Doorkeeper>, request: Request, next: Next) -> Response {
    if let Err(error) = doorkeeper.admit(&request) {
        return error_response(request.headers(), error);
    }
    let long_errors = LongErrors::wanted_by(request.headers());
    let response = next.run(request).await;
    // The library's own refusal of a message has no code of Reach's, and names no limit.
    if Status::from_header_map(response.headers())
        .is_some_and(|status| status.code() == tonic::Code::OutOfRange && status.details().is_empty())
    {
        return Status::from(Error::request_too_large("the request")).into_http();
    }
    long_errors.fit(response)
}
