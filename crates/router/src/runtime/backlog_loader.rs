//! Loads the oldest calls of each backlog, as the queue runs low.

use std::time::Duration;

use reach_sql::SqlError;
use tokio::time::Instant;

use super::engine_handle::EngineHandle;
use crate::{
    rules::{Dispatcher, Event, Recipient},
    store::Ledger,
};

/// How often the ledger is asked which backlogs there are, for those that other routers have begun.
const LISTING_INTERVAL: Duration = Duration::from_secs(2);
/// How often the rules are asked for room, while an agent here serves a backlog and while none does.
pub const BUSY_PAUSE: Duration = Duration::from_millis(20);
const IDLE_PAUSE: Duration = Duration::from_millis(250);

/// Lists the backlogs, and feeds the queue from them until it is time to list them again.
pub async fn load_backlogs(ledger: Ledger, engine: EngineHandle) -> Result<(), SqlError> {
    engine.send(Event::BacklogsListed(ledger.backlogs().await?));
    let until = Instant::now() + LISTING_INTERVAL;
    loop {
        let served = engine.ask(Dispatcher::served_backlogs).await.unwrap_or_default();
        let pause = if served.is_empty() { IDLE_PAUSE } else { BUSY_PAUSE };
        for (backlog, _) in served.into_iter().filter(|(_, has_room)| *has_room) {
            let oldest = ledger.oldest_in_backlog(&backlog).await?;
            engine.send(Event::BacklogRead(backlog, oldest));
        }
        if Instant::now() >= until {
            return Ok(());
        }
        tokio::time::sleep(pause).await;
    }
}
