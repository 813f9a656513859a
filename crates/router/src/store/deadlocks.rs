//! Stores whose turns a nested call's wait holds up, unless that wait would close a cycle.

use std::collections::{HashMap, HashSet};

use reach_sql::{Session, SqlError, values};

use super::turn_rows::read_heads;
use crate::rules::{QueueId, Turn, Waits, turn_queue::is_waiting};

/// Gives false, and stores nothing, if the call would wait for ever. `may_close_cycle` is false if a wait with the same
/// queue and holders is stored already.
pub async fn store_wait(
    session: &mut Session,
    turn: &Turn,
    holders_above: &[Vec<u8>],
    may_close_cycle: bool,
) -> Result<bool, SqlError> {
    let rows =
        holders_above.iter().map(|holder| values![turn.id(), &holder[..], &turn.queue[..], turn.limit]).collect();
    session.execute_rows("INSERT INTO turn_waits {rows} ON CONFLICT DO NOTHING", rows).await?;
    if may_close_cycle && read_waits(session, turn).await?.is_stuck(&turn.queue) {
        session.execute("DELETE FROM turn_waits WHERE waiter = $1", values![turn.id()]).await?;
        return Ok(false);
    }
    Ok(true)
}

async fn read_waits(session: &mut Session, first: &Turn) -> Result<Waits, SqlError> {
    let mut waits = Waits::default();
    let mut seen = HashSet::from([first.queue.clone()]);
    let mut unread = vec![(first.queue.clone(), first.limit as usize)];
    while let Some((queue, limit)) = unread.pop() {
        let holders = working_holders(session, &queue, limit).await?;
        let awaited = awaited_queues(session, &holders).await?;
        let has_a_way_out = holders.len() < limit || awaited.len() < holders.len();
        if has_a_way_out {
            continue;
        }
        unread.extend(awaited.values().flatten().filter(|(next, _)| seen.insert(next.clone())).cloned());
        let without_limits = |queues: Vec<(QueueId, usize)>| queues.into_iter().map(|(queue, _)| queue).collect();
        waits.full_queues.insert(queue, awaited.into_values().map(without_limits).collect());
    }
    Ok(waits)
}

/// The ids of a queue's held turns. One whose call has ended is about to be freed, and is left out.
async fn working_holders(session: &mut Session, queue: &QueueId, limit: usize) -> Result<Vec<Vec<u8>>, SqlError> {
    let rows = read_heads(session, &HashMap::from([(queue, limit)])).await?.into_values().flatten();
    let holders = rows.filter(|(place, row)| !is_waiting(place) && row.lingering.is_none());
    Ok(holders.map(|(place, _)| [&queue[..], &place[1..]].concat()).collect())
}

/// For each holder that waits: its queues, with their limits.
async fn awaited_queues(
    session: &mut Session,
    holders: &[Vec<u8>],
) -> Result<HashMap<Vec<u8>, Vec<(QueueId, usize)>>, SqlError> {
    let sql = "WITH wanted (holder) AS ({rows}) SELECT wanted.holder, queue, queue_limit FROM wanted
        CROSS JOIN turn_waits WHERE turn_waits.holder = wanted.holder";
    let mut awaited = HashMap::<_, Vec<_>>::new();
    for row in session.fetch_rows(sql, holders.iter().map(|holder| values![&holder[..]]).collect()).await? {
        let queue = (row.get::<&[u8]>(1)?.to_vec(), row.get::<i64>(2)? as usize);
        awaited.entry(row.get::<&[u8]>(0)?.to_vec()).or_default().push(queue);
    }
    Ok(awaited)
}
