"""Retention keeps the tables from growing."""

import pytest
from stored.tables import sql, tables

from harness import RetryAfter, Skill, Watcher, background, refused, wait_for
from system.saved.support import retry, save
from system.support import (
    BASICS,
    approval,
    asked,
    at_once,
    call_state,
    cancel,
    echo,
    get_request,
    hold,
    node,
    on_both_stores,
    own_hub,
    pluck,
    relay,
)
from system.tasks.support import add, claim, do, task

KINDS = ["card", "request", "message_key", "key", "at_most_once", "run", "usage"]
BRIEF = {f"{kind}_retention_ms": 2000 for kind in KINDS}
HOUR_IN_MICROSECONDS = 3_600_000_000
ACCOUNTED = {"labels": {"customer": "acme"}, "budget": {"usd": 100}}


def talk(attempt):
    """Has its chunks taken back once, with those of a nested call between them."""
    attempt.emit("a").usage(usd=1).nest("spend", attempt.payload).ended()
    if attempt.number == 1:
        raise RetryAfter(1)


SKILLS = BASICS | {
    "talk": Skill(talk, concurrency={"limit": 1, "by": "to"}, rate={"limit": 100, "per_ms": 10}),
    "spend": Skill(lambda attempt: attempt.emit("b").usage(usd=1).payload, rate={"limit": 1, "per_ms": 50, "by": "to"}),
    "relay": relay,
    "once": Skill(echo, delivery="at_most_once"),
    "gated": Skill(echo, requires_approval="lead"),
}


def sizes(hub):
    """A function that counts the rows of each table, with one query a database."""
    queries = {}
    for name, database in tables(hub).items():
        queries.setdefault(database, []).append(f"SELECT '{name}', count(*) FROM {name}")

    def count():
        rows = [row.split("|") for database in queries for row in sql(database, " UNION ALL ".join(queries[database]))]
        return {name: int(number) for name, number in rows}

    return count


def acknowledge(member, *types):
    """Checks that the member's inbox has messages of just these types, and empties it."""
    messages = wait_for(member.inbox, lambda messages: pluck(messages, "type") == list(types))
    member.post("/v1/inbox/ack", ids=pluck(messages, "id"))


def calls(lead):
    lead.call("relay", {"intent": "once"})
    refused("HANDLER_FAILED", lead.call, "give_up")
    cancel(lead, "never sent")
    gated = background(lead.call, "gated")
    lead.respond(asked(lead), "reject")
    refused("REJECTED", gated.result)


def runs(lead):
    lead.run([node("a", for_each="input", data_mapping={"n": "item"}), node("b", "a", intent="give_up")], input=[1, 2])
    run_id = lead.submit([approval("ok")], idempotency_key="k")
    request = asked(lead)
    lead.post(f"/v1/runs/{run_id}/cancel")
    assert get_request(lead, request, wait_ms=25_000)["status"] == "cancelled"


def output(lead):
    at_once(lambda n: lead.call("talk", {"to": n % 2}, **ACCOUNTED), range(3))
    assert lead.run([node("a", intent="talk", payload={"to": 1})], **ACCOUNTED)["usage"] == {"usd": 3}
    run_id = lead.run([node("a", intent="talk", payload={"to": 1})], budget={"usd": 1})["run_id"]
    lead.post(f"/v1/runs/{run_id}/retry", fresh=True, budget={"usd": 100})
    assert lead.ended(run_id)["state"] == "SUCCEEDED"
    refused("BUDGET_EXCEEDED", lead.call, "talk", {"to": 1}, budget={"usd": 0})
    assert lead.usage(by="customer")["acme"] == {"usd": 12}


def saved_graphs(lead):
    save(lead, "sub", [node("a", intent="spend", payload={"to": 1})], output={"to": "a.to"})
    save(lead, "broken", [node("a", intent="give_up")], on_failure={"intent": "echo"})
    lead.call("sub", **ACCOUNTED)
    run_id = lead.run([node("a", intent="sub"), node("b", "a", intent="broken")])["run_id"]
    assert retry(lead, run_id)["state"] == "FAILED"
    for name in ["sub", "broken"]:
        lead.delete(f"/v1/graphs/{name}")


def boards(lead):
    run_id = add(lead, task("a"), task("b", "a"))
    do(lead, "a", result=1)
    claim(lead)
    lead.post(f"/v1/runs/{run_id}/cancel")


def requests(lead, ana):
    lead.respond(ana.ask("plan", "lead", "a plan", idempotency_key="k"), "approve")
    assert get_request(ana, ana.ask("review", "lead", expires_in_ms=1), wait_ms=25_000)["status"] == "expired"
    lead.send("ana", "hello", idempotency_key="k")
    ana.send("*", "hello")


@on_both_stores(**BRIEF, return_window_ms=1)
def test_every_table_goes_back_to_its_empty_size(hub, lead, join):
    count, ana = sizes(hub), lead.named("ana")
    # The router and the gateway each have one, from their first renewal.
    before = wait_for(count, lambda rows: rows["registry_leases"] == 2)
    worker = join("w", SKILLS)
    join("removed").client.inbox()
    lead.delete("/v1/agents/removed")
    calls(lead)
    runs(lead)
    output(lead)
    saved_graphs(lead)
    boards(lead)
    requests(lead, ana)
    # `lead` has never read its inbox. The messages of the requests to it have gone with their endings.
    acknowledge(lead, "broadcast")
    acknowledge(ana, "plan_response", "review_response", "message")
    acknowledge(worker.client, "broadcast")
    worker.leave()

    # Whoever has called in stays a member. A team keeps the count of its messages, and a graph that of its versions.
    empty = before | {"members": 4, "team_feeds": 1, "saved_graphs": 2}
    wait_for(count, lambda rows: rows | {"ended_owners": 0, "run_commands": 0} == empty)
    # Work that has ended is refused new requests for an hour, which no setting shortens.
    sql(tables(hub)["ended_owners"], f"UPDATE ended_owners SET expires_at = expires_at - {HOUR_IN_MICROSECONDS}")
    # Commands are deleted seldom, and have a test of their own.
    wait_for(count, lambda rows: rows | {"run_commands": 0} == empty)
    assert pluck(lead.get("/v1/members")["members"], "name") == ["ana", "lead", "removed", "w"]


@pytest.mark.slow
@on_both_stores()
def test_the_answers_to_a_boards_commands_are_deleted_within_a_day(hub, lead):
    count = sizes(hub)
    add(lead, task("a"), idempotency_key="k")
    do(lead, "a")
    sql(tables(hub)["run_commands"], f"UPDATE run_commands SET expires_at = expires_at - {24 * HOUR_IN_MICROSECONDS}")
    wait_for(count, lambda rows: rows["run_commands"] == 0, timeout=120, every=0.5)


@on_both_stores(**BRIEF)
def test_what_has_not_ended_outlives_every_retention(lead, join):
    worker, ana = join("w", BASICS), lead.named("ana")
    call = background(lead.call, "hold", 1, key="open")
    held = worker.started()
    run_id = lead.submit([node("a", payload={"n": 2}), approval("ok", "a"), node("b", "ok", data_mapping={"n": "a.n"})])
    request = asked(lead)
    ana.send("w", "unread")

    later = lead.run([node("a")])["run_id"]
    answered = lead.respond(ana.ask("plan", "lead", "a plan"), "approve")["req_id"]
    lead.call("echo", key="ended")
    for path in [f"/v1/runs/{later}", f"/v1/requests/{answered}", "/v1/calls/ended"]:
        wait_for(lambda path=path: lead.http.get(path).status_code == 404)

    held.release()
    lead.respond(request, "approve")
    assert (call.result()["result"], lead.ended(run_id)["nodes"]["b"]["output"]) == (1, {"n": 2})
    assert pluck(worker.client.inbox(), "content") == ["unread"]


@on_both_stores(**BRIEF | {"key_retention_ms": 200, "usage_retention_ms": 200})
def test_an_open_call_keeps_its_stream_its_sums_and_its_turn_beyond_every_retention(lead, join):
    worker = join("w", SKILLS | {"alone": Skill(hold, concurrency={"limit": 1})})
    lead.start_call("alone", key="open", budget={"usd": 3})
    attempt = worker.started()
    attempt.emit("a").usage(usd=2).nest("spend", {"to": 1}).ended()
    lead.start_call("alone", key="waiting")
    lead.call("spend", {"to": 1}, key="ended")
    wait_for(lambda: (call_state(lead, "ended"), lead.usage()) == (None, {}))

    assert (len(worker.ran("alone")), "ended" in pluck(lead.calls(), "idempotency_key")) == (1, False)
    assert refused("BUDGET_EXCEEDED", attempt.check_budget, "next").details["used"] == 3
    with Watcher(lead, "open", nested="true") as watcher:
        watcher.sees("a", "b")


@own_hub(key_retention_ms=200)
def test_the_teams_usage_outlives_its_calls_and_a_key_that_is_used_again_starts_from_nothing(lead, join):
    join("w", SKILLS)
    for _ in range(2):
        assert lead.call("spend", {"to": 1}, key="k", labels={"customer": "acme"})["usage"] == {"usd": 1}
        wait_for(lambda: call_state(lead, "k") is None)
    assert (lead.calls(), lead.usage(by="customer")) == ([], {"acme": {"usd": 2}})
