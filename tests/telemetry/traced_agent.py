"""An agent in a program that has a tracer of its own. With the argument `ask`, a client in one."""

import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from agent_reach import AgentNode, SyncOrchestrator

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
tracer, (transport, *task) = trace.get_tracer("host"), sys.argv[1:]


async def outer(payload, context):
    if context.attempt == 1:
        raise ValueError(f"{payload} is too early")
    with tracer.start_as_current_span("think"):
        return await context.call("inner", payload)


def inner(payload, context):
    with tracer.start_as_current_span("look up"):
        return payload


if task:
    client = SyncOrchestrator(transport=transport)
    with tracer.start_as_current_span("main") as span:
        assert [client.call("inner", 1), client.call("inner", 1)] == [1, 1]
        client.create_task_graph("small", [{"id": "a", "intent": "inner"}])
    client.call("inner", 2)
    print(f"{span.get_span_context().trace_id:032x}")
else:
    node = AgentNode("worker", transport=transport)
    node.skill("outer", outer)
    node.skill("inner", inner)
    node.run()
