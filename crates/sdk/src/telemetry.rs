//! Joins the program's OpenTelemetry tracer. Without one, no span is made.

use opentelemetry::{
    Context, KeyValue, global,
    trace::{SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId, TraceState, Tracer},
};
use reach_proto::{trace::TraceParent, v1};

/// The span that the program is in.
pub fn current_span() -> Option<TraceParent> {
    Context::map_current(span_of)
}

pub fn span_of(context: &Context) -> Option<TraceParent> {
    let span = context.span();
    let ids = Some(span.span_context()).filter(|ids| ids.is_valid())?;
    Some(TraceParent { trace_id: ids.trace_id().to_string(), span_id: ids.span_id().to_string() })
}

/// What a handler runs in: its own span if `traced`, and else its call's.
pub fn handler_context(agent_id: &str, attempt: &v1::Attempt, payload: &str, traced: bool) -> Context {
    let trace_id = TraceId::from_hex(&attempt.trace_id).unwrap_or(TraceId::INVALID);
    let span_id = SpanId::from_hex(&attempt.span_id).unwrap_or(SpanId::INVALID);
    let call = SpanContext::new(trace_id, span_id, TraceFlags::SAMPLED, true, TraceState::NONE);
    let call = Context::new().with_remote_span_context(call);
    if !traced {
        return call;
    }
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
        capture(&context, "gen_ai.tool.call.arguments", payload);
    }
    context
}

/// Ends a handler's span, with its result or the code of its failure.
pub fn handled(context: &Context, outcome: Result<&str, &'static str>) {
    match outcome {
        Ok(result) => capture(context, "gen_ai.tool.call.result", result),
        Err(code) => {
            context.span().set_attribute(KeyValue::new("error.type", code));
            context.span().set_status(Status::error(code));
        }
    }
    context.span().end();
}

fn capture(context: &Context, key: &'static str, json: &str) {
    let asked = || std::env::var("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
    if context.span().is_recording() && asked().is_ok_and(|value| value.eq_ignore_ascii_case("true")) {
        context.span().set_attribute(KeyValue::new(key, reach_json::clip(json, 64 << 10).into_owned()));
    }
}
