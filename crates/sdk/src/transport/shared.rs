//! What the gRPC and HTTP transports share: their streams, their errors, and the address in a config.

use futures::stream::BoxStream;
use http::Uri;
use reach_proto::{Code, Error};

use crate::config::Config;

/// What a streaming RPC gives.
pub type Events<T> = BoxStream<'static, Result<T, Error>>;

/// Which of a call's events its caller needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WantedEvents {
    /// Progress, reasons for waiting, and the outcome.
    All,
    /// The events before the outcome may be left out.
    OutcomeOnly,
}

/// The detail that marks an error as a failure to connect at all.
pub const NO_CONNECTION: &str = "no_connection";
/// The detail that marks an error as a connection that broke, and not as an answer from a hub.
pub const BROKEN_CONNECTION: &str = "broken_connection";

/// The hub's URL, checked.
pub fn hub_url(config: &Config) -> Result<Uri, Error> {
    let text = config.url.trim().trim_end_matches('/');
    if let Ok(url) = text.parse::<Uri>()
        && matches!(url.scheme_str(), Some("http" | "https"))
        && url.path() == "/"
    {
        return Ok(url);
    }
    let message = format!("the hub's URL must look like http://127.0.0.1:8080, not {:?}", config.url);
    Err(Code::InvalidArgument.error(message))
}

/// The error for a stream that ended too soon.
pub fn connection_cut() -> Error {
    Code::Unavailable.error("the connection to the hub was cut")
}

pub fn not_a_gateway() -> Error {
    Code::NotFound.error("this address is not a hub's gateway; use the gateway's, on port 8080 by default")
}

/// An error, then its source, and so on down to the root cause.
pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}
