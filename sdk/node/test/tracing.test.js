import assert from "node:assert/strict";
import { it } from "node:test";
import { trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { onEachTransport } from "./support.js";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const tracer = trace.getTracer("host");
const within = (name, work) => tracer.startActiveSpan(name, (span) => work(span).finally(() => span.end()));

onEachTransport((team) => {
  it("joins the program's tracer, as a client and in handlers", async (t) => {
    const { lead, join, options } = team(t);
    await join({
      outer: (payload, context) => within("think", () => context.call("inner", payload)),
      inner: (payload, context) => (context.attempt === 1 ? Promise.reject(new Error(payload)) : context.traceId),
    });
    const { traceId, spanId } = await within("main", async (span) => {
      assert.equal(await lead.call("outer", "confidential"), span.spanContext().traceId);
      const request = await lead.createRequest("review", "worker");
      assert.equal(request.parentSpanId, span.spanContext().spanId);
      return span.spanContext();
    });
    assert.notEqual(await lead.call("inner"), traceId);

    const spans = exporter.getFinishedSpans().filter((span) => span.spanContext().traceId === traceId);
    const named = (name) => spans.find((span) => span.name === name);
    assert.deepEqual(
      spans.map(({ name, attributes }) => [name, attributes["error.type"]]),
      [
        ["execute_tool inner", "failed"],
        ...["execute_tool inner", "think", "execute_tool outer", "main"].map((name) => [name, undefined]),
      ],
    );
    assert.equal(named("think").parentSpanContext.spanId, named("execute_tool outer").spanContext().spanId);
    assert.doesNotMatch(
      JSON.stringify(spans.map((span) => [span.attributes, span.status, span.events])),
      /confidential/,
    );

    const answer = await fetch(`${options.registryUrl}/v1/traces/${traceId}`, {
      headers: { "reach-team": options.team },
    });
    const [call] = (await answer.json()).spans;
    assert.deepEqual(
      [call.parent_span_id, call.span_id],
      [spanId, named("execute_tool outer").parentSpanContext.spanId],
    );
  });

  it("gives handlers no span if it is told not to", async (t) => {
    const { lead, join } = team(t);
    await join({ plain: () => trace.getActiveSpan() === undefined }, { enableTracing: false });
    assert.equal(await lead.call("plain"), true);
  });
});
