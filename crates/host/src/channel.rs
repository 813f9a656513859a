//! How one service reaches another. The generated clients take a [`Channel`], and cannot tell a port from a function
//! call.

use std::{str::FromStr, time::Duration};

use http::{HeaderValue, Request, Response};
use reach_proto::{MAX_HEADER_BYTES, WHOLE_ERRORS};
use tonic::{Status, body::Body, transport::Endpoint};
use tower::{ServiceExt, util::BoxCloneSyncService};

use crate::server::WINDOW_BYTES;

/// A way to one service.
pub type Channel = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

/// A service's addresses: one URL, or several with commas.
#[derive(Clone, Debug)]
pub struct Urls(Vec<Endpoint>);

impl FromStr for Urls {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let endpoint = |url: &str| {
            let endpoint = Endpoint::from_str(url.trim()).ok().filter(|found| found.uri().scheme_str() == Some("http"));
            endpoint.ok_or_else(|| "each must look like http://127.0.0.1:8081".to_owned())
        };
        text.split(',').map(endpoint).collect::<Result<_, _>>().map(Self)
    }
}

impl Urls {
    /// A channel that connects at its first use, and again whenever it must, so services can start in any order.
    pub fn connect(&self) -> Channel {
        let endpoints = self.0.iter().map(|endpoint| {
            (endpoint.clone())
                .connect_timeout(Duration::from_secs(3))
                .http2_keep_alive_interval(Duration::from_secs(5))
                .keep_alive_timeout(Duration::from_secs(10))
                .initial_stream_window_size(WINDOW_BYTES)
                .initial_connection_window_size(64 * WINDOW_BYTES)
                .http2_max_header_list_size(MAX_HEADER_BYTES)
        });
        let channel = match endpoints.collect::<Vec<_>>().as_slice() {
            [only] => only.connect_lazy(),
            several => tonic::transport::Channel::balance_list(several.iter().cloned()),
        };
        Channel::new(channel.map_err(|error| Status::from_error(error.into())).map_request(want_whole_errors))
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
            pub fn connect(&self) -> Channel {
                self.$field.connect()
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
