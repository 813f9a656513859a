//! What one attempt has asked of its journal, and has not yet been answered.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use reach_proto::time::Micros;

use super::{CallKey, EntryNumber, EntryOutcome, Submission, Waiter, WaiterId};

#[derive(Default)]
pub struct OpenRequests {
    by_entry: BTreeMap<EntryNumber, Vec<Requester>>,
    entry_of_client: HashMap<WaiterId, EntryNumber>,
    /// The requested entries for which work is under way.
    busy: HashSet<EntryNumber>,
    /// The requested sleeps and receives.
    timed: HashSet<EntryNumber>,
    /// The answers that wait for the journal's changes to be stored.
    pub answers: Vec<Answer>,
    /// The nested calls that diverge, unless the handler repeats its earlier ones soon.
    pub held: Vec<HeldCall>,
    /// The ids of the entries that the handler has abandoned. A nested call may still be being routed by then.
    pub abandoned: HashSet<String>,
    /// By skill: the guarded calls of earlier attempts. It is made at its first use.
    pub earlier_guarded_calls: Option<HashMap<String, VecDeque<EntryNumber>>>,
    pub has_made_entry: bool,
}

/// Who asks for an entry.
pub enum Requester {
    /// The attempt's agent, on its stream, with this request id.
    Agent(i64),
    /// A client that has sent a nested call.
    Client(Waiter),
}

pub struct Answer {
    pub requester: Requester,
    pub kind: AnswerKind,
}

pub enum AnswerKind {
    Done,
    /// Whether the budgets allow a step.
    Budget,
    /// The entry has ended. Without its outcome here, that has to be read.
    Ended(EntryNumber, Option<Arc<EntryOutcome>>),
    /// Whether the open entry only waits.
    Wait(EntryNumber, bool),
}

/// A nested call that a handler asks for.
pub struct NestedRequest {
    pub entry_id: String,
    pub key: CallKey,
    pub submission: Arc<Submission>,
    pub requester: Requester,
}

pub struct HeldCall {
    pub request: NestedRequest,
    pub until: Micros,
}

/// What a requested entry does while it is open.
#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Works,
    /// It waits for a request, or for a nested call that only waits.
    WaitsForOthers,
    /// It is a sleep or a receive.
    WaitsForTime,
}

impl OpenRequests {
    pub fn add(&mut self, number: EntryNumber, requester: Requester, activity: Activity) {
        let requesters = self.by_entry.entry(number).or_default();
        match &requester {
            // An agent asks again on each new stream.
            Requester::Agent(_) => requesters.retain(|other| matches!(other, Requester::Client(_))),
            Requester::Client(waiter) => self.entry_of_client.extend([(waiter.id, number)]),
        }
        requesters.push(requester);
        self.set_activity(number, activity);
    }

    pub fn set_activity(&mut self, number: EntryNumber, activity: Activity) {
        self.busy.remove(&number);
        match activity {
            _ if !self.by_entry.contains_key(&number) => {}
            Activity::Works => self.busy.extend([number]),
            Activity::WaitsForTime => self.timed.extend([number]),
            Activity::WaitsForOthers => {}
        }
    }

    pub fn of(&self, number: EntryNumber) -> &[Requester] {
        self.by_entry.get(&number).map_or(&[], Vec::as_slice)
    }

    pub fn take(&mut self, number: EntryNumber) -> Vec<Requester> {
        self.busy.remove(&number);
        self.timed.remove(&number);
        let requesters = self.by_entry.remove(&number).unwrap_or_default();
        for waiter in requesters.iter().filter_map(Requester::client) {
            self.entry_of_client.remove(&waiter.id);
        }
        requesters
    }

    /// Forgets a client that has hung up. Gives its entry, if nobody else waits for that.
    pub fn remove_client(&mut self, id: WaiterId) -> Option<EntryNumber> {
        let is_other = |requester: &Requester| requester.client().is_none_or(|waiter| waiter.id != id);
        self.held.retain(|held| is_other(&held.request.requester));
        let number = self.entry_of_client.remove(&id)?;
        let requesters = self.by_entry.get_mut(&number)?;
        requesters.retain(is_other);
        if !requesters.is_empty() {
            return None;
        }
        self.take(number);
        Some(number)
    }

    /// Whether the handler waits for something, and no work is under way for any of that.
    pub fn all_only_wait(&self) -> bool {
        !self.by_entry.is_empty() && self.busy.is_empty() && self.held.is_empty()
    }

    pub fn has_sleep_or_receive(&self) -> bool {
        !self.timed.is_empty()
    }

    /// Every client that has not had its answer.
    pub fn into_clients(self) -> impl Iterator<Item = Waiter> {
        let waiting = self.by_entry.into_values().flatten();
        let answered = self.answers.into_iter().map(|answer| answer.requester);
        let held = self.held.into_iter().map(|held| held.request.requester);
        waiting.chain(answered).chain(held).filter_map(|requester| match requester {
            Requester::Agent(_) => None,
            Requester::Client(waiter) => Some(waiter),
        })
    }
}

impl Requester {
    pub fn client(&self) -> Option<&Waiter> {
        match self {
            Self::Agent(_) => None,
            Self::Client(waiter) => Some(waiter),
        }
    }
}
