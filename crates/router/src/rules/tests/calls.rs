//! The calls of the model. Each one's key is its place in the table.

use reach_matching::Payload;
use reach_proto::{
    internal::{AttemptContext, Choice, Placement},
    names::Team,
    v1::{
        self,
        Delivery::{self, AtLeastOnce, AtMostOnce, Idempotent},
    },
};

use super::*;

pub const PAYLOAD: &str = r#"{"amount":250}"#;
pub const EDITED_PAYLOAD: &str = r#"{"amount":120}"#;

pub struct ModelCall {
    pub delivery: Delivery,
    pub is_gated: bool,
    is_pool: bool,
    key_origin: KeyOrigin,
    /// The nested call that its handlers make.
    pub child: Option<usize>,
    /// Its handlers follow the script in `durable.rs`.
    pub is_durable: bool,
    /// Its callers do not wait.
    pub is_started: bool,
    /// One handler of its skill may work at a time.
    pub takes_turns: bool,
    has_rate: bool,
}

const fn plain(delivery: Delivery) -> ModelCall {
    ModelCall {
        delivery,
        is_gated: false,
        is_pool: false,
        key_origin: KeyOrigin::Caller,
        child: None,
        is_durable: false,
        is_started: false,
        takes_turns: false,
        has_rate: false,
    }
}

/// The first ones are made by callers, and the rest by handlers.
pub const TOP_LEVEL_CALLS: usize = 14;
pub const CALLS: [ModelCall; 18] = [
    ModelCall { child: Some(14), ..plain(AtLeastOnce) },
    ModelCall { child: Some(15), ..plain(Idempotent) },
    ModelCall { child: Some(16), ..plain(AtMostOnce) },
    ModelCall { is_gated: true, key_origin: KeyOrigin::Node, ..plain(AtLeastOnce) },
    ModelCall { is_gated: true, ..plain(AtMostOnce) },
    ModelCall { is_pool: true, ..plain(AtMostOnce) },
    ModelCall { is_pool: true, is_gated: true, ..plain(Idempotent) },
    ModelCall { is_durable: true, is_started: true, child: Some(17), ..plain(AtLeastOnce) },
    ModelCall { is_started: true, is_gated: true, ..plain(AtLeastOnce) },
    ModelCall { takes_turns: true, ..plain(Idempotent) },
    ModelCall { takes_turns: true, is_started: true, ..plain(Idempotent) },
    ModelCall { takes_turns: true, is_pool: true, ..plain(Idempotent) },
    ModelCall { has_rate: true, ..plain(AtLeastOnce) },
    ModelCall { has_rate: true, is_started: true, ..plain(AtLeastOnce) },
    ModelCall { is_gated: true, ..plain(AtMostOnce) },
    ModelCall { takes_turns: true, ..plain(Idempotent) },
    ModelCall { is_gated: true, ..plain(Idempotent) },
    ModelCall { is_gated: true, ..plain(AtMostOnce) },
];

pub fn team() -> Team {
    Team::stored("t")
}

pub fn key(number: usize) -> CallKey {
    CallKey { team: team(), text: number.to_string().into() }
}

impl ModelCall {
    pub fn skill(&self) -> v1::Skill {
        let traits = [self.is_gated, self.takes_turns, self.has_rate].map(|has| if has { '1' } else { '0' });
        v1::Skill {
            name: format!("{:?}{}", self.delivery, String::from_iter(traits)),
            concurrency: self.takes_turns.then(|| v1::Concurrency { limit: 1, ..Default::default() }),
            rate: self.has_rate.then(|| v1::Rate { limit: 1, per_ms: Some(1000), ..Default::default() }),
            delivery: self.delivery.into(),
            requires_approval: self.is_gated.then(|| "lead".to_owned()),
            ..Default::default()
        }
    }

    /// `secret` stands for the random number that each submission gets.
    pub fn submission(&self, secret: u64, parent: Option<AttemptContext>) -> Submission {
        let mut record = CallRecord {
            fingerprint: vec![1],
            submission_id: secret as i64,
            hops: 8,
            secret,
            trace_id: "1".repeat(32),
            ..CallRecord::default()
        };
        if let Some(parent) = &parent {
            record.parent_key.clone_from(&parent.key);
            record.parent_attempt = parent.attempt_id.as_str().into();
            record.parent_agent.clone_from(&parent.agent_id);
            record.parent_owner = derived_keys::call_owner(&parent.key, parent.round);
        }
        Submission {
            record,
            payload: Payload::new(PAYLOAD),
            placement: Placement {
                choices: vec![Choice { skill: self.skill().name, ..Choice::default() }],
                ..Placement::default()
            },
            refusal: None,
            needs_bids: self.is_pool,
            key_origin: if parent.is_some() { KeyOrigin::Parent } else { self.key_origin },
            entry_key: "child".into(),
            parent: parent.map(Box::new),
        }
    }
}
