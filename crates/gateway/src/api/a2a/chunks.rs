//! A handler's chunks, as the updates of one artifact.

use futures::{Stream, TryStreamExt};
use reach_proto::{
    Error,
    v1::{self, watch_call_response::Event as CallEvent},
};
use tonic::Streaming;

use super::{
    task::output_parts,
    wire::{Artifact, Event, Part, Task},
};
use crate::runtime::HubClient;

const ARTIFACT_ID: &str = "output";

/// The chunks of a task's call, and how far its client has got with them.
pub struct Output {
    hub: HubClient,
    task_id: String,
    context_id: String,
    key: String,
    last_id: i64,
    /// It is `None` once the call has ended.
    live: Option<Streaming<v1::WatchCallResponse>>,
}

impl Output {
    pub async fn follow(hub: &HubClient, task: &Task, key: &str) -> Result<Self, Error> {
        let request = v1::WatchCallRequest { idempotency_key: key.to_owned(), ..Default::default() };
        Ok(Self {
            hub: hub.clone(),
            task_id: task.id.clone(),
            context_id: task.context_id.clone(),
            key: key.to_owned(),
            last_id: 0,
            live: watch(hub, request).await?,
        })
    }

    /// Gives `None` once the call has ended. It is safe to drop this future.
    pub async fn next_live(&mut self) -> Result<Option<v1::WatchCallResponse>, Error> {
        let Some(live) = &mut self.live else { return Ok(None) };
        let response = live.try_next().await?;
        self.live.take_if(|_| response.is_none());
        Ok(response)
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// The updates for the events that are stored, and that the client has not had.
    pub fn catch_up(&mut self) -> impl Stream<Item = Result<Event, Error>> {
        async_stream::try_stream! {
            let Some(mut missed) = watch(&self.hub, stored_after(&self.key, self.last_id)).await? else { return };
            while let Some(response) = missed.try_next().await? {
                if let Some(update) = self.update(response).await? {
                    yield update;
                }
            }
        }
    }

    /// What the client is to be sent for this event, unless it has had that. The first replaces whatever the client has.
    pub async fn update(&mut self, response: v1::WatchCallResponse) -> Result<Option<Event>, Error> {
        if response.id <= self.last_id {
            return Ok(None);
        }
        let (mut parts, append) = match response.event {
            Some(CallEvent::Chunk(chunk)) => (parts_of(chunk), self.last_id > 0),
            Some(CallEvent::Reset(_)) => (standing_parts(&self.hub, &self.key, response.id).await?, false),
            _ => return Ok(None),
        };
        self.last_id = response.id;
        // An artifact cannot be empty, or be taken back.
        if parts.is_empty() {
            parts.push(Part::text(""));
        }
        Ok(Some(Event::ArtifactUpdate {
            task_id: self.task_id.clone(),
            context_id: self.context_id.clone(),
            artifact: Artifact { artifact_id: ARTIFACT_ID.to_owned(), parts },
            append,
            last_chunk: false,
        }))
    }
}

/// What a run's handler has emitted so far, if anything.
pub async fn so_far(hub: &HubClient, run: &v1::Run) -> Result<Option<Artifact>, Error> {
    let Some(node) = run.nodes.first().filter(|node| !node.idempotency_key.is_empty()) else { return Ok(None) };
    let parts = standing_parts(hub, &node.idempotency_key, i64::MAX).await?;
    Ok((!parts.is_empty()).then(|| Artifact { artifact_id: ARTIFACT_ID.to_owned(), parts }))
}

fn stored_after(key: &str, after_id: i64) -> v1::WatchCallRequest {
    v1::WatchCallRequest { idempotency_key: key.to_owned(), after_id, stored_only: true, ..Default::default() }
}

/// It gives `None` for a call that was refused, or has expired.
async fn watch(
    hub: &HubClient,
    request: v1::WatchCallRequest,
) -> Result<Option<Streaming<v1::WatchCallResponse>>, Error> {
    match hub.router().watch_call(hub.request(request)).await {
        Ok(events) => Ok(Some(events.into_inner())),
        Err(status) if status.code() == tonic::Code::NotFound => Ok(None),
        Err(status) => Err(status.into()),
    }
}

/// The chunks that stand after the event with this id. They are read again, so that no stream has to keep them.
async fn standing_parts(hub: &HubClient, key: &str, last_id: i64) -> Result<Vec<Part>, Error> {
    let Some(mut events) = watch(hub, stored_after(key, 0)).await? else { return Ok(Vec::new()) };
    let mut standing = Vec::new();
    while let Some(response) = events.try_next().await? {
        match response.event {
            Some(CallEvent::Chunk(chunk)) => standing.push((response.id, chunk)),
            Some(CallEvent::Reset(reset)) => standing.retain(|(id, _)| *id <= reset.after),
            _ => {}
        }
        if response.id >= last_id {
            break;
        }
    }
    Ok(standing.into_iter().flat_map(|(_, chunk)| parts_of(chunk)).collect())
}

fn parts_of(chunk: v1::Chunk) -> Vec<Part> {
    output_parts(chunk.data.unwrap_or_default())
}
