"""When an agent is unconfirmed, and that a handler's own thread checks it. tests/conformance has the rest."""

import sys

import pytest

from agent_reach import _proto as pb
from agent_reach._liveness import ClockReading, Liveness
from harness import Process, background, refused, wait_for
from system.support import NO_RETRIES, outcome

WELCOME = pb.ConnectResponse(welcome=pb.Welcome(heartbeat_interval_ms=5000, heartbeat_timeout_ms=15_000))
EMPTY = pb.ConnectResponse()


def at(seconds):
    return ClockReading(seconds, seconds)


def welcomed():
    liveness = Liveness(at(0))
    liveness.on_hello(at(0))
    liveness.on_frame(WELCOME, at(1))
    return liveness


def test_silence_counts_from_the_hello_on_the_clock_that_shows_more():
    liveness = welcomed()
    assert liveness.allows_start(at(10))
    assert not liveness.allows_start(at(10.5))
    assert not liveness.allows_start(ClockReading(monotonic_s=2, wall_s=3600))
    assert not liveness.allows_start(ClockReading(monotonic_s=11, wall_s=-3600))


def test_only_a_fresh_answer_to_the_latest_question_confirms_the_agent():
    liveness = welcomed()
    assert liveness.on_frame(EMPTY, at(11))
    assert liveness.awaited_confirmation == 1
    assert not liveness.on_frame(EMPTY, at(12))
    assert not liveness.allows_start(at(12))

    assert liveness.on_frame(pb.ConnectResponse(confirmed=1), at(30))
    assert liveness.awaited_confirmation == 2
    liveness.on_frame(pb.ConnectResponse(confirmed=1), at(31))
    assert not liveness.allows_start(at(31))
    liveness.on_frame(pb.ConnectResponse(confirmed=2), at(31))
    assert liveness.allows_start(at(31))


def test_a_welcome_confirms_only_an_agent_that_was_unconfirmed_at_its_hello():
    liveness = welcomed()
    liveness.on_hello(at(20))
    assert liveness.is_unconfirmed
    assert not liveness.on_frame(WELCOME, at(21))
    assert liveness.allows_start(at(21))

    liveness.on_hello(at(29))
    assert liveness.on_frame(WELCOME, at(31))
    assert not liveness.allows_start(at(31))


@pytest.mark.parametrize("transport", ["grpc"])
def test_a_delivery_that_waits_for_a_blocked_loop_through_a_freeze_never_starts(env, lead, own, tmp_path, transport):
    program = f"""
import os, time
from agent_reach import AgentNode

node = AgentNode("worker", transport={transport!r}, heartbeat_interval_ms=200, heartbeat_timeout_ms=3000)

@node.skill
async def block():
    print("blocking", flush=True)
    while not os.path.exists("go"):
        time.sleep(0.01)

@node.skill(delivery="at_most_once")
async def pay(name: str):
    print("paid", name, flush=True)

node.on_request("ping", lambda request: None)
node.run()
"""
    process = own(Process(sys.executable, "-c", program, env=env, cwd=tmp_path))
    process.wait_for_output("has registered")
    background(outcome, lead.call, "block", retry_policy=NO_RETRIES)
    process.wait_for_output("blocking")
    late = background(lead.call, "pay", {"name": "late"})
    wait_for(lambda: lead.get("/v1/agents/worker")["slots_in_use"] == 2)
    # The answer shows that the agent has read the frames before this request.
    lead.get(f"/v1/requests/{lead.ask('ping', 'worker')['req_id']}", wait_ms=25_000)

    process.freeze()
    refused("OUTCOME_UNKNOWN", late.result, 30)
    (tmp_path / "go").touch()
    process.thaw()
    lead.call("pay", {"name": "later"})
    assert process.stdout == "blocking\npaid later\n"
