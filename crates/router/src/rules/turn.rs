//! A call's place under a skill's `concurrency` or `rate`, and what the call asks of the queue that it is in.

use reach_json::{Fingerprinter, Kind, Tree, clip};
use reach_matching::Terms;
use reach_proto::{
    Code, Error,
    ids::{AttemptId, ConnectionId, Epoch},
    names::Team,
    time::Micros,
    v1::{Concurrency, Rate},
};

use super::Ancestor;

/// A start counts against a rate for a twentieth longer than its span, within these bounds. Attempts take differing
/// times to reach their handlers, and a provider counts what it sees.
const SHORTEST_MARGIN: Micros = Micros::from_millis(5);
const LONGEST_MARGIN: Micros = Micros::from_millis(100);

/// Names the calls that share one limit: those of a team's skill or named rate, with one value of its `by` field.
pub type QueueId = Vec<u8>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    pub queue: QueueId,
    /// Sorts the calls of a queue: by priority, and then by when they were accepted.
    pub rank: Vec<u8>,
    pub limit: i32,
    /// For a rate: its span.
    pub per: Option<Micros>,
    pub is_held: bool,
    /// What the limit is on, for a person.
    pub subject: String,
}

/// The turn of an ended call whose handler may still be working.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LingeringTurn {
    pub turn: Option<Turn>,
    pub agent_id: String,
    pub epoch: Epoch,
    pub connection: ConnectionId,
    pub attempt_id: AttemptId,
}

/// What commits to a queue together with a call's row.
#[derive(Clone, Debug)]
pub enum TurnChange {
    /// Be in the queue. The call is woken when it is next.
    Wait(Turn),
    /// Be in the queue, and take the turn if it is next. `holders_above` has the turns of a newcomer's ancestors.
    Take {
        turn: Turn,
        holders_above: Vec<Vec<u8>>,
    },
    Leave(Turn),
    Linger(LingeringTurn),
    /// The attempt counts against the rate from now on.
    Start(Turn, AttemptId),
    /// No attempt starts until then.
    HoldBack(Turn, Micros),
}

/// A call, as far as its turns depend on it.
pub struct Claimant<'a> {
    pub team: &'a Team,
    pub terms: &'a Terms,
    pub payload: &'a str,
    pub rank: Vec<u8>,
}

impl Claimant<'_> {
    pub fn concurrency_turn(&self) -> Result<Option<Turn>, Error> {
        let Some(Concurrency { limit, by }) = &self.terms.concurrency else { return Ok(None) };
        self.turn("concurrency", self.terms.name(), by, *limit).map(Some)
    }

    pub fn rate_turn(&self, rate: &Rate) -> Result<Turn, Error> {
        let Rate { limit, by, name, .. } = rate;
        let turn = match name.as_str() {
            "" => self.turn("rate", self.terms.name(), by, *limit)?,
            name => self.turn("named rate", name, by, *limit)?,
        };
        Ok(Turn { per: Some(rate.span()), ..turn })
    }

    fn turn(&self, kind: &str, name: &str, by: &str, limit: i32) -> Result<Turn, Error> {
        let mut queue = Fingerprinter::default().text(&**self.team).text(kind).text(name);
        let mut subject = format!("`{name}`");
        if !by.is_empty() {
            let value = self.value_of(by)?;
            queue = queue.json(&value);
            subject = format!("{subject} with `{}` {}", clip(by, 100), clip(&value, 100));
        }
        Ok(Turn { queue: queue.finish().into(), rank: self.rank.clone(), limit, subject, ..Turn::default() })
    }

    /// The payload's value, or else its schema's default.
    fn value_of(&self, by: &str) -> Result<String, Error> {
        let payload = Tree::new(self.payload);
        let fields =
            self.terms.versions.iter().filter_map(|skill| skill.input.as_ref()).flat_map(|schema| schema.fields());
        let default = || fields.filter(|field| field.name == by).find_map(|field| field.default.as_deref());
        match payload.get(by).map(Tree::text).or_else(default) {
            Some(value) if Tree::new(value).kind() != Kind::Null => Ok(value.to_owned()),
            _ => {
                let skill = self.terms.name();
                let message = format!(
                    "`{skill}` is limited by the top-level field `{by}`, which the payload lacks or has as null"
                );
                Err(Code::InvalidPayload.error(message).with("skill", skill).with("field", by))
            }
        }
    }
}

impl Turn {
    /// Names it among the turns of all queues.
    pub fn id(&self) -> Vec<u8> {
        [&self.queue[..], &self.rank].concat()
    }

    /// Whether it is awaited, and these ancestors of a call hold every turn of its queue.
    pub fn is_held_up_by(&self, ancestors: &[Ancestor]) -> bool {
        let holders = ancestors.iter().filter(|ancestor| ancestor.turn_id.starts_with(&self.queue));
        !self.is_held && holders.count() >= self.limit as usize
    }

    pub fn margin(&self) -> Micros {
        Micros(self.per.unwrap_or_default().0 / 20).clamp(SHORTEST_MARGIN, LONGEST_MARGIN)
    }

    pub fn waiting_reason(&self) -> String {
        let Self { subject, limit, .. } = self;
        match self.per {
            None => format!("it waits for its turn: {subject} allows {limit} at a time"),
            Some(per) => format!(
                "it waits for its rate: {subject} allows {limit} in {} ms, and none during a RetryAfter",
                per.as_millis()
            ),
        }
    }

    pub fn deadlock(&self) -> Error {
        let message = format!(
            "the call would wait for ever, in a cycle: every turn of {} is held by a call that waits for this one, as its \
            ancestor or through other turns; raise the limit, or call with another value",
            self.subject
        );
        Code::Deadlock.error(message).with("max", self.limit)
    }
}

impl TurnChange {
    pub fn turn(&self) -> Option<&Turn> {
        match self {
            Self::Wait(turn) | Self::Leave(turn) | Self::Start(turn, _) | Self::HoldBack(turn, _) => Some(turn),
            Self::Take { turn, .. } => Some(turn),
            Self::Linger(lingering) => lingering.turn.as_ref(),
        }
    }
}
