//! A task's events: its changes of state, its handler's reports and chunks, and its result.

use futures::{Stream, StreamExt, TryStreamExt, future::ready};
use reach_proto::{Code, Error, topics::Part, v1};

use super::{
    chunks::Output,
    task,
    wire::{Event, State, Status, Task},
};
use crate::runtime::HubClient;

#[derive(Clone, Copy, PartialEq)]
pub enum Chunks {
    Sent,
    LeftOut,
}

enum Change {
    Run(Box<v1::RunEvent>),
    /// Some request of the team has been made, or has ended.
    Requests,
    Output(Option<Box<v1::WatchCallResponse>>),
    RunEventsEnded,
}

/// Each change after `last`, until the task has ended.
pub fn changes(hub: HubClient, mut last: Task, chunks: Chunks) -> impl Stream<Item = Result<Event, Error>> {
    async_stream::try_stream! {
        let mut run_changes = changes_of_run(&hub, &last.id).await?;
        let mut output: Option<Output> = None;
        loop {
            let next = tokio::select! {
                biased;
                response = next_output(&mut output) => response.map(|response| Change::Output(response.map(Box::new))),
                next = run_changes.next() => next.unwrap_or(Ok(Change::RunEventsEnded)),
            };
            let next = next?;
            match next {
                Change::Output(response) => {
                    let Some((output, response)) = output.as_mut().zip(response) else { continue };
                    if let Some(update) = output.update(*response).await? {
                        yield update;
                    }
                    continue;
                }
                Change::Run(ref event) if event.keepalive => continue,
                Change::Run(ref event) if let Some(v1::Progress { note, data }) = event.progress.clone() => {
                    if !last.status.state.is_interrupted() {
                        yield status_update(&last, task::status(&last, State::Working, event.at, note, data));
                    }
                    continue;
                }
                Change::Run(_) | Change::Requests | Change::RunEventsEnded => {}
            }
            let run = task::find(&hub, &last.id).await?;
            if matches!(next, Change::RunEventsEnded) && !run.state().has_ended() {
                Err(Code::Unavailable.error("the task's events were cut"))?;
            }
            let current = task::read(&hub, &run).await?;
            // A question or the end can be heard of sooner than the chunks that were emitted before it.
            let is_pause = current.status.state.is_interrupted() || run.state().has_ended();
            let has_begun = |node: &&v1::RunNode| node.attempts > 0 || current.status.state == State::InputRequired;
            let is_output_due = chunks == Chunks::Sent && output.is_none();
            if let Some(node) = run.nodes.first().filter(|node| is_output_due && has_begun(node)) {
                output = Some(Output::follow(&hub, &last, &node.idempotency_key).await?);
            }
            if let Some(output) = output.as_mut().filter(|_| is_pause) {
                for await update in output.catch_up() {
                    yield update?;
                }
            }
            for event in differences(&last, &current) {
                yield event;
            }
            if run.state().has_ended() {
                break;
            }
            last = current;
        }
    }
}

/// It never completes while there is no call to follow.
async fn next_output(output: &mut Option<Output>) -> Result<Option<v1::WatchCallResponse>, Error> {
    match output {
        Some(output) if output.is_live() => output.next_live().await,
        _ => std::future::pending().await,
    }
}

async fn changes_of_run(
    hub: &HubClient,
    run_id: &str,
) -> Result<impl Stream<Item = Result<Change, Error>> + Unpin + use<>, Error> {
    let watch = v1::WatchRunRequest { run_id: run_id.to_owned(), ..Default::default() };
    let events = hub.scheduler().watch_run(hub.request(watch)).await?.into_inner();
    let events =
        events.map_ok(|event| Change::Run(Box::new(event))).chain(futures::stream::iter([Ok(Change::RunEventsEnded)]));
    let changes = hub.scheduler().watch_changes(hub.request(v1::WatchChangesRequest {})).await?.into_inner();
    let of_requests =
        changes.try_filter(|change| ready(change.changed.iter().any(|part| part == Part::Requests.name())));
    Ok(futures::stream::select(events, of_requests.map_ok(|_| Change::Requests)).err_into())
}

fn differences(last: &Task, current: &Task) -> Vec<Event> {
    let mut events = Vec::new();
    for artifact in current.artifacts.iter().cloned() {
        let Task { id, context_id, .. } = current;
        let task_id = id.clone();
        events.push(Event::ArtifactUpdate {
            task_id,
            context_id: context_id.clone(),
            artifact,
            append: false,
            last_chunk: true,
        });
    }
    // One question may follow another with no other state in between.
    let awaited = |status: &Status| {
        status.message.as_ref().filter(|_| status.state.is_interrupted()).map(|message| message.message_id.clone())
    };
    let has_changed = current.status.state != last.status.state || awaited(&current.status) != awaited(&last.status);
    if has_changed || current.status.state.has_ended() {
        events.push(status_update(current, current.status.clone()));
    }
    events
}

pub fn status_update(task: &Task, status: Status) -> Event {
    Event::StatusUpdate { task_id: task.id.clone(), context_id: task.context_id.clone(), status }
}
