//! Makes a run from a submitted graph.

use std::{mem::take, sync::Arc, time::Duration};

use prost::Message;
use reach_auth::Caller;
use reach_graph::{History, Run};
use reach_json::{Fingerprinter, clip};
use reach_proto::{
    Code, Error, json, paging,
    time::timestamp,
    trace,
    usage::Amounts,
    v1::{self, CreateRunRequest},
};
use reach_storage::{StoredForm, stored};

use super::{
    Scheduler,
    loading::{SMALL_GRAPH_BYTES, compile},
    owner::Owner,
};
use crate::{
    rules::with_nodes,
    store::{Committed, Creation},
};

/// The longest that a new run waits for its submitter's earlier requests to be made.
const MAX_BACKLOG_WAIT: Duration = Duration::from_secs(1);

impl Scheduler {
    pub async fn create(&self, caller: &Caller, request: CreateRunRequest) -> Result<v1::Run, Error> {
        self.check_size(&request)?;
        let (mut request, graph) = compile(request, self.graph_limits).await?;
        // What is left of the request is the graph, as it is stored and compared.
        let from = caller.name(&take(&mut request.from))?;
        let key = take(&mut request.idempotency_key);
        let (trace_id, parent_span_id) = place_in_trace(caller, &take(&mut request.trace_id));
        let request = Arc::new(request);
        self.limits.key(&key)?;
        let team = &caller.team;
        self.members.enrol_soon(team, &from);
        if request.nodes.iter().any(|node| node.approval.is_some()) {
            // A run is in memory until its request is made, so a burst must not come faster than its requests are.
            let _ = tokio::time::timeout(MAX_BACKLOG_WAIT, self.approvals.wait_for_backlog(team, &from)).await;
        }

        let summary = v1::Run {
            run_id: uuid::Uuid::now_v7().simple().to_string(),
            graph_name: request.graph_name.clone(),
            trace_id,
            from: from.to_string(),
            created_at: Some(timestamp(self.now())),
            labels: request.labels.clone(),
            budget: Amounts::of_field(&request.budget).field(),
            node_count: request.nodes.len() as i32,
            ..Default::default()
        };
        let history = History::new(request.nodes.len());
        let run = Run::new(&summary, graph, history, Vec::new(), self.graph_limits, self.shapes(team));
        let owned = self.owned_runs.add(team, &summary.run_id.as_str().into()).expect("the id is new");
        let mut owner = Owner::new(self, owned, summary, run, 0);
        let graph_bytes = stored::Graph::bytes_of(&*request);
        if graph_bytes.len() <= SMALL_GRAPH_BYTES && request.nodes.len() <= paging::DEFAULT_SIZE {
            owner.serve_waiters(request.clone());
        }
        let fingerprint = Fingerprinter::default().text(&graph_bytes).finish();
        let creation =
            Creation { team: team.clone(), key: key.clone(), fingerprint, parent_span_id, graph: graph_bytes };

        let (committed, mut run) = self.launch(team, owner, Some(creation)).await?;
        match committed {
            Committed::Done => {
                let shown = take(&mut run.nodes);
                Ok(with_nodes(run, &request.nodes, 0, shown))
            }
            Committed::Duplicate { first, fingerprint: first_fingerprint } => {
                let is_same_graph = first_fingerprint == fingerprint
                    || has_same_value(&self.store.load(&first.run_id).await?.graph, &request);
                if is_same_graph {
                    self.first_page(team, first.run_id).await
                } else {
                    Err(key_conflict(&key, first.run_id))
                }
            }
            Committed::Overtaken => Err(Code::Unavailable.error("the run could not be stored; send it again")),
        }
    }

    fn check_size(&self, request: &CreateRunRequest) -> Result<(), Error> {
        let max = self.graph_limits.graph_bytes;
        if request.encoded_len() > max {
            return Err(Error::limit(
                format!("the graph is larger than the limit of {max} bytes"),
                "max_graph_bytes",
                max,
            ));
        }
        Ok(())
    }
}

/// The run's trace, and the span that began it. The caller's `traceparent` counts unless the graph names another trace.
fn place_in_trace(caller: &Caller, named_trace: &str) -> (String, String) {
    let named_trace = trace::trace_id(named_trace);
    match &caller.trace {
        Some(parent) if named_trace.as_ref().is_none_or(|named| *named == parent.trace_id) => {
            (parent.trace_id.clone(), parent.span_id.clone())
        }
        _ => (named_trace.unwrap_or_else(trace::new_trace_id), String::new()),
    }
}

/// Whether two graphs differ only in how their JSON is spelled.
fn has_same_value(a: &CreateRunRequest, b: &CreateRunRequest) -> bool {
    let fingerprint = |graph| Fingerprinter::default().json(&json::to_string(graph)).finish();
    fingerprint(a) == fingerprint(b)
}

fn key_conflict(key: &str, run_id: String) -> Error {
    let key = clip(key, 200);
    let message = format!("the key {key:?} was used for the run {run_id} with another graph or input; use a new key");
    Code::KeyConflict.error(message).with("idempotency_key", key).with("run_id", run_id)
}
