"""A run is one trace with one root."""

import json
import socket
import sys
from pathlib import Path

import pytest
from telemetry.collector import Collector

from harness import Cluster, Embedded, Process, RawAgent, Reach, wait_for
from system.support import approval, asked, echo, node

PROGRAM = Path(__file__).with_name("traced_agent.py")
PRIVATE = {"word": "confidential"}

RUN = """\
reach-gateway: reach.v1.SchedulerService/CreateRun
  reach-scheduler: reach.v1.SchedulerService/CreateRun
    reach-scheduler: invoke_workflow report
      reach-protocol-tracker: request approval
      reach-router: invoke_agent worker
        agent: execute_tool inner
          agent: look up
      reach-router: invoke_agent worker
        agent: execute_tool outer
        agent: execute_tool outer
          agent: think
            reach-router: invoke_agent worker
              agent: execute_tool inner
                agent: look up
"""
CALL = """\
reach: invoke_agent worker
  agent: execute_tool inner
    agent: look up
"""


@pytest.fixture
def collector(own):
    return own(Collector())


def start_agent(own, hub, collector, transport="grpc", **env):
    env |= collector.env | {"REACH_URL": hub.url, "OTEL_SERVICE_NAME": "agent"}
    own(Process(sys.executable, PROGRAM, transport, env=env)).wait_for_output("has registered")


def indented(text, depth):
    return "".join("  " * depth + line for line in text.splitlines(keepends=True))


@pytest.mark.parametrize("protocol", ["env", "grpc_env"])
def test_a_run_is_one_trace_through_a_retry_a_nested_call_an_approval_and_a_restart(own, collector, protocol):
    hub = own(Cluster(**getattr(collector, protocol)))
    lead = hub.client()
    start_agent(own, hub, collector)
    nodes = [node("a", intent="outer", payload=PRIVATE), approval("ok", "a"), node("b", "ok", intent="inner")]
    run = lead.get_run(lead.submit(nodes, graph_name="report"))
    request = asked(lead)
    wait_for(lambda: len(collector.trace(run["trace_id"])) == 9)
    hub.restart()
    lead.respond(request, "approve")
    spans = collector.wait_for_tree(run["trace_id"], RUN)

    assert "confidential" not in repr(spans)
    handlers = [span.attributes for span in spans if span.name == "execute_tool outer"]
    assert [(each["reach.attempt"], each.get("error.type")) for each in handlers] == [(1, "failed"), (2, None)]
    assert {(each["gen_ai.operation.name"], each["gen_ai.tool.name"]) for each in handlers} == {
        ("execute_tool", "outer")
    }
    calls = {span.attributes["reach.skill"]: span.attributes for span in spans if span.service == "reach-router"}
    assert (calls["outer"]["gen_ai.agent.id"], calls["outer"]["reach.attempts"]) == ("worker", 2)
    # The tree that needs no collector is whole too, although it has no handlers in it.
    [root] = lead.get(f"/v1/traces/{run['trace_id']}")["spans"]
    assert sorted(len(child["children"]) for child in root["children"]) == [0, 0, 1]

    lines = [json.loads(line) for line in hub.log.splitlines()]
    traced = [line["message"] for line in lines if line.get("trace_id") == run["trace_id"]]
    assert {"run SUCCEEDED", "step SUCCEEDED", "request approved"} <= set(traced)


def test_a_callers_traceparent_is_the_root_in_every_service(own, collector):
    lead = own(Cluster(**collector.env)).client()
    lead.http.headers["traceparent"] = f"00-{'a' * 32}-{'b' * 16}-01"
    lead.get("/v1/agents")
    name = "reach.v1.RegistryService/ListAgents"
    tree = f"?\n  reach-gateway: {name}\n    reach-registry: {name}\n"
    outer, inner = sorted(collector.wait_for_tree("a" * 32, tree), key=lambda span: span.service)
    assert (outer.parent, outer.attributes["http.response.status_code"]) == ("b" * 16, 200)
    assert (inner.attributes["rpc.system.name"], inner.attributes["rpc.response.status_code"]) == ("grpc", "OK")


@pytest.mark.parametrize("transport", ["grpc", "http+ws"])
def test_a_clients_calls_and_runs_go_under_its_programs_span(own, collector, transport):
    hub = own(Embedded(**collector.env))
    start_agent(own, hub, collector, transport)
    env = collector.env | {"REACH_URL": hub.url, "OTEL_SERVICE_NAME": "client"}
    client = own(Process(sys.executable, PROGRAM, transport, "ask", env=env))
    assert client.wait() == 0
    run = "  reach: reach.v1.SchedulerService/CreateRun\n    reach: invoke_workflow small\n" + indented(CALL, 3)
    sends = "  reach: reach.v1.RouterService/StreamCall\n" * 2 if transport == "http+ws" else ""
    collector.wait_for_tree(client.stdout.strip(), "client: main\n" + indented(CALL, 1) * 2 + sends + run)


def test_a_retry_of_a_run_stays_in_its_trace_and_a_command_gets_its_handlers_span(own, collector, tmp_path):
    hub = own(Embedded(**collector.env))
    lead, reach = hub.client(), own(Reach(tmp_path, hub.url))
    script = 'test -e tried || { touch tried; exit 65; }; echo "\\"$TRACEPARENT\\""'
    card = {"agent_id": "shell", "skills": [{"name": "work", "command": ["sh", "-c", script]}]}
    capture = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY", "OTEL_SERVICE_NAME": "agent"}
    reach.start("agent", reach.write("card.json", card), env=collector.env | capture)
    wait_for(lambda: lead.get("/v1/agents")["agents"])
    run = lead.run([node("a", intent="work", payload=PRIVATE)], graph_name="twice")
    lead.post(f"/v1/runs/{run['run_id']}/retry")
    output = lead.ended(run["run_id"])["nodes"]["a"]["output"]
    call = "    reach: invoke_agent shell\n      agent: execute_tool work\n"
    tree = f"reach: reach.v1.SchedulerService/CreateRun\n  reach: invoke_workflow twice\n{call}{call}"
    spans = collector.wait_for_tree(run["trace_id"], tree + "    reach: invoke_workflow twice\n")
    [handler] = [span for span in spans if "gen_ai.tool.call.result" in span.attributes]
    assert output == f"00-{run['trace_id']}-{handler.id}-01"
    assert json.loads(handler.attributes["gen_ai.tool.call.arguments"]) == PRIVATE


def test_a_sampler_keeps_or_drops_each_trace_whole(own, collector):
    sampler = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": 0.25}
    hub = own(Cluster(**collector.env | sampler))
    lead = hub.client()
    own(RawAgent(lead, "worker", {"echo": echo}))
    ids = [lead.call("echo")["trace_id"] for _ in range(80)]
    assert [process.terminate() for process in hub.processes.values()] == [0] * 5
    assert {len(collector.trace(each)) for each in ids} == {0, 3}


def test_a_collector_that_never_answers_holds_nothing_up(own):
    deaf = own(socket.create_server(("127.0.0.1", 0)))
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "OTEL_BSP_SCHEDULE_DELAY": 1}
    hub = own(Embedded(**env, OTEL_EXPORTER_OTLP_TIMEOUT=3_600_000, OTEL_BSP_MAX_QUEUE_SIZE=8))
    lead = hub.client()
    own(RawAgent(lead, "worker", {"echo": echo}))
    assert [lead.call("echo", n)["result"] for n in range(50)] == list(range(50))
    deaf.settimeout(30)
    own(deaf.accept()[0])
    assert hub.processes["dev"].terminate() == 0
