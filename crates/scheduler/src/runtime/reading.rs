//! Runs as users see them. They are shown as they are stored, so any replica gives the same answer.

use std::{sync::Arc, time::Duration};

use futures::Stream;
use prost::Message;
use reach_graph::Replay;
use reach_host::run_heavy;
use reach_json::clip;
use reach_proto::{
    Code, Error, Json,
    internal::GetRunUsageRequest,
    names::Team,
    paging,
    time::micros,
    v1::{self, NodeState, RunEvent, RunState},
};
use tokio::time::Instant;
use tonic::Status;

use super::Scheduler;
use crate::{
    rules::with_nodes,
    store::{StoredRun, topics},
};

const USAGE_TIMEOUT: Duration = Duration::from_secs(2);

impl Scheduler {
    pub async fn summary(&self, team: &Team, run_id: &str) -> Result<v1::Run, Error> {
        self.store.summary(team, run_id).await?.ok_or_else(|| {
            let run_id = clip(run_id, 100);
            Code::NotFound.error(format!("there is no run {run_id:?}; `reach runs` lists them")).with("run_id", run_id)
        })
    }

    /// A run with a page of its nodes.
    pub async fn get(&self, team: &Team, request: &v1::GetRunRequest) -> Result<v1::Run, Error> {
        let size = paging::page_size(request.page_size)?;
        let first = paging::position(&request.page_token)?;
        let wait = paging::wait(request.wait_ms)?;
        let began = Instant::now();
        let waits_for_whole_run = first == 0 && size >= paging::DEFAULT_SIZE && !wait.is_zero();
        if waits_for_whole_run && let Some(run) = self.ending_in_memory(team, &request.run_id, wait).await {
            return Ok(run);
        }
        let mut summary = self.wait_for_end(team, &request.run_id, wait.saturating_sub(began.elapsed())).await?;
        self.add_usage(std::slice::from_mut(&mut summary)).await;
        let stored = self.stored_for_paging(&summary, size).await?;
        let has_output = stored.graph.output.is_some() || !summary.parent_call.is_empty();
        if has_output && first == 0 && summary.state() == RunState::Succeeded {
            summary.output = self.store.run_output(&summary.run_id).await?.map(Json::new);
        }
        let node_count = stored.graph.nodes.len();
        let wanted = first.min(node_count)..first.saturating_add(size).min(node_count);
        let mut page = self.store.page_of_outputs(&summary.run_id, wanted).await?;
        let mut nodes = Vec::new();
        for place in page.nodes.clone() {
            let mut node = stored.history.nodes[place].shown.clone();
            if node.state() == NodeState::Succeeded {
                node.output = page.outputs.remove(&place).map(Json::new);
            }
            nodes.push(node);
        }
        Ok(with_nodes(summary, &stored.graph.nodes, page.nodes.start, nodes))
    }

    /// The router has the sums. While it is away, runs are shown without them.
    pub async fn add_usage(&self, runs: &mut [v1::Run]) {
        let request = GetRunUsageRequest { run_ids: runs.iter().map(|run| run.run_id.clone()).collect() };
        if let Ok(Ok(answer)) = tokio::time::timeout(USAGE_TIMEOUT, self.router().get_run_usage(request)).await {
            let mut usage = answer.into_inner().usage;
            runs.iter_mut().for_each(|run| run.usage = usage.remove(&run.run_id));
        }
    }

    pub async fn first_page(&self, team: &Team, run_id: String) -> Result<v1::Run, Error> {
        self.get(team, &v1::GetRunRequest { run_id, ..Default::default() }).await
    }

    /// One node, with its input.
    pub async fn node(&self, team: &Team, run_id: &str, node_id: &str) -> Result<v1::RunNode, Error> {
        let summary = self.summary(team, run_id).await?;
        let stored = self.stored_for_paging(&summary, paging::DEFAULT_SIZE).await?;
        let StoredRun { graph, history } = &*stored;
        let place = place_of(graph, node_id)?;
        let replay = run_heavy(|| Replay::new(graph, place)).await?;
        let outputs = self.store.outputs_of(run_id, replay.reads().into_iter().chain([place])).await?;
        let mut node = history.nodes[place].shown.clone();
        if node.state() == NodeState::Succeeded {
            node.output = outputs.iter().find(|(of, _)| *of == place).map(|(_, output)| Json::new(&**output));
        }
        node.input = run_heavy(|| replay.input(&node, outputs)).await.map(Json::new);
        Ok(with_nodes(summary, &graph.nodes, place, [node]).nodes.remove(0))
    }

    /// A run's events after `after_seq`, with live progress among them, until it has ended.
    pub fn watch(self, team: Team, request: v1::WatchRunRequest) -> impl Stream<Item = Result<RunEvent, Status>> {
        let v1::WatchRunRequest { run_id, after_seq: mut seq, stored_only } = request;
        let mut news = self.bus.subscribe(&topics::events(&run_id));
        async_stream::try_stream! {
            // The summary is read first: if the run had ended by then, the events that follow are all there are.
            let mut has_ended = self.summary(&team, &run_id).await?.state().has_ended();
            loop {
                let page = self.store.events_after(&run_id, seq).await.map_err(Error::from)?;
                let had_no_events = page.events.is_empty();
                for event in page.events {
                    seq = event.seq;
                    has_ended = event.run_state().has_ended();
                    yield event;
                }
                if page.may_have_more {
                    continue;
                }
                if has_ended || stored_only {
                    break;
                }
                // An empty message says that there may be new events. Any other is a progress report.
                while let report = news.next().await && !report.is_empty() {
                    yield RunEvent::decode(report).unwrap_or_default();
                }
                // A watcher that began past the last event would never see the end among them.
                has_ended = had_no_events && self.summary(&team, &run_id).await?.state().has_ended();
            }
        }
    }

    /// A run's summary once it has ended, or `wait` has passed.
    pub(super) async fn wait_for_end(&self, team: &Team, run_id: &str, wait: Duration) -> Result<v1::Run, Error> {
        let mut ending = self.bus.subscribe(&topics::ending(run_id));
        let deadline = Instant::now() + wait;
        loop {
            let summary = self.summary(team, run_id).await?;
            if summary.state().has_ended() || Instant::now() >= deadline || self.tasks.is_stopping() {
                return Ok(summary);
            }
            tokio::select! {
                () = ending.woken() => {}
                () = tokio::time::sleep_until(deadline) => {}
                () = self.tasks.stopping() => {}
            }
        }
    }

    /// A run of one page, if it ends on this replica within `wait` and has stayed in memory until then.
    async fn ending_in_memory(&self, team: &Team, run_id: &str, wait: Duration) -> Option<v1::Run> {
        let mut ending = self.owned_runs.ending_of(team, &run_id.into())?;
        tokio::select! {
            ended = ending.wait_for(Option::is_some) => ended.ok()?.clone(),
            () = tokio::time::sleep(wait) => None,
            () = self.tasks.stopping() => None,
        }
    }

    /// An ended run is folded once for all of its pages.
    pub(super) async fn stored_for_paging(&self, summary: &v1::Run, page_size: usize) -> Result<Arc<StoredRun>, Error> {
        let has_several_pages = summary.node_count as usize > page_size;
        let Some(finished_at) = summary.finished_at.filter(|_| has_several_pages) else {
            return Ok(Arc::new(self.store.load(&summary.run_id).await?));
        };
        let cache_key = (summary.run_id.as_str().into(), micros(finished_at));
        if let Some(stored) = self.paged_runs.get(&cache_key) {
            return Ok(stored);
        }
        let stored = Arc::new(self.store.load(&summary.run_id).await?);
        self.paged_runs.insert(cache_key, stored.clone());
        Ok(stored)
    }
}

pub(super) fn place_of(graph: &v1::CreateRunRequest, node_id: &str) -> Result<usize, Error> {
    let place = graph.nodes.iter().position(|node| node.id == node_id);
    place.ok_or_else(|| Code::NotFound.error(format!("the run has no node {:?}", clip(node_id, 300))))
}
