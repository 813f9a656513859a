"""A graph is saved under its name, in versions that never change."""

import pytest

from harness import Embedded, HubError, RawAgent, refused
from system.saved.support import runs_of, save, start
from system.support import (
    BASICS,
    at_once,
    echo,
    mainly_on_sqlite,
    names_all,
    node,
    on_shared_hubs,
    own_hub,
    pages,
    pluck,
)

WRITTEN = """# The first version.
graph_name: report
description: Writes a report.
nodes:
  - {id: a, intent: hold, payload: {n: 1}}
  - {id: b, intent: echo, depends_on: [a], payload: {version: 1}}
"""


def version(number):
    return [node("a", intent="hold", payload={"n": 1}), node("b", "a", payload={"version": number})]


@on_shared_hubs
def test_changed_content_is_a_new_version_and_a_run_keeps_its_own(lead, far, join):
    worker = join("w", BASICS)
    first = lead.post("/v1/graphs", WRITTEN)
    assert (first["version"], first["changed"], first["saved_by"], first["next_times"]) == (1, True, "lead", [])
    respelled = save(far, "report", version(1), description="Writes a report.")
    assert (respelled["version"], respelled["changed"], respelled["saved_at"]) == (1, False, first["saved_at"])

    old_run = start(far, "report")
    worker.started()
    assert save(lead.named("olga"), "report", version(2))["version"] == 2
    new_run = start(lead, "report")
    latest, earlier = far.get("/v1/graphs/report"), far.get("/v1/graphs/report", version=1)
    assert [(each["version"], each["saved_by"]) for each in latest["versions"]] == [(2, "olga"), (1, "lead")]
    assert (latest["description"], earlier["description"], earlier["document"]) == ("", "Writes a report.", WRITTEN)
    refused("NOT_FOUND", lead.get, "/v1/graphs/report", version=3)

    # Runs go on without their graph.
    lead.delete("/v1/graphs/report")
    worker.started(2)
    for attempt in worker.ran():
        attempt.release()
    for number, run_id in enumerate([old_run, new_run], 1):
        run = lead.ended(run_id)
        assert (run["graph_version"], run["nodes"]["b"]["output"]) == (number, {"version": number})


@mainly_on_sqlite
def test_a_removed_graph_is_forgotten_and_its_name_is_free(lead, far, join):
    save(lead, "report", [node("a")], schedule={"cron": "0 0 29 2 *"})
    lead.post("/v1/graphs/report/pause")
    lead.delete("/v1/graphs/report")
    assert far.get("/v1/graphs")["graphs"] == []
    for action in [lead.get, lead.delete]:
        refused("NOT_FOUND", action, "/v1/graphs/report")
    for verb in ["runs", "pause", "resume"]:
        refused("NOT_FOUND", far.post, f"/v1/graphs/report/{verb}")

    agent = join("w", {"report": echo})
    assert far.call("report", 7)["agent_id"] == "w"
    lead.delete(f"/v1/agents/{agent.id}")
    again = save(lead, "report", [node("a")], schedule={"cron": "0 0 29 2 *"})
    assert (again["changed"], again["paused"], len(again["next_times"])) == (True, False, 5)
    assert pluck(lead.get("/v1/graphs/report")["versions"], "version") == [again["version"]]


@on_shared_hubs
def test_saves_at_the_same_time_each_get_a_version_unless_they_are_alike(lead, far):
    sides = [lead, far] * 4
    alike = at_once(lambda side: save(side, "same", version(1)), sides)
    assert (pluck(alike, "version"), sum(pluck(alike, "changed"))) == ([1] * 8, 1)
    unlike = at_once(lambda number: save(sides[number], "other", version(number)), range(8))
    assert sorted(pluck(unlike, "version")) == list(range(1, 9))
    for number, saved in enumerate(unlike):
        assert f'"version": {number}' in lead.get("/v1/graphs/other", version=saved["version"])["document"]


@mainly_on_sqlite
def test_a_start_takes_the_given_input_or_the_graphs_own_and_checks_it(lead, join):
    join("w", BASICS)
    schema = {"topic": {"type": "string", "required": True}, "pages": {"type": "integer", "default": 3}}
    graph = {"input": {"topic": "rust"}, "input_schema": schema, "labels": {"kind": "report"}, "budget": {"usd": 1}}
    graph["output"] = {"asked": "a.asked", "topic": "input.topic"}
    nodes = [node("a", data_mapping={"asked": "input"})]
    save(lead, "report", nodes, **graph)

    for fields in [{}, {"input": {}}]:
        run = lead.ended(start(lead, "report", **fields))
        assert run["output"] == {"asked": {"topic": "rust", "pages": 3}, "topic": "rust"}
    run = lead.ended(start(lead.named("ana"), "report", input={"topic": "go"}, labels={"by": "ana"}, budget={"usd": 2}))
    assert (run["output"]["topic"], run["from"], run["budget"]) == ("go", "ana", {"usd": 2})
    assert run["labels"] == {"kind": "report", "by": "ana"}

    names_all(refused("INVALID_PAYLOAD", start, lead, "report", input={"topic": 7}).message, "topic")
    names_all(refused("INVALID_PAYLOAD", lead.submit, nodes, input={"pages": 1}, input_schema=schema).message, "topic")
    names_all(refused("NOT_FOUND", start, lead, "reprot").message, "reprot", "`report`")
    assert len(lead.get("/v1/runs")["runs"]) == 3


@mainly_on_sqlite
def test_a_resent_start_gives_the_first_run_whatever_has_become_of_the_graph(lead, far, join):
    join("w", BASICS)
    for name in ["report", "other"]:
        save(lead, name, [node("a")])
    sent = {"input": {"n": 1}, "idempotency_key": "k"}
    [run_id] = set(at_once(lambda side: start(side, "report", **sent), [lead, far] * 3))
    refused("KEY_CONFLICT", start, lead, "other", **sent)
    refused("KEY_CONFLICT", start, lead, "report", **sent | {"input": {"n": 2}})

    save(lead, "report", [node("b")])
    assert start(far, "report", **sent) == run_id
    save(lead, "report", [node("b")], input_schema={"n": {"type": "string"}})
    assert start(far, "report", **sent) == run_id
    lead.delete("/v1/graphs/report")
    assert start(far, "report", **sent) == run_id
    assert len(runs_of(lead, "report")) == 1


SOUND = {"graph_name": "report", "nodes": [node("a")]}
# What spoils a graph, and what the refusal must name.
FAULTS = [
    ({"graph_name": ""}, ["graph_name"]),
    ({"graph_name": "my report"}, ["graph_name", "spaces"]),
    ({"graph_name": "a/b"}, ["graph_name"]),
    ({"graph_name": "graph:report"}, ["graph_name", "graph:"]),
    ({"graph_name": "x" * 121}, ["graph_name", "120"]),
    ({"graph_name": "echo", "nodes": [node("a", intent="hold")]}, ["`echo`", "`w`"]),
    ({"graph_name": "asleep"}, ["`asleep`", "`gone`"]),
    ({"schedule": {"cron": "0 2 * *"}}, ["schedule.cron", "5 fields"]),
    ({"schedule": {"cron": "0 25 * * *"}}, ["schedule.cron", "0 25"]),
    ({"schedule": {"cron": "0 0 30 2 *"}}, ["schedule.cron", "no day"]),
    ({"schedule": {"timezone": "UTC"}}, ["schedule.cron"]),
    ({"schedule": {"cron": "0 2 * * *", "timezone": "Europe/Olso"}}, ["schedule.timezone", "Europe/Oslo"]),
    ({"schedule": {"cron": "0 2 * * *", "overlap": "queue"}}, ["schedule.overlap", "skip", "allow"]),
    ({"schedule": {"cron": "0 2 * * *"}, "input_schema": {"n": {"type": "integer", "required": True}}}, ["input"]),
    ({"input_schema": {"n": {"type": "intger"}}}, ["input_schema"]),
    ({"output": {"text": "ghost.text"}}, ["output.text", "ghost"]),
    ({"on_failure": {"payload": {}}}, ["on_failure.intent"]),
    ({"on_failure": {"intent": "echo", "payload": [1]}}, ["on_failure.payload"]),
    ({"nodes": [node("a", intent="report")]}, ["report -> report"]),
    ({"nodes": [node("a"), node("b", "a", intent="outer")]}, ["report -> outer -> middle -> report"]),
]


@mainly_on_sqlite
def test_a_fault_is_refused_with_its_cause_and_changes_nothing(lead, join):
    join("w", BASICS)
    join("gone", {"asleep": echo}).leave()
    lead.post("/v1/graphs", SOUND)
    save(lead, "middle", [node("a", intent="report")])
    save(lead, "outer", [node("a", intent="middle")])
    before = lead.get("/v1/graphs")
    for change, named in FAULTS:
        names_all(refused("INVALID_GRAPH", lead.post, "/v1/graphs", SOUND | change).message, *named)
    refused("LIMIT_EXCEEDED", lead.post, "/v1/graphs", SOUND | {"description": "x" * (1 << 20)})
    assert lead.get("/v1/graphs") == before
    assert lead.call("outer")["result"] == {"a": {"a": {"a": {}}}}


@mainly_on_sqlite
def test_no_agent_takes_a_graphs_name_and_no_graph_is_listed_as_a_member(lead, far, join):
    save(lead, "report", [node("a")])
    with pytest.raises(HubError, match=r"`report`.*saved graph"):
        RawAgent(far, "w", {"echo": echo, "report": echo})
    with pytest.raises(HubError, match="reserved"):
        RawAgent(far, "graph:report", {"echo": echo})
    assert lead.get("/v1/agents")["agents"] == []

    join("w", BASICS)
    lead.call("report")
    assert pluck(lead.get("/v1/members")["members"], "name") == ["lead", "w"]
    assert "graph:" not in lead.post("/v1/tools/list_teammates")["text"]
    refused("NOT_FOUND", lead.delete, "/v1/agents/graph:report")
    assert lead.call("report")["agent_id"] == "graph:report"


def test_graphs_are_listed_by_name_in_pages_and_only_to_their_team(hub, lead, team):
    names = ["a", "b.yaml", "c-2", "x" * 120, "新闻"]
    for name in reversed(names):
        save(lead, name, [node("n")])
    listed = pages(lead, "/v1/graphs", "graphs", page_size=2)
    assert [pluck(page, "graph_name") for page in listed] == [names[:2], names[2:4], names[4:]]

    other = hub.client(team=f"other-{team}")
    assert other.get("/v1/graphs")["graphs"] == []
    refused("NO_ROUTE", other.call, "a")
    refused("NOT_FOUND", start, other, "a")
    refused("NOT_FOUND", other.delete, "/v1/graphs/a")


def test_without_tokens_an_agent_may_start_a_graph_and_not_change_it(lead, join):
    agent = join("w", BASICS).client
    saved = save(lead, "report", [node("a")])
    refused("PERMISSION_DENIED", save, agent, "report", [node("b")])
    refused("PERMISSION_DENIED", agent.delete, "/v1/graphs/report")
    for verb in ["pause", "resume"]:
        refused("PERMISSION_DENIED", agent.post, f"/v1/graphs/report/{verb}")
    assert agent.get("/v1/graphs")["graphs"] == [saved | {"changed": False}]
    assert lead.ended(start(agent, "report"))["state"] == "SUCCEEDED"


@pytest.mark.slow
@own_hub(Embedded, max_saved_graphs=2)
def test_a_team_has_only_so_many_graphs_and_a_graph_only_so_many_versions(lead):
    for name in "ab":
        save(lead, name, [node("n")])
    assert refused("LIMIT_EXCEEDED", save, lead, "c", [node("n")]).details["limit"] == "max_saved_graphs"
    for number in range(101):
        save(lead, "a", version(number))
    assert pluck(lead.get("/v1/graphs/a")["versions"], "version") == list(range(102, 2, -1))
    refused("NOT_FOUND", lead.get, "/v1/graphs/a", version=2)
    lead.delete("/v1/graphs/b")
    save(lead, "c", [node("n")])
