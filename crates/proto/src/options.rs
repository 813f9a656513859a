//! The ranges of the options that envelopes, nodes and skills share, so that each is refused alike wherever it is set.

use reach_json::{Faults, child_place};

use crate::{
    Json,
    labels::{self, Labels},
    usage::Amounts,
    v1::{RetryPolicy, Routing},
};

/// The longest intent, by default.
pub const MAX_INTENT_BYTES: usize = 8 << 10;
/// The longest idempotency key, by default.
pub const MAX_KEY_BYTES: usize = 1 << 10;
/// How many handlers deep a chain of calls may go, by default.
pub const DEFAULT_HOPS: i32 = 8;

const MAX_DURATION_MS: i64 = 30 * 24 * 3600 * 1000;
const MAX_COUNT: i32 = 10_000;
const BUDGET_LIMITS: reach_json::Limits = reach_json::Limits { bytes: 64 << 10, depth: 4 };

/// Checks the fields of the object at `place`.
pub struct Options<'a> {
    /// Where the fields are.
    pub place: &'a str,
    /// Where faults go.
    pub faults: &'a mut Faults,
}

impl Options<'_> {
    /// A timeout.
    pub fn duration(&mut self, field: &str, ms: Option<i64>) -> &mut Self {
        let is_valid = ms.is_none_or(|ms| (1..=MAX_DURATION_MS).contains(&ms));
        self.require(is_valid, field, "must be from 1 ms to 30 days (2592000000)")
    }

    /// A hop budget.
    pub fn hops(&mut self, hops: Option<i32>) -> &mut Self {
        self.require(hops.is_none_or(|hops| (0..=MAX_COUNT).contains(&hops)), "max_hops", "must be from 0 to 10000")
    }

    /// A retry policy under the key `field`.
    pub fn retry_policy(&mut self, field: &str, policy: Option<&RetryPolicy>) -> &mut Self {
        if let Some(policy) = policy {
            let retries = policy.max_retries.is_none_or(|retries| (0..=MAX_COUNT).contains(&retries));
            let base = policy.backoff_base_ms.is_none_or(|ms| (0..=MAX_DURATION_MS).contains(&ms));
            let multiplier = policy.backoff_multiplier.is_none_or(|factor| factor.is_finite() && factor >= 1.0);
            Options { place: &child_place(self.place, field), faults: self.faults }
                .require(retries, "max_retries", "must be from 0 to 10000")
                .require(base, "backoff_base_ms", "must be from 0 ms to 30 days (2592000000)")
                .require(multiplier, "backoff_multiplier", "must be 1 or more");
        }
        self
    }

    /// Weights and a threshold under the key `routing`.
    pub fn routing(&mut self, routing: Option<&Routing>) -> &mut Self {
        if let Some(routing) = routing {
            let weight = |weight: Option<f64>| weight.is_none_or(|weight| weight.is_finite() && weight >= 0.0);
            let some_weight = (routing.semantic_weight, routing.constraint_weight) != (Some(0.0), Some(0.0));
            let threshold = routing.min_score.is_none_or(|score| (0.0..=1.0).contains(&score));
            Options { place: &child_place(self.place, "routing"), faults: self.faults }
                .require(weight(routing.semantic_weight), "semantic_weight", "must be 0 or more")
                .require(weight(routing.constraint_weight), "constraint_weight", "must be 0 or more")
                .require(some_weight, "semantic_weight", "cannot be 0 while `constraint_weight` is 0 too")
                .require(threshold, "min_score", "must be from 0 to 1");
        }
        self
    }

    /// Labels under the key `labels`.
    pub fn labels(&mut self, labels: &Labels) -> &mut Self {
        self.passes("labels", labels::check(labels))
    }

    /// Amounts under the key `budget`.
    pub fn budget(&mut self, budget: &Option<Json>) -> &mut Self {
        let Some(text) = Json::given(budget) else { return self };
        let is_json = reach_json::check(text, BUDGET_LIMITS).map_err(|invalid| invalid.to_string());
        self.passes("budget", is_json.and_then(|()| Amounts::parse(text).map(drop)))
    }

    /// The most calls at once, or in a span of time, under the key `field`.
    pub fn limit(&mut self, field: &str, limit: Option<i32>) -> &mut Self {
        self.require(limit.is_none_or(|limit| (1..=MAX_COUNT).contains(&limit)), field, "must be from 1 to 10000")
    }

    fn passes(&mut self, field: &str, check: Result<(), String>) -> &mut Self {
        self.require(check.is_ok(), field, check.as_ref().err().map_or("", String::as_str))
    }

    /// Records `message` at `field` unless `is_valid`.
    pub fn require(&mut self, is_valid: bool, field: &str, message: &str) -> &mut Self {
        if !is_valid {
            self.faults.add(child_place(self.place, field), message);
        }
        self
    }
}
