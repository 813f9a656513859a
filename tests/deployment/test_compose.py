"""The compose file's services work together on its settings, and its Prometheus and Jaeger see their work."""

import json

import pytest
from deployment.compose import Composed
from deployment.jaeger import Jaeger
from deployment.prometheus import Prometheus

from harness import RawAgent, wait_for
from system.support import BASICS, approval, asked, node

pytestmark = pytest.mark.slow

SPANS = [
    ("reach-gateway", "reach.v1.SchedulerService/CreateRun"),
    ("reach-protocol-tracker", "request approval"),
    ("reach-router", "invoke_agent worker"),
    ("reach-scheduler", "invoke_workflow report"),
    ("reach-scheduler", "reach.v1.SchedulerService/CreateRun"),
]


def spans_of(trace):
    return sorted(
        (trace["processes"][span["processID"]]["serviceName"], span["operationName"]) for span in trace["spans"]
    )


def test_a_run_is_counted_by_prometheus_and_is_one_trace_in_jaeger(own):
    jaeger = own(Jaeger())
    hub = own(Composed(jaeger.url))
    prometheus = own(Prometheus(hub.urls))
    lead = hub.client()
    own(RawAgent(lead, "worker", BASICS))
    run_id = lead.submit([approval("ok"), node("after", "ok")], graph_name="report")
    lead.respond(asked(lead), "approve")
    run = lead.ended(run_id)
    assert run["state"] == "SUCCEEDED"

    succeeded = 'reach_run_duration_seconds_count{service="reach-scheduler", state="SUCCEEDED"} == 1'
    wait_for(lambda: prometheus.query(succeeded), every=0.5)

    def search():
        return jaeger.found(service="reach-scheduler", tags=json.dumps({"reach.run.id": run_id}))

    [trace] = wait_for(search, lambda traces: list(map(spans_of, traces)) == [SPANS], timeout=60, every=0.5)
    assert trace["traceID"].zfill(32) == run["trace_id"]
    assert [span["operationName"] for span in trace["spans"] if not span["references"]] == [SPANS[0][1]]
    # Jaeger warns of a span whose parent is missing.
    assert [span["warnings"] for span in trace["spans"] if span["warnings"]] == []
