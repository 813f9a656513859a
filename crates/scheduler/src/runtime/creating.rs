//! Makes a run from a graph.

use std::{mem::take, sync::Arc, time::Duration};

use prost::Message;
use reach_auth::Caller;
use reach_graph::{Graph, History, Run};
use reach_json::{Fingerprinter, clip};
use reach_proto::{
    Code, Error, Json, json,
    names::Team,
    paging,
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
    rules::{ParentCall, with_nodes},
    store::{Committed, Creation, RunKey},
};

/// The longest that a new run waits for its submitter's earlier requests to be made.
const MAX_BACKLOG_WAIT: Duration = Duration::from_secs(1);

/// A checked graph, and how it has come to be run.
pub struct NewRun {
    /// As it is stored. It has no key, no `from` and no trace.
    pub request: CreateRunRequest,
    pub graph: Graph,
    pub key: RunKey,
    /// Of what a resend under the key must repeat. Default: the graph.
    pub fingerprint: Option<[u8; 16]>,
    /// Its `from` and its `trace_id`, and whichever of `graph_version`, `board` and `scheduled_for` it has.
    pub origin: v1::Run,
    pub parent_span_id: String,
    pub parent: Option<ParentCall>,
}

impl NewRun {
    /// A run in a trace of its own.
    pub fn new(request: CreateRunRequest, graph: Graph, key: RunKey, from: &str) -> Self {
        let origin = v1::Run { from: from.to_owned(), trace_id: trace::new_trace_id(), ..Default::default() };
        Self { request, graph, key, fingerprint: None, origin, parent_span_id: String::new(), parent: None }
    }

    /// The caller's `traceparent` counts unless the graph names another trace.
    pub fn place_in_trace(&mut self, caller: &Caller, named_trace: &str) {
        match (&caller.trace, trace::trace_id(named_trace)) {
            (Some(parent), named) if named.as_ref().is_none_or(|named| *named == parent.trace_id) => {
                self.origin.trace_id.clone_from(&parent.trace_id);
                self.parent_span_id.clone_from(&parent.span_id);
            }
            (_, Some(named)) => self.origin.trace_id = named,
            (_, None) => {}
        }
    }
}

impl Scheduler {
    pub async fn create(&self, caller: &Caller, request: CreateRunRequest) -> Result<v1::Run, Error> {
        self.check_size(request.encoded_len())?;
        let (mut request, graph) = compile(request, self.graph_limits).await?;
        let from = caller.name(&take(&mut request.from))?;
        let key = take(&mut request.idempotency_key);
        let named_trace = take(&mut request.trace_id);
        self.limits.key(&key)?;
        self.members.enrol_soon(&caller.team, &from);
        let mut new_run = NewRun::new(request, graph, RunKey::Given(key), &from);
        new_run.place_in_trace(caller, &named_trace);
        self.start_run(&caller.team, new_run).await
    }

    /// Gives the run with the first page of its nodes. If its key has a run already, it gives that one.
    pub(super) async fn start_run(&self, team: &Team, new_run: NewRun) -> Result<v1::Run, Error> {
        let NewRun { mut request, mut graph, key, fingerprint, origin, parent_span_id, parent } = new_run;
        reach_host::run_sized(Json::given(&request.input).map_or(0, str::len), || {
            graph.admit_input(&mut request.input)
        })?;
        // Only a saved graph has a use for it.
        request.schedule = None;
        let request = Arc::new(request);
        if request.nodes.iter().any(|node| node.approval.is_some()) {
            // A run is in memory until its request is made, so a burst must not come faster than its requests are.
            let _ = tokio::time::timeout(MAX_BACKLOG_WAIT, self.approvals.wait_for_backlog(team, &origin.from)).await;
        }

        let summary = v1::Run {
            run_id: uuid::Uuid::now_v7().simple().to_string(),
            graph_name: request.graph_name.clone(),
            created_at: Some(timestamp(self.now())),
            labels: request.labels.clone(),
            budget: Amounts::of_field(&request.budget).field(),
            node_count: request.nodes.len() as i32,
            parent_call: parent.as_ref().map(|parent| parent.key.clone()).unwrap_or_default(),
            ..origin
        };
        let history = History::new(request.nodes.len());
        let run = Run::new(&summary, graph, history, Vec::new(), self.graph_limits, self.shapes(team));
        let owned = self.owned_runs.add(team, &summary.run_id.as_str().into()).expect("the id is new");
        let mut owner = Owner::new(self, owned, summary, run, 0);
        let graph_bytes = stored::Graph::bytes_of(&*request);
        let is_small = graph_bytes.len() <= SMALL_GRAPH_BYTES && request.nodes.len() <= paging::DEFAULT_SIZE;
        match parent {
            Some(parent) => owner.set_parent(parent),
            None if is_small && !request.open && request.output.is_none() => owner.serve_waiters(request.clone()),
            None => {}
        }
        let is_compared_by_value = fingerprint.is_none();
        let fingerprint = fingerprint.unwrap_or_else(|| Fingerprinter::default().text(&graph_bytes).finish());
        let creation =
            Creation { team: team.clone(), key: key.clone(), fingerprint, parent_span_id, graph: graph_bytes };

        let (committed, mut run) = self.launch(team, owner, Some(creation)).await?;
        match (committed, key) {
            (Committed::Done, _) => {
                let shown = take(&mut run.nodes);
                Ok(with_nodes(run, &request.nodes, 0, shown))
            }
            (Committed::Duplicate { first, fingerprint: first_fingerprint }, RunKey::Given(key)) => {
                let is_same_graph = first_fingerprint == fingerprint
                    || (is_compared_by_value && has_same_value(&self.store.load(&first.run_id).await?.graph, &request));
                if is_same_graph {
                    self.first_page(team, first.run_id).await
                } else {
                    Err(key_conflict(&key, first.run_id))
                }
            }
            (Committed::Duplicate { first, .. }, RunKey::Child(_) | RunKey::Scheduled(..)) => Ok(*first),
            (Committed::Overtaken, _) => Err(Code::Unavailable.error("the run could not be stored; send it again")),
        }
    }

    pub(super) fn check_size(&self, bytes: usize) -> Result<(), Error> {
        let max = self.graph_limits.graph_bytes;
        if bytes > max {
            return Err(Error::limit(
                format!("the graph is larger than the limit of {max} bytes"),
                "max_graph_bytes",
                max,
            ));
        }
        Ok(())
    }
}

/// Whether two graphs differ only in how their JSON is spelled.
pub(super) fn has_same_value(a: &CreateRunRequest, b: &CreateRunRequest) -> bool {
    let fingerprint = |graph| Fingerprinter::default().json(&json::to_string(graph)).finish();
    fingerprint(a) == fingerprint(b)
}

pub(super) fn key_conflict(key: &str, run_id: String) -> Error {
    let key = clip(key, 200);
    let message = format!("the key {key:?} was used for the run {run_id} with another graph or input; use a new key");
    Code::KeyConflict.error(message).with("idempotency_key", key).with("run_id", run_id)
}
