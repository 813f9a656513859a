//! Whether the hub could have heard an agent. An outage of any part restarts the agent's window, and so loses nobody.

use reach_proto::time::{Micros, millis};

/// A stretch of time through which one router or gateway was up, and the registry and its database with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub holder_id: String,
    pub gateway: bool,
    pub since: Micros,
    pub renewed_at: Micros,
    pub url: String,
}

/// The hub's leases at one moment.
pub struct Hearing {
    pub leases: Vec<Lease>,
    pub now: Micros,
    pub renew_ms: i64,
}

impl Hearing {
    /// A lease that goes this many renewals unrenewed has lapsed.
    pub const LAPSE: i64 = 4;

    /// Whether an agent, silent since `last_heard`, has had `timeout_ms` in which it could have reached the hub.
    pub fn is_lost(&self, last_heard: Micros, timeout_ms: i64, via_gateway: bool) -> bool {
        // A lease is known to hold only up to its last renewal. The slack covers the time since.
        let slack = millis((2 * self.renew_ms).min(timeout_ms / 3));
        let covers =
            |lease: &Lease| self.now.min(lease.renewed_at + slack) - lease.since.max(last_heard) >= millis(timeout_ms);
        let covered = |gateway| self.leases.iter().any(|lease| lease.gateway == gateway && covers(lease));
        covered(false) && (!via_gateway || covered(true))
    }

    /// Whether a lease still holds.
    pub fn holds(&self, lease: &Lease) -> bool {
        self.now - lease.renewed_at <= millis(Self::LAPSE * self.renew_ms)
    }

    /// False while there have been gateways and none is up.
    pub fn is_reachable(&self) -> bool {
        let gateways = || self.leases.iter().filter(|lease| lease.gateway);
        gateways().next().is_none() || gateways().any(|lease| self.holds(lease))
    }
}
