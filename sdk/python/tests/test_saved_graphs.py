"""Saved graphs, open runs and items, as a Python program sees them."""

from datetime import datetime, timezone
from decimal import Decimal

import pytest

from agent_reach import (
    AlreadyResolvedError,
    InvalidArgumentError,
    InvalidGraphError,
    InvalidPayloadError,
    KeyConflictError,
    NotFoundError,
    PermanentError,
    Schedule,
    TaskDescription,
    TaskFailedError,
)
from harness import wait_for

DOUBLING = {
    "graph_name": "doubling",
    "description": "Doubles a number.",
    "input": {"n": 1},
    "input_schema": {"n": {"type": "integer"}},
    "labels": {"kind": "sum"},
    "output": {"twice": "double.n"},
    "nodes": [{"id": "double", "intent": "double", "data_mapping": {"n": "input.n"}}],
}


def double(n: int) -> dict:
    if n < 0:
        raise PermanentError("it is negative")
    return {"n": 2 * n}


def test_a_graph_is_saved_started_called_and_removed(client, agent, tmp_path):
    agent(double)
    first = client.save_graph(DOUBLING)
    assert (first.version, first.changed, first.saved_by, first.schedule) == (1, True, "lead", None)
    assert not client.save_graph(DOUBLING).changed

    options = {"idempotency_key": "k", "labels": {"user": "ann"}, "budget": {"usd": Decimal("0.5")}}
    started = client.start_graph("doubling", {"n": 2**60}, **options)
    assert client.start_graph("doubling", {"n": 2**60}, **options).run_id == started.run_id
    run = client.wait_for_completion(started.run_id)
    assert (run.output, run.graph_version, run.scheduled_for, run.parent_call) == ({"twice": 2**61}, 1, None, "")
    assert (run.labels, run.budget) == ({"kind": "sum", "user": "ann"}, {"usd": 0.5})
    assert client.wait_for_completion(client.start_graph("doubling").run_id).output == {"twice": 2}
    assert client.call("doubling", {"n": 4}) == {"twice": 8}
    with pytest.raises(KeyConflictError):
        client.start_graph("doubling", {"n": 3}, **options)
    with pytest.raises(InvalidPayloadError):
        client.start_graph("doubling", {"n": "three"})
    with pytest.raises(TaskFailedError):
        client.wait_for_completion(client.start_graph("doubling", {"n": -1}).run_id)

    file = tmp_path / "doubling.yaml"
    file.write_text("graph_name: doubling  # é\nnodes: [{id: a, intent: double, payload: {n: 5}}]\n")
    assert client.save_graph(file).version == client.save_graph(str(file)).version == 2
    latest = client.get_graph("doubling")
    assert (latest.document, [each.version for each in latest.versions]) == (file.read_text(), [2, 1])
    assert client.get_graph("doubling", version=1).description == "Doubles a number."
    assert [graph.graph_name for graph in client.list_graphs()] == ["doubling"]

    client.remove_graph("doubling")
    assert client.list_graphs() == []
    with pytest.raises(NotFoundError):
        client.start_graph("doubling")
    with pytest.raises(InvalidGraphError, match="cron"):
        client.save_graph(DOUBLING | {"schedule": {"cron": "often"}})
    with pytest.raises(InvalidArgumentError, match="cannot be read"):
        client.save_graph(tmp_path / "missing.yaml")
    with pytest.raises(InvalidArgumentError, match="must be a mapping"):
        client.save_graph(DOUBLING["nodes"])


def test_a_schedule_starts_runs_and_can_be_paused(client):
    nodes = [{"id": "ask", "approval": {"to": "lead"}}]
    saved = client.save_graph({"graph_name": "tick", "schedule": {"cron": "* * * * * *"}, "nodes": nodes})
    assert (saved.schedule, saved.runs_as) == (Schedule("* * * * * *", "UTC", "skip"), "graph:tick")
    assert [time.tzinfo for time in saved.next_times] == [timezone.utc] * 5

    run = client.get_run(wait_for(lambda: client.get_graph("tick").last_run_id))
    assert isinstance(run.scheduled_for, datetime)
    assert client.pause_graph("tick").paused
    assert not client.resume_graph("tick").paused
    client.remove_graph("tick")


def test_an_open_run_takes_nodes_and_shows_their_items(client, agent):
    agent(double)
    run = client.create_task_graph(open=True, input={"numbers": [1, -1]})
    fan_out = {"id": "each", "intent": "double", "for_each": "input.numbers", "data_mapping": {"n": "item"}}
    nodes = [fan_out | {"tolerate": 1}, {"id": "look", "task": {"title": "Look"}, "depends_on": ["each"]}]
    assert client.add_nodes(run.run_id, iter(nodes), idempotency_key="k").open
    client.add_nodes(run.run_id, nodes, idempotency_key="k")
    with pytest.raises(InvalidGraphError, match="each"):
        client.add_nodes(run.run_id, nodes)
    with pytest.raises(InvalidArgumentError, match="`nodes` must be a list"):
        client.add_nodes(run.run_id, fan_out)
    assert not client.close_run(run.run_id).open
    with pytest.raises(AlreadyResolvedError):
        client.add_nodes(run.run_id, [{"id": "late", "intent": "double"}])

    client.finish_task(client.claim_task(wait_ms=60_000, board=run.run_id).id, board=run.run_id)
    ended = client.wait_for_completion(run.run_id)
    assert (ended.nodes["each"].items_failed, ended.nodes["look"].task) == (1, TaskDescription("Look"))
    items = client.list_items(run.run_id, "each")
    assert [(item.index, item.item, item.output) for item in items] == [(0, 1, {"n": 2}), (1, -1, None)]
    [failed] = client.list_items(run.run_id, "each", state="failed")
    assert (failed.state, failed.input, failed.error.code) == ("FAILED", {"n": -1}, "HANDLER_FAILED")


def test_an_unsaved_graph_has_a_schema_an_output_and_a_call_on_failure(client, agent):
    failed_runs = []

    def page(payload):
        failed_runs.append(payload["run_id"])

    agent(double, page)
    graph = {"nodes": DOUBLING["nodes"], "output": DOUBLING["output"], "on_failure": {"intent": "page"}}
    run = client.create_task_graph(**graph, input={}, input_schema={"n": {"type": "integer", "default": 3}})
    assert client.wait_for_completion(run.run_id).output == {"twice": 6}
    run = client.create_task_graph(**graph, input={"n": -1})
    assert wait_for(lambda: failed_runs) == [run.run_id]
