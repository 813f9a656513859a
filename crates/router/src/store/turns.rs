//! The queues of turns within one commit: from their locking, through the changes of calls, to the waking of who is next.

use std::collections::{BTreeSet, HashMap, HashSet};

use reach_proto::time::Micros;
use reach_sql::{Db, Session, SqlError, values};

use super::{
    Ledger,
    deadlocks::store_wait,
    ledger::CHORE_BATCH,
    turn_rows::{lock_queues, read_heads, turn_row, wake_calls, write_changes},
};
use crate::rules::{CallKey, LingeringTurn, QueueId, Turn, TurnAnswer, TurnChange, turn_queue::TurnQueue};

pub type CallsChange<'a> = (&'a CallKey, &'a TurnChange);

pub struct LockedQueues {
    queues: HashMap<QueueId, TurnQueue>,
    /// The queues that have more than one change in this commit. Two claims would both find such a queue empty.
    contested: HashSet<QueueId>,
    now: Micros,
}

/// What the changes have come to.
#[derive(Default)]
pub struct MovedTurns {
    pub answers: HashMap<CallKey, TurnAnswer>,
    pub refused_claims: HashSet<CallKey>,
    /// The calls that can go on at once. Their rows are due too, in case this router dies before it has woken them.
    pub next_in_turn: Vec<CallKey>,
    /// The earliest time of the other calls that were made due.
    pub wake_at: Option<Micros>,
    pub has_lingering: bool,
}

impl LockedQueues {
    /// Locks and reads the queues of all the changes that the commit may come to have.
    pub async fn lock(db: &Db, session: &mut Session, changes: &[&TurnChange]) -> Result<Self, SqlError> {
        let mut turns = HashMap::<&QueueId, &Turn>::new();
        let mut waiters_wanted = HashMap::new();
        let mut contested = HashSet::new();
        for turn in changes.iter().filter_map(|change| change.turn()) {
            if turns.contains_key(&turn.queue) {
                contested.insert(turn.queue.clone());
            }
            // While a limit is being changed, calls disagree about it.
            turns.entry(&turn.queue).and_modify(|strictest| strictest_of(strictest, turn)).or_insert(turn);
            // Each change may take one waiter away.
            *waiters_wanted.entry(&turn.queue).or_insert(turn.limit as usize) += 1;
        }
        if db.is_shared() {
            let has_holders_above = |change: &&TurnChange| !holders_above(change).is_empty();
            lock_queues(session, turns.keys().copied().collect(), changes.iter().any(has_holders_above)).await?;
        }
        let mut heads = read_heads(session, &waiters_wanted).await?;
        let now = db.now();
        let queue = |(id, turn): (&QueueId, &Turn)| {
            (id.clone(), TurnQueue::new(turn, heads.remove(id).unwrap_or_default(), now))
        };
        Ok(Self { queues: turns.into_iter().map(queue).collect(), contested, now })
    }

    /// The ids of those of the conditional claims that their queues allow.
    pub fn allowed_claims(&self, claims: &[&Turn]) -> HashSet<Vec<u8>> {
        let mut allowed = HashSet::new();
        let mut ranks = HashMap::<&QueueId, BTreeSet<&[u8]>>::new();
        for turn in claims {
            if turn.per.is_some() {
                ranks.entry(&turn.queue).or_default().insert(&turn.rank);
            } else if self.queues[&turn.queue].is_empty() && !self.contested.contains(&turn.queue) {
                allowed.insert(turn.id());
            }
        }
        for (id, ranks) in ranks {
            allowed.extend(self.queues[id].allowed_starts(&ranks).iter().map(|rank| [&id[..], rank].concat()));
        }
        allowed
    }

    /// Stores the changes of the calls whose rows have been written.
    pub async fn store(mut self, session: &mut Session, changes: &[CallsChange<'_>]) -> Result<MovedTurns, SqlError> {
        for (call, change) in changes {
            if let Some(queue) = change.turn().and_then(|turn| self.queues.get_mut(&turn.queue)) {
                queue.apply(call, change);
            }
        }
        self.queues.values_mut().for_each(TurnQueue::hand_out_turns);
        write_changes(session, &self.queues).await?;
        let mut moved = MovedTurns { answers: self.answer_takers(session, changes).await?, ..MovedTurns::default() };
        moved.has_lingering = changes.iter().any(|(_, change)| matches!(change, TurnChange::Linger(_)));
        self.wake_next(session, changes, &mut moved).await?;
        Ok(moved)
    }

    async fn answer_takers(
        &self,
        session: &mut Session,
        changes: &[CallsChange<'_>],
    ) -> Result<HashMap<CallKey, TurnAnswer>, SqlError> {
        let mut answers = HashMap::new();
        let mut stored_waits = HashSet::new();
        for (call, change) in changes {
            let TurnChange::Take { turn, holders_above } = change else { continue };
            let wait = (&turn.queue, holders_above);
            if self.queues[&turn.queue].holds(turn) {
                answers.insert((*call).clone(), TurnAnswer::Taken);
            } else if holders_above.is_empty() {
                continue;
            } else if store_wait(session, turn, holders_above, !stored_waits.contains(&wait)).await? {
                stored_waits.insert(wait);
            } else {
                answers.insert((*call).clone(), TurnAnswer::Deadlock);
            }
        }
        Ok(answers)
    }

    async fn wake_next(
        &self,
        session: &mut Session,
        changes: &[CallsChange<'_>],
        moved: &mut MovedTurns,
    ) -> Result<(), SqlError> {
        let mut due = Vec::new();
        for queue in self.queues.values() {
            for (position, (call, at)) in (0..).zip(queue.to_wake()) {
                // If nothing has moved, waking at once would only have the same calls ask again and again.
                if queue.has_moved && at <= self.now + Micros(position) {
                    moved.next_in_turn.push(call.clone());
                } else {
                    moved.wake_at = Some(moved.wake_at.map_or(at, |earliest| earliest.min(at)));
                }
                due.push((call.clone(), at));
            }
        }
        // A call took its turn with a write whose answer was lost, and has now been unloaded to wait for it.
        for (call, change) in changes {
            if matches!(change, TurnChange::Wait(turn) if self.queues[&turn.queue].holds(turn)) {
                moved.next_in_turn.push((*call).clone());
                due.push(((*call).clone(), self.now));
            }
        }
        wake_calls(session, &due).await
    }
}

fn strictest_of<'a>(strictest: &mut &'a Turn, other: &'a Turn) {
    if other.limit < strictest.limit {
        *strictest = other;
    }
}

fn holders_above(change: &TurnChange) -> &[Vec<u8>] {
    match change {
        TurnChange::Take { holders_above, .. } => holders_above,
        _ => &[],
    }
}

impl Ledger {
    /// There are at most as many as there are slots.
    pub async fn lingering_turns(&self) -> Result<Vec<(CallKey, LingeringTurn)>, SqlError> {
        let sql = "SELECT queue, place, team, call_key, free_at, lingering FROM turns WHERE lingering IS NOT NULL";
        let rows = self.db.fetch_by_index(sql, vec![]).await?.iter().map(turn_row).collect::<Result<Vec<_>, _>>()?;
        Ok(rows.into_iter().filter_map(|row| Some((row.call, row.lingering?))).collect())
    }

    /// Gives the calls that are next.
    pub async fn free_turns(&self, turns: Vec<(CallKey, Turn)>) -> Result<Vec<CallKey>, SqlError> {
        let leavings: Vec<_> = turns.into_iter().map(|(call, turn)| (call, TurnChange::Leave(turn))).collect();
        let changes: Vec<_> = leavings.iter().map(|(call, change)| (call, change)).collect();
        let mut session = self.db.begin_by_index().await?;
        let bare_changes: Vec<_> = leavings.iter().map(|(_, change)| change).collect();
        let queues = LockedQueues::lock(&self.db, &mut session, &bare_changes).await?;
        let moved = queues.store(&mut session, &changes).await?;
        session.commit().await.map(|()| moved.next_in_turn)
    }

    /// The starts of a rate that is in use are deleted by its next start.
    pub async fn delete_old_starts(self) -> Result<(), SqlError> {
        let old = "SELECT queue, place FROM turns WHERE free_at <= $1 ORDER BY free_at LIMIT $2";
        let delete = format!("DELETE FROM turns WHERE free_at + 0 <= $1 AND (queue, place) IN ({old})");
        // The second keeps this away from the rows that a commit under the queue's lock is deleting.
        let before = self.db.now() - Micros::from_millis(1000);
        while !self.db.fetch(old, values![before, 1]).await?.is_empty() {
            self.db.execute(&delete, values![before, CHORE_BATCH]).await?;
        }
        Ok(())
    }
}
