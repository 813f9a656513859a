"""At the limits' own sizes, a hub refuses, serves on, and stays within 1 GiB.

The cap is checked and not imposed: the peaks of the processes' resident memory under each input are added up. No model
is loaded.
"""

import json

import pytest

from agent_reach import _proto as pb
from harness import refused
from system.measuring import forget_peaks, peak_mib, timed
from system.rpc import Connection, batch, message, outcomes
from system.support import MIB, echo, hold, node, on_both_stores, pluck

pytestmark = pytest.mark.slow

CAP_MIB = 1024


def call(**fields):
    return {"intent": "echo"} | fields


def graph(*nodes):
    return {"nodes": nodes}


def hello(*skills):
    return {"hello": {"card": {"agent_id": "big", "skills": skills}, "process_id": "1"}}


def too_much():
    """Each limit that one input can pass, with such an input."""
    roots = [f"r{n}" for n in range(1000)]
    yield "max_payload_bytes", pb.CALL, call(payload="x" * 17 * MIB)
    yield "max_payload_bytes", pb.CALL, call(payload="x" * 127 * MIB)
    yield "max_payload_bytes", pb.SEND_MESSAGE, {"to": "w", "content": "x" * 17 * MIB}
    yield "max_request_bytes", pb.CALL, call(payload="x" * 129 * MIB)
    yield "max_json_depth", pb.CALL, call(payload=json.loads("[" * 101 + "]" * 101))
    yield "max_intent_bytes", pb.CALL, call(intent="x " * 4097)
    yield "max_key_bytes", pb.CALL, call(idempotency_key="k" * 1025)
    yield "max_card_skills", pb.CONNECT, hello(*({"name": f"skill_{n}"} for n in range(2001)))
    yield "max_card_bytes", pb.CONNECT, hello({"name": "wordy", "description": "x" * 4 * MIB})
    yield "max_condition_bytes", pb.CREATE_RUN, graph(node("a", when="true" + " && true" * 600))
    yield "max_graph_bytes", pb.CREATE_RUN, graph(*(node(name, payload="x" * 13 * MIB) for name in "abcde"))
    yield "max_graph_nodes", pb.CREATE_RUN, graph(*(node(f"n{n}") for n in range(100_001)))
    yield "max_graph_edges", pb.CREATE_RUN, graph(*map(node, roots), *(node(f"n{n}", *roots) for n in range(1001)))


@pytest.fixture
def connection(hub, lead, join, own):
    """A gRPC connection with a call open on it. After the test that call must end well, and the cap have held."""
    worker = join("w", {"echo": echo, "hold": hold, "large": lambda attempt: "x" * attempt.payload})
    connection = own(Connection(lead))
    bystander = connection.open(pb.CALL, message(pb.CALL, '{"intent": "hold", "reach": {"timeout_ms": 280000}}'))
    attempt = worker.started()
    yield connection
    attempt.release()
    assert ([answer.attempts for answer in bystander], len(worker.welcomes)) == ([1], 1)
    assert peak_mib(hub) < CAP_MIB


@on_both_stores()
def test_each_input_that_is_too_much_is_refused_and_fifteen_mib_make_the_round_trip(hub, lead, connection):
    def by_grpc(rpc, text):
        stream, request = connection.open(rpc), message(rpc, text)
        with timed(f"{limit}, {len(text) >> 20} MiB by gRPC"):
            stream.send(request)
            stream.finish()
            return refused("LIMIT_EXCEEDED", list, stream).details["limit"]

    def by_http(rpc, text):
        with timed(f"{limit}, {len(text) >> 20} MiB by HTTP"):
            if rpc.route:
                return refused("LIMIT_EXCEEDED", lead.post, rpc.route, text).details["limit"]
            with lead.websocket() as stream:
                stream.send(text)
                return json.loads(stream.recv())["error"]["details"]["limit"]

    for limit, rpc, body in too_much():
        text = json.dumps(body)
        assert (by_grpc(rpc, text), connection.idle_during(by_http, rpc, text)) == (limit, limit)
        assert peak_mib(hub) < CAP_MIB
        forget_peaks(hub)

    fifteen = call(payload="x" * 15 * MIB)
    with timed("15 MiB there and back by gRPC"):
        by_stream = json.loads(connection.unary(pb.CALL, message(pb.CALL, json.dumps(fifteen))).result.text)
    with timed("15 MiB there and back by HTTP"):
        by_post = lead.post("/v1/calls", fifteen)["result"]
    assert [by_stream == fifteen["payload"], by_post == fifteen["payload"]] == [True, True]


# The default for waiting payloads is the whole cap. The other two would take minutes to fill.
@on_both_stores(max_waiting_bytes=256 * MIB, max_run_bytes=128 * MIB, max_unread_messages=100)
def test_so_is_what_would_overfill_a_queue_an_inbox_or_a_run(lead, join, connection):
    def overfill(payload, room):
        stream = connection.open(pb.CALL_BATCH)
        answers = outcomes(stream)
        stream.send(batch(dict.fromkeys(range(room), ("later", payload)), queue_timeout_ms=280_000))
        # This is answered after those have been taken in.
        stream.send(batch({room: ("echo", 1)}))
        assert next(answers).response.result.text == "1"
        with timed(f"a call after {room} that wait, of {len(payload) >> 20} MiB each"):
            stream.send(batch({room: ("later", payload)}))
            refusal = next(answers)
        stream.send(pb.CallBatchRequest(hang_ups=range(room)))
        stream.finish()
        assert (refusal.id, refusal.error.code, list(answers)) == (room, "OVERLOADED", [])
        return json.loads(refusal.error.details.text)["limit"]

    # One skill may have half of a queue.
    join("away", {"later": echo}).leave()
    assert (overfill("", 50_000), overfill("x" * 15 * MIB, 8)) == ("max_waiting_calls", "max_waiting_bytes")

    letter = message(pb.SEND_MESSAGE, json.dumps({"to": "away", "content": "x" * MIB}))
    for _ in range(100):
        connection.unary(pb.SEND_MESSAGE, letter)
    with timed("max_unread_messages"):
        full = refused("LIMIT_EXCEEDED", connection.unary, pb.SEND_MESSAGE, letter)

    nodes = [node(f"n{n}", intent="large", payload=15 * MIB) for n in range(9)]
    run = connection.idle_during(lambda: lead.ended(lead.submit(nodes), timeout=200))
    [error] = filter(None, pluck(run["nodes"].values(), "error"))
    assert (full.details["limit"], error["details"]["limit"]) == ("max_unread_messages", "max_run_bytes")
