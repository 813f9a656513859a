//! The limit on one caller's calls a second. Routers tell each other on the bus what they have let in; without the bus,
//! each allows the whole rate.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroU32,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use prost::Message;
use reach_bus::Bus;
use reach_proto::{
    Code, Error,
    internal::RateReport,
    names::{Name, Team},
};

#[derive(Clone)]
pub struct Rates {
    per_second: NonZeroU32,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// When each caller will have paid for the calls that it has made. It may be up to a second behind.
    paid_at: HashMap<String, Instant>,
    unshared: BTreeMap<String, u32>,
}

const TOPIC: &str = "rates";
const SHARE: Duration = Duration::from_millis(50);
const SECOND: Duration = Duration::from_secs(1);

impl Rates {
    pub fn new(per_second: NonZeroU32) -> Self {
        Self { per_second, state: Arc::default() }
    }

    pub fn admit(&self, team: &Team, name: &Name) -> Result<(), Error> {
        let (caller, now, mut state) = (format!("{team}/{name}"), Instant::now(), self.lock());
        let paid_at = self.after(&state, &caller, 1, now);
        if let Some(early) = paid_at.checked_duration_since(now + SECOND).filter(|early| !early.is_zero()) {
            let max = self.per_second.get();
            let error =
                Code::Overloaded.error(format!("`{name}` is past its {max} calls a second (max_calls_per_second)"));
            let wait_ms = early.as_millis() as u64 + 1;
            return Err(error.with("limit", "max_calls_per_second").with("max", max).with("retry_after_ms", wait_ms));
        }
        *state.unshared.entry(caller.clone()).or_default() += 1;
        state.paid_at.insert(caller, paid_at);
        Ok(())
    }

    /// Exchanges counts with the other routers, for ever.
    pub async fn share(self, bus: Bus, router_id: String) -> anyhow::Result<()> {
        let (mut reports, mut ticks) = (bus.subscribe(TOPIC), tokio::time::interval(SHARE));
        loop {
            tokio::select! {
                report = reports.next() => {
                    let (report, mut state) = (RateReport::decode(report).unwrap_or_default(), self.lock());
                    for (caller, calls) in report.calls.into_iter().filter(|_| report.router_id != router_id) {
                        let paid_at = self.after(&state, &caller, calls, Instant::now());
                        state.paid_at.insert(caller, paid_at);
                    }
                }
                _ = ticks.tick() => {
                    let (mut state, now) = (self.lock(), Instant::now());
                    state.paid_at.retain(|_, paid_at| *paid_at > now);
                    let calls = std::mem::take(&mut state.unshared);
                    if !calls.is_empty() {
                        bus.publish(TOPIC, RateReport { router_id: router_id.clone(), calls }.encode_to_vec());
                    }
                }
            }
        }
    }

    fn after(&self, state: &State, caller: &str, calls: u32, now: Instant) -> Instant {
        state.paid_at.get(caller).map_or(now, |paid_at| now.max(*paid_at)) + SECOND * calls / self.per_second.get()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
