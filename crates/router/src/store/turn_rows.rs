//! Locking, reading and writing the rows of queues of turns.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use reach_proto::{names::Team, time::Micros};
use reach_sql::{Row, Session, SqlError, values};
use reach_storage::{StoredForm, stored};

use crate::rules::{
    CallKey, QueueId,
    turn_queue::{Place, TurnQueue, TurnRow, is_waiting},
};

/// The first number of Reach's advisory locks on queues: "turn" in ASCII.
const LOCK_SPACE: i64 = 0x74_75_72_6e;
/// Queues share this many locks, since PostgreSQL has room for only a few thousand at once.
const QUEUE_LOCKS: i64 = 512;
/// Whoever looks for a cycle holds this one, so that two calls cannot close one unseen by each other.
const CYCLE_LOCK: i64 = QUEUE_LOCKS;
/// It sorts after every place.
const BEYOND_EVERY_PLACE: &[u8] = &[u8::MAX];

pub type Rows = BTreeMap<Place, TurnRow>;

/// On PostgreSQL alone. It must come before any other statement, so that every router takes its locks in one order.
pub async fn lock_queues(session: &mut Session, queues: Vec<&QueueId>, looks_for_cycles: bool) -> Result<(), SqlError> {
    let lock_of = |queue: &QueueId| i64::from(u16::from_be_bytes([queue[0], queue[1]])) % QUEUE_LOCKS;
    let locks: BTreeSet<_> = queues.into_iter().map(lock_of).chain(looks_for_cycles.then_some(CYCLE_LOCK)).collect();
    let sql = "WITH wanted (lock_id) AS ({rows}) SELECT COUNT(pg_advisory_xact_lock(lock_id)) FROM wanted";
    session.fetch_rows(sql, locks.into_iter().map(|lock| values![(LOCK_SPACE << 32) + lock]).collect()).await?;
    Ok(())
}

/// Reads each queue's holders, and at least the given number of its first waiters.
pub async fn read_heads(
    session: &mut Session,
    waiters_wanted: &HashMap<&QueueId, usize>,
) -> Result<HashMap<QueueId, Rows>, SqlError> {
    let mut by_depth = BTreeMap::<usize, Vec<&QueueId>>::new();
    for (queue, waiters) in waiters_wanted {
        // Depths are powers of two, so that few statements need preparing.
        by_depth.entry((2 * waiters + 1).next_power_of_two().max(16)).or_default().push(queue);
    }
    let mut heads = HashMap::new();
    while let Some((depth, queues)) = by_depth.pop_first() {
        let mut read = read_first_rows(session, &queues, depth).await?;
        for queue in queues {
            let rows = read.remove(queue).unwrap_or_default();
            // A limit that has been lowered leaves more holders than it allows.
            if rows.len() == depth && rows.keys().filter(|place| is_waiting(place)).count() < waiters_wanted[queue] {
                by_depth.entry(2 * depth).or_default().push(queue);
            } else {
                heads.insert(queue.clone(), rows);
            }
        }
    }
    Ok(heads)
}

async fn read_first_rows(
    session: &mut Session,
    queues: &[&QueueId],
    depth: usize,
) -> Result<HashMap<QueueId, Rows>, SqlError> {
    let first_rows = if session.is_shared() {
        format!("LATERAL (SELECT * FROM turns WHERE turns.queue = wanted.queue ORDER BY place LIMIT {depth}) AS turns")
    } else {
        // SQLite has no lateral join, so it looks each queue up twice.
        format!(
            "turns WHERE turns.queue = wanted.queue AND place < COALESCE(
            (SELECT place FROM turns AS head WHERE head.queue = wanted.queue ORDER BY place LIMIT 1 OFFSET {depth}),
            wanted.beyond)"
        )
    };
    let sql = format!(
        "WITH wanted (queue, beyond) AS ({{rows}}) SELECT wanted.queue, place, team, call_key, free_at, lingering
        FROM wanted CROSS JOIN {first_rows}"
    );
    let wanted = queues.iter().map(|queue| values![&queue[..], BEYOND_EVERY_PLACE]).collect();
    let mut heads = HashMap::<QueueId, Rows>::new();
    for row in session.fetch_rows(&sql, wanted).await? {
        let rows = heads.entry(row.get::<&[u8]>(0)?.to_vec()).or_default();
        rows.insert(row.get::<&[u8]>(1)?.to_vec(), turn_row(&row)?);
    }
    Ok(heads)
}

/// Reads the columns after the first two.
pub fn turn_row(row: &Row) -> Result<TurnRow, SqlError> {
    let has_lingering = row.get::<Option<&[u8]>>(5)?.is_some();
    let lingering = has_lingering.then(|| row.message::<stored::LingeringTurn>(5)).transpose()?;
    Ok(TurnRow {
        call: CallKey::new(&Team::stored(row.get(2)?), &row.text(3)?),
        free_at: row.optional_time(4)?,
        lingering: lingering.into_live(),
    })
}

pub async fn write_changes(session: &mut Session, queues: &HashMap<QueueId, TurnQueue>) -> Result<(), SqlError> {
    let mut written = Vec::new();
    let mut deleted = Vec::new();
    let mut ended_waits = Vec::new();
    for (id, queue) in queues {
        for (place, row) in queue.changes() {
            let Some(TurnRow { call, free_at, lingering }) = row else {
                deleted.push(values![&id[..], &place[..]]);
                ended_waits.extend(is_waiting(place).then(|| values![[&id[..], &place[1..]].concat()]));
                continue;
            };
            let lingering = lingering.as_ref().map(stored::LingeringTurn::bytes_of);
            written.push(values![&id[..], &place[..], &call.team, call.text.as_bytes(), *free_at, lingering]);
        }
    }
    session
        .execute_rows("DELETE FROM turns WHERE (queue, place) IN (SELECT * FROM ({rows}) AS batch)", deleted)
        .await?;
    session
        .execute_rows("DELETE FROM turn_waits WHERE waiter IN (SELECT * FROM ({rows}) AS batch)", ended_waits)
        .await?;
    let sql = "INSERT INTO turns {rows}
        ON CONFLICT (queue, place) DO UPDATE SET free_at = excluded.free_at, lingering = excluded.lingering";
    session.execute_rows(sql, written).await.map(drop)
}

/// Makes unloaded calls due no later than these times. Their records stay as they are.
pub async fn wake_calls(session: &mut Session, calls: &[(CallKey, Micros)]) -> Result<(), SqlError> {
    // The sum keeps the planner from choosing the index of times over the primary key.
    let sql = "WITH due (team, call_key, wake_at) AS ({rows}) UPDATE calls SET wake_at = due.wake_at FROM due
        WHERE calls.team = due.team AND calls.call_key = due.call_key AND calls.wake_at + 0 > due.wake_at";
    let rows = calls.iter().map(|(key, at)| values![&key.team, key.text.as_bytes(), *at]).collect();
    session.execute_rows(sql, rows).await.map(drop)
}
