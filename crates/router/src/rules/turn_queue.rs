//! One queue of a `concurrency` or a `rate`: who holds its turns, who is next, and when.
//!
//! The store locks a queue, reads its first rows into this, applies a commit's changes, and writes what has changed. So a
//! limit holds across routers, and a turn is taken or freed only together with its call's row.
//!
//! A turn is never given to a call that is unloaded. That call is woken, and takes the turn with the write that loads it.
//! Nobody behind it takes one before, so calls start in order.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use reach_proto::time::Micros;

use super::{CallKey, LingeringTurn, Turn, TurnChange};

/// Sorts a queue's rows: a byte for holding or waiting, and then the call's rank.
pub type Place = Vec<u8>;

const HOLDING: u8 = 0;
const WAITING: u8 = 1;
/// The place of the row that holds a rate back.
const HOLD_BACK: &[u8] = &[HOLDING];

#[derive(Clone, Debug, PartialEq)]
pub struct TurnRow {
    pub call: CallKey,
    /// In a rate: when the row no longer counts.
    pub free_at: Option<Micros>,
    pub lingering: Option<LingeringTurn>,
}

pub struct TurnQueue {
    limit: usize,
    is_rate: bool,
    now: Micros,
    /// All that hold, and at least as many that wait as could be next.
    rows: BTreeMap<Place, TurnRow>,
    /// The places that are to be written, or deleted if they have no row.
    changed: BTreeSet<Place>,
    /// Those of them that were not among the rows that were read.
    newcomers: HashSet<Place>,
    /// The places of the calls that are loaded, and can take a turn.
    takers: HashSet<Place>,
    /// Somebody has left or taken a turn, so others may be next who were not before.
    pub has_moved: bool,
}

pub fn holding_place(rank: &[u8]) -> Place {
    [&[HOLDING], rank].concat()
}

pub fn waiting_place(rank: &[u8]) -> Place {
    [&[WAITING], rank].concat()
}

pub fn is_waiting(place: &[u8]) -> bool {
    place.first() == Some(&WAITING)
}

impl TurnQueue {
    /// `turn` gives the limit.
    pub fn new(turn: &Turn, mut rows: BTreeMap<Place, TurnRow>, now: Micros) -> Self {
        let expired = rows.extract_if(.., |_, row| row.free_at.is_some_and(|at| at <= now));
        let changed = expired.map(|(place, _)| place).collect();
        let is_rate = turn.per.is_some();
        Self {
            limit: turn.limit as usize,
            is_rate,
            now,
            rows,
            changed,
            newcomers: HashSet::new(),
            takers: HashSet::new(),
            has_moved: false,
        }
    }

    /// Whether nobody holds a turn or waits for one.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Of the calls that want to start under a rate now, the ranks of those that may.
    pub fn allowed_starts(&self, ranks: &BTreeSet<&[u8]>) -> HashSet<Vec<u8>> {
        if self.rows.contains_key(HOLD_BACK) {
            return HashSet::new();
        }
        let first_absent = self.waiters().map(|(place, _)| &place[1..]).find(|rank| !ranks.contains(rank));
        let in_order = ranks.iter().take_while(|rank| first_absent.is_none_or(|absent| **rank < absent));
        in_order.take(self.free_turns()).map(|rank| rank.to_vec()).collect()
    }

    pub fn apply(&mut self, call: &CallKey, change: &TurnChange) {
        let row = |free_at| TurnRow { call: call.clone(), free_at, lingering: None };
        match change {
            TurnChange::Wait(turn) => self.join(turn, row(None)),
            TurnChange::Take { turn, .. } => {
                self.join(turn, row(None));
                self.takers.insert(waiting_place(&turn.rank));
            }
            TurnChange::Leave(turn) => {
                let place = if self.holds(turn) { holding_place(&turn.rank) } else { waiting_place(&turn.rank) };
                self.remove(place);
            }
            TurnChange::Linger(lingering) => {
                if let Some(turn) = &lingering.turn {
                    self.set(holding_place(&turn.rank), TurnRow { lingering: Some(lingering.clone()), ..row(None) });
                }
            }
            TurnChange::Start(turn, attempt_id) => {
                if self.rows.contains_key(&waiting_place(&turn.rank)) {
                    self.remove(waiting_place(&turn.rank));
                }
                let mut place = holding_place(&turn.rank);
                place.extend(attempt_id.bytes());
                let free_at = self.now + turn.per.unwrap_or_default() + turn.margin();
                self.set(place, row(Some(free_at)));
            }
            TurnChange::HoldBack(_, until) => {
                let earlier = self.rows.get(HOLD_BACK).and_then(|row| row.free_at);
                self.set(HOLD_BACK.to_vec(), row(earlier.max(Some(*until))));
            }
        }
    }

    /// Gives the free turns to the takers that are next.
    pub fn hand_out_turns(&mut self) {
        let next = self.waiters().take(self.free_turns()).take_while(|(place, _)| self.takers.contains(*place));
        let next: Vec<_> = next.map(|(place, row)| (place.clone(), row.clone())).collect();
        for (place, row) in next {
            self.set(holding_place(&place[1..]), row);
            self.remove(place.clone());
            // Whoever is next would have been read, so a newcomer has no row to delete.
            if self.newcomers.contains(&place) {
                self.changed.remove(&place);
            }
        }
    }

    pub fn holds(&self, turn: &Turn) -> bool {
        !self.is_rate && self.rows.contains_key(&holding_place(&turn.rank))
    }

    /// The calls that are next, each with the time from which it can go on. The times keep their order.
    pub fn to_wake(&self) -> Vec<(&CallKey, Micros)> {
        let mut times = vec![self.now; self.free_turns()];
        if self.is_rate {
            let mut frees: Vec<_> = self.holders().filter_map(|row| row.free_at).collect();
            frees.sort_unstable();
            times.extend(&frees[frees.len().saturating_sub(self.limit)..]);
        }
        let not_before = self.rows.get(HOLD_BACK).and_then(|row| row.free_at).unwrap_or_default();
        let times = times.into_iter().zip(0..).map(|(at, position)| at.max(not_before) + Micros(position));
        self.waiters().map(|(_, row)| &row.call).zip(times).collect()
    }

    /// Each place that has changed, with its row unless it is to be deleted.
    pub fn changes(&self) -> impl Iterator<Item = (&Place, Option<&TurnRow>)> {
        self.changed.iter().map(|place| (place, self.rows.get(place)))
    }

    fn free_turns(&self) -> usize {
        self.limit.saturating_sub(self.holders().count())
    }

    fn holders(&self) -> impl Iterator<Item = &TurnRow> {
        self.rows.range(..vec![WAITING]).filter(|(place, _)| *place != HOLD_BACK).map(|(_, row)| row)
    }

    fn waiters(&self) -> impl Iterator<Item = (&Place, &TurnRow)> {
        self.rows.range(vec![WAITING]..)
    }

    fn join(&mut self, turn: &Turn, row: TurnRow) {
        let place = waiting_place(&turn.rank);
        if !self.holds(turn) && !self.rows.contains_key(&place) {
            self.newcomers.insert(place.clone());
            self.set(place, row);
        }
    }

    fn set(&mut self, place: Place, row: TurnRow) {
        self.changed.insert(place.clone());
        self.rows.insert(place, row);
    }

    fn remove(&mut self, place: Place) {
        self.rows.remove(&place);
        self.changed.insert(place);
        self.has_moved = true;
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use reach_proto::names::Team;

    use super::*;

    fn key(number: u8) -> CallKey {
        CallKey::new(&Team::stored("t"), &number.to_string())
    }

    fn woken(queue: &TurnQueue) -> BTreeMap<u8, Micros> {
        queue.to_wake().into_iter().map(|(call, at)| (call.text.parse().unwrap(), at)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// A move is the arrival of a call, the loading of a waiting one, or the end of any.
        #[test]
        fn turns_are_taken_in_order_within_the_limit_and_none_lies_idle(
            limit in 1..4usize, moves in vec((0..3, any::<prop::sample::Index>()), 0..100)
        ) {
            let turn = |number| Turn { rank: vec![number], limit: limit as i32, ..Turn::default() };
            let mut rows = BTreeMap::new();
            let mut open = Vec::new();
            for (arrival, (kind, which)) in (0..).zip(moves) {
                if kind == 0 || open.is_empty() {
                    open.push(arrival);
                }
                let number = if kind == 0 { arrival } else { *which.get(&open) };
                let mut queue = TurnQueue::new(&turn(0), rows, Micros(1));
                if kind == 2 {
                    open.retain(|other| *other != number);
                    queue.apply(&key(number), &TurnChange::Leave(turn(number)));
                } else {
                    queue.apply(&key(number), &TurnChange::Take { turn: turn(number), holders_above: Vec::new() });
                }
                queue.hand_out_turns();
                let holders = open.iter().copied().filter(|number| queue.holds(&turn(*number)));
                let served: Vec<_> = holders.chain(woken(&queue).into_keys()).collect();
                prop_assert_eq!(&served[..], &open[..open.len().min(limit)]);
                rows = queue.rows;
            }
        }

        #[test]
        fn a_rate_starts_every_call_in_order_and_never_too_many(
            limit in 1..4usize, mut arrivals in vec(0..5_000_000i64, 1..40)
        ) {
            let per = Micros::from_millis(1000);
            let turn = |number| Turn { rank: vec![number], limit: limit as i32, per: Some(per), ..Turn::default() };
            arrivals.sort_unstable();
            let mut due: BTreeMap<u8, Micros> = (0..).zip(arrivals.iter().copied().map(Micros)).collect();
            let mut rows = BTreeMap::new();
            let mut starts = Vec::new();
            while let Some((now, number)) = due.iter().map(|(number, at)| (*at, *number)).min() {
                due.remove(&number);
                let mut queue = TurnQueue::new(&turn(0), rows, now);
                if queue.allowed_starts(&BTreeSet::from([&[number][..]])).is_empty() {
                    queue.apply(&key(number), &TurnChange::Wait(turn(number)));
                } else {
                    queue.apply(&key(number), &TurnChange::Start(turn(number), "a".into()));
                    starts.push((number, now));
                }
                for (number, at) in woken(&queue) {
                    due.entry(number).and_modify(|earlier| *earlier = at.min(*earlier)).or_insert(at);
                }
                rows = queue.rows;
            }
            prop_assert!(starts.iter().map(|(number, _)| *number).eq(0..arrivals.len() as u8));
            prop_assert!(starts.windows(limit + 1).all(|window| window[limit].1 - window[0].1 > per));
        }
    }
}
