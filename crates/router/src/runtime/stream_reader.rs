//! Reads one call's stream in order, as it grows. New events come over the bus, and whatever that has lost from the table.

use std::collections::VecDeque;

use reach_bus::Subscription;
use reach_proto::Error;

use crate::{
    rules::{ShownEvent, StreamEvent, TallyId},
    store::{Ledger, events_in, stream_topic},
};

pub struct StreamReader {
    ledger: Ledger,
    tally_id: TallyId,
    with_nested_calls: bool,
    news: Subscription,
    /// Of the last event that has been taken from the bus or the table.
    last_id: i64,
    ungiven: VecDeque<StreamEvent>,
    /// The table may have events that the bus will not bring.
    is_behind: bool,
}

impl StreamReader {
    pub fn new(ledger: &Ledger, tally_id: TallyId, after_id: i64, with_nested_calls: bool) -> Self {
        let news = ledger.bus.subscribe(&stream_topic(&tally_id));
        let ungiven = VecDeque::new();
        Self { ledger: ledger.clone(), tally_id, with_nested_calls, news, last_id: after_id, ungiven, is_behind: true }
    }

    pub fn last_id(&self) -> i64 {
        self.last_id
    }

    /// Has [`next_stored`](Self::next_stored) give all that is in the table by now.
    pub fn catch_up(&mut self) {
        self.is_behind = true;
    }

    /// The next event with its id, unless that would have to be waited for.
    pub async fn next_stored(&mut self) -> Result<Option<(i64, ShownEvent)>, Error> {
        loop {
            while let Some(event) = self.ungiven.pop_front() {
                let id = event.id;
                if let Some(shown) = event.shown(self.with_nested_calls) {
                    return Ok(Some((id, shown)));
                }
            }
            if !self.is_behind {
                return Ok(None);
            }
            let page = self.ledger.stream_page(&self.tally_id, self.last_id).await?;
            self.is_behind = !page.is_empty();
            self.take(page);
        }
    }

    /// Waits until there may be a further event. It is safe to cancel.
    pub async fn wait(&mut self) {
        let events = events_in(&self.news.next().await);
        if events.first().is_some_and(|first| first.id <= self.last_id + 1) {
            self.take(events);
        } else {
            self.is_behind = true;
        }
    }

    fn take(&mut self, mut events: Vec<StreamEvent>) {
        events.retain(|event| event.id > self.last_id);
        self.last_id = events.last().map_or(self.last_id, |event| event.id);
        self.ungiven.extend(events);
    }
}
