//! The HTTP routes, as the `http` options in the protos declare them.

use std::sync::LazyLock;

use prost_reflect::{ExtensionDescriptor, MethodDescriptor};

use crate::{POOL, json::typed, v1::HttpRoute};

/// How the path of every link to a call's events starts.
pub const WATCH_LINK_PREFIX: &str = "/v1/watch/";

/// Where one RPC is served as HTTP/JSON.
pub struct Route {
    /// The RPC.
    pub rpc: MethodDescriptor,
    /// `GET`, `POST` or `DELETE`.
    pub verb: &'static str,
    /// The path. A segment `{name}` stands for that field of the request.
    pub path: String,
    /// The whole option.
    pub options: HttpRoute,
}

/// Every route.
pub static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let option = POOL.get_extension_by_name("reach.v1.http").expect("options.proto declares it");
    let mut routes = Vec::new();
    for service in POOL.services() {
        for rpc in service.methods() {
            if let Some(route) = Route::declared_by(rpc, &option) {
                routes.push(route);
            }
        }
    }
    routes
});

impl Route {
    /// The route in an RPC's `http` option, if it has one.
    fn declared_by(rpc: MethodDescriptor, http_option: &ExtensionDescriptor) -> Option<Self> {
        let options: HttpRoute = typed(rpc.options().get_extension(http_option).as_message()?);
        let paths = [("GET", &options.get), ("POST", &options.post), ("DELETE", &options.delete)];
        let (verb, path) = paths.into_iter().find(|(_, path)| !path.is_empty())?;
        Some(Self { rpc, verb, path: path.clone(), options })
    }

    /// Whether it answers with server-sent events.
    pub fn streams(&self) -> bool {
        self.rpc.is_server_streaming()
    }

    /// If `path` is this route's: the fields that it fills, and their values, still percent-encoded.
    pub fn parameters<'a>(&self, path: &'a str) -> Option<Vec<(&str, &'a str)>> {
        let mut given = path.split('/');
        let mut parameters = Vec::new();
        for pattern in self.path.split('/') {
            let segment = given.next()?;
            match pattern.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
                Some(name) if !segment.is_empty() => parameters.push((name, segment)),
                None if pattern == segment => {}
                _ => return None,
            }
        }
        given.next().is_none().then_some(parameters)
    }
}
