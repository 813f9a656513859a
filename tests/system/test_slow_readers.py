"""Whoever stops reading costs the hub a bounded amount of memory, holds up nobody else, and misses nothing stored."""

import contextlib
import json

import pytest

from agent_reach import _proto as pb
from harness import Skill, background, wait_for
from system.measuring import peak_mib
from system.rpc import Connection, batch, outcomes
from system.support import MIB, node, on_both_stores, pluck

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), on_both_stores()]

# A test offers its readers this many pieces. A hub that kept them would grow by twice what is allowed.
PIECES, PIECE = 240, "x" * MIB
ALLOWED_MIB = 120


@contextlib.contextmanager
def bounded(hub):
    before = peak_mib(hub)
    yield
    assert peak_mib(hub) - before < ALLOWED_MIB


def test_a_batch_of_calls_whose_results_are_not_read(hub, lead, join, own):
    worker = join("w", {"large": lambda attempt: [attempt.payload, PIECE]}, concurrency=2)
    connection = own(Connection(lead))
    stream = connection.open(pb.CALL_BATCH)
    with bounded(hub):
        stream.send(batch({n: ("large", n) for n in range(PIECES)}))
        stream.finish()
        connection.idle_during(lambda: wait_for(lambda: len(worker.attempts) == PIECES, timeout=200))
        assert lead.call("large", "other")["result"][0] == "other"
        whole = [event.id for event in outcomes(stream) if json.loads(event.response.result.text) == [event.id, PIECE]]
    assert (sorted(whole), len(worker.attempts)) == (list(range(PIECES)), PIECES + 1)


def test_watchers_of_a_run_and_of_a_call_that_do_not_read_the_reports(hub, lead, join, own):
    worker = join("w", {"hold": Skill(lambda attempt: attempt.hold(), timeout_ms=200_000)})
    run_id = lead.submit([node("a", intent="hold", idempotency_key="k")])
    attempt, connection, path = worker.started(), own(Connection(lead)), f"/v1/runs/{run_id}/events"
    by_grpc = iter(connection.open(pb.WATCH_RUN, pb.WatchRunRequest(run_id=run_id)))
    next(by_grpc)
    by_http, keen = own(lead.events(path)), own(lead.events(path))
    call = own(lead.events("/v1/calls", {"intent": "hold", "idempotency_key": attempt.key}))
    assert next(call)["started"]

    def report():
        # Each waits for a watcher that keeps up, so that only the others can make them pile up.
        for n in range(PIECES):
            attempt.progress(str(n), PIECE)
            assert next(event["progress"]["note"] for event in keen if event["progress"]) == str(n)
        attempt.release()

    with bounded(hub):
        connection.idle_during(report)
        assert pb.CHOICES["RunState"][list(by_grpc)[-1].run_state] == "SUCCEEDED"
        assert (list(by_http)[-1]["run_state"], list(call)[-1]["response"]["attempts"]) == ("SUCCEEDED", 1)


def ask_and_withdraw(asker, to):
    """Makes the pieces into requests, of which one or two are pending at a time. Returns their ids."""
    ids = []
    for _ in range(PIECES):
        ids.append(asker.ask("review", to, PIECE)["req_id"])
        if len(ids) > 1:
            asker.post(f"/v1/requests/{ids[-2]}/cancel")
    return ids


def test_a_stream_of_requests_that_is_not_read(hub, lead, own):
    events, seen = own(lead.events("/v1/requests")), set()
    with bounded(hub):
        ids = ask_and_withdraw(lead.named("ana"), "lead")
        # They come in the order of their last changes, so the newest need not be the last.
        while len(seen) < len(ids):
            seen.update(pluck(next(events)["requests"], "req_id"))
    assert seen == set(ids)


def test_an_agent_that_does_not_read(hub, lead, own):
    card = {"agent_id": "deaf", "max_task_concurrency": 2, "skills": [{"name": "work"}]}
    hello = pb.Hello(card=card, process_id="1", heartbeat_interval_ms=100_000, heartbeat_timeout_ms=300_000)
    connection = own(Connection(lead.named("deaf")))
    stream = connection.open(pb.CONNECT)
    stream.send(pb.ConnectRequest(hello=hello))
    frames = iter(stream)
    assert next(frames).welcome.epoch
    with bounded(hub):
        for _ in range(8):
            background(lead.call, "work", PIECE)
        ids = connection.idle_during(lambda: ask_and_withdraw(lead, "deaf"))
        assert any(request.req_id == ids[-1] for frame in frames for request in frame.requests)
