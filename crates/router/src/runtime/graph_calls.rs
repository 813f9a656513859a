//! Hands the calls of saved graphs to the schedulers, which ask for them.

use std::time::Duration;

use reach_proto::{
    BATCH_BYTES, Error, Json,
    internal::{GraphCall, GraphCallId},
    names::Team,
};
use tokio::time::Instant;

use super::Router;
use crate::{
    rules::{Ancestor, CallKey, CallRow},
    store::{GRAPH_CALLS_TOPIC, encode_ancestors},
};

impl Router {
    /// Forgets those that are `done`, and gives the next ones as soon as there are any.
    pub async fn next_graph_calls(&self, done: &[GraphCallId], wait: Duration) -> Result<Vec<GraphCall>, Error> {
        self.ledger.delete_graph_calls(done).await?;
        let mut news = self.ledger.bus.subscribe(GRAPH_CALLS_TOPIC);
        let deadline = Instant::now() + wait;
        loop {
            let untaken = self.ledger.untaken_graph_calls().await?;
            if !untaken.is_empty() {
                return self.with_their_rows(untaken).await;
            }
            tokio::select! {
                () = news.woken() => {}
                () = tokio::time::sleep_until(deadline) => return Ok(Vec::new()),
                () = self.tasks.stopping() => return Err(reach_host::stopping_error()),
            }
        }
    }

    /// Completes each start from its call's row. The start of a call that has ended meanwhile is dropped.
    async fn with_their_rows(&self, untaken: Vec<GraphCall>) -> Result<Vec<GraphCall>, Error> {
        let mut calls = Vec::new();
        let mut overtaken = Vec::new();
        let mut bytes = 0;
        for call in untaken {
            let id = call.id.unwrap_or_default();
            if id.is_stop {
                calls.push(call);
                continue;
            }
            // Rows are read one by one, since each may hold a large payload.
            let key = CallKey::new(&Team::stored(&call.team), &call.key);
            match self.ledger.rows(vec![&key]).await?.remove(&key) {
                Some(row) if row.record.submission_id == id.serial && row.record.is_open() => {
                    bytes += row.body.len();
                    calls.push(start_of(call, *row));
                }
                _ => overtaken.push(id),
            }
            if bytes > BATCH_BYTES {
                break;
            }
        }
        self.ledger.delete_graph_calls(&overtaken).await?;
        Ok(calls)
    }
}

fn start_of(call: GraphCall, CallRow { record, body, .. }: CallRow) -> GraphCall {
    GraphCall {
        generation: record.journal_generation(),
        input: Some(Json::new(&*body)),
        member: record.member().to_owned(),
        parent_run_id: record.ancestors.iter().rev().find_map(Ancestor::run_id).unwrap_or_default().to_owned(),
        ancestors: encode_ancestors(&record.ancestors_of_child()),
        hops: record.hops,
        graph_name: record.skill,
        trace_id: record.trace_id,
        span_id: record.span_id,
        labels: record.labels,
        ..call
    }
}
