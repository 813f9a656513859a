//! How one service reaches another. The generated clients take a [`Channel`], and cannot tell a port from a function
//! call.

use std::{fmt, str::FromStr, sync::Arc};

use http::{HeaderValue, Request, Response, Uri};
use reach_auth::Keys;
use reach_proto::WHOLE_ERRORS;
use tonic::{Status, body::Body};
use tower::{Service, ServiceExt, util::BoxCloneSyncService};

use crate::{Credentials, balancer::Balancer};

/// A way to one service.
pub type Channel = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

/// A service's addresses: one URL, or several with commas.
#[derive(Clone, Debug)]
pub struct Urls(Vec<Uri>);

impl FromStr for Urls {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = |url: &str| {
            let url =
                Uri::from_str(url.trim()).ok().filter(|found| matches!(found.scheme_str(), Some("http" | "https")));
            url.ok_or_else(|| "each must look like http://127.0.0.1:8081".to_owned())
        };
        text.split(',').map(url).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Urls {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(Uri::to_string).collect::<Vec<_>>().join(","))
    }
}

impl Urls {
    /// A channel that connects at its first use, and again whenever it must, so services can start in any order.
    pub fn connect(&self, credentials: &Credentials) -> anyhow::Result<Channel> {
        let uses_tls = self.0.iter().any(|url| url.scheme_str() == Some("https"));
        anyhow::ensure!(
            !uses_tls || credentials.authority.is_some(),
            "{self} needs REACH_TLS_CA, the file of the authority that signs the services' certificates"
        );
        let balancer = Arc::new(Balancer::new(self.0.clone(), credentials.clone()));
        let service = tower::service_fn(move |request| balancer.clone().send(want_whole_errors(request)));
        Ok(with_service_token(service, credentials.keys.as_ref()))
    }
}

macro_rules! service_url {
    ($type:ident, $field:ident, $variable:literal, $default:literal, $doc:literal) => {
        #[doc = $doc]
        #[derive(Clone, Debug, clap::Args)]
        #[command(about = None, long_about = None)]
        pub struct $type {
            #[arg(long, env = $variable, default_value = $default, value_name = "URLS", help = $doc)]
            $field: Urls,
        }

        impl $type {
            /// See [`Urls::connect`].
            pub fn connect(&self, credentials: &Credentials) -> anyhow::Result<Channel> {
                self.$field.connect(credentials)
            }
        }
    };
}

service_url!(RegistryUrl, registry_url, "REACH_REGISTRY_URL", "http://127.0.0.1:8081", "Where the registry is");
service_url!(TrackerUrl, tracker_url, "REACH_TRACKER_URL", "http://127.0.0.1:8082", "Where the protocol-tracker is");
service_url!(RouterUrl, router_url, "REACH_ROUTER_URL", "http://127.0.0.1:8083", "Where the router is");
service_url!(SchedulerUrl, scheduler_url, "REACH_SCHEDULER_URL", "http://127.0.0.1:8084", "Where the scheduler is");

fn want_whole_errors(mut request: Request<Body>) -> Request<Body> {
    request.headers_mut().insert(WHOLE_ERRORS, HeaderValue::from_static("1"));
    request
}

/// Gives each request to the internal package a service's token. Any other goes with its own caller's, or with none.
pub fn with_service_token<S>(service: S, keys: Option<&Keys>) -> Channel
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Status, Future: Send> + Clone + Send + Sync + 'static,
{
    let keys = keys.cloned();
    Channel::new(service.map_request(move |mut request: Request<Body>| {
        if let Some(keys) = keys.as_ref().filter(|_| request.uri().path().starts_with("/reach.internal.")) {
            keys.vouch(request.headers_mut());
        }
        request
    }))
}
