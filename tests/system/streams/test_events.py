"""A call's stream has its chunks in order and then its outcome, and resumes from any event."""

import pytest

from harness import (
    Proxy,
    RawAgent,
    Skill,
    Watcher,
    events_path,
    open_stream,
    read_stream,
    refused,
    stays,
    texts,
    wait_for,
)
from system.durable.support import after, begin, error_of, finish, suspend
from system.support import (
    MIB,
    NO_RETRIES,
    cancel,
    enqueue,
    get_call,
    hold,
    names_all,
    on_shared_hubs,
    on_two_sides,
    stubborn,
)


@on_shared_hubs
def test_a_stream_resumes_after_each_of_its_events_on_any_gateway(lead, far, worker):
    finish(lead, begin(lead, worker).emit("a", {"n": 1}, None, "a"))
    whole = read_stream(lead, "k")
    assert [event.name for event in whole] == ["chunk"] * 4 + ["end"]
    assert whole[1].data == {"data": {"n": 1}, "skill": "", "idempotency_key": ""}
    assert texts(whole) == ["a", {"n": 1}, None, "a"]
    assert (whole[-1].data["state"], whole[-1].data["result"]) == ("succeeded", "done")

    ids = [event.id for event in whole]
    assert (ids, ids[-1]) == (sorted(set(ids)), ids[-2] + 1)
    for seen, last_id in enumerate([0, *ids[:-1]]):
        assert read_stream(far, "k", last_id=last_id) == read_stream(lead, "k", after_id=last_id) == whole[seen:]
    # A browser that reconnects keeps its first URL, so the header has to win.
    assert read_stream(lead, "k", last_id=ids[2], after_id=ids[0]) == whole[3:]
    # An `EventSource` stops for good at this status.
    assert lead.http.get(events_path("k"), headers={"last-event-id": str(ids[-1])}).status_code == 204


@on_shared_hubs
def test_chunks_reach_every_reader_while_the_handler_works(lead, far, worker, own):
    attempt = begin(lead, worker)
    early = [own(Watcher(side, "k")) for side in [lead, far]]
    for count in range(1, 4):
        attempt.emit(count)
        for watcher in early:
            watcher.sees(*range(1, count + 1))
    late = own(Watcher(lead, "k"))
    late.sees(1, 2, 3)
    finish(lead, attempt.emit(4))
    for watcher in [*early, late]:
        assert (watcher.ended()["result"], watcher.connections) == ("done", 1)
        assert watcher.events == read_stream(lead, "k")


@on_shared_hubs
def test_a_reader_who_joins_during_a_flood_misses_nothing_and_gets_nothing_twice(lead, worker, own):
    attempt = begin(lead, worker)
    watchers = []
    for start in range(0, 3000, 500):
        watchers.append(own(Watcher(lead, "k")))
        for first in range(start, start + 500, 25):
            attempt.emit(*range(first, first + 25))
    finish(lead, attempt)
    for watcher in watchers:
        watcher.ended()
        assert watcher.texts == list(range(3000))


@on_shared_hubs
def test_an_id_that_the_stream_has_not_reached_is_refused(lead, worker):
    attempt = begin(lead, worker)
    assert refused("INVALID_ARGUMENT", read_stream, lead, "k", last_id=1).status == 400
    attempt.emit("a", "b").stored()
    names_all(refused("INVALID_ARGUMENT", read_stream, lead, "k", last_id=999).message, "999")
    finish(lead, attempt)
    end = read_stream(lead, "k")[-1]
    for last_id in [end.id + 1, 2**63 - 1, 2**63, -1, "x"]:
        refused("INVALID_ARGUMENT", read_stream, lead, "k", last_id=last_id)
    names_all(refused("NOT_FOUND", read_stream, lead, "unknown").message, "unknown")


@pytest.mark.parametrize(
    ("state", "code"), [("failed", "HANDLER_FAILED"), ("cancelled", "CANCELLED"), ("timed_out", "TIMED_OUT")]
)
def test_the_last_event_has_any_outcome_and_the_chunks_before_it_stay(lead, worker, own, state, code):
    attempt = begin(lead, worker, retry_policy=NO_RETRIES, timeout_ms=500 if state == "timed_out" else None)
    attempt.emit("half", step="model").stored()
    watcher = own(Watcher(lead, "k"))
    if state == "failed":
        attempt.fail()
    elif state == "cancelled":
        cancel(lead, "k")
    call = watcher.ended()
    assert (call["state"], call["error"]["code"], watcher.texts) == (state, code, ["half"])


@on_shared_hubs
def test_a_call_can_be_watched_before_it_starts_and_while_it_is_suspended(lead, join, own):
    agent = join("w", {"loop": hold}, concurrency=1)
    blocker = begin(lead, agent, "blocker")
    lead.start_call("loop", key="stored")
    # This one has no row yet.
    enqueue(lead, "loop", "plain")
    watchers = {key: own(Watcher(lead, key)) for key in ["stored", "plain"]}
    wait_for(lambda: all(watcher.connections for watcher in watchers.values()))
    finish(lead, blocker)
    first = agent.started(2).emit("before")
    suspend(lead, first, first.receive())
    finish(lead, agent.started(3).emit("other"))

    late = own(Watcher(lead, first.key))
    late.sees("before")
    lead.send_to_call(first.key, "go on")
    finish(lead, after(first).emit("before", "after"))
    for watcher in [late, watchers.pop(first.key)]:
        watcher.ended()
        assert [(event.name, event.data.get("data")) for event in watcher.events[:-1]] == [
            ("chunk", "before"),
            ("chunk", "after"),
        ]
    [other] = watchers.values()
    assert (other.ended()["result"], other.texts) == ("done", ["other"])


@on_shared_hubs
def test_a_reader_keeps_no_call_waiting_and_is_told_when_its_caller_has_left(lead, join, own):
    begin(lead, join("w", {"loop": hold}, concurrency=1), "blocker")
    with lead.events("/v1/calls", {"intent": "loop", "idempotency_key": "k"}) as events:
        next(events)
        watcher = own(Watcher(lead, "k"))
        wait_for(lambda: watcher.connections)
    refused("NOT_FOUND", watcher.ended)


def test_a_call_that_emits_nothing_has_only_its_end(lead, worker):
    finish(lead, begin(lead, worker))
    cancel(lead, "never sent")
    for key in ["k", "never sent"]:
        assert [event[:2] for event in read_stream(lead, key)] == [(1, "end")]


@on_shared_hubs
def test_reports_come_only_if_they_are_asked_for_and_have_no_id(lead, join, own):
    attempt = begin(lead, join("w", {"loop": lambda attempt: attempt.hold(report_every=0.02)}))
    keen, plain = own(Watcher(lead, "k", progress="true")), own(Watcher(lead, "k"))
    report = wait_for(lambda: keen.events)[0]
    assert (report.id, report.name, report.data["note"]) == (None, "progress", "tick")
    finish(lead, attempt.emit("a"))
    plain.ended()
    keen.ended()
    assert [event for event in keen.events if event.id] == plain.events


@on_shared_hubs
def test_a_chunk_comes_back_as_it_was_written(lead, worker):
    text = r'{"z":10,"a":1.0,"big":9223372036854775809,"e":1E400,"nul":"\u0000","中":"🧑‍🚀"}'
    attempt = begin(lead, worker)
    worker.send_text(f'{{"output": [{{"attempt_id": "{attempt.id}", "number": 1, "chunk": {text}}}]}}')
    worker.send_text(f'{{"output": [{{"attempt_id": "{attempt.id}", "number": 2, "chunk": [1,\r\n\r\n2]}}]}}')
    finish(lead, attempt)
    assert text in lead.http.get(events_path("k")).text
    assert texts(read_stream(lead, "k"))[1] == [1, 2]


@on_shared_hubs
def test_output_that_is_sent_again_is_stored_once(lead, far, own):
    proxy = own(Proxy(far.url))
    attempt = begin(lead, own(RawAgent(lead.via(proxy.url), "w", {"loop": hold})))
    watcher = own(Watcher(lead, "k"))
    # The hub stores these, and its acknowledgement is lost.
    proxy.stall(up=False)
    attempt.usage(usd=1).emit("stored")
    watcher.sees("stored")
    proxy.stall()
    attempt.usage(usd=2).emit("lost")
    proxy.cut()
    attempt.emit("new").stored()
    assert finish(lead, attempt)["usage"] == {"usd": 3}
    watcher.ended()
    assert (watcher.texts, len(watcher.events)) == (["stored", "lost", "new"], 4)


@on_two_sides
def test_a_stream_goes_on_while_its_agent_moves_between_routers(lead, far, worker, own):
    attempt = begin(lead, worker)
    watchers = [own(Watcher(side, "k")) for side in [lead, far]]
    for number, side in enumerate([lead, far, lead, far]):
        attempt.emit(2 * number).usage(moves=1)
        worker.client = side.named("w")
        worker.cut()
        attempt.emit(2 * number + 1)
        wait_for(lambda number=number: len(worker.welcomes) == number + 2)
        for watcher in watchers:
            watcher.sees(*range(2 * number + 2))
    call = finish(lead, attempt)
    assert (call["attempts"], call["usage"]) == (1, {"moves": 4})
    for watcher in watchers:
        watcher.ended()
        assert len(watcher.events) == 9


def test_emitting_keeps_an_attempt_from_being_silent(lead, join):
    agent = join("w", {"loop": Skill(hold, delivery="idempotent")})
    attempt = begin(lead, agent, timeout_ms=600, retry_policy=NO_RETRIES)
    stays(lambda: attempt.emit("token").cancelled.is_set(), False, seconds=1)
    assert error_of(lead, "k") == "TIMED_OUT"


@on_shared_hubs
def test_after_a_cancel_chunks_are_dropped_and_usage_still_counts(lead, join):
    attempt = begin(lead, join("w", {"loop": stubborn}))
    attempt.emit("before").usage(usd=1).stored()
    cancel(lead, "k")
    ended = read_stream(lead, "k")
    assert attempt.cancelled.wait(30)
    attempt.emit("after").usage(usd=2).release()
    wait_for(lambda: get_call(lead, "k")["usage"], lambda usage: usage == {"usd": 3})
    assert lead.usage() == {"loop": {"usd": 3}}
    now = read_stream(lead, "k")
    assert (now[:-1], now[-1].id) == (ended[:-1], ended[-1].id)


@on_shared_hubs
def test_an_attempt_that_was_replaced_adds_no_chunk(lead, join):
    agent = join("w", {"loop": Skill(stubborn, delivery="idempotent")})
    old = begin(lead, agent, timeout_ms=400, retry_policy={"max_retries": 1, "backoff_base_ms": 1})
    old.emit("old").usage(usd=1)
    new = after(old)
    old.emit("stale").usage(usd=2).release()
    finish(lead, new.emit("new").usage(usd=4))
    assert texts(read_stream(lead, "k")) == ["new"]
    # The provider has been paid for the stale work too.
    wait_for(lambda: get_call(lead, "k")["usage"], lambda usage: usage == {"usd": 7})


def test_a_chunk_over_the_limit_fails_its_call_for_good(lead, worker):
    largest = "x" * (MIB - 2)
    attempt = begin(lead, worker).emit(largest).emit(largest + "x")
    call = lead.call_ended("k")
    assert (call["error"]["code"], call["attempts"], attempt.cancelled.wait(30)) == ("LIMIT_EXCEEDED", 1, True)
    names_all(call["error"]["message"], "chunk", str(MIB))
    assert texts(read_stream(lead, "k")) == [largest]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("batch", "batches", "limit"), [([0] * 5000, 200, 1_000_000), (["x" * (MIB - 2)], 256, 256 * MIB)], ids=["n", "MiB"]
)
def test_too_many_chunks_fail_their_call_for_good(lead, worker, batch, batches, limit):
    attempt = begin(lead, worker)
    for _ in range(batches):
        attempt.emit(*batch).stored()
    assert get_call(lead, "k")["state"] == "running"
    attempt.emit(1)
    call = lead.call_ended("k")
    assert (call["error"]["code"], call["error"]["details"]["max"], call["attempts"]) == ("LIMIT_EXCEEDED", limit, 1)
    with open_stream(lead, events_path("k")) as events:
        assert sum(event.name == "chunk" for event in events) == len(batch) * batches
