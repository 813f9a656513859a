//! Spans. A run or a call may outlive the process that began it, so its ids and its start are stored with it, and
//! whichever replica ends it exports the whole span.

use std::{
    sync::OnceLock,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use opentelemetry::{
    InstrumentationScope,
    trace::{SpanContext, SpanId, Status, TraceFlags, TraceId, TraceState},
};
pub use opentelemetry::{KeyValue, trace::SpanKind};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    resource::{EnvResourceDetector, ResourceDetector},
    trace::{BatchSpanProcessor, Config, SamplingDecision, SdkTracerProvider, SpanData, SpanProcessor},
};
use reach_proto::time::Micros;

use crate::exporter::{self, variable};

/// How long an ending process waits for its collector.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

struct Pipeline {
    /// It has a thread of its own, and drops spans when its queue is full.
    batches: BatchSpanProcessor,
    config: Config,
}

static PIPELINE: OnceLock<Pipeline> = OnceLock::new();

/// Exports spans from now on, if the `OTEL_*` variables name a collector. It needs a runtime.
///
/// A setting that cannot be used is logged, since work must go on without its spans.
pub fn start(service: &'static str) {
    if !exporter::is_wanted() {
        return;
    }
    let exporter = match exporter::build() {
        Ok(exporter) => exporter,
        Err(error) => return tracing::error!("no spans are exported: {error:#}"),
    };
    let resource = build_resource(service);
    let mut batches = BatchSpanProcessor::builder(exporter).build();
    batches.set_resource(&resource);
    let pipeline = PIPELINE.get_or_init(|| Pipeline { batches, config: Config::default() });
    // Agents within this process use the SDK, which looks for the program's tracer.
    opentelemetry::global::set_tracer_provider(SdkTracerProvider::builder().with_span_processor(pipeline).build());
}

/// Describes this process. It is called `service`, unless the environment gives it a name.
fn build_resource(service: &'static str) -> Resource {
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || EnvResourceDetector::new().detect().get(&"service.name".into()).is_some();
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if !is_named {
        resource = resource.with_service_name(service);
    }
    resource.build()
}

/// Sends the spans that are still queued, and waits a short time for the collector to take them.
pub fn finish() {
    if let Some(pipeline) = PIPELINE.get() {
        let _ = pipeline.batches.shutdown_with_timeout(SHUTDOWN_TIMEOUT);
    }
}

/// Whether this process exports spans.
pub fn are_on() -> bool {
    PIPELINE.get().is_some()
}

/// Whether this trace's spans are exported. It follows from the id alone, so every service agrees.
pub fn are_on_for(trace_id: &str) -> bool {
    let Some(pipeline) = PIPELINE.get() else { return false };
    let Ok(id) = TraceId::from_hex(trace_id) else { return false };
    let sampled = pipeline.config.sampler.should_sample(None, id, "", &SpanKind::Internal, &[], &[]);
    sampled.decision == SamplingDecision::RecordAndSample
}

/// A span that has ended.
pub struct Span<'a> {
    /// What it is called.
    pub name: String,
    /// Its kind.
    pub kind: SpanKind,
    /// Its trace.
    pub trace_id: &'a str,
    /// Its id.
    pub span_id: &'a str,
    /// Its parent's id, which is empty if it has no parent.
    pub parent_span_id: &'a str,
    /// When it began and ended.
    pub times: [SystemTime; 2],
    /// Its error's code. The message stays out, since it may quote a payload.
    pub error: Option<&'a str>,
    /// Its other attributes.
    pub attributes: Vec<KeyValue>,
}

impl Span<'_> {
    /// Queues it for the collector. It never waits. Ask [`are_on_for`] first.
    pub fn export(mut self) {
        let Some(pipeline) = PIPELINE.get() else { return };
        let Ok(trace_id) = TraceId::from_hex(self.trace_id) else { return };
        let [start_time, end_time] = self.times;
        let id = |text| SpanId::from_hex(text).unwrap_or(SpanId::INVALID);
        let mut status = Status::Unset;
        if let Some(code) = self.error {
            self.attributes.push(KeyValue::new("error.type", code.to_owned()));
            status = Status::error(code.to_owned());
        }
        pipeline.batches.on_end(SpanData {
            span_context: SpanContext::new(trace_id, id(self.span_id), TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: id(self.parent_span_id),
            parent_span_is_remote: !self.parent_span_id.is_empty(),
            span_kind: self.kind,
            name: self.name.into(),
            start_time,
            end_time: end_time.max(start_time),
            attributes: self.attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status,
            instrumentation_scope: InstrumentationScope::builder("reach").build(),
        });
    }
}

/// Converts a stored time for use in a span.
pub fn time(at: Micros) -> SystemTime {
    UNIX_EPOCH + at.to_duration()
}

/// An attribute that is text.
pub fn text(key: &'static str, value: &str) -> KeyValue {
    KeyValue::new(key, value.to_owned())
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.batches.fmt(out)
    }
}

impl SpanProcessor for &'static Pipeline {
    fn on_start(&self, _: &mut opentelemetry_sdk::trace::Span, _: &opentelemetry::Context) {}

    fn on_end(&self, span: SpanData) {
        self.batches.on_end(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.batches.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.batches.shutdown_with_timeout(timeout)
    }
}
