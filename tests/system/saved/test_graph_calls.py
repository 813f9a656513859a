"""A saved graph is a skill: whoever can call a skill can call it, and its run belongs to that call."""

import pytest

from harness import Embedded, Skill, Watcher, background, refused, wait_for
from system.durable.support import after, begin, error_of, finish, suspend
from system.embeddings import Embeddings
from system.saved.support import only_run, runs_of, save
from system.support import (
    BASICS,
    asked,
    at_once,
    cancel,
    echo,
    get_call,
    hold,
    mainly_on_sqlite,
    names_all,
    node,
    node_when,
    on_shared_hubs,
    pluck,
    relay,
    states,
)

HELD = [node("a", intent="hold", data_mapping={"n": "input.n"})]


def spend(attempt):
    return attempt.usage(usd=2).payload


def flatten(spans, depth=0):
    """The kind and the name of each span, with its depth."""
    for span in spans:
        yield depth, span["kind"], span["name"]
        yield from flatten(span["children"], depth + 1)


@on_shared_hubs
def test_a_call_is_suspended_while_its_run_goes_on_and_has_one_outcome(lead, far, join):
    worker, ana = join("w", BASICS), lead.named("ana")
    save(far, "sub", HELD, output={"got": "a.n"}, input_schema={"n": {"type": "integer"}}, labels={"kind": "sub"})
    names_all(refused("INVALID_PAYLOAD", ana.call, "sub", {"n": "one"}).message, "n")
    sides = [ana, far.named("ana")] * 2
    calls = background(at_once, lambda side: side.call("sub", {"n": 7}, key="k", labels={"by": "ana"}), sides)

    attempt, run = worker.started(), only_run(lead, "sub")
    call = wait_for(lambda: get_call(lead, "k"), lambda call: run["run_id"] in str(call))
    assert (call["state"], call["agent_id"], call["skill"]) == ("suspended", "graph:sub", "sub")
    assert (run["parent_call"], run["from"], run["trace_id"]) == ("k", "ana", call["trace_id"])
    assert run["labels"] == get_call(lead, attempt.key)["labels"] == {"kind": "sub", "by": "ana"}

    attempt.release()
    assert pluck(calls.result(30), "result") == [{"got": 7}] * 4
    assert (lead.get_run(run["run_id"])["output"], len(runs_of(lead, "sub"))) == ({"got": 7}, 1)
    refused("KEY_CONFLICT", ana.call, "sub", {"n": 8}, key="k")


@on_shared_hubs
def test_a_graph_can_be_called_as_soon_as_it_is_saved_and_not_once_it_is_removed(lead, far, join):
    join("w", BASICS)
    for number in range(5):
        save(lead, f"sub_graph_{number}", [node("a", payload={"n": number})])
        assert [side.call(f"sub_graph_{number}")["result"] for side in [far, lead]] == [{"a": {"n": number}}] * 2
    lead.delete("/v1/graphs/sub_graph_0")
    wait_for(lambda: far.post("/v1/route", intent="sub_graph_0")["chosen"] is None)
    refused("NO_ROUTE", far.call, "sub_graph_0")


@mainly_on_sqlite
def test_nodes_items_and_fallbacks_call_it_within_one_trace_and_with_one_slot(lead, join):
    join("w", BASICS, concurrency=1)
    last_nodes = [node("first"), node("left", "first", data_mapping={"n": "input.n"}), node("right", "first")]
    save(lead, "sub", last_nodes, input={"n": 0}, input_schema={"n": {"type": "integer", "default": 5}})
    nodes = [
        node("plain", intent="sub", payload={"n": 1}),
        node("own_input", intent="sub"),
        node("each", intent="sub", for_each="input", data_mapping={"n": "item"}),
        node("saved", intent="give_up", payload={"n": 4}, fallback={"intent": "sub"}),
    ]
    run = lead.run(nodes, input=[2, 3], graph_name="top")
    outputs = {node_id: found["output"] for node_id, found in run["nodes"].items()}
    given = [outputs["own_input"], outputs["plain"], *outputs["each"]["results"], outputs["saved"]]
    assert given == [{"left": {"n": number}, "right": {}} for number in range(5)]
    assert run["nodes"]["plain"]["agent_id"] == "graph:sub"

    spans = list(flatten(lead.get(f"/v1/traces/{run['trace_id']}")["spans"]))
    assert [span for span in spans if span[1] == "run"] == [(0, "run", "top")] + [(2, "run", "sub")] * 5
    assert sum(depth == 3 for depth, _, _ in spans) == 15


@mainly_on_sqlite
def test_a_node_is_running_for_as_long_as_its_child_is_and_names_it(lead, join):
    worker = join("w", BASICS)
    save(lead, "sub", [node("a", intent="hold")])
    run_id = lead.submit([node("top", intent="sub")])
    attempt, child = worker.started(), only_run(lead, "sub")
    found = node_when(lead, run_id, "top", lambda found: child["run_id"] in found["reason"])
    assert (found["state"], found["agent_id"], child["parent_call"]) == ("RUNNING", "graph:sub", f"{run_id}.top")
    attempt.release()
    assert lead.ended(run_id)["nodes"]["top"]["started_at"] < lead.get_run(child["run_id"])["finished_at"]


@on_shared_hubs
def test_a_handler_is_suspended_on_it_and_sees_its_chunks_and_its_usage(lead, worker, join, own):
    helper = join("helper", BASICS)
    save(lead, "inner", HELD)
    save(lead, "sub", [node("deep", intent="inner", data_mapping={"n": "input.n"})], output={"got": "deep.a.n"})
    parent = begin(lead, worker)
    flat, deep = own(Watcher(lead, "k")), own(Watcher(lead, "k", nested="true"))
    suspend(lead, parent.emit("top"), parent.nest("sub", {"n": 7}))

    child = helper.started().emit("from below").usage(usd=2)
    deep.sees("top", "from below")
    child.release()
    resumed = after(parent)
    assert resumed.nest("sub", {"n": 7}).ended()["result"] == {"got": 7}
    assert finish(lead, resumed)["usage"] == only_run(lead, "sub")["usage"] == {"usd": 2}
    flat.ended()
    assert ("from below" in flat.texts, lead.get("/v1/usage")["total"]) == (False, {"usd": 2})


@mainly_on_sqlite
def test_delegate_and_a_call_over_http_from_a_handler_reach_it(lead, join):
    join("w", {"echo": echo, "relay": relay, "plan": lambda attempt: attempt.delegate("sub", {"n": 2})["result"]})
    save(lead, "sub", [node("a", data_mapping={"n": "input.n"})], output={"got": "a.n"})
    assert lead.post("/v1/tools/delegate", intent="sub", payload={"n": 1})["result"] == {"got": 1}
    assert lead.call("plan")["result"] == {"got": 2}
    assert lead.call("relay", {"intent": "sub", "payload": {"n": 3}})["result"] == {"got": 3}
    assert pluck(runs_of(lead, "sub"), "from") == ["lead", "w", "w"]


def test_free_text_finds_it_by_its_latest_description(own):
    hub = own(Embedded(embedding_url=own(Embeddings()).url))
    lead, intent = hub.client(), "weather forecast for a city please"
    nodes = [{"id": "ok", "approval": {"to": "lead"}}]
    save(lead, "translate_text", nodes, description="translate text into a language")
    save(lead, "get_weather", nodes, description="nothing yet")
    save(
        lead, "get_weather", nodes, description="weather forecast for a city", input_schema={"city": {"type": "string"}}
    )

    def best():
        return lead.post("/v1/tools/find_skills", intent=intent)["result"]["candidates"][0]

    assert wait_for(best, lambda found: "city" in str(found["input_schema"]))["skill"] == "get_weather"
    call = background(lead.call, intent, {"city": "Oslo"})
    lead.respond(asked(lead), "approve", sky="clear")
    assert (call.result(30)["skill"], call.result()["result"]) == ("get_weather", {"ok": {"sky": "clear"}})


@mainly_on_sqlite
def test_a_failed_run_fails_its_call_with_the_cause_and_is_not_run_again(lead, join):
    worker = join("w", BASICS)
    save(lead, "broken", [node("a", intent="give_up")])
    save(lead, "lost", [node("a", intent="no_such_skill")])
    save(lead, "slow", [node("a", intent="hold")], max_duration_ms=100)
    save(lead, "hollow", [node("a")], output={"text": "a.missing"})
    for name, code, cause in [
        ("broken", "HANDLER_FAILED", "HANDLER_FAILED"),
        ("lost", "HANDLER_FAILED", "NO_ROUTE"),
        ("slow", "TIMED_OUT", None),
        ("hollow", "HANDLER_FAILED", "INVALID_PAYLOAD"),
    ]:
        details = refused(code, lead.call, name).details
        assert (details["run_id"], details.get("cause_code")) == (only_run(lead, name)["run_id"], cause)
    rescued = lead.run([node("a", intent="broken", fallback={"intent": "echo"})])
    assert (rescued["state"], len(worker.ran("give_up"))) == ("SUCCEEDED", 2)


@mainly_on_sqlite
def test_the_child_is_in_its_parents_budget_and_goes_on_when_that_is_raised(lead, join):
    worker = join("w", {"spend": spend})
    save(lead, "sub", [node("a", intent="spend"), node("b", "a", intent="spend"), node("c", "b", intent="spend")])
    assert refused("BUDGET_EXCEEDED", lead.call, "sub", budget={"usd": 1}).details["used"] == 2

    run = lead.run([node("own", intent="spend"), node("child", "own", intent="sub")], budget={"usd": 4})
    assert (run["error"]["code"], run["usage"]) == ("BUDGET_EXCEEDED", {"usd": 4})
    lead.post(f"/v1/runs/{run['run_id']}/retry", budget={"usd": 100})
    run = lead.ended(run["run_id"])
    assert (run["state"], run["usage"], len(worker.attempts)) == ("SUCCEEDED", {"usd": 8}, 5)
    assert lead.get("/v1/usage")["total"] == {"usd": 10}


@mainly_on_sqlite
def test_each_graph_spends_a_hop_so_a_recursion_ends(lead, join):
    join("w", {"echo": echo, "less": lambda attempt: {"n": attempt.payload["n"] - 1}})
    save(lead, "sub", [node("a")])
    assert lead.call("sub", max_hops=2)["result"] == {"a": {}}
    refused("HOPS_EXCEEDED", lead.call, "sub", max_hops=1)

    again = node("again", "less", intent="countdown", when="less.n > 0", data_mapping={"n": "less.n"})
    save(lead, "countdown", [node("less", intent="less", data_mapping={"n": "input.n"}), again])
    lead.call("countdown", {"n": 3})
    assert pluck(runs_of(lead, "countdown"), "state") == ["SUCCEEDED"] * 3
    refused("HOPS_EXCEEDED", lead.call, "countdown", {"n": 1000}, max_hops=4)
    assert pluck(runs_of(lead, "countdown")[3:], "state") == ["FAILED"] * 4


def test_a_child_that_needs_its_parents_turn_fails_and_does_not_wait_for_ever(lead, join):
    agent = join("w", {"loop": Skill(hold, concurrency={"limit": 1})})
    save(lead, "sub", [node("a", intent="loop")])
    names_all(begin(lead, agent).nest("sub").ended()["error"]["message"], "would wait for ever")


@mainly_on_sqlite
@pytest.mark.parametrize("parent", ["call", "run", "handler"])
def test_a_cancel_reaches_every_run_and_request_beneath(lead, far, worker, join, parent):
    helper = join("helper", BASICS)
    save(lead, "inner", [node("a", intent="hold"), {"id": "ok", "approval": {"to": "lead"}}])
    save(lead, "sub", [node("deep", intent="inner")])
    if parent == "run":
        path = f"/v1/runs/{lead.submit([node('a', intent='sub')])}"
    else:
        path = "/v1/calls/k"
        if parent == "call":
            lead.start_call("sub", key="k")
        else:
            attempt = begin(lead, worker)
            suspend(lead, attempt, attempt.nest("sub"))
    held = helper.started()
    asked(lead)

    far.post(f"{path}/cancel")
    wait_for(held.cancelled.is_set)
    assert [lead.ended(only_run(lead, name)["run_id"])["state"] for name in ["sub", "inner"]] == ["CANCELLED"] * 2
    wait_for(lead.pending, lambda pending: pending == [])


@mainly_on_sqlite
def test_the_child_ends_with_a_parent_that_times_out_and_its_own_cancel_ends_the_call(lead, join):
    helper = join("helper", BASICS)
    save(lead, "sub", [node("a", intent="hold")])
    lead.start_call("sub", key="direct")
    lead.post(f"/v1/runs/{only_run(lead, 'sub')['run_id']}/cancel")
    assert error_of(lead, "direct") == "CANCELLED"

    join("w", {"relay": relay})
    lead.start_call("relay", {"intent": "sub"}, key="k", max_duration_ms=1000)
    refused("TIMED_OUT", lead.call, "sub", max_duration_ms=300)
    assert lead.run([node("a", intent="sub")], max_duration_ms=300)["state"] == "TIMED_OUT"
    assert error_of(lead, "k") == "TIMED_OUT"
    wait_for(lambda: set(pluck(runs_of(lead, "sub"), "state")), lambda seen: seen == {"CANCELLED"})
    wait_for(lambda: all(each.cancelled.is_set() for each in helper.ran()))


@on_shared_hubs
def test_a_cancel_that_races_with_the_start_leaves_no_run_behind(lead, far):
    save(lead, "sub", [{"id": "ok", "approval": {"to": "lead"}}])

    def start_and_cancel(key):
        lead.start_call("sub", key=key)
        return cancel(far, key)["state"]

    assert at_once(start_and_cancel, map(str, range(12))) == ["cancelled"] * 12
    # This call is served after those, so their runs have been made by the time that it has its own.
    lead.start_call("sub", key="last")
    wait_for(
        lambda: [run["parent_call"] for run in lead.get("/v1/runs", state="RUNNING")["runs"]],
        lambda going: going == ["last"],
    )
    wait_for(lead.pending, lambda pending: len(pending) == 1)


@mainly_on_sqlite
def test_a_gated_skill_in_it_still_asks(lead, join):
    worker = join("w", {"pay": Skill(echo, requires_approval="finance")})
    finance = lead.named("finance")
    finance.inbox()
    save(lead, "sub", [node("a", intent="pay", payload={"amount": 250})])
    run_id = lead.submit([node("first", intent="sub"), node("second", "first", intent="sub")])
    for decision in ["approve", "reject"]:
        request = asked(finance)
        assert (request["trace_id"], "250" in str(request["payload"])) == (lead.get_run(run_id)["trace_id"], True)
        finance.respond(request, decision)
    run = lead.ended(run_id)
    assert (states(run), len(worker.attempts)) == ({"first": "SUCCEEDED", "second": "FAILED"}, 1)
    assert run["nodes"]["second"]["error"]["details"]["cause_code"] == "REJECTED"


def test_a_call_with_no_payload_gets_the_graphs_own_input_whatever_its_schema_requires(lead, join):
    join("w", BASICS)
    schema = {"n": {"type": "integer", "required": True}, "unit": {"type": "string", "default": "m"}}
    nodes = [node("a", data_mapping={"n": "input.n", "unit": "input.unit"})]
    save(lead, "own", nodes, input={"n": 1, "unit": "km"}, input_schema=schema)
    save(lead, "none", nodes, input_schema=schema)
    assert lead.call("own")["result"] == {"a": {"n": 1, "unit": "km"}}
    refused("INVALID_PAYLOAD", lead.call, "own", {"unit": "cm"})
    refused("INVALID_PAYLOAD", lead.call, "none")
