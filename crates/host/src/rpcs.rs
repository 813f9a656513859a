//! The hub's RPCs, by their paths.

use std::{collections::HashMap, sync::LazyLock};

use prost_reflect::MethodDescriptor;
use reach_auth::Access;
use reach_proto::POOL;

/// One RPC. The gateway puts it among the extensions of its answer to an HTTP route.
pub struct Rpc {
    /// Its service's full name, `/`, and its own.
    pub(crate) name: String,
    pub(crate) method: MethodDescriptor,
    pub(crate) access: Access,
}

static RPCS: LazyLock<HashMap<String, Rpc>> = LazyLock::new(|| {
    let methods = POOL.services().flat_map(|service| service.methods().collect::<Vec<_>>());
    let rpc = |method| Rpc { name: name(&method), access: Access::of(&method), method };
    methods.map(rpc).map(|rpc| (rpc.name.clone(), rpc)).collect()
});

impl Rpc {
    /// That of a descriptor.
    pub fn of(method: &MethodDescriptor) -> &'static Self {
        &RPCS[&name(method)]
    }

    /// Whether its handler writes to the audit log after its commit.
    pub(crate) fn is_audited(&self) -> bool {
        self.access == Access::Operate || matches!(self.method.name(), "CancelRun" | "RetryRun")
    }

    pub(crate) fn at(path: &str) -> Option<&'static Self> {
        RPCS.get(path.strip_prefix('/')?)
    }
}

fn name(method: &MethodDescriptor) -> String {
    format!("{}/{}", method.parent_service().full_name(), method.name())
}
