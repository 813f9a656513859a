//! Keeps web pages from driving a hub that asks for no token.

use std::net::IpAddr;

use http::{Request, Uri, header, uri::Authority};
use reach_proto::{Code, Error};

/// Refuses a foreign `Origin`, which marks a request from another site's page, and a foreign `Host`, which marks a
/// page whose name was pointed at this machine.
#[derive(Clone, Debug, Default)]
pub struct Doorkeeper {
    /// Host names that are this server's, besides `localhost` and loopback addresses.
    pub hosts: Vec<String>,
    /// The server checks tokens, or is meant to be reached from other machines. With no `hosts` listed, any `Host` will then do.
    pub open: bool,
}

impl Doorkeeper {
    /// Whether `request` may come in.
    pub fn admit<B>(&self, request: &Request<B>) -> Result<(), Error> {
        let headers = request.headers();
        let host_header = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let authority = request.uri().authority().or(host_header.as_ref());
        let any_host = self.open && self.hosts.is_empty();
        if !any_host && !authority.is_some_and(|authority| self.is_own(authority.host())) {
            return Err(Code::PermissionDenied.error(
                "the request's `Host` is not this hub's; use 127.0.0.1, or add the name to REACH_ALLOWED_HOSTS",
            ));
        }
        let same_origin = |origin: &http::HeaderValue| {
            Uri::try_from(origin.as_bytes()).is_ok_and(|uri| uri.scheme().is_some() && uri.authority() == authority)
        };
        if !headers.get_all(header::ORIGIN).iter().all(same_origin) {
            return Err(
                Code::PermissionDenied.error("the request's `Origin` is another site, which may not use this hub")
            );
        }
        Ok(())
    }

    fn is_own(&self, host: &str) -> bool {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        // Only a name can be pointed at this machine. Probes and other replicas use its address.
        address.is_ok_and(|address| address.is_loopback() || self.open)
            || self.hosts.iter().map(String::as_str).chain(["localhost"]).any(|own| own.eq_ignore_ascii_case(host))
    }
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
            let request = origin.into_iter().fold(Request::get("/").header("host", host), |r, o| r.header("origin", o));
            assert_eq!(doorkeeper.admit(&request.body(()).unwrap()).is_ok(), admitted, "{host} {origin:?}");
        }
    }
}
