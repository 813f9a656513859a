"""A caller that streams its call gets the chunks among the other events."""

from harness import read_stream
from system.durable.support import attempt_of, begin, crash, finish
from system.support import on_shared_hubs, retries

pytestmark = on_shared_hubs

CALL = {"intent": "loop", "idempotency_key": "k", "reach": {"retry_policy": retries(3)}}


def next_with(events, field):
    return next(event for event in events if field in event)


def stored(events):
    """The id and the content of each chunk and reset."""
    return [(event["event_id"], event.get("chunk") or event["reset"]) for event in events if event["event_id"]]


def test_it_gets_chunks_and_resets_as_they_come_and_all_of_them_before_the_outcome(lead, worker):
    with lead.events("/v1/calls", CALL) as events:
        first = worker.started().emit("old")
        assert next_with(events, "chunk")["chunk"]["data"] == "old"
        second = crash(first)
        assert next_with(events, "reset")["reset"] == {"after": 0}
        second.emit(*range(1500)).end(result="done")
        *rest, last = events
    assert [event["chunk"]["data"] for event in rest if "chunk" in event] == list(range(1500))
    assert last["response"]["result"] == "done"
    assert stored(rest) == [(event.id, event.data) for event in read_stream(lead, "k")[2:-1]]


def test_sent_again_it_goes_on_after_the_last_event_seen_even_once_the_call_has_ended(lead, far, worker):
    with lead.events("/v1/calls", CALL) as events:
        attempt = worker.started().emit("a", "b")
        seen = next_with(events, "chunk")["event_id"]
    with far.events("/v1/calls", CALL | {"after_id": seen}) as events:
        assert next_with(events, "chunk")["chunk"]["data"] == "b"
    finish(lead, attempt.emit("c"))
    for after_id, expected in [(0, "abc"), (seen, "bc")]:
        with lead.events("/v1/calls", CALL | {"after_id": after_id}) as events:
            *rest, last = events
        assert [chunk["data"] for _, chunk in stored(rest)] == list(expected)
        assert last["response"]["deduplicated"]
    assert len(worker.attempts) == 1


def test_it_gets_no_chunk_if_it_wants_none_or_has_another_payload(lead, worker):
    def last_event(**fields):
        with lead.events("/v1/calls", CALL | fields) as events:
            seen = list(events)
        assert stored(seen) == []
        return seen[-1]

    finish(lead, begin(lead, worker).emit("a"))
    assert last_event(skip_chunks=True)["response"]["result"] == "done"
    assert last_event(payload="another")["error"]["code"] == "KEY_CONFLICT"


def test_it_gets_the_chunks_of_nested_calls_if_it_asks_and_those_before_a_failure(lead, worker):
    with lead.events("/v1/calls", CALL | {"nested": True}) as deep, lead.events("/v1/calls", CALL) as flat:
        parent = attempt_of(worker, "k")
        entry = parent.nest("loop")
        worker.started(2).emit("inner").release()
        entry.ended()
        parent.emit("outer").fail(permanent=True)
        for events, expected in [(deep, ["inner", "outer"]), (flat, ["outer"])]:
            *rest, last = events
            assert ([chunk["data"] for _, chunk in stored(rest)], last["error"]["code"]) == (expected, "HANDLER_FAILED")
