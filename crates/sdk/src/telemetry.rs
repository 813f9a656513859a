//! Joins the program's OpenTelemetry tracer. Without one, no span is made.

use opentelemetry::{
    Context, KeyValue, global,
    trace::{SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId, TraceState, Tracer},
};
use reach_proto::{trace::TraceParent, v1};

const MAX_CONTENT_BYTES: usize = 64 << 10;

/// The span that the program is in.
pub fn current_span() -> Option<TraceParent> {
    Context::map_current(span_of)
}

/// The ids of the span in `context`, if it has one.
pub fn span_of(context: &Context) -> Option<TraceParent> {
    let span = context.span();
    let ids = span.span_context();
    if !ids.is_valid() {
        return None;
    }
    Some(TraceParent { trace_id: ids.trace_id().to_string(), span_id: ids.span_id().to_string() })
}

/// The span of an attempt's call, which the hub made. A handler that is not traced runs in it.
pub fn call_span(attempt: &v1::Attempt) -> Context {
    let trace_id = TraceId::from_hex(&attempt.trace_id).unwrap_or(TraceId::INVALID);
    let span_id = SpanId::from_hex(&attempt.span_id).unwrap_or(SpanId::INVALID);
    let call = SpanContext::new(trace_id, span_id, TraceFlags::SAMPLED, true, TraceState::NONE);
    Context::new().with_remote_span_context(call)
}

/// Starts a handler's own span, under that of its call.
pub fn start_handler_span(agent_id: &str, attempt: &v1::Attempt, payload: &str) -> Context {
    let call = call_span(attempt);
    let tracer = global::tracer("reach");
    let span = tracer.span_builder(format!("execute_tool {}", attempt.skill)).with_kind(SpanKind::Internal);
    let context = call.with_span(span.start_with_context(&tracer, &call));
    if context.span().is_recording() {
        context.span().set_attributes([
            KeyValue::new("gen_ai.operation.name", "execute_tool"),
            KeyValue::new("gen_ai.tool.name", attempt.skill.clone()),
            KeyValue::new("gen_ai.tool.call.id", attempt.idempotency_key.clone()),
            KeyValue::new("gen_ai.agent.id", agent_id.to_owned()),
            KeyValue::new("reach.attempt", i64::from(attempt.attempt)),
        ]);
        capture_content(&context, "gen_ai.tool.call.arguments", payload);
    }
    context
}

/// Ends a handler's span, with its result or the code of its failure.
pub fn end_handler_span(context: &Context, outcome: Result<&str, &'static str>) {
    match outcome {
        Ok(result) => capture_content(context, "gen_ai.tool.call.result", result),
        Err(code) => {
            context.span().set_attribute(KeyValue::new("error.type", code));
            context.span().set_status(Status::error(code));
        }
    }
    context.span().end();
}

/// Puts a payload or a result in the span, if the environment asks for that.
fn capture_content(context: &Context, key: &'static str, json: &str) {
    if !context.span().is_recording() {
        return;
    }
    let setting = std::env::var("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").unwrap_or_default();
    if ["true", "span_only", "span_and_event"].iter().any(|wish| setting.eq_ignore_ascii_case(wish)) {
        let content = reach_json::clip(json, MAX_CONTENT_BYTES).into_owned();
        context.span().set_attribute(KeyValue::new(key, content));
    }
}
