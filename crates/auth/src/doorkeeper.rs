//! Keeps web pages from driving a hub that asks for no token.

use std::net::IpAddr;

use http::{HeaderValue, Request, Uri, header, uri::Authority};
use reach_proto::{Code, Error, routes::WATCH_LINK_PREFIX};

/// Refuses a foreign `Origin`, which marks a request from another site's page, and a foreign `Host`, which marks a
/// page whose name was pointed at this machine (DNS rebinding).
#[derive(Clone, Debug, Default)]
pub struct Doorkeeper {
    /// Host names that are this server's, besides `localhost` and loopback addresses.
    pub hosts: Vec<String>,
    /// Whether the server checks tokens, or is meant to be reached from other machines. If so, and no `hosts` are
    /// listed, any `Host` is allowed.
    pub open: bool,
}

impl Doorkeeper {
    /// Refuses a request whose `Host` or `Origin` is foreign.
    pub fn admit<B>(&self, request: &Request<B>) -> Result<(), Error> {
        let headers = request.headers();
        let host_header = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let authority = request.uri().authority().or(host_header.as_ref());
        if !self.allows_host(authority) {
            let message =
                "the request's `Host` is not this hub's; use 127.0.0.1, or add the name to REACH_ALLOWED_HOSTS";
            return Err(Code::PermissionDenied.error(message));
        }
        if is_watch_link(request) {
            return Ok(());
        }
        for origin in headers.get_all(header::ORIGIN) {
            if !is_same_origin(origin, authority) {
                let message = "the request's `Origin` is another site, which may not use this hub";
                return Err(Code::PermissionDenied.error(message));
            }
        }
        Ok(())
    }

    fn allows_host(&self, authority: Option<&Authority>) -> bool {
        if self.open && self.hosts.is_empty() {
            return true;
        }
        let Some(authority) = authority else { return false };
        let host = authority.host();
        // DNS rebinding needs a name, so an IP address is safe. Health probes and other replicas use one.
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>()
            && (address.is_loopback() || self.open)
        {
            return true;
        }
        host.eq_ignore_ascii_case("localhost") || self.hosts.iter().any(|own| own.eq_ignore_ascii_case(host))
    }
}

/// Whether a request is for a link to a call's events. The link is its own permission, so any page may use it.
pub fn is_watch_link<B>(request: &Request<B>) -> bool {
    request.uri().path().starts_with(WATCH_LINK_PREFIX)
}

fn is_same_origin(origin: &HeaderValue, authority: Option<&Authority>) -> bool {
    let Ok(origin) = Uri::try_from(origin.as_bytes()) else { return false };
    origin.scheme().is_some() && origin.authority() == authority
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_own_hosts_and_the_same_origin_are_admitted() {
        let local = Doorkeeper::default();
        let named = Doorkeeper { hosts: vec!["hub.test".into()], open: true };
        let open = Doorkeeper { hosts: vec![], open: true };
        let cases = [
            (&local, "127.0.0.1:8080", None, true),
            (&local, "[::1]:8080", None, true),
            (&local, "LocalHost:8080", Some("http://localhost:8080"), true),
            (&local, "localhost.other.test", None, false),
            (&local, "localhost:8080", Some("http://localhost:3000"), false),
            (&local, "localhost:8080", Some("null"), false),
            (&named, "hub.test", Some("https://hub.test"), true),
            (&named, "other.test", None, false),
            (&named, "10.0.0.7:8083", None, true),
            (&local, "10.0.0.7:8083", None, false),
            (&open, "other.test", None, true),
            (&open, "hub.test", Some("http://other.test"), false),
        ];
        for (doorkeeper, host, origin, admitted) in cases {
            let mut request = Request::get("/").header("host", host);
            if let Some(origin) = origin {
                request = request.header("origin", origin);
            }
            assert_eq!(doorkeeper.admit(&request.body(()).unwrap()).is_ok(), admitted, "{host} {origin:?}");
        }
    }
}
