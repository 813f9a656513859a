//! Follows one call: its live events, with its stored chunks among them. Every chunk comes before its last event.

use futures::Stream;
use reach_proto::{
    Error,
    v1::{CallEvent, call_event::Event},
};

use super::{Answer, ClientCalls, Router, StreamReader};
use crate::rules::{CallKey, ShownEvent};

pub struct Watching {
    pub router: Router,
    /// It has the call open, and nothing else.
    pub calls: ClientCalls,
    pub chunks: Option<WantedChunks>,
}

pub struct WantedChunks {
    pub key: CallKey,
    pub after_id: i64,
    pub with_nested_calls: bool,
}

pub enum Watched {
    Stored(i64, ShownEvent),
    Live(Event),
    /// The call's outcome, or a refusal. The id is one more than that of the last stored event.
    Last(i64, Event),
}

impl Watching {
    pub fn events(mut self) -> impl Stream<Item = Result<Watched, Error>> {
        async_stream::try_stream! {
            let mut reader: Option<StreamReader> = None;
            let mut has_given_stored = false;
            let mut last = None;
            loop {
                if let Some(reader) = &mut reader {
                    while let Some((id, event)) = reader.next_stored().await? {
                        has_given_stored = true;
                        yield Watched::Stored(id, event);
                    }
                }
                if let Some(last) = last {
                    yield Watched::Last(reader.map_or(0, |reader| reader.last_id()) + 1, last);
                    break;
                }
                let Some(event) = self.next_event(reader.as_mut()).await else { continue };
                let needs_new_reader = match event {
                    Event::Waiting(_) => reader.is_none(),
                    // A call that is placed anew before its first attempt, as when its router stops, gets another stream.
                    Event::Started(_) | Event::Response(_) => !has_given_stored,
                    _ => false,
                };
                if needs_new_reader {
                    reader = self.open_reader(&event).await?.or(reader);
                }
                if matches!(event, Event::Response(_) | Event::Error(_)) {
                    reader.iter_mut().for_each(StreamReader::catch_up);
                    last = Some(event);
                } else {
                    yield Watched::Live(event);
                }
            }
        }
    }

    /// Gives `None` if the stream may have grown first.
    async fn next_event(&mut self, reader: Option<&mut StreamReader>) -> Option<Event> {
        let answer = match reader {
            None => self.calls.next().await,
            Some(reader) => tokio::select! {
                answer = self.calls.next() => answer,
                () = reader.wait() => return None,
            },
        };
        match answer {
            Answer::Event(CallEvent { event, .. }) => event,
            _ => None,
        }
    }

    /// A call that waits for its first attempt may have no row yet, or that of its key's earlier call.
    async fn open_reader(&mut self, event: &Event) -> Result<Option<StreamReader>, Error> {
        let Some(WantedChunks { key, after_id, with_nested_calls }) = &self.chunks else { return Ok(None) };
        let ledger = &self.router.ledger;
        let record = ledger.records(&key.team, &[&key.text]).await?.remove(key);
        let record = record.filter(|record| match event {
            Event::Waiting(_) => record.is_open(),
            Event::Response(_) => record.may_have_tally(),
            _ => true,
        });
        Ok(record.map(|record| StreamReader::new(ledger, record.tally_id(), *after_id, *with_nested_calls)))
    }
}
