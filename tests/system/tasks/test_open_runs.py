"""An open run takes more nodes, and ends only once it is closed."""

from harness import Embedded, HubError, refused, stays
from system.saved.support import only_run, retry, save
from system.support import (
    BASICS,
    approval,
    asked,
    at_once,
    mainly_on_sqlite,
    names_all,
    node,
    node_when,
    on_shared_hubs,
    own_hub,
    states,
)
from system.tasks.support import add, task


def add_nodes(client, run_id, *nodes, **fields):
    return client.post(f"/v1/runs/{run_id}/nodes", nodes=nodes, **fields)


def close_run(client, run_id):
    return client.post(f"/v1/runs/{run_id}/close")


@on_shared_hubs
def test_added_nodes_of_every_kind_read_earlier_ones_and_the_run_ends_after_its_close(lead, far, join):
    worker = join("w", BASICS)
    run_id = lead.submit([], open=True, input={"list": [1, 2]})
    assert add_nodes(far, run_id, node("a", payload={"n": 1}), node("b", "a"))["node_count"] == 2
    node_when(lead, run_id, "b", "SUCCEEDED")
    stays(lambda: lead.get_run(run_id)["state"], "RUNNING", seconds=0.2)

    later = [
        node("far_read", "b", data_mapping={"n": "a.n"}, when="a.n == 1"),
        node("not_now", "b", when="a.n == 2"),
        node("each", "ok", for_each="input.list", data_mapping={"n": "item"}),
        approval("ok", "b"),
    ]
    at_once(lambda side: add_nodes(side, run_id, *later, idempotency_key="k"), [lead, far] * 2)
    assert [close_run(side, run_id)["open"] for side in [far, lead]] == [False, False]
    assert add_nodes(lead, run_id, *later, idempotency_key="k")["node_count"] == 6
    refused("KEY_CONFLICT", add_nodes, lead, run_id, node("z"), idempotency_key="k")
    names_all(refused("ALREADY_RESOLVED", add_nodes, lead, run_id, node("z")).message, "closed")
    lead.respond(asked(lead), "approve")

    run = lead.ended(run_id)
    assert (run["state"], states(run)["not_now"], len(worker.attempts)) == ("SUCCEEDED", "SKIPPED", 5)
    assert run["nodes"]["far_read"]["output"] == {"n": 1}
    assert run["nodes"]["each"]["output"] == {"results": [{"n": 1}, {"n": 2}]}
    refused("ALREADY_RESOLVED", add_nodes, far, run_id, node("z"))
    with lead.events(f"/v1/runs/{run_id}/events") as stream:
        events = [event for event in stream if event["added_nodes"] or event["closed"]]
    assert [(event["added_nodes"], event["closed"]) for event in events] == [(2, False), (4, False), (0, True)]


@mainly_on_sqlite
def test_a_failure_waits_for_the_close_and_a_retry_has_the_added_nodes(lead, far, join):
    worker = join("w", BASICS)
    run_id = lead.submit([node("a", intent="hold")], open=True)
    worker.started().fail(permanent=True)
    node_when(lead, run_id, "a", "FAILED")
    add_nodes(far, run_id, node("b", "a"), node("c"))
    node_when(lead, run_id, "c", "SUCCEEDED")
    close_run(lead, run_id)
    run = lead.ended(run_id)
    assert (run["state"], states(run)) == ("FAILED", {"a": "FAILED", "b": "SKIPPED", "c": "SUCCEEDED"})

    far.post(f"/v1/runs/{run_id}/retry")
    worker.started(2, "hold").release()
    assert set(states(lead.ended(run_id)).values()) == {"SUCCEEDED"}


@mainly_on_sqlite
def test_an_addition_that_races_with_the_close_is_run_or_refused(lead, far, join):
    join("w", BASICS)
    run_id = lead.submit([], open=True)

    def act(number):
        side = [lead, far][number % 2]
        return close_run(side, run_id) if number == 6 else add_nodes(side, run_id, node(f"n{number}"))

    answers = dict(enumerate(at_once(act, range(12))))
    assert answers.pop(6)["open"] is False
    assert {each.code for each in answers.values() if isinstance(each, HubError)} <= {"ALREADY_RESOLVED"}
    accepted = [f"n{number}" for number, each in answers.items() if isinstance(each, dict)]
    assert states(lead.ended(run_id)) == dict.fromkeys(accepted, "SUCCEEDED")


def test_faults_and_strangers_are_refused_and_change_nothing(lead, join):
    mine, peer = join("w", BASICS).client, join("peer").client
    run_id = mine.submit([node("a"), node("b")], open=True)
    for nodes, named in [
        ([node("c"), node("a")], ["nodes[1].id", "`a`"]),
        ([node("c", "d"), node("d", "c")], ["cycle"]),
        ([node("c", "ghost")], ["nodes[0].depends_on[0]", "ghost"]),
        ([node("c", "a", data_mapping={"n": "b.n"})], ["`b`"]),
        ([node("c", when="(")], ["nodes[0].when"]),
        ([node("c", task={"title": "Both"})], ["task", "intent"]),
        ([node("c", intnet="x")], ["intnet"]),
        ([], ["at least one"]),
    ]:
        names_all(refused("INVALID_GRAPH", add_nodes, mine, run_id, *nodes).message, *named)
    refused("PERMISSION_DENIED", add_nodes, peer, run_id, node("c"))
    refused("PERMISSION_DENIED", add, peer, task("c"), board=run_id)
    refused("PERMISSION_DENIED", close_run, peer, run_id)

    add_nodes(mine, run_id, node("c", "a"))
    add_nodes(lead, run_id, node("d", "c"))
    close_run(mine, run_id)
    assert states(lead.ended(run_id)) == dict.fromkeys("abcd", "SUCCEEDED")
    plain = lead.submit([approval("ok")])
    names_all(refused("ALREADY_RESOLVED", add_nodes, lead, plain, node("c")).message, "open: true")
    assert close_run(lead, plain)["state"] == "RUNNING"


def test_an_empty_run_succeeds_a_cancelled_one_is_open_after_its_retry_and_a_child_may_be_open(lead, join):
    join("w", BASICS)
    empty = lead.submit([], open=True)
    close_run(lead, empty)
    assert lead.ended(empty)["state"] == "SUCCEEDED"
    assert lead.run([], open=True, max_duration_ms=50)["state"] == "TIMED_OUT"

    run_id = lead.submit([], open=True)
    lead.post(f"/v1/runs/{run_id}/cancel")
    assert lead.ended(run_id)["open"] is False
    assert lead.post(f"/v1/runs/{run_id}/retry")["open"] is True
    add_nodes(lead, run_id, node("a", intent="give_up"))
    close_run(lead, run_id)
    lead.ended(run_id)
    assert retry(lead, run_id)["state"] == "FAILED"

    save(lead, "sub", [], open=True)
    lead.start_call("sub", key="k")
    child = only_run(lead, "sub")["run_id"]
    add_nodes(lead, child, node("a", payload={"n": 1}))
    close_run(lead, child)
    assert lead.call_ended("k")["result"] == {"a": {"n": 1}}


@own_hub(Embedded, max_graph_nodes=3)
def test_a_full_board_says_to_close_it(lead):
    run_id = add(lead, task("a"), task("b"))
    error = refused("LIMIT_EXCEEDED", add, lead, task("c"), task("d"))
    assert (error.details["limit"], "close" in error.message.lower()) == ("max_graph_nodes", True)
    add(lead, task("c"))
    close_run(lead, run_id)
    assert add(lead, task("d")) != run_id
