//! Spreads agents over new routers. A router that has too many asks a few to connect again, and the gateway picks where.

use std::time::Duration;

use super::engine_handle::EngineHandle;
use crate::rules::{Dispatcher, Event, Recipient};

const PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// An agent may come straight back by chance, so it takes this many rounds in a row to show that they always do.
const ROUNDS_BEFORE_SLOWING: u32 = 3;

pub async fn rebalance(engine: EngineHandle) -> anyhow::Result<()> {
    let mut rounds_without_change: u32 = 0;
    let mut last_surplus = 0;
    loop {
        // Agents that connect to this router alone always come back, and must not be bothered for ever.
        let slowing = 1 << rounds_without_change.saturating_sub(ROUNDS_BEFORE_SLOWING).min(16);
        tokio::time::sleep((PAUSE * slowing).min(LONGEST_PAUSE)).await;
        let Some(surplus) = engine.ask(Dispatcher::surplus_agents).await else { return Ok(()) };
        rounds_without_change = if surplus > 0 && surplus == last_surplus { rounds_without_change + 1 } else { 0 };
        last_surplus = surplus;
        if surplus > 0 {
            engine.send(Event::HasSurplusAgents(surplus));
        }
    }
}
