"""`GET /v1/calls` shows what a team's calls are doing, and what they have done."""

import itertools
from datetime import datetime, timezone

import pytest

from harness import Skill, refused, wait_for
from system.durable.support import HOUR_MS, begin, finish, suspend
from system.support import (
    BASICS,
    asked,
    cancel,
    echo,
    enqueue,
    get_call,
    hold,
    names_all,
    node,
    on_shared_hubs,
    outcome,
    pages,
    pluck,
    retries,
)


def listed(client, **query):
    return pluck(client.calls(**query), "idempotency_key")


@on_shared_hubs
def test_calls_of_every_state_are_listed_newest_first_and_those_that_wait_say_why(lead, far, join):
    agent = join("w", BASICS | {"deploy": Skill(echo, requires_approval="lead")}, concurrency=1)
    lead.call("echo", "a large result", key="succeeded")
    outcome(lead.call, "give_up", key="failed")
    outcome(lead.call, "hold", key="timed_out", max_duration_ms=20)
    sleeper = begin(lead, agent, "suspended", "hold")
    suspend(lead, sleeper, sleeper.sleep(HOUR_MS))
    begin(lead, agent, "backing off", "hold", retry_policy=retries(1, base_ms=50_000)).fail()
    begin(lead, agent, "running", "hold")
    lead.start_call("echo", key="cancelled")
    cancel(lead, "cancelled")
    lead.start_call("echo", key="stored")
    # These two have no row, and wait in the memory of a router.
    enqueue(lead, "echo", "queued")
    enqueue(lead, "deploy", "gated")
    request = asked(lead)

    waiting = ["gated", "queued", "stored", "backing off"]
    whole = [*waiting[:3], "cancelled", "running", "backing off", "suspended", "timed_out", "failed", "succeeded"]
    for side in [lead, far]:
        assert (listed(side), listed(side, state="waiting")) == (whole, waiting)
        assert [
            key for page in pages(side, "/v1/calls", "calls", page_size=2) for key in pluck(page, "idempotency_key")
        ] == whole
    for state in set(whole) - set(waiting):
        assert listed(lead, state=state) == [state]

    calls = wait_for(
        lambda: {call["idempotency_key"]: call for call in lead.calls()},
        lambda calls: request["req_id"] in calls["gated"]["reason"],
    )
    assert [key for key, call in calls.items() if call["reason"]] == [*waiting, "suspended"]
    names_all(calls["queued"]["reason"], "slot")
    names_all(calls["suspended"]["reason"], "sleep")
    assert (calls["succeeded"]["result"], calls["failed"]["error"]["code"]) == (None, "HANDLER_FAILED")
    assert calls["succeeded"] == get_call(lead, "succeeded") | {"result": None, "deduplicated": False}
    assert (calls["running"]["from"], calls["running"]["finished_at"]) == ("lead", None)
    assert calls["failed"]["created_at"] <= calls["failed"]["finished_at"] <= calls["timed_out"]["created_at"]


@on_shared_hubs
def test_every_combination_of_filters_gives_just_what_matches(lead, join):
    for name in ["one", "two"]:
        join(name, BASICS)
    made = []
    for agent_id, skill, caller, customer in itertools.product(["one", "two"], ["echo", "give_up"], "ab", "xy"):
        key = f"k{len(made)}"
        if len(made) == 5:
            since = datetime.now(timezone.utc).isoformat()
        outcome(lead.named(caller).call, skill, key=key, to=agent_id, labels={"customer": customer, "all": "1"})
        state = "succeeded" if skill == "echo" else "failed"
        fields = {"agent_id": agent_id, "skill": skill, "from": caller, "label": f"customer={customer}", "state": state}
        made.append((key, fields | {"since": since if len(made) >= 5 else None}))

    filters = made[-1][1]
    for count in [1, 2, 3, len(filters)]:
        for names in itertools.combinations(filters, count):
            query = {name: filters[name] for name in names}
            assert listed(lead, **query, page_size=3) == [key for key, of in made[::-1] if query.items() <= of.items()]
    assert listed(lead, label=["all=1", "customer=x"]) == listed(lead, label="customer=x")
    assert (len(listed(lead, since="1h")), listed(lead, since="2999-01-01T00:00:00+02:00")) == (16, [])
    for query in [
        {"skill": "ech"},
        {"agent_id": "nobody"},
        {"label": "customer="},
        {"skill": "echo", "state": "failed"},
    ]:
        assert listed(lead, **query) == []


@on_shared_hubs
def test_a_call_moves_between_the_lists_as_its_state_and_agent_change(lead, join):
    first = begin(lead, join("one", {"loop": hold}), retry_policy=retries(1), labels={"a": "b"})
    assert listed(lead, agent_id="one", state="running", label="a=b") == ["k"]
    first.agent.leave()
    wait_for(lambda: listed(lead, state="waiting") == ["k"])
    finish(lead, join("two", {"loop": hold}).started().usage(usd=1))
    assert [listed(lead, agent_id="one"), listed(lead, state="running"), listed(lead, state="waiting")] == [[], [], []]
    [call] = lead.calls(agent_id="two", state="succeeded", label="a=b")
    assert (call["attempts"], call["usage"]) == (2, {"usd": 1})


@on_shared_hubs
def test_a_call_shows_its_last_report_without_large_data(lead, far, worker):
    def reports():
        return [side.calls()[0]["progress"] for side in [lead, far]] + [get_call(lead, "k")["progress"]]

    attempt = begin(lead, worker)
    assert reports() == [None] * 3
    attempt.progress("first")
    attempt.progress("half", {"done": 5})
    wait_for(reports, lambda seen: seen == [{"note": "half", "data": {"done": 5}}] * 3)
    attempt.progress("large", "x" * 2000)
    wait_for(reports, lambda seen: seen == [{"note": "large", "data": None}] * 3)
    suspend(lead, attempt, attempt.sleep(HOUR_MS))
    assert pluck(reports(), "note") == ["large"] * 3


@on_shared_hubs
def test_the_calls_of_a_run_and_of_a_handler_are_found_by_who_made_them(lead, worker, join):
    join("other", {"echo": echo})
    run_id = lead.submit([node("a"), node("b", "a", intent="loop")])
    worker.started().nest("echo").ended()
    assert listed(lead, **{"from": f"run:{run_id}"}) == [f"{run_id}.b", f"{run_id}.a"]
    assert pluck(lead.calls(**{"from": "w"}), "skill") == ["echo"]


@on_shared_hubs
def test_pages_give_each_call_once_while_more_are_made(lead, join):
    join("w", {"echo": echo}, concurrency=50)
    lead.run([node("each", for_each="input", data_mapping={"n": "item"})], input=list(range(130)))
    first = lead.get("/v1/calls")
    lead.call("echo", key="newer")
    rest = lead.get("/v1/calls", page_token=first["next_page_token"])
    assert (len(first["calls"]), len(rest["calls"]), rest["next_page_token"]) == (100, 30, "")
    calls = first["calls"] + rest["calls"]
    assert len(set(pluck(calls, "idempotency_key"))) == 130
    assert pluck(calls, "created_at") == sorted(pluck(calls, "created_at"), reverse=True)


def test_a_call_that_was_refused_or_left_by_its_caller_is_not_listed(lead, join):
    begin(lead, join("w", {"loop": hold}, concurrency=1))
    refused("NO_ROUTE", lead.call, "no_such_skill")
    with lead.events("/v1/calls", {"intent": "loop", "idempotency_key": "left"}) as events:
        next(events)
        assert listed(lead) == ["left", "k"]
    wait_for(lambda: listed(lead) == ["k"])


@pytest.mark.slow
@on_shared_hubs
def test_a_search_that_finds_little_gives_short_pages_and_misses_nothing(lead, join):
    join("w", BASICS, concurrency=64)
    rare = {"customer": "acme", "size": "large"}
    lead.call("echo", key="oldest", labels=rare)
    # With two labels, one page looks at 2,000 calls.
    common = node("a", for_each="input.items")
    lead.run([common], input={"items": [{}] * 2100}, labels={"customer": "acme"})
    lead.call("echo", key="newest", labels=rare)
    found = pages(lead, "/v1/calls", "calls", label=["customer=acme", "size=large"])
    assert [pluck(page, "idempotency_key") for page in found] == [["newest"], ["oldest"]]
