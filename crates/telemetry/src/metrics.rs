//! The process's metrics. Each is a static of the crate that counts it.

use std::{collections::HashSet, sync::LazyLock};

use parking_lot::Mutex;
pub use prometheus::{CounterVec, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, TEXT_FORMAT};
use prometheus::{HistogramOpts, Opts, TextEncoder, core::Collector};

/// How many pairs of team and skill get series of their own.
const MAX_SKILLS: usize = 500;
const BUCKETS_SECONDS: [f64; 12] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0];

/// A new counter.
pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(Opts::new(name, help), labels))
}

/// A new counter of amounts that need not be whole.
pub fn amounts(name: &str, help: &str, labels: &[&str]) -> CounterVec {
    register(CounterVec::new(Opts::new(name, help), labels))
}

/// A new gauge.
pub fn gauge(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    register(IntGaugeVec::new(Opts::new(name, help), labels))
}

/// A new histogram of seconds.
pub fn durations(name: &str, help: &str, labels: &[&str]) -> HistogramVec {
    register(HistogramVec::new(HistogramOpts::new(name, help).buckets(BUCKETS_SECONDS.into()), labels))
}

/// The labels of a metric that has none.
pub const UNLABELLED: &[&str] = &[];

/// The labels `team` and `skill`. Users choose those names, so there could be any number of series. Once the limit is
/// reached, every new pair is counted under `*`, which is not a valid name.
pub fn skill_labels<'a>(team: &'a str, skill: &'a str) -> [&'a str; 2] {
    static KNOWN: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock();
    let pair = format!("{team}/{skill}");
    if known.contains(&pair) {
        return [team, skill];
    }
    if known.len() >= MAX_SKILLS {
        return ["*", "*"];
    }
    known.insert(pair);
    [team, skill]
}

/// Every metric, as Prometheus reads them.
pub fn text() -> String {
    TextEncoder::new().encode_to_string(&prometheus::gather()).expect("no empty family is gathered")
}

/// Like [`text`], without the series that name a team other than `own_team`.
pub fn text_for_team(own_team: Option<&str>) -> String {
    let mut families = prometheus::gather();
    for family in &mut families {
        family.mut_metric().retain(|series| {
            let team = series.get_label().iter().find(|label| label.name() == "team");
            team.is_none_or(|team| Some(team.value()) == own_team)
        });
    }
    families.retain(|family| !family.get_metric().is_empty());
    TextEncoder::new().encode_to_string(&families).expect("no empty family is left")
}

fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("its name and labels are valid");
    prometheus::register(Box::new(metric.clone())).expect("its name is its own");
    metric
}
