//! A call's events, for its caller and for those who only watch.

use std::future::ready;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use reach_host::{Answers, kept_alive};
use reach_proto::{
    Code, Error,
    v1::{CallEvent, CallResponse, WatchCallRequest, WatchCallResponse, call_event, watch_call_response::Event},
};
use tonic::Status;

use super::watch_links;
use crate::{
    rules::{CallKey, Interest, ShownEvent},
    runtime::{ClientCalls, Prepared, Router, StreamReader, WantedChunks, Watched, Watching},
};

const KEEPALIVE: WatchCallResponse = WatchCallResponse { id: 0, event: Some(Event::Keepalive(true)) };

impl Router {
    /// Makes a call that has been prepared, and gives its events.
    pub(super) fn callers_events(
        self,
        prepared: Prepared,
        chunks: Option<WantedChunks>,
    ) -> impl Stream<Item = Result<CallEvent, Status>> {
        let mut calls = ClientCalls::new(&self);
        calls.open(0, Interest::Events, ready(Ok(prepared)));
        let events = Watching { router: self, calls, chunks }.events();
        events.map_err(Status::from).map_ok(|watched| {
            let (event_id, event) = match watched {
                Watched::Stored(id, ShownEvent::Chunk(chunk)) => (id, call_event::Event::Chunk(chunk)),
                Watched::Stored(id, ShownEvent::Reset(reset)) => (id, call_event::Event::Reset(reset)),
                Watched::Live(event) | Watched::Last(_, event) => (0, event),
            };
            CallEvent { id: 0, event: Some(event), event_id }
        })
    }

    pub(super) async fn watch_by_checked_link(
        &self,
        link: &str,
        after_id: i64,
    ) -> Result<Answers<WatchCallResponse>, Error> {
        let link = self.check_link(link).await?;
        let call = self.ask(link.key.clone(), Interest::State).await?;
        if call.trace_id != link.trace_id {
            return Err(watch_links::expired());
        }
        let request = WatchCallRequest { after_id, nested: link.with_nested_calls, ..Default::default() };
        let mut events = self.watch(link.key, &call, &request).await?;
        let mut expiry = Box::pin(tokio::time::sleep((link.expires_at - self.ledger.db.now()).to_duration()));
        Ok(Box::pin(async_stream::stream! {
            loop {
                tokio::select! {
                    biased;
                    () = &mut expiry => break yield Err(watch_links::expired().into()),
                    event = events.next() => match event {
                        Some(event) => yield event,
                        None => break,
                    },
                }
            }
        }))
    }

    /// `key` is the one under which `call` is stored. The stream starts with a keepalive, unless it has nothing to give.
    pub(super) async fn watch(
        &self,
        key: CallKey,
        call: &CallResponse,
        request: &WatchCallRequest,
    ) -> Result<Answers<WatchCallResponse>, Error> {
        let WatchCallRequest { after_id, nested, progress, .. } = *request;
        if self.is_after_end(&key, call, after_id).await? {
            return Ok(stream::empty().boxed());
        }
        if request.stored_only {
            let mut reader = StreamReader::new(&self.ledger, self.record(&key).await?.tally_id(), after_id, nested);
            let stored = async_stream::try_stream! {
                while let Some((id, event)) = reader.next_stored().await? {
                    yield Watched::Stored(id, event);
                }
            };
            let events = stored.try_filter_map(|watched| ready(watchers_event(watched, false)));
            return Ok(events.map_err(|error: Error| Status::from(error)).boxed());
        }
        let mut calls = ClientCalls::new(self);
        calls.open(0, Interest::Watch, ready(Ok(Prepared::Ask(key.clone()))));
        let chunks = Some(WantedChunks { key, after_id, with_nested_calls: nested });
        let watching = Watching { router: self.clone(), calls, chunks };
        let events = watching.events().try_filter_map(move |watched| ready(watchers_event(watched, progress)));
        let events = stream::iter([Ok(KEEPALIVE)]).chain(events.map_err(Status::from));
        Ok(kept_alive(events, KEEPALIVE, self.tasks.stopping()))
    }

    /// Whether a reader has had the stream's `end`. It refuses an id that the stream has never had.
    async fn is_after_end(&self, key: &CallKey, call: &CallResponse, after_id: i64) -> Result<bool, Error> {
        if after_id == 0 {
            return Ok(false);
        }
        let last_stored = self.ledger.tally(self.record(key).await?.tally_id()).await?.last_event_id;
        let last = last_stored + i64::from(call.state().has_ended());
        if !(0..=last).contains(&after_id) {
            let message =
                format!("`Last-Event-ID` or `after_id` is {after_id}, but the stream's ids go from 1 to {last}");
            return Err(Code::InvalidArgument.error(message).with("last_id", last));
        }
        Ok(after_id > last_stored)
    }
}

fn watchers_event(watched: Watched, with_progress: bool) -> Result<Option<WatchCallResponse>, Error> {
    let (id, event) = match watched {
        Watched::Stored(id, ShownEvent::Chunk(chunk)) => (id, Event::Chunk(chunk)),
        Watched::Stored(id, ShownEvent::Reset(reset)) => (id, Event::Reset(reset)),
        Watched::Live(call_event::Event::Progress(progress)) if with_progress => (0, Event::Progress(progress)),
        Watched::Last(id, call_event::Event::Response(call)) => (id, Event::End(call)),
        Watched::Last(_, call_event::Event::Error(error)) => return Err(error),
        Watched::Live(_) | Watched::Last(..) => return Ok(None),
    };
    Ok(Some(WatchCallResponse { id, event: Some(event) }))
}
