//! One trace as a tree: its runs from here, its calls from the router, and its requests from the protocol-tracker.

use std::collections::{HashMap, HashSet};

use reach_auth::Caller;
use reach_proto::{
    Code, Error,
    internal::ListCallsRequest,
    json,
    time::micros,
    trace,
    v1::{self, ListRequestsRequest, Span, Trace},
};

use crate::Scheduler;

/// The most runs, calls or requests of one trace that are given.
const MAX_SPANS: i32 = 10_000;
/// Stock protobuf libraries stop at 100 levels, and some JSON libraries sooner.
const MAX_DEPTH: usize = 32;

impl Scheduler {
    pub async fn trace(&self, caller: &Caller, trace_id: &str) -> Result<Trace, Error> {
        let trace_id = trace::trace_id(trace_id)
            .ok_or_else(|| Code::InvalidArgument.error(format!("a trace id {}", trace::BAD_TRACE_ID)))?;
        let runs = self.store.of_trace(&caller.team, &trace_id, MAX_SPANS + 1).await?;
        let asked =
            ListCallsRequest { team: caller.team.to_string(), trace_id: trace_id.clone(), limit: MAX_SPANS + 1 };
        let calls = self.calls.clone().list_calls(asked).await?.into_inner().calls;
        let (mut requests, mut asked) =
            (Vec::new(), ListRequestsRequest { trace_id: trace_id.clone(), ..Default::default() });
        loop {
            let page = self.tracker.clone().list_requests(caller.request(asked.clone())).await?.into_inner();
            requests.extend(page.requests.into_iter().map(request_span));
            asked.page_token = page.next_page_token;
            if asked.page_token.is_empty() || requests.len() > MAX_SPANS as usize {
                break;
            }
        }
        let kinds = [runs.into_iter().map(run_span).collect(), calls, requests];
        let truncated = kinds.iter().any(|spans| spans.len() > MAX_SPANS as usize);
        let spans = tree(kinds.into_iter().flat_map(|spans| spans.into_iter().take(MAX_SPANS as usize)).collect());
        if spans.is_empty() {
            return Err(Code::NotFound
                .error(format!("the trace {trace_id} has no run, call or request"))
                .with("trace_id", trace_id));
        }
        Ok(Trace { trace_id, spans, truncated })
    }
}

fn run_span((run, parent_span_id): (v1::Run, String)) -> Span {
    Span {
        kind: "run".into(),
        span_id: reach_graph::Run::span_id(&run.run_id).to_owned(),
        id: run.run_id,
        name: run.graph_name,
        state: json::choice("reach.v1.RunState", run.state),
        from: run.from,
        started_at: run.created_at,
        finished_at: run.finished_at,
        error: run.error,
        parent_span_id,
        ..Default::default()
    }
}

fn request_span(request: v1::Request) -> Span {
    Span {
        kind: "request".into(),
        id: request.req_id,
        name: request.r#type,
        state: json::choice("reach.v1.RequestStatus", request.status),
        from: request.from,
        to: request.to,
        started_at: request.created_at,
        finished_at: request.decided_at,
        parent_span_id: request.parent_span_id,
        ..Default::default()
    }
}

/// Callers choose span ids, so they may repeat or loop. A span's parent is the first one with that id, if it is older.
fn tree(mut spans: Vec<Span>) -> Vec<Span> {
    // A gated call's request is made before the call's own time is stored, and requests have no children.
    spans.sort_by_key(|span| (span.kind == "request", span.started_at.map(micros), span.kind != "run"));
    let (mut places, mut links) = (HashMap::new(), Vec::<(Option<usize>, usize)>::new());
    for (place, span) in spans.iter().enumerate() {
        links.push(match places.get(&span.parent_span_id).copied() {
            None => (None, 1),
            Some(parent) => match links[parent] {
                (grandparent, MAX_DEPTH) => (grandparent, MAX_DEPTH),
                (_, depth) => (Some(parent), depth + 1),
            },
        });
        if !span.span_id.is_empty() {
            places.entry(span.span_id.clone()).or_insert(place);
        }
    }
    let (mut roots, parents) = (Vec::new(), links.iter().filter_map(|(parent, _)| *parent).collect::<HashSet<_>>());
    let by_age = |spans: &mut Vec<Span>| spans.sort_by_key(|span| span.started_at.map(micros));
    while let (Some(mut span), Some((parent, _))) = (spans.pop(), links.pop()) {
        if parents.contains(&spans.len()) {
            by_age(&mut span.children);
        }
        parent.map_or(&mut roots, |parent| &mut spans[parent].children).push(span);
    }
    by_age(&mut roots);
    roots
}
