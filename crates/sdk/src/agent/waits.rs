//! What a handler waits for, and the order in which it is given the outcomes.

use std::{
    collections::{BTreeMap, BTreeSet},
    task::{Poll, Waker},
};

use reach_proto::{Error, v1};
use tokio::time::Instant;

/// An entry as it ended, or why nothing was recorded. A wait for anything but an entry has an empty one.
pub type Outcome = Result<v1::JournalEntry, Error>;

#[derive(Clone, Copy, PartialEq)]
pub enum WaitKind {
    /// A new entry waits for the replayed outcomes that come before it, and for a slot.
    Turn,
    /// The same, for a step that a drain holds back.
    TurnOfStep,
    /// The hub is storing a step's ending, or a `keep`.
    Commit,
    SleepOrAsk,
    Receive,
    Call,
}

/// Each wait has a number, which is also the id of its request.
#[derive(Default)]
pub struct Waits {
    by_number: BTreeMap<i64, Wait>,
    /// Those that have their outcomes, by order and number.
    ready: BTreeSet<(i64, i64)>,
    held_back: usize,
    open: OpenCounts,
}

/// The waits that have no outcome yet.
#[derive(Clone, Copy, Default)]
pub struct OpenCounts {
    pub entries: usize,
    pub calls: usize,
    pub commits: usize,
    pub only_waiting: usize,
}

struct Wait {
    entry_id: String,
    kind: WaitKind,
    state: WaitState,
    waker: Option<Waker>,
}

enum WaitState {
    Open { only_waits: bool, sleeps_until: Option<Instant> },
    Ready(i64, Box<Outcome>),
    Given(Box<Outcome>),
}

impl Waits {
    pub fn add(&mut self, number: i64, entry_id: &str, kind: WaitKind) {
        let state = WaitState::Open { only_waits: false, sleeps_until: None };
        self.insert(number, Wait { entry_id: entry_id.to_owned(), kind, state, waker: None });
    }

    pub fn note_waiting(&mut self, number: i64, wait: v1::EntryWait) {
        let remaining = reach_proto::time::duration(wait.remaining_ms);
        let sleeps_until = (!remaining.is_zero()).then(|| Instant::now() + remaining);
        self.change_if_open(number, WaitState::Open { only_waits: wait.only_waits, sleeps_until });
    }

    /// Outcomes with the same order are given in the order of their numbers.
    pub fn make_ready(&mut self, number: i64, order: i64, outcome: Outcome) {
        self.change_if_open(number, WaitState::Ready(order, Box::new(outcome)));
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Lets the first of the ready waits end.
    pub fn give_next(&mut self) {
        let Some(&(_, number)) = self.ready.first() else { return };
        let Some(mut wait) = self.take(number) else { return };
        if let WaitState::Ready(_, outcome) = wait.state {
            wait.state = WaitState::Given(outcome);
        }
        wait.waker.take().into_iter().for_each(Waker::wake);
        self.insert(number, wait);
    }

    /// Ends every wait at once. Those without an outcome get `error`.
    pub fn end_all(&mut self, error: &Error) {
        for number in self.by_number.keys().copied().collect::<Vec<_>>() {
            self.make_ready(number, 0, Err(error.clone()));
        }
        while self.has_ready() {
            self.give_next();
        }
    }

    pub fn poll(&mut self, number: i64, waker: &Waker) -> Poll<Outcome> {
        let wait = self.by_number.get_mut(&number).expect("only its own future removes a wait");
        if !matches!(wait.state, WaitState::Given(_)) {
            wait.waker = Some(waker.clone());
            return Poll::Pending;
        }
        match self.take(number).map(|wait| wait.state) {
            Some(WaitState::Given(outcome)) => Poll::Ready(*outcome),
            _ => unreachable!("it has just been seen to be given"),
        }
    }

    /// Gives the entry's id and the kind of a wait that has not ended.
    pub fn remove(&mut self, number: i64) -> Option<(String, WaitKind)> {
        self.take(number).map(|wait| (wait.entry_id, wait.kind))
    }

    pub fn open(&self) -> OpenCounts {
        self.open
    }

    /// Whether a step waits for a turn that will not come.
    pub fn has_held_back_step(&self) -> bool {
        self.held_back > 0
    }

    /// Whether every wait is for an entry that only waits.
    pub fn all_only_wait(&self) -> bool {
        !self.by_number.is_empty() && self.open.only_waiting == self.by_number.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = (i64, &str, WaitKind)> {
        self.by_number.iter().map(|(number, wait)| (*number, wait.entry_id.as_str(), wait.kind))
    }

    pub fn has_sleep_past(&self, at: Instant) -> bool {
        let sleeps_past =
            |wait: &Wait| matches!(wait.state, WaitState::Open { sleeps_until: Some(until), .. } if until > at);
        self.by_number.values().any(sleeps_past)
    }

    /// How many of the waits hold a clone of `waker`.
    pub fn count_holding(&self, waker: &Waker) -> usize {
        self.by_number.values().filter(|wait| wait.waker.as_ref().is_some_and(|own| own.will_wake(waker))).count()
    }

    fn change_if_open(&mut self, number: i64, state: WaitState) {
        let Some(mut wait) = self.take(number) else { return };
        if matches!(wait.state, WaitState::Open { .. }) {
            wait.state = state;
        }
        self.insert(number, wait);
    }

    fn insert(&mut self, number: i64, wait: Wait) {
        if let WaitState::Ready(order, _) = wait.state {
            self.ready.insert((order, number));
        }
        self.count(&wait, |count| *count += 1);
        self.by_number.insert(number, wait);
    }

    fn take(&mut self, number: i64) -> Option<Wait> {
        let wait = self.by_number.remove(&number)?;
        if let WaitState::Ready(order, _) = wait.state {
            self.ready.remove(&(order, number));
        }
        self.count(&wait, |count| *count -= 1);
        Some(wait)
    }

    fn count(&mut self, wait: &Wait, change: fn(&mut usize)) {
        let WaitState::Open { only_waits, .. } = wait.state else { return };
        if only_waits {
            change(&mut self.open.only_waiting);
        }
        match wait.kind {
            WaitKind::Turn => {}
            WaitKind::TurnOfStep => change(&mut self.held_back),
            WaitKind::Commit => change(&mut self.open.commits),
            WaitKind::SleepOrAsk | WaitKind::Receive => change(&mut self.open.entries),
            WaitKind::Call => {
                change(&mut self.open.entries);
                change(&mut self.open.calls);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outcomes_are_given_one_at_a_time_in_their_order_and_none_waits_for_an_open_one() {
        let mut waits = Waits::default();
        (1..=4).for_each(|number| waits.add(number, "", WaitKind::Call));
        for (number, order) in [(2, 9), (4, 3), (3, 7)] {
            waits.make_ready(number, order, Ok(v1::JournalEntry::default()));
        }
        let mut unended = vec![1, 2, 3, 4];
        let mut ended = Vec::new();
        while waits.has_ready() {
            waits.give_next();
            let now_ended: Vec<_> =
                unended.extract_if(.., |number| waits.poll(*number, Waker::noop()).is_ready()).collect();
            ended.push(now_ended);
        }
        assert_eq!(ended, [[4], [3], [2]]);
        assert_eq!((unended, waits.open().calls), (vec![1], 1));
    }
}
