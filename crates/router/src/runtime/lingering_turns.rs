//! Frees the turns of ended calls, once their handlers have returned or their agents are lost.

use std::time::Duration;

use reach_sql::SqlError;

use super::engine_handle::EngineHandle;
use crate::{
    rules::{Dispatcher, Event, Recipient},
    store::Ledger,
};

/// How often the rules are asked while such turns exist.
pub const PAUSE: Duration = Duration::from_millis(50);
/// How often the table is read while there are none, for those that other routers store.
const RE_READ: Duration = Duration::from_secs(3);

pub async fn free_turns(ledger: Ledger, engine: EngineHandle) -> Result<(), SqlError> {
    let mut lingering = ledger.lingering_turns().await?;
    if lingering.is_empty() {
        let _ = tokio::time::timeout(RE_READ, ledger.has_lingering_turns.notified()).await;
        return Ok(());
    }
    let those_to_free = move |rules: &Dispatcher| {
        lingering.retain(|(call, lingering)| rules.can_free(&call.team, lingering));
        Vec::from_iter(lingering.into_iter().filter_map(|(call, lingering)| Some((call, lingering.turn?))))
    };
    let turns = engine.ask(those_to_free).await.unwrap_or_default();
    if !turns.is_empty() {
        engine.send(Event::WakeTimeReached(ledger.free_turns(turns).await?));
    }
    Ok(())
}
