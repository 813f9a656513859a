//! The life of an agent's record.
//!
//! | Presence              | Event                         | Next presence          |
//! |-----------------------|-------------------------------|------------------------|
//! | any, or no record     | `Connected`, if let in        | `Online` or `Draining` |
//! | `Online`, `Draining`  | `Reported` by that process    | what it reports        |
//! | `Online`, `Draining`  | `Lost`, on that stream        | `Offline`              |
//! | any with a card       | `Removed`                     | `Removed`              |
//! | `Offline`, `Shutdown` | `TimePassed`, after retention | `Removed`              |
//! | `Removed`             | `TimePassed`, after retention | the record is deleted  |
//! | a saved graph's       | `GraphOffered`, if newer      | `Online` or `Removed`  |

use reach_proto::{
    ids::{ConnectionId, Epoch, RouterId},
    internal::Presence,
    time::Micros,
    v1::{Card, Hello, Stop, StopReason},
};

use super::{AgentRecord, Policy};

/// Something that happens to an agent.
#[derive(Debug)]
pub enum Event {
    Connected(Connected),
    /// The process drains, or said goodbye.
    Reported {
        epoch: Epoch,
        presence: Presence,
    },
    /// Its stream has been silent since `last_heard`, while the hub could have heard it.
    Lost {
        connection: ConnectionId,
        last_heard: Micros,
    },
    Removed {
        by: String,
    },
    /// The record is a saved graph's. It has no card once that is removed, and its epoch is the graph's revision.
    GraphOffered {
        card: Option<Card>,
        epoch: Epoch,
    },
    /// Its [`AgentRecord::due_at`] has come.
    TimePassed,
}

/// A stream was opened, and its `hello` has been checked.
#[derive(Debug)]
pub struct Connected {
    pub hello: Hello,
    pub router_id: RouterId,
    pub via_gateway: bool,
    pub heartbeat_timeout_ms: i64,
}

/// What to do about an event.
#[derive(Debug, PartialEq)]
pub enum Step {
    Store(Box<AgentRecord>),
    Delete,
    Ignore,
    Refuse(Stop),
}

/// Moves a record on. `revision` is the one that a change would get.
pub fn step(old: Option<&AgentRecord>, event: &Event, now: Micros, revision: i64, policy: &Policy) -> Step {
    let mut new = AgentRecord { updated_at: now, revision, ..old.cloned().unwrap_or_default() };
    let mut left_at = now;
    match (old, event) {
        (Some(old), Event::Connected(connected)) if is_overtaken(old, &connected.hello) => return Step::Ignore,
        (_, Event::Connected(connected)) => match epoch_for(old, &connected.hello) {
            Ok(epoch) => connect(&mut new, connected, epoch),
            Err(reason) => return Step::Refuse(Stop::new(reason)),
        },
        (Some(old), Event::Reported { epoch, presence }) if old.epoch == *epoch && old.presence.is_live() => {
            new.presence = *presence;
            new.barred = if presence.is_live() { StopReason::Unspecified } else { StopReason::Goodbye };
        }
        (Some(old), Event::Lost { connection, last_heard })
            if old.connection == *connection && old.presence.is_live() =>
        {
            new.presence = Presence::Offline;
            left_at = *last_heard;
        }
        (Some(old), Event::Removed { by }) if old.card.is_some() => {
            new.presence = Presence::Removed;
            new.barred = StopReason::Removed;
            new.card = None;
            new.removed_by = by.clone();
        }
        (_, Event::GraphOffered { card, epoch }) if *epoch > new.epoch => {
            let presence = if card.is_some() { Presence::Online } else { Presence::Removed };
            // Only routers are told. For watchers, a graph is no agent.
            return Step::Store(Box::new(AgentRecord { card: card.clone(), epoch: *epoch, presence, ..new }));
        }
        (Some(old), Event::TimePassed) if old.due_at(policy).is_some_and(|due| due <= now) => {
            if old.announce_at.is_some() {
                // Only the watchers' view changes, so routers are told nothing, and the retention goes on counting.
                new.updated_at = old.updated_at;
                new.revision = old.revision;
            } else if old.presence == Presence::Removed {
                return Step::Delete;
            } else {
                new.presence = Presence::Removed;
                new.card = None;
            }
        }
        _ => return Step::Ignore,
    }

    let announce_at = new.announce_at.take().unwrap_or(left_at + policy.return_window);
    let has_same_card = old.is_some_and(|old| old.card == new.card);
    let is_news = !has_same_card || new.presence != new.announced;
    let may_return = has_same_card && new.announced == Presence::Online && now < announce_at;
    if is_news && may_return {
        new.announce_at = Some(announce_at);
    } else if is_news {
        new.announced = new.presence;
        new.announced_revision = revision;
    }
    Step::Store(Box::new(new))
}

/// Whether a `hello` was held up on its way while its process connected again. It does not list the attempts that the
/// process has been given since, so a router would take those for undelivered and start them elsewhere.
fn is_overtaken(old: &AgentRecord, hello: &Hello) -> bool {
    old.process_id == hello.process_id && hello.stream_number < old.stream_number
}

/// The epoch of the process that says `hello`, or why it may not connect.
fn epoch_for(old: Option<&AgentRecord>, hello: &Hello) -> Result<Epoch, StopReason> {
    let Some(old) = old else { return Ok(Epoch(hello.epoch.max(1))) };
    if old.process_id == hello.process_id {
        return if old.barred == StopReason::Unspecified { Ok(old.epoch) } else { Err(old.barred) };
    }
    // The database has been restored from before this process joined.
    if Epoch(hello.epoch) > old.epoch {
        return Ok(Epoch(hello.epoch));
    }
    let has_joined_before = hello.epoch != 0;
    if has_joined_before { Err(StopReason::Evicted) } else { Ok(Epoch(old.epoch.0 + 1)) }
}

fn connect(record: &mut AgentRecord, connected: &Connected, epoch: Epoch) {
    let hello = &connected.hello;
    record.epoch = epoch;
    record.presence = if hello.draining { Presence::Draining } else { Presence::Online };
    record.barred = StopReason::Unspecified;
    record.card = hello.card.clone();
    record.process_id = hello.process_id.clone();
    record.stream_number = hello.stream_number;
    record.router_id = connected.router_id.clone();
    record.connection = ConnectionId(record.revision);
    record.via_gateway = connected.via_gateway;
    record.heartbeat_timeout_ms = connected.heartbeat_timeout_ms;
    record.removed_by.clear();
}
