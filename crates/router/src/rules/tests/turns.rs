//! The model's queues of turns. They do what the store does, for one write at a time.

use std::collections::{BTreeMap, BTreeSet};

use reach_proto::time::Micros;

use super::{calls::team, *};
use crate::rules::turn_queue::{Place, TurnQueue, TurnRow};

#[derive(Default)]
pub struct Turns {
    rows: BTreeMap<QueueId, BTreeMap<Place, TurnRow>>,
}

impl Turns {
    fn queue(&self, turn: &Turn, now: Micros) -> TurnQueue {
        TurnQueue::new(turn, self.rows.get(&turn.queue).cloned().unwrap_or_default(), now)
    }

    fn allows_claim(&self, turn: &Turn, now: Micros) -> bool {
        let queue = self.queue(turn, now);
        if turn.per.is_none() {
            return queue.is_empty();
        }
        !queue.allowed_starts(&BTreeSet::from([&turn.rank[..]])).is_empty()
    }

    /// A start under a rate only expires.
    pub fn has_holders_or_waiters(&self) -> bool {
        self.rows.values().flat_map(BTreeMap::values).any(|row| row.free_at.is_none())
    }
}

impl World {
    /// Stores the row or, if a queue refuses its claim, the waiting one.
    pub fn store_row(
        &mut self,
        call: &CallKey,
        mut row: CallRow,
        mut changes: Vec<TurnChange>,
        claim: Option<Box<ConditionalClaim>>,
    ) -> Receipt {
        let is_claim_refused = claim.as_ref().is_some_and(|claim| !self.turns.allows_claim(&claim.turn, self.now));
        if let Some(claim) = claim {
            changes.push(claim.turn_change(Some(&row.record.attempt_id).filter(|_| !is_claim_refused)));
            if is_claim_refused {
                row = claim.row_if_refused;
            }
        }
        self.ledger.insert(call.clone(), row);
        Receipt { is_claim_refused, ..self.move_turns(call, &changes) }
    }

    /// Stores a call's changes, and makes the rows of those who are next due.
    fn move_turns(&mut self, call: &CallKey, changes: &[TurnChange]) -> Receipt {
        let mut receipt = Receipt::default();
        for change in changes {
            let turn = change.turn().unwrap();
            let mut queue = self.turns.queue(turn, self.now);
            queue.apply(call, change);
            queue.hand_out_turns();
            let mut due = queue.to_wake();
            match change {
                TurnChange::Take { .. } if queue.holds(turn) => receipt.turn = Some(TurnAnswer::Taken),
                TurnChange::Wait(_) if queue.holds(turn) => due.push((call, self.now)),
                _ => {}
            }
            for (next, at) in due {
                let wake_at = &mut self.ledger.get_mut(next).unwrap().record.wake_at;
                *wake_at = wake_at.map(|earlier| earlier.min(at));
                receipt.next_in_turn.extend((queue.has_moved && at <= self.now).then(|| next.clone()));
            }
            let rows = self.turns.rows.entry(turn.queue.clone()).or_default();
            for (place, row) in queue.changes() {
                match row {
                    Some(row) => rows.insert(place.clone(), row.clone()),
                    None => rows.remove(place),
                };
            }
        }
        receipt
    }

    pub fn free_lingering_turns(&mut self, router: usize) {
        let rows: Vec<_> = self.turns.rows.values().flat_map(BTreeMap::values).cloned().collect();
        for TurnRow { call, lingering, .. } in rows {
            if let Some(lingering) = lingering.filter(|lingering| self.routers[router].can_free(&team(), lingering)) {
                let receipt = self.move_turns(&call, &[TurnChange::Leave(lingering.turn.unwrap())]);
                self.tell(router, Event::WakeTimeReached(receipt.next_in_turn));
            }
        }
    }
}
