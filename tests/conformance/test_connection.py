"""An agent's stream: it comes back after every ending but a few, and no work is lost or done twice on the way."""

import pytest

from harness import Cluster, Embedded, background, stays, wait_for
from system.support import hold

QUICK = {"heartbeat_interval_ms": 200, "heartbeat_timeout_ms": 3000}


def finish_unheard(agent, wire, key, **stall):
    """Has a handler finish while the wire drops bytes. Returns the call's `Future`."""
    call = agent.hold(key)
    wait_for(lambda: agent.lead.status(agent.id), lambda status: status == "working")
    wire.stall(**stall)
    agent.release(key)
    agent.wait_for("end", key=key)
    wait_for(wire.swallowed)
    return call


@pytest.mark.parametrize("reset", [False, True], ids=["closed", "reset"])
def test_a_held_result_is_handed_in_after_the_connection_ends(wired, wire, reset):
    call = finish_unheard(wired, wire, "work", down=False)
    wire.cut(reset)
    wired.finishes_once("work", call)
    assert len(wired.events("connected")) == 1


@pytest.mark.parametrize("ending", ["finished", "going away", "aborted"])
def test_a_held_result_is_handed_in_after_the_server_ends_the_stream(wired, wire, ending):
    call = finish_unheard(wired, wire, "work", down=False)
    wire.end(ending, wired.id.encode())
    wired.finishes_once("work", call)


def test_a_held_result_is_handed_in_after_a_proxy_has_answered_502(wired, wire):
    call = finish_unheard(wired, wire, "work", down=False)
    wire.status = 502
    wire.cut()
    wait_for(lambda: len(wire.refused) >= 2)
    wire.status = None
    wired.finishes_once("work", call)


def test_a_held_result_is_handed_in_after_bytes_just_stop(start, wire):
    agent = start(url=wire.url, **QUICK).connected()
    agent.finishes_once("work", finish_unheard(agent, wire, "work"))


def test_a_result_whose_acknowledgement_is_lost_frees_its_slot(start, wire):
    agent = start(url=wire.url, max_task_concurrency=1).connected()
    agent.finishes_once("work", finish_unheard(agent, wire, "work", up=False))
    wire.cut()
    agent.serves()
    assert len(agent.events("start", key="work")) == 1


def test_a_delivery_that_is_lost_on_the_way_runs_once(wired, wire):
    wire.stall(up=False)
    call = background(wired.call, "hold", {"until": "work"}, key="work")
    wire.catch(b"until")
    wire.cut()
    wired.finishes_once("work", call)


def test_a_delivery_is_ignored_while_its_attempt_works_or_its_result_is_held(wired, wire):
    wire.stall(up=False)
    call = background(wired.call, "hold", {"until": "work"}, key="work")
    deliver_again = wire.repeat(b"until")
    wired.serves()

    wire.stall(down=False)
    wired.release("work")
    wired.wait_for("end", key="work")
    deliver_again()
    stays(lambda: len(wired.events("start", key="work")), 1)
    wire.cut()
    wired.finishes_once("work", call)


def test_a_request_that_is_pushed_twice_runs_its_hook_once(wired, wire, lead):
    wire.stall(up=False)
    request = lead.ask("review", wired.id)
    wire.repeat(request["req_id"].encode())
    assert lead.get(f"/v1/requests/{request['req_id']}", wait_ms=25_000)["status"] == "approved"
    wired.serves()
    assert len(wired.events("review")) == 1


def test_a_call_that_is_cut_is_sent_again_under_its_key(wired, wire, join):
    other = join("other", {"slow": hold})
    call = background(wired.use, "call", intent="slow", payload={"n": 1})
    attempt = other.started()
    wire.cut(reset=True)
    attempt.release()
    assert call.result(30) == {"result": {"n": 1}}
    assert len(other.attempts) == 1


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_parent_and_its_nested_call_work_on_through_a_restart_of_the_hub(start, own, stop):
    hub = own(Embedded())
    agent = start(hub.client(), max_task_concurrency=1).connected()
    nested = {"intent": "hold", "payload": {"until": "work"}}
    background(agent.call, "relay", nested, key="parent")
    agent.wait_for("start", skill="hold")

    getattr(hub.processes["dev"], stop)()
    agent.release("work")
    agent.wait_for("end", skill="hold")
    hub.start()

    answer = agent.call("relay", nested, key="parent")
    assert (answer["result"], answer["attempts"]) == ({"results": [{"agent": agent.id}]}, 1)
    assert [event["skill"] for event in agent.events("start")] == ["relay", "hold"]


@pytest.mark.parametrize(
    ("heartbeats", "ms"),
    [
        ({"heartbeat_interval_ms": 200, "heartbeat_timeout_ms": 1500}, 3000),
        pytest.param({}, 20_000, marks=pytest.mark.slow),
    ],
    ids=["scaled", "default heartbeats"],
)
def test_a_spinning_handler_keeps_its_agent_online(start, wire, lead, heartbeats, ms):
    agent = start(url=wire.url, **heartbeats).connected()
    connections = wire.accepted
    call, seen = background(agent.call, "spin", {"ms": ms}), set()
    wait_for(lambda: seen.add(lead.status(agent.id)) or call.done(), timeout=60)
    assert (call.result()["result"], call.result()["attempts"]) == ({}, 1)
    assert "offline" not in seen
    assert wire.accepted == connections


def test_a_new_process_evicts_the_old_one_and_takes_over_its_call(agent, start):
    call = agent.hold("work")
    successor = start().connected()
    agent.gives_up("process", agent.id)
    successor.release("work")
    assert call.result(30)["attempts"] == 2
    assert successor.wait_for("start", key="work")["attempt"] == 2


def test_a_process_that_was_replaced_while_cut_off_cannot_come_back(wired, wire, start):
    wire.stall()
    successor = start().connected()
    wire.cut()
    wired.gives_up("process", wired.id)
    successor.serves()


def test_a_removed_agent_stops_and_says_why(agent, lead):
    agent.hold("work", stubborn=True)
    lead.delete(f"/v1/agents/{agent.id}")
    agent.gives_up("removed")
    assert lead.get("/v1/agents")["agents"] == []


def test_a_refused_card_stops_the_agent(start):
    start(id="two words").gives_up("two words")


def test_a_refused_token_stops_the_agent_and_is_not_printed(start, wire):
    wire.status = 401
    agent = start(url=wire.url, env={"REACH_TOKEN": "open-sesame"})
    agent.gives_up("the token has expired")
    assert wire.refused == ["Bearer open-sesame"]
    assert "open-sesame" not in agent.process.stderr


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as hub:
        yield hub


def test_the_address_of_the_registry_is_refused_with_advice(start, cluster):
    start(url=cluster.urls["registry"]).gives_up("gateway")


def test_the_gateway_of_a_cluster_carries_calls_and_nested_calls(start, cluster, team):
    agent = start(cluster.client(team=team)).connected()
    assert agent.call("relay", {"intent": "echo", "payload": {"n": 1}})["result"] == {"results": [{"n": 1}]}
