//! The metric, the log line and the span of a request.

use std::sync::LazyLock;

use reach_proto::{
    json,
    time::micros,
    trace::new_span_id,
    v1::{Request, RequestStatus},
};
use reach_telemetry::{
    audit,
    metrics::{self, IntCounterVec},
    spans::{self, Span, SpanKind, text},
};

static ENDED: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("reach_requests_total", "Requests that have ended", &["status"]));

pub fn request_ended(team: &str, request: &Request) {
    let status = json::choice("reach.v1.RequestStatus", request.status);
    let trace_id = &request.trace_id;
    ENDED.with_label_values(&[&status]).inc();
    tracing::info!(team, request = request.req_id, by = request.decided_by, trace_id, "request {status}");
    if let Some(action) = members_action(request) {
        audit::record(action, team, &request.decided_by, &request.req_id);
    }
    if spans::are_on_for(trace_id) {
        Span {
            name: format!("request {}", request.r#type),
            kind: SpanKind::Internal,
            trace_id,
            span_id: &new_span_id(),
            parent_span_id: &request.parent_span_id,
            times: [request.created_at, request.decided_at].map(|at| spans::time(at.map(micros).unwrap_or_default())),
            error: None,
            attributes: vec![
                text("reach.team", team),
                text("reach.request.id", &request.req_id),
                text("reach.request.status", &status),
                text("reach.from", &request.from),
                text("reach.to", &request.to),
                text("reach.request.decided_by", &request.decided_by),
            ],
        }
        .export();
    }
}

/// What a member has done to end a request, unless it has ended by itself.
fn members_action(request: &Request) -> Option<&'static str> {
    match request.status() {
        RequestStatus::Approved => Some("approve"),
        RequestStatus::Rejected => Some("reject"),
        // The hub gives a reason when it withdraws a request.
        RequestStatus::Cancelled if request.reason.is_empty() => Some("cancel_request"),
        _ => None,
    }
}
