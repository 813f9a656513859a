//! Spreads requests over every address of a service's names, and follows them as they change.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use http::{Request, Response, Uri};
use reach_proto::MAX_HEADER_BYTES;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Status,
    body::Body,
    transport::{Channel, Endpoint},
};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tower::ServiceExt;

use crate::Credentials;

/// HTTP/2's flow-control window for one stream. The default of 64 KiB would stall every large payload.
pub const WINDOW_BYTES: u32 = 2 << 20;
/// How often names are looked up.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(2);
/// How often each of several replicas is asked whether it serves, and how long it has to say so.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Balancer {
    /// Absent until the names have been looked up once.
    replicas: watch::Receiver<Option<Vec<Arc<Replica>>>>,
    turn: AtomicUsize,
    _following: AbortOnDropHandle<()>,
}

struct Replica {
    channel: Channel,
    serving: AtomicBool,
}

impl Balancer {
    pub fn new(urls: Vec<Uri>, credentials: Credentials) -> Self {
        let (sender, replicas) = watch::channel(None);
        let following = AbortOnDropHandle::new(tokio::spawn(follow(urls, credentials, sender)));
        Self { replicas, turn: AtomicUsize::new(std::process::id() as usize), _following: following }
    }

    pub async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, Status> {
        let replica = self.pick().await.ok_or_else(|| Status::unavailable("its name has no address"))?;
        replica.channel.clone().oneshot(request).await.map_err(|error| {
            replica.serving.store(false, Ordering::Relaxed);
            Status::from_error(error.into())
        })
    }

    /// Those that serve take turns. If none does, all do.
    async fn pick(&self) -> Option<Arc<Replica>> {
        let mut replicas = self.replicas.clone();
        let replicas = replicas.wait_for(Option::is_some).await.ok()?;
        let all = replicas.as_deref()?;
        let serving = || all.iter().filter(|replica| replica.serving.load(Ordering::Relaxed));
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        let chosen = turn.checked_rem(serving().count()).and_then(|place| serving().nth(place));
        chosen.or_else(|| all.get(turn.checked_rem(all.len())?)).cloned()
    }
}

/// Looks the names up again and again, and publishes the replicas whenever they have changed.
async fn follow(urls: Vec<Uri>, credentials: Credentials, sender: watch::Sender<Option<Vec<Arc<Replica>>>>) {
    let mut addresses_of_urls = vec![Vec::new(); urls.len()];
    let mut known = HashMap::<SocketAddr, Arc<Replica>>::new();
    let mut health_checks = Vec::new();
    loop {
        let mut wanted = HashMap::new();
        for (url, addresses) in urls.iter().zip(&mut addresses_of_urls) {
            let default_port = if uses_tls(url) { 443 } else { 80 };
            let name = format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(default_port));
            // While a name cannot be looked up, its last addresses serve.
            match tokio::net::lookup_host(name).await {
                Ok(found) => *addresses = found.collect(),
                Err(error) => tracing::debug!("cannot look up {url}: {error}"),
            }
            wanted.extend(addresses.iter().map(|address| (*address, url)));
        }
        let is_first_lookup = sender.borrow().is_none();
        let has_changed = wanted.len() != known.len() || wanted.keys().any(|address| !known.contains_key(address));
        if is_first_lookup || has_changed {
            let mut old = std::mem::take(&mut known);
            for (address, url) in wanted {
                known.insert(address, old.remove(&address).unwrap_or_else(|| Replica::new(address, url, &credentials)));
            }
            health_checks.clear();
            if known.len() > 1 {
                futures::future::join_all(known.values().map(|replica| replica.check())).await;
                for replica in known.values() {
                    health_checks.push(AbortOnDropHandle::new(tokio::spawn(replica.clone().watch())));
                }
            }
            sender.send_replace(Some(known.values().cloned().collect()));
        }
        tokio::time::sleep(if known.is_empty() { CHECK_INTERVAL } else { LOOKUP_INTERVAL }).await;
    }
}

fn uses_tls(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

impl Replica {
    fn new(address: SocketAddr, url: &Uri, credentials: &Credentials) -> Arc<Self> {
        let endpoint = Endpoint::from_shared(format!("http://{}", SocketAddr::new(address.ip(), address.port())))
            .expect("an address makes a URL")
            .origin(url.clone())
            .connect_timeout(Duration::from_secs(3))
            .http2_keep_alive_interval(Duration::from_secs(2))
            .keep_alive_timeout(Duration::from_secs(5))
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(64 * WINDOW_BYTES)
            .http2_max_header_list_size(MAX_HEADER_BYTES);
        let channel = match credentials.authority.clone().filter(|_| uses_tls(url)) {
            Some(authority) => {
                let name = credentials.certificate_name.as_deref().or(url.host()).unwrap_or_default().to_owned();
                endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
                    let authority = authority.clone();
                    let name = name.clone();
                    async move { authority.connect(address, &name).await }
                }))
            }
            None => endpoint.connect_lazy(),
        };
        Arc::new(Self { channel, serving: AtomicBool::new(false) })
    }

    async fn check(&self) {
        let answer =
            timeout(CHECK_TIMEOUT, HealthClient::new(self.channel.clone()).check(HealthCheckRequest::default())).await;
        let serving = matches!(answer, Ok(Ok(answer)) if answer.get_ref().status() == ServingStatus::Serving);
        self.serving.store(serving, Ordering::Relaxed);
    }

    async fn watch(self: Arc<Self>) {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            self.check().await;
        }
    }
}
