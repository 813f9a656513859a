/** Joins the program's OpenTelemetry tracer. Without one, no span is made. */
import { context, ROOT_CONTEXT, type Span, SpanStatusCode, trace, TraceFlags } from "@opentelemetry/api";
import type { OutcomeLabel } from "./attempt-outcome.js";
import { stringifyJson } from "./json.js";
import type * as v1 from "./protos.js";

/** A payload or a result on a span is cut to this length. */
const MAX_CAPTURED_CHARS = 64 << 10;

/** The trace and the span that the program is in, as a call's header has them. */
export function activeSpanIds(): { traceId: string; parentSpanId: string } | undefined {
  const ids = trace.getActiveSpan()?.spanContext();
  if (!ids || !trace.isSpanContextValid(ids)) return undefined;
  return { traceId: ids.traceId, parentSpanId: ids.spanId };
}

/** The headers that put an RPC under the span that the program is in. */
export function traceHeaders(): Record<string, string> {
  const ids = activeSpanIds();
  return ids ? { traceparent: `00-${ids.traceId}-${ids.parentSpanId}-01` } : {};
}

/** One attempt's span, under its call's. */
export class HandlerSpan {
  readonly #span: Span;

  constructor(agentId: string, { skill, traceId, spanId, idempotencyKey, attempt, payload }: v1.Attempt) {
    const callContext = trace.setSpanContext(ROOT_CONTEXT, {
      traceId,
      spanId,
      traceFlags: TraceFlags.SAMPLED,
      isRemote: true,
    });
    const attributes = {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": skill,
      "gen_ai.tool.call.id": idempotencyKey,
      "gen_ai.agent.id": agentId,
      "reach.attempt": attempt,
    };
    this.#span = trace.getTracer("reach").startSpan(`execute_tool ${skill}`, { attributes }, callContext);
    this.#capture("gen_ai.tool.call.arguments", () => stringifyJson(payload));
  }

  /** Calls a handler with this as the active span. */
  run<T>(handler: () => T): T {
    return context.with(trace.setSpan(ROOT_CONTEXT, this.#span), handler);
  }

  /** An error's text is not recorded, since it may quote the payload. */
  end(outcome: OutcomeLabel, resultText?: string): void {
    if (outcome === "suspended") {
      this.#span.setAttribute("reach.suspended", true);
    } else if (resultText === undefined) {
      this.#span.setAttribute("error.type", outcome);
      this.#span.setStatus({ code: SpanStatusCode.ERROR, message: outcome });
    } else {
      this.#capture("gen_ai.tool.call.result", () => resultText);
    }
    this.#span.end();
  }

  /** Records a payload or a result, if the user has asked for that. Only then is the text made. */
  #capture(attribute: string, makeText: () => string): void {
    if (!this.#span.isRecording()) return;
    const setting = process.env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT ?? "";
    const isAskedFor = ["true", "span_only", "span_and_event"].includes(setting.toLowerCase());
    if (isAskedFor) this.#span.setAttribute(attribute, makeText().slice(0, MAX_CAPTURED_CHARS));
  }
}
