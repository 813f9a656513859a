//! `ListTasks`: a team's tasks, with the latest change first. Each page reads the summaries of all that may match, since
//! it has to count them.

use std::pin::pin;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use reach_proto::{
    Code, Error,
    time::{Micros, rfc3339},
    v1,
};
use serde::{Deserialize, Serialize};

use super::{
    error::{A2aError, ErrorKind},
    history::task_with_history,
    task,
    wire::{State, Task},
};
use crate::runtime::HubClient;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    #[serde(alias = "context_id")]
    context_id: String,
    status: State,
    #[serde(alias = "page_size")]
    page_size: Option<usize>,
    #[serde(alias = "page_token")]
    page_token: String,
    #[serde(alias = "status_timestamp_after")]
    status_timestamp_after: Option<String>,
    #[serde(alias = "include_artifacts")]
    include_artifacts: bool,
    #[serde(alias = "history_length")]
    history_length: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    tasks: Vec<Task>,
    next_page_token: String,
    page_size: usize,
    total_size: usize,
}

/// How many runs are read at once.
const CONCURRENT_READS: usize = 16;
const DEFAULT_PAGE_SIZE: usize = 50;

/// One page of the tasks that match, with the latest change first.
pub async fn list(hub: &HubClient, filter: &Filter) -> Result<Page, A2aError> {
    let page_size = filter.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
    if !(1..=100).contains(&page_size) {
        return Err(ErrorKind::InvalidParams.error("`pageSize` must be from 1 to 100"));
    }
    let earliest = earliest_timestamp(filter)?;
    // A page token is a task's sort key, which has a time in UTC and so a `Z`.
    if !filter.page_token.is_empty() && !filter.page_token.contains('Z') {
        return Err(ErrorKind::InvalidParams.error("`pageToken` must be the `nextPageToken` of a page"));
    }

    let mut tasks = Vec::new();
    let mut total_size = 0;
    let mut batches = pin!(tasks_in_context(hub, &filter.context_id));
    while let Some(mut batch) = batches.try_next().await? {
        batch.retain(|task| [State::Unspecified, task.status.state].contains(&filter.status));
        batch.retain(|task| task.status.timestamp >= earliest);
        total_size += batch.len();
        batch.retain(|task| filter.page_token.is_empty() || sort_key(task) < filter.page_token);
        tasks.append(&mut batch);
        tasks.sort_by_cached_key(|task| std::cmp::Reverse(sort_key(task)));
        tasks.truncate(page_size + 1);
    }
    let next_page_token = if tasks.len() > page_size { sort_key(&tasks[page_size - 1]) } else { String::new() };
    tasks.truncate(page_size);

    for task in &mut tasks {
        if filter.history_length > 0 || (filter.include_artifacts && task.status.state == State::Completed) {
            let run = task::find(hub, &task.id).await?;
            *task = task_with_history(hub, &run, Some(filter.history_length)).await?;
        }
        if !filter.include_artifacts {
            task.artifacts.clear();
        }
    }
    Ok(Page { tasks, next_page_token, page_size, total_size })
}

/// `statusTimestampAfter`, written as the hub writes times, so that it can be compared as text.
fn earliest_timestamp(filter: &Filter) -> Result<Option<String>, A2aError> {
    let Some(text) = &filter.status_timestamp_after else { return Ok(None) };
    let Ok(at) = text.parse::<jiff::Timestamp>() else {
        return Err(ErrorKind::InvalidParams.error("`statusTimestampAfter` must look like 2030-01-31T12:00:00Z"));
    };
    Ok(Some(rfc3339(Micros(at.as_microsecond()))))
}

/// The tasks of one context, a batch at a time. An empty `context_id` stands for every context.
fn tasks_in_context<'a>(hub: &'a HubClient, context_id: &'a str) -> impl Stream<Item = Result<Vec<Task>, Error>> + 'a {
    async_stream::try_stream! {
        let graph_names = match context_id {
            "" => vec![task::graph_name(""), task::graph_name("*")],
            _ => vec![task::graph_name(context_id)],
        };
        for graph_name in graph_names {
            let mut request = v1::ListRunsRequest { graph_name, ..Default::default() };
            loop {
                let page = hub.scheduler().list_runs(hub.request(request.clone())).await?.into_inner();
                yield read_all(hub, page.runs, context_id).await?;
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() {
                    break;
                }
            }
        }
        // A task that was sent with no context has begun one, which has the task's own id.
        if !context_id.is_empty() {
            match task::find(hub, context_id).await {
                Ok(run) => yield read_all(hub, vec![run], context_id).await?,
                Err(error) if error.kind() == Code::NotFound => {}
                Err(error) => Err(error)?,
            }
        }
    }
}

async fn read_all(hub: &HubClient, mut runs: Vec<v1::Run>, context_id: &str) -> Result<Vec<Task>, Error> {
    runs.retain(|run| task::context_id(run).is_some_and(|id| context_id.is_empty() || id == context_id));
    let read = |run: v1::Run| async move {
        // The list leaves out the node, which the state of an unfinished task depends on.
        let run = if run.state().has_ended() { run } else { task::find(hub, &run.run_id).await? };
        task::read(hub, &run).await
    };
    stream::iter(runs).map(read).buffered(CONCURRENT_READS).try_collect().await
}

/// A task's time and then its id. The hub's times all have one length, so they sort as text.
fn sort_key(task: &Task) -> String {
    format!("{}{}", task.status.timestamp.as_deref().unwrap_or_default(), task.id)
}
