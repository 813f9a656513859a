"""Whoever stops reading costs the hub a bounded amount of memory, holds up nobody else, and misses nothing stored."""

import json
from dataclasses import dataclass

import pytest

from agent_reach import _proto as pb
from harness import Cluster, Embedded, Skill, background, events_path, open_stream, wait_for
from system.measuring import PROMPT_FREEING, grows_by_less_than
from system.rpc import Connection, batch, outcomes
from system.support import MIB, node, pluck

KIB = 1 << 10
MIB_A_READER = 5


@dataclass
class Size:
    """A test offers its readers this many pieces. A hub that kept them would grow by more than is allowed."""

    pieces: int
    piece_bytes: int
    allowed_mib: int

    @property
    def piece(self):
        return "x" * self.piece_bytes


# A hub grows by 30 to 45 MiB however few the pieces are. Keeping these would add 40 more.
QUICK = Size(pieces=160, piece_bytes=256 * KIB, allowed_mib=60)
FULL = Size(pieces=240, piece_bytes=MIB, allowed_mib=120)


def in_two_sizes(name="size", quick=QUICK, full=FULL):
    """Runs a test with the quick size on SQLite, and among the slow tests with the full one on both stores."""
    slow = [pytest.mark.slow, pytest.mark.timeout(600)]
    params = [
        pytest.param((Embedded, PROMPT_FREEING), quick, id="quick"),
        pytest.param((Embedded, {}), full, id="sqlite", marks=slow),
        pytest.param((Cluster, {}), full, id="postgres", marks=slow),
    ]
    return pytest.mark.parametrize(("hub", name), params, indirect=["hub"])


# A router may hold 32 MiB of results for one client, so the quick size has to be well above that.
@in_two_sizes(quick=Size(pieces=90, piece_bytes=MIB, allowed_mib=72))
def test_a_batch_of_calls_whose_results_are_not_read(hub, lead, join, own, size):
    worker = join("w", {"large": lambda attempt: [attempt.payload, size.piece]}, concurrency=2)
    connection = own(Connection(lead))
    stream = connection.open(pb.CALL_BATCH)
    with grows_by_less_than(hub, size.allowed_mib):
        stream.send(batch({n: ("large", n) for n in range(size.pieces)}))
        stream.finish()
        connection.idle_during(lambda: wait_for(lambda: len(worker.attempts) == size.pieces, timeout=200))
        assert lead.call("large", "other")["result"][0] == "other"
        whole = [
            event.id for event in outcomes(stream) if json.loads(event.response.result.text) == [event.id, size.piece]
        ]
    assert (sorted(whole), len(worker.attempts)) == (list(range(size.pieces)), size.pieces + 1)


@in_two_sizes()
def test_watchers_of_a_run_and_of_a_call_that_do_not_read_the_reports(hub, lead, join, own, size):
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
        for n in range(size.pieces):
            attempt.progress(str(n), size.piece)
            assert next(event["progress"]["note"] for event in keen if event["progress"]) == str(n)
        attempt.release()

    with grows_by_less_than(hub, size.allowed_mib):
        connection.idle_during(report)
        assert pb.CHOICES["RunState"][list(by_grpc)[-1].run_state] == "SUCCEEDED"
        assert (list(by_http)[-1]["run_state"], list(call)[-1]["response"]["attempts"]) == ("SUCCEEDED", 1)


@in_two_sizes("count", quick=12, full=50)
@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_each_of_many_callers_that_do_not_read_the_reports_costs_little(hub, lead, join, own, count, transport):
    worker = join("w", {"hold": Skill(lambda attempt: attempt.hold(), timeout_ms=200_000)})
    call = {"intent": "hold", "idempotency_key": "k"}
    keen = own(lead.events("/v1/calls", call))
    attempt = worker.started()
    connection = own(Connection(lead))
    if transport == "grpc":
        readers = [iter(connection.open(pb.STREAM_CALL, pb.CallRequest(**call))) for _ in range(count)]
    else:
        readers = [own(lead.events("/v1/calls", call)) for _ in range(count)]
    for reader in readers:
        # Its first event shows that it has joined the call.
        next(reader)

    def report():
        # These 16 MiB are more than the sockets' buffers take.
        for n in range(256):
            attempt.progress(str(n), "x" * 64 * KIB)
            assert next(event["progress"]["note"] for event in keen if event.get("progress")) == str(n)

    with grows_by_less_than(hub, count * MIB_A_READER):
        connection.idle_during(report)
    attempt.release()
    last = list(readers[0])[-1]
    assert (last.response.attempts if transport == "grpc" else last["response"]["attempts"]) == 1


@pytest.mark.slow
@in_two_sizes()
def test_readers_of_a_calls_chunks_that_do_not_read(hub, lead, worker, own, size):
    lead.start_call("loop", key="k")
    attempt, path = worker.started(), events_path("k")
    watcher, keen = own(open_stream(lead, path)), own(open_stream(lead, path))
    caller = own(lead.events("/v1/calls", {"intent": "loop", "idempotency_key": "k"}))
    numbers = list(range(size.pieces))
    with grows_by_less_than(hub, size.allowed_mib):
        for n in numbers:
            # A chunk may have 1 MiB, with its quotes and its number.
            attempt.emit([n, size.piece[16:]])
            assert next(keen).data["data"][0] == n
        attempt.release()
        assert [event.data["data"][0] for event in watcher if event.name == "chunk"] == numbers
        assert [event["chunk"]["data"][0] for event in caller if "chunk" in event] == numbers


def ask_and_withdraw(asker, to, size):
    """Makes the pieces into requests, of which one or two are pending at a time. Returns their ids."""
    ids = []
    for _ in range(size.pieces):
        ids.append(asker.ask("review", to, size.piece)["req_id"])
        if len(ids) > 1:
            asker.post(f"/v1/requests/{ids[-2]}/cancel")
    return ids


@pytest.mark.slow
@in_two_sizes()
def test_a_stream_of_requests_that_is_not_read(hub, lead, own, size):
    events, seen = own(lead.events("/v1/requests")), set()
    with grows_by_less_than(hub, size.allowed_mib):
        ids = ask_and_withdraw(lead.named("ana"), "lead", size)
        # They come in the order of their last changes, so the newest need not be the last.
        while len(seen) < len(ids):
            seen.update(pluck(next(events)["requests"], "req_id"))
    assert seen == set(ids)


@in_two_sizes()
def test_an_agent_that_does_not_read(hub, lead, own, size):
    card = {"agent_id": "deaf", "max_task_concurrency": 2, "skills": [{"name": "work"}]}
    hello = pb.Hello(card=card, process_id="1", heartbeat_interval_ms=100_000, heartbeat_timeout_ms=300_000)
    connection = own(Connection(lead.named("deaf")))
    stream = connection.open(pb.CONNECT)
    stream.send(pb.ConnectRequest(hello=hello))
    frames = iter(stream)
    assert next(frames).welcome.epoch
    with grows_by_less_than(hub, size.allowed_mib):
        for _ in range(8):
            background(lead.call, "work", size.piece)
        ids = connection.idle_during(lambda: ask_and_withdraw(lead, "deaf", size))
        assert any(request.req_id == ids[-1] for frame in frames for request in frame.requests)
