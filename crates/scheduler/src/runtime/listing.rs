//! Pages of what a run holds besides its nodes: a fan-out's items, and tasks.

use std::collections::HashMap;

use prost::Message;
use reach_graph::Replay;
use reach_host::run_heavy;
use reach_proto::{
    Code, Error, Json,
    names::Team,
    paging::{self, PAGE_BYTES},
    v1::{self, NodeState},
};

use super::{Scheduler, reading::place_of};
use crate::store::StoredRun;

/// How many outputs are read at a time. Each may be large, and a page ends once it is full.
const OUTPUTS_AT_A_TIME: usize = 32;

impl Scheduler {
    pub async fn items(
        &self,
        team: &Team,
        request: &v1::ListRunItemsRequest,
    ) -> Result<v1::ListRunItemsResponse, Error> {
        let size = paging::page_size(request.page_size)?;
        let first = paging::position(&request.page_token)?;
        let summary = self.summary(team, &request.run_id).await?;
        let stored = self.stored_for_paging(&summary, 0).await?;
        let StoredRun { graph, history } = &*stored;
        let place = place_of(graph, &request.node_id)?;
        if graph.nodes[place].for_each.is_empty() {
            return Err(
                Code::NotFound.error(format!("the node `{}` has no `for_each`, and so no items", request.node_id))
            );
        }
        let node = &history.nodes[place];
        let is_wanted = |item: &v1::RunItem| request.state() == NodeState::Unspecified || item.state == request.state;
        let mut wanted = node.shown_items().skip(first).filter(is_wanted).peekable();
        let replay = run_heavy(|| Replay::new(graph, place)).await?;
        let read_outputs = self.store.outputs_of(&summary.run_id, replay.reads()).await?;
        let replayed = run_heavy(|| replay.items(&node.shown, read_outputs)).await;

        let mut page = v1::ListRunItemsResponse::default();
        let mut bytes = 0;
        while page.items.len() < size && bytes <= PAGE_BYTES && wanted.peek().is_some() {
            let mut batch: Vec<_> = wanted.by_ref().take(OUTPUTS_AT_A_TIME.min(size - page.items.len())).collect();
            let succeeded = batch.iter().filter(|item| item.state() == NodeState::Succeeded).map(|item| item.index);
            let mut outputs = self.store.item_outputs(&summary.run_id, place, succeeded.collect()).await?;
            run_heavy(|| batch.iter_mut().for_each(|item| replayed.fill_in(item))).await;
            for mut item in batch {
                if bytes > PAGE_BYTES {
                    page.next_page_token = item.index.to_string();
                    return Ok(page);
                }
                item.output = outputs.remove(&(item.index as usize)).map(Json::new);
                bytes += page.items.push_mut(item).encoded_len();
            }
        }
        page.next_page_token = wanted.next().map(|item| item.index.to_string()).unwrap_or_default();
        Ok(page)
    }

    pub async fn tasks_of_board(
        &self,
        team: &Team,
        request: &v1::ListTasksRequest,
    ) -> Result<v1::ListTasksResponse, Error> {
        let size = paging::page_size(request.page_size)?;
        let first = paging::position(&request.page_token)?;
        let boards = self.boards(team, &request.board).await?;
        let closed_run_ids = boards.closed.into_iter().map(|run| run.run_id).collect();
        let mut page = v1::ListTasksResponse { closed_run_ids, ..Default::default() };
        let Some(summary) = boards.open else { return Ok(page) };
        let stored = self.stored_for_paging(&summary, size).await?;
        let StoredRun { graph, history } = &*stored;
        let places: HashMap<_, _> = graph.nodes.iter().map(|node| node.id.as_str()).zip(0..).collect();
        let nodes = first.min(graph.nodes.len())..first.saturating_add(size).min(graph.nodes.len());
        let mut outputs = self.store.page_of_outputs(&summary.run_id, nodes).await?;

        let mut next = outputs.nodes.start;
        let mut bytes = 0;
        while next < outputs.nodes.end && bytes <= PAGE_BYTES {
            let node = &graph.nodes[next];
            if let Some(written) = &node.task {
                let parents = node.depends_on.iter().map(|id| (id.as_str(), places[id.as_str()]));
                let mut task = history.shown_task(next, &node.id, written, parents);
                task.run_id.clone_from(&summary.run_id);
                // An output may have been stored after the events were read.
                task.result =
                    outputs.outputs.remove(&next).filter(|_| task.state() == NodeState::Succeeded).map(Json::new);
                bytes += page.tasks.push_mut(task).encoded_len();
            }
            next += 1;
        }
        if next < graph.nodes.len() {
            page.next_page_token = next.to_string();
        }
        Ok(v1::ListTasksResponse { run_id: summary.run_id, ..page })
    }
}
