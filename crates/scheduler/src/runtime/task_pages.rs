//! Pages of a board's tasks.

use std::collections::HashMap;

use prost::Message;
use reach_proto::{
    Error, Json,
    names::Team,
    paging::{self, PAGE_BYTES},
    v1::{self, NodeState},
};

use super::Scheduler;
use crate::store::StoredRun;

impl Scheduler {
    pub async fn page_of_tasks(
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
