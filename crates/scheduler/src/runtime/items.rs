//! Pages of a fan-out's items.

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
    pub async fn page_of_items(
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
}
