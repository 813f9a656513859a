//! The life of an agent's record, with no I/O and no clock of its own.

mod hearing;

pub use hearing::{Hearing, Lease};
use prost::Message;
use reach_json::Faults;
use reach_proto::{
    Code, Error,
    internal::Presence,
    time::{Micros, millis},
    v1::{Card, Hello, Stop, StopReason},
};

use crate::Settings;

/// All that is known of one agent id. It is stored, so fields may be added but never renumbered.
#[derive(Clone, PartialEq, Message)]
pub struct Record {
    /// Absent once the agent is removed.
    #[prost(message, optional, tag = "1")]
    pub card: Option<Card>,
    #[prost(int64, tag = "2")]
    pub epoch: i64,
    #[prost(string, tag = "3")]
    pub process_id: String,
    #[prost(enumeration = "Presence", tag = "4")]
    pub presence: i32,
    #[prost(string, tag = "5")]
    pub router_id: String,
    /// The revision at which its latest stream was registered.
    #[prost(int64, tag = "6")]
    pub connection: i64,
    #[prost(bool, tag = "7")]
    pub via_gateway: bool,
    #[prost(int64, tag = "8")]
    pub heartbeat_timeout_ms: i64,
    /// The process said goodbye or was removed, and may not come back.
    #[prost(enumeration = "StopReason", tag = "9")]
    pub barred: i32,
    #[prost(int64, tag = "10")]
    pub updated_at: Micros,
    #[prost(int64, tag = "11")]
    pub revision: i64,
    /// What watchers have been told. It lags behind a departure, in case the agent returns.
    #[prost(enumeration = "Presence", tag = "12")]
    pub announced: i32,
    #[prost(int64, tag = "13")]
    pub announced_revision: i64,
    #[prost(int64, optional, tag = "14")]
    pub announce_at: Option<Micros>,
    /// Who removed it by force.
    #[prost(string, tag = "15")]
    pub removed_by: String,
}

/// Something that happens to an agent.
#[derive(Debug)]
pub enum Event {
    /// A stream was opened. Its `hello` has passed [`check_hello`].
    Connected { hello: Hello, router_id: String, via_gateway: bool, heartbeat_timeout_ms: i64 },
    /// The process drains, or said goodbye.
    Reported { epoch: i64, presence: Presence },
    /// Its stream has been silent since `last_heard`, while the hub could have heard it.
    Lost { connection: i64, last_heard: Micros },
    /// Somebody removed it.
    Removed { by: String },
    /// Its [`Record::due_at`] has come.
    TimePassed,
}

/// What to do about an event.
#[derive(Debug, PartialEq)]
pub enum Step {
    Store(Box<Record>),
    Delete,
    Ignore,
    Refuse(Stop),
}

/// Moves a record on. `revision` is the one that a change would get.
pub fn step(old: Option<&Record>, event: &Event, now: Micros, revision: i64, settings: &Settings) -> Step {
    let mut new = Record { updated_at: now, revision, ..old.cloned().unwrap_or_default() };
    let mut left_at = now;
    match (old, event) {
        (_, Event::Connected { hello, router_id, via_gateway, heartbeat_timeout_ms }) => {
            match old {
                Some(old) if old.process_id == hello.process_id && old.barred() != StopReason::Unspecified => {
                    return Step::Refuse(Stop::new(old.barred()));
                }
                Some(old) if old.process_id == hello.process_id => {}
                // The database has been restored from before this process joined.
                Some(old) if hello.epoch > old.epoch => new.epoch = hello.epoch,
                Some(_) if hello.epoch != 0 => return Step::Refuse(Stop::new(StopReason::Evicted)),
                Some(old) => new.epoch = old.epoch + 1,
                None => new.epoch = hello.epoch.max(1),
            }
            new.set_presence(if hello.draining { Presence::Draining } else { Presence::Online });
            new.set_barred(StopReason::Unspecified);
            (new.card, new.process_id) = (hello.card.clone(), hello.process_id.clone());
            (new.router_id, new.connection, new.via_gateway) = (router_id.clone(), revision, *via_gateway);
            (new.heartbeat_timeout_ms, new.removed_by) = (*heartbeat_timeout_ms, String::new());
        }
        (Some(old), Event::Reported { epoch, presence }) if old.epoch == *epoch && old.presence().is_live() => {
            new.set_presence(*presence);
            new.set_barred(if presence.is_live() { StopReason::Unspecified } else { StopReason::Goodbye });
        }
        (Some(old), Event::Lost { connection, last_heard })
            if old.connection == *connection && old.presence().is_live() =>
        {
            new.set_presence(Presence::Offline);
            left_at = *last_heard;
        }
        (Some(old), Event::Removed { by }) if old.card.is_some() => {
            new.set_presence(Presence::Removed);
            new.set_barred(StopReason::Removed);
            (new.card, new.removed_by) = (None, by.clone());
        }
        (Some(old), Event::TimePassed) if old.due_at(settings).is_some_and(|due| due <= now) => match old.presence() {
            _ if old.announce_at.is_some() => (new.updated_at, new.revision) = (old.updated_at, old.revision),
            Presence::Removed => return Step::Delete,
            _ => (new.presence, new.card) = (Presence::Removed.into(), None),
        },
        _ => return Step::Ignore,
    }
    let announce_at = new.announce_at.take().unwrap_or(left_at + millis(settings.return_window_ms));
    let same_card = old.is_some_and(|old| old.card == new.card);
    match (same_card, new.presence == new.announced) {
        (true, true) => {}
        (true, false) if new.announced() == Presence::Online && now < announce_at => {
            new.announce_at = Some(announce_at)
        }
        _ => (new.announced, new.announced_revision) = (new.presence, revision),
    }
    Step::Store(Box::new(new))
}

impl Record {
    /// When a departure is to be announced, a card forgotten, or the record of a removal deleted.
    pub fn due_at(&self, settings: &Settings) -> Option<Micros> {
        let expiry = (!self.presence().is_live()).then(|| self.updated_at + millis(settings.card_retention_ms));
        self.announce_at.or(expiry)
    }
}

/// Refuses a timeout so short that one late heartbeat would lose the agent.
pub fn check_heartbeat(interval_ms: i64, timeout_ms: i64) -> Result<(), String> {
    match (interval_ms, timeout_ms) {
        (..10, _) => Err(format!("`heartbeat_interval_ms` is {interval_ms}, and must be 10 or more")),
        (_, 86_400_001..) => Err(format!("`heartbeat_timeout_ms` is {timeout_ms}, and must be a day or less")),
        _ if timeout_ms / 3 < interval_ms => {
            Err(format!("`heartbeat_timeout_ms` is {timeout_ms}, which is under three intervals of {interval_ms} ms"))
        }
        _ => Ok(()),
    }
}

/// Checks a `hello`, and gives the heartbeat's interval and timeout. If it sets only one, the other is made to suit.
pub fn check_hello(hello: &Hello, settings: &Settings) -> Result<(i64, i64), Error> {
    let card = hello.card.as_ref().ok_or_else(|| Code::InvalidArgument.error("`hello` has no card"))?;
    if card.skills.len() > settings.max_card_skills {
        let max = settings.max_card_skills;
        return Err(Error::limit(format!("the card has more than {max} skills"), "max_card_skills", max));
    }
    if card.encoded_len() > settings.max_card_bytes {
        let max = settings.max_card_bytes;
        return Err(Error::limit(format!("the card is larger than {max} bytes"), "max_card_bytes", max));
    }
    if !(1..=128).contains(&hello.process_id.len()) || !(0..1 << 53).contains(&hello.epoch) {
        return Err(Code::InvalidArgument
            .error("`hello` needs a `process_id` of 1 to 128 bytes, and an `epoch` that the hub gave"));
    }
    let mut faults = Faults::default();
    reach_card::check(card, &mut faults);
    faults.or(()).map_err(|faults| Code::InvalidArgument.faults("the card", &faults))?;
    let (interval, timeout) = match (hello.heartbeat_interval_ms, hello.heartbeat_timeout_ms) {
        (Some(interval), Some(timeout)) => (interval, timeout),
        (Some(interval), None) => (interval, settings.heartbeat_timeout_ms.max(interval.saturating_mul(3))),
        (None, Some(timeout)) => (settings.heartbeat_interval_ms.min(timeout / 3), timeout),
        (None, None) => (settings.heartbeat_interval_ms, settings.heartbeat_timeout_ms),
    };
    check_heartbeat(interval, timeout).map(|()| (interval, timeout)).map_err(|fault| Code::InvalidArgument.error(fault))
}

#[cfg(test)]
mod tests;
