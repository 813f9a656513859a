//! One trace as a tree: its runs from here, its calls from the router, and its requests from the protocol-tracker.

mod tree;

use reach_auth::Caller;
use reach_proto::{
    Code, Error,
    internal::{ListCallsRequest, dispatch_service_client::DispatchServiceClient},
    json, trace,
    v1::{self, ListRequestsRequest, Span, Trace, protocol_tracker_service_client::ProtocolTrackerServiceClient},
    with_message_limits,
};

use crate::runtime::Scheduler;

/// The most runs, calls or requests of one trace that are given.
const MAX_SPANS: i32 = 10_000;

pub async fn read(scheduler: &Scheduler, caller: &Caller, request: &v1::GetTraceRequest) -> Result<Trace, Error> {
    let Some(trace_id) = trace::trace_id(&request.trace_id) else {
        return Err(Code::InvalidArgument.error(format!("a trace id {}", trace::BAD_TRACE_ID)));
    };
    let runs = scheduler.store.of_trace(&caller.team, &trace_id, MAX_SPANS + 1).await?;
    let kinds = [
        runs.into_iter().map(run_span).collect(),
        call_spans(scheduler, caller, &trace_id).await?,
        request_spans(scheduler, caller, &trace_id).await?,
    ];
    let truncated = kinds.iter().any(|spans| spans.len() > MAX_SPANS as usize);
    let mut spans =
        tree::roots(kinds.into_iter().flat_map(|spans| spans.into_iter().take(MAX_SPANS as usize)).collect());
    if spans.is_empty() {
        let error = Code::NotFound.error(format!("the trace {trace_id} has no run, call or request"));
        return Err(error.with("trace_id", trace_id));
    }
    if request.failed {
        tree::keep_failures(&mut spans);
    }
    Ok(Trace { trace_id, spans, truncated })
}

async fn call_spans(scheduler: &Scheduler, caller: &Caller, trace_id: &str) -> Result<Vec<Span>, Error> {
    let mut router = with_message_limits!(client DispatchServiceClient::new(scheduler.upstreams.router.clone()));
    let request =
        ListCallsRequest { team: caller.team.to_string(), trace_id: trace_id.to_owned(), limit: MAX_SPANS + 1 };
    Ok(router.list_calls(request).await?.into_inner().calls)
}

async fn request_spans(scheduler: &Scheduler, caller: &Caller, trace_id: &str) -> Result<Vec<Span>, Error> {
    let mut tracker =
        with_message_limits!(client ProtocolTrackerServiceClient::new(scheduler.upstreams.tracker.clone()));
    let mut list = ListRequestsRequest { trace_id: trace_id.to_owned(), ..Default::default() };
    let mut spans = Vec::new();
    loop {
        let page = tracker.list_requests(caller.request(list.clone())).await?.into_inner();
        spans.extend(page.requests.into_iter().map(request_span));
        list.page_token = page.next_page_token;
        if list.page_token.is_empty() || spans.len() > MAX_SPANS as usize {
            return Ok(spans);
        }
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
