//! Those who want to hear of a call.

use std::{collections::BTreeMap, sync::Arc};

use reach_proto::internal::call_news::Kind as CallNews;

use super::{Cancel, Recipient, Submission, Subscriber, ToClient, WaiterId, parts::waiting_limits::Reservation};

/// Somebody who wants to hear of a call.
#[derive(Clone)]
pub struct Waiter {
    pub client: Arc<dyn Recipient<(WaiterId, ToClient)>>,
    pub id: WaiterId,
    pub interest: Interest,
    /// For a caller: the id of its submission.
    pub submission_id: i64,
    /// It has been to a router before.
    pub was_redirected: bool,
    /// It will ask other routers, if no call has the key here.
    pub is_searching: bool,
}

/// What a waiter waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Interest {
    /// A caller, who wants the outcome.
    Outcome,
    /// A caller, who wants what comes before it too.
    Events,
    /// Where it stands now.
    State,
    /// Its outcome, without keeping it waiting.
    Ending,
    /// Its events and its outcome, without keeping it waiting.
    Watch,
    /// To cancel it, and hear its outcome.
    Cancel(Cancel),
    /// A caller, who wants to hear that the call is stored.
    Stored,
    /// The call's parent, which wants its events, and to know while it only waits.
    Parent,
    /// To tell it something, and hear that this is stored.
    Tell(Arc<CallNews>),
}

impl Waiter {
    pub fn is_caller(&self) -> bool {
        matches!(self.interest, Interest::Outcome | Interest::Events | Interest::Stored | Interest::Parent)
    }

    pub fn wants_events(&self) -> bool {
        matches!(self.interest, Interest::Events | Interest::Parent | Interest::Watch)
    }
}

/// The waiters of one call, by id, so that each of many can hang up quickly.
#[derive(Default)]
pub struct Waiters {
    entries: BTreeMap<WaiterId, Box<Entry>>,
    callers: usize,
    parents: BTreeMap<WaiterId, Parent>,
    /// Those who are answered as soon as the call's changes are stored.
    awaiting_commit: Vec<WaiterId>,
}

struct Entry {
    waiter: Waiter,
    /// For a caller: its name.
    from: String,
    /// For a duplicate: the room that its own copy of the payload takes.
    _reservation: Option<Reservation>,
}

/// A waiter that is the call's parent.
pub struct Parent {
    pub waiter: Waiter,
    pub subscriber: Subscriber,
    pub was_told_only_waits: bool,
}

impl Waiters {
    /// Adds one that only watches, cancels or tells.
    pub fn add(&mut self, waiter: Waiter) {
        self.insert(waiter, "", None);
    }

    pub fn add_caller(&mut self, waiter: Waiter, submission: &Submission, reservation: Option<Reservation>) {
        let parent = (waiter.interest == Interest::Parent).then(|| {
            let subscriber = Subscriber {
                parent_key: submission.record.parent_key.clone(),
                entry_key: submission.entry_key.clone(),
                try_id: submission.record.parent_attempt.clone(),
            };
            (waiter.id, Parent { waiter: waiter.clone(), subscriber, was_told_only_waits: false })
        });
        self.insert(waiter, &submission.record.from, reservation);
        self.parents.extend(parent);
    }

    fn insert(&mut self, waiter: Waiter, from: &str, reservation: Option<Reservation>) {
        self.remove(waiter.id);
        self.callers += usize::from(waiter.is_caller());
        if matches!(waiter.interest, Interest::Stored | Interest::Tell(_)) {
            self.awaiting_commit.push(waiter.id);
        }
        self.entries.insert(waiter.id, Box::new(Entry { waiter, from: from.to_owned(), _reservation: reservation }));
    }

    pub fn remove(&mut self, id: WaiterId) -> Option<Waiter> {
        let waiter = self.entries.remove(&id)?.waiter;
        self.callers -= usize::from(waiter.is_caller());
        self.parents.remove(&id);
        Some(waiter)
    }

    pub fn parents_mut(&mut self) -> impl Iterator<Item = &mut Parent> {
        self.parents.values_mut()
    }

    /// Whether anybody has to be told something once the call's inputs have run out.
    pub fn need_settling(&self) -> bool {
        !self.parents.is_empty() || !self.awaiting_commit.is_empty()
    }

    /// Those who wait for a commit. A caller waits on until the call has a row.
    pub fn take_awaiting_commit(&mut self, has_row: bool) -> Vec<Waiter> {
        let entries = &self.entries;
        let is_due = |id: &mut WaiterId| has_row || entries.get(id).is_none_or(|entry| !entry.waiter.is_caller());
        let due: Vec<_> = self.awaiting_commit.extract_if(.., is_due).collect();
        due.into_iter().filter_map(|id| self.remove(id)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_callers(&self) -> bool {
        self.callers > 0
    }

    pub fn has_callers_besides_parent(&self, parent_key: &str) -> bool {
        self.callers > self.parents.values().filter(|parent| parent.subscriber.parent_key == parent_key).count()
    }

    pub fn has_callers_besides(&self, name: &str) -> bool {
        self.entries.values().any(|entry| entry.waiter.is_caller() && entry.from != name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Waiter> {
        self.entries.values().map(|entry| &entry.waiter)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Waiter> + use<> {
        std::mem::take(self).entries.into_values().map(|entry| entry.waiter)
    }

    pub fn take_cancellers(&mut self) -> Vec<Waiter> {
        let cancellers = self.entries.extract_if(.., |_, entry| matches!(entry.waiter.interest, Interest::Cancel(_)));
        cancellers.map(|(_, entry)| entry.waiter).collect()
    }
}
