//! A handler's chunks, as the updates of one artifact.

use futures::{Stream, TryStreamExt};
use reach_proto::{
    Error,
    v1::{self, watch_call_response::Event as CallEvent},
};
use tonic::Streaming;

use super::{
    task::output_parts,
    wire::{Artifact, Event, Part},
};
use crate::runtime::HubClient;

const ARTIFACT_ID: &str = "output";

/// The updates of the call with this key, until it has ended. The first replaces whatever the client has.
pub fn updates(
    hub: HubClient,
    task_id: String,
    context_id: String,
    key: String,
) -> impl Stream<Item = Result<Event, Error>> {
    let update = move |parts, append| Event::ArtifactUpdate {
        task_id: task_id.clone(),
        context_id: context_id.clone(),
        artifact: Artifact { artifact_id: ARTIFACT_ID.to_owned(), parts },
        append,
        last_chunk: false,
    };
    async_stream::try_stream! {
        let Some(mut events) = watch(&hub, &key).await? else { return };
        let mut has_sent = false;
        while let Some(response) = events.try_next().await? {
            match response.event {
                Some(CallEvent::Chunk(chunk)) => yield update(parts_of(chunk), std::mem::replace(&mut has_sent, true)),
                Some(CallEvent::Reset(_)) => {
                    let standing = standing_parts(&hub, &key, response.id).await?;
                    // An artifact cannot be empty, or be taken back.
                    yield update(if standing.is_empty() { vec![Part::text("")] } else { standing }, false);
                }
                _ => {}
            }
        }
    }
}

/// It gives `None` for a call that was refused, or has expired.
async fn watch(hub: &HubClient, key: &str) -> Result<Option<Streaming<v1::WatchCallResponse>>, Error> {
    let request = v1::WatchCallRequest { idempotency_key: key.to_owned(), ..Default::default() };
    match hub.router().watch_call(hub.request(request)).await {
        Ok(events) => Ok(Some(events.into_inner())),
        Err(status) if status.code() == tonic::Code::NotFound => Ok(None),
        Err(status) => Err(status.into()),
    }
}

/// The chunks that stand after the reset with this id. They are read again, so that no stream has to keep them.
async fn standing_parts(hub: &HubClient, key: &str, reset_id: i64) -> Result<Vec<Part>, Error> {
    let Some(mut events) = watch(hub, key).await? else { return Ok(Vec::new()) };
    let mut standing = Vec::new();
    while let Some(response) = events.try_next().await? {
        match response.event {
            Some(CallEvent::Chunk(chunk)) => standing.push((response.id, chunk)),
            Some(CallEvent::Reset(reset)) => standing.retain(|(id, _)| *id <= reset.after),
            _ => {}
        }
        if response.id >= reset_id {
            break;
        }
    }
    Ok(standing.into_iter().flat_map(|(_, chunk)| parts_of(chunk)).collect())
}

fn parts_of(chunk: v1::Chunk) -> Vec<Part> {
    output_parts(chunk.data.unwrap_or_default())
}
