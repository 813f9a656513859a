//! The table of streams' events, and the bus that tells readers of new ones.

use std::ops::RangeInclusive;

use prost::Message;
use reach_json::Fingerprinter;
use reach_sql::{Session, SqlError, values};
use reach_storage::{StoredForm, stored};

use super::Ledger;
use crate::rules::{Resetting, StreamEvent, TallyId};

/// A page ends with the event that takes it to this size, so a slow reader holds little.
const PAGE_BYTES: i64 = 256 << 10;
const PAGE_EVENTS: i64 = 2000;
/// Events of up to this size together go to readers over the bus. Larger ones are read from the table.
const PUBLISHED_BYTES: usize = 16 << 10;

pub fn stream_topic(tally_id: &TallyId) -> String {
    format!("stream/{}", Fingerprinter::default().text(tally_id).hex())
}

/// The events in a message of the bus. A bare wake-up has none.
pub fn events_in(message: &[u8]) -> Vec<StreamEvent> {
    stored::StreamEvents::decode(message).unwrap_or_default().events.into_live()
}

impl Ledger {
    /// A page of the events after `after`. It is empty only if there are none.
    pub async fn stream_page(&self, tally_id: &TallyId, after: i64) -> Result<Vec<StreamEvent>, SqlError> {
        let sql =
            "SELECT event_id, CAST(LENGTH(event) AS BIGINT) FROM stream_events WHERE tally_id = $1 AND event_id > $2
            ORDER BY event_id LIMIT $3";
        let mut session = self.db.index_reader().await?;
        let events = match end_of_page(&mut session, sql, tally_id, after).await? {
            Some(last) => read_events(&mut session, tally_id, after + 1..=last).await?,
            None => Vec::new(),
        };
        session.commit().await.map(|()| events)
    }

    pub(super) fn publish_events(&self, tally_id: &TallyId, events: &Vec<StreamEvent>) {
        let message = stored::StreamEvents { events: StoredForm::from_live(events) };
        if message.encoded_len() <= PUBLISHED_BYTES {
            self.bus.publish(&stream_topic(tally_id), message.encode_to_vec());
        } else {
            self.bus.wake(&stream_topic(tally_id));
        }
    }
}

pub async fn insert_events(session: &mut Session, events: Vec<(&TallyId, &StreamEvent)>) -> Result<(), SqlError> {
    let columns = |(tally_id, event): (&TallyId, &StreamEvent)| {
        values![&tally_id[..], event.id, stored::StreamEvent::bytes_of(event)]
    };
    let rows = events.into_iter().map(columns).collect();
    // Events are left over only if a nested call has outlived its ancestor's tally, and those have no readers.
    session
        .execute_rows(
            "INSERT INTO stream_events SELECT * FROM ({rows}) AS batch WHERE TRUE ON CONFLICT DO NOTHING",
            rows,
        )
        .await?;
    Ok(())
}

/// Reads a stream from its end back, for as long as a reset needs.
pub async fn read_back(
    session: &mut Session,
    tally_id: &TallyId,
    last_id: i64,
    resetting: &mut Resetting,
) -> Result<(), SqlError> {
    let sql = "SELECT event_id, CAST(LENGTH(event) AS BIGINT) FROM stream_events WHERE tally_id = $1 AND event_id < $2
        ORDER BY event_id DESC LIMIT $3";
    let mut before = last_id + 1;
    while resetting.needs_earlier_events()
        && let Some(first) = end_of_page(session, sql, tally_id, before).await?
    {
        for event in read_events(session, tally_id, first..=before - 1).await?.into_iter().rev() {
            resetting.take_earlier(event);
        }
        before = first;
    }
    Ok(())
}

/// `sql` gives the ids and sizes of the events beyond `beyond`, in the order of reading.
async fn end_of_page(
    session: &mut Session,
    sql: &str,
    tally_id: &TallyId,
    beyond: i64,
) -> Result<Option<i64>, SqlError> {
    let mut end = None;
    let mut bytes = 0;
    for row in session.fetch(sql, values![&tally_id[..], beyond, PAGE_EVENTS]).await? {
        end = Some(row.get(0)?);
        bytes += row.get::<i64>(1)?;
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    Ok(end)
}

async fn read_events(
    session: &mut Session,
    tally_id: &TallyId,
    ids: RangeInclusive<i64>,
) -> Result<Vec<StreamEvent>, SqlError> {
    let sql = "SELECT event FROM stream_events WHERE tally_id = $1 AND event_id BETWEEN $2 AND $3 ORDER BY event_id";
    let rows = session.fetch(sql, values![&tally_id[..], *ids.start(), *ids.end()]).await?;
    rows.iter().map(|row| Ok(row.message::<stored::StreamEvent>(0)?.into_live())).collect()
}
