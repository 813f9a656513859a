"""The clients' streams, links, lists of calls and sums of usage."""

import asyncio
import threading
import urllib.request
from datetime import datetime, timedelta, timezone

import pytest

from agent_reach import (
    Chunk,
    HandlerFailedError,
    InvalidArgumentError,
    NotFoundError,
    Orchestrator,
    PermanentError,
    Progress,
    Reset,
    SyncOrchestrator,
)
from agent_reach import client as client_module
from agent_reach._transport import base, grpc
from agent_reach._transport.base import is_outcome
from agent_reach._transport.server_events import ServerEvent, ServerEventParser
from harness import Proxy, stays, wait_for


def count(to: int, ctx) -> str:
    for n in range(to):
        ctx.emit(n)
    ctx.usage(numbers=to)
    return "done"


@pytest.mark.parametrize("way", ["stream", "watch_call"])
def test_a_stream_goes_on_through_cut_connections_with_no_gap_and_no_repeat(env, own, agent, client, transport, way):
    may_speak = threading.Semaphore(1)

    def speak(ctx):
        for word in ["one", "two", "three"]:
            assert may_speak.acquire(timeout=30)
            ctx.emit(word)
        return ctx.attempt

    agent(speak)
    proxy = own(Proxy(env["REACH_URL"]))
    reader = SyncOrchestrator(proxy.url, transport=transport)
    if way == "stream":
        stream = reader.stream("speak")
    else:
        stream = reader.watch_call(client.start_call("speak").idempotency_key)
    events = []
    for event in stream:
        events.append(event)
        proxy.cut(reset=len(events) == 2)
        may_speak.release()
    assert ([chunk.data for chunk in events[:-1]], events[-1].result) == (["one", "two", "three"], 1)
    assert proxy.accepted >= 3


def test_an_ended_call_can_be_watched_from_any_of_its_events(agent, client):
    agent(count)
    *chunks, last = client.stream("count", {"to": 3})
    key = last.idempotency_key
    assert chunks == [Chunk(n, chunks[n].id) for n in range(3)]
    for seen, after_id in enumerate([0, *(chunk.id for chunk in chunks), chunks[-1].id + 1]):
        *later, end = client.watch_call(key, after_id)
        assert (later, end.result, end.usage) == (chunks[seen:], "done", {"numbers": 3})
    with pytest.raises(InvalidArgumentError):
        next(client.watch_call(key, after_id=1000))
    with pytest.raises(NotFoundError):
        next(client.watch_call("no such call"))


def test_a_watcher_gets_resets_and_reports_and_then_the_calls_error(agent, transport):
    has_report = threading.Event()

    def stumble(ctx):
        ctx.emit(ctx.attempt)
        if ctx.attempt == 1:
            raise ConnectionError
        # Reports are not stored, so it goes on until the watcher has had one.
        wait_for(lambda: ctx.progress("thinking", data=1) or has_report.is_set())
        raise PermanentError("it gave up")

    async def watch():
        client = Orchestrator(transport=transport)
        started = await client.start_call("stumble", retry_policy={"backoff_base_ms": 1})
        events = []
        with pytest.raises(HandlerFailedError, match="it gave up"):
            async for event in client.watch_call(started.idempotency_key):
                if event == Progress("thinking", 1):
                    has_report.set()
                else:
                    events.append(event)
        return events

    agent(stumble)
    first, reset, second = asyncio.run(watch())
    assert (first.data, reset, second.data) == (1, Reset(after=0, id=reset.id), 2)
    assert first.id < reset.id < second.id


def test_nested_chunks_name_their_call_in_a_stream_a_watch_and_a_link(agent, client):
    async def outer(ctx):
        await ctx.call("count", {"to": 1}, idempotency_key="inner")
        ctx.emit("outer")

    def sources(events):
        return [(chunk.data, chunk.skill, chunk.idempotency_key) for chunk in events if isinstance(chunk, Chunk)]

    agent(outer, count)
    key = "a/b?c 财经"
    expected = [(0, "count", "inner"), ("outer", "", "")]
    assert sources(client.stream("outer", idempotency_key=key, nested=True)) == expected
    assert sources(client.watch_call(key, nested=True)) == expected
    assert sources(client.watch_call(key)) == expected[1:]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(client.watch_url(key, expires_in_ms=60_000, nested=True)) as response:
        assert response.read().count(b"event: chunk") == 2


@pytest.mark.parametrize("transport", ["grpc"])
def test_a_stream_that_is_silent_for_want_of_room_keeps_its_connection(env, own, agent, client, monkeypatch):
    def flood(ctx):
        for _ in range(40):
            ctx.emit("x" * 50_000)

    agent(flood)
    client.call("flood", idempotency_key="k")
    monkeypatch.setattr(grpc, "SILENCE_TIMEOUT_S", 0.5)
    proxy = own(Proxy(env["REACH_URL"]))
    stream = SyncOrchestrator(proxy.url).watch_call("k")
    next(stream)
    stays(lambda: proxy.accepted, 1, seconds=1.5)
    assert (len(list(stream)), proxy.accepted) == (40, 1)


def test_a_plain_call_is_sent_no_chunks(agent, client, transport, monkeypatch):
    kinds = []

    def note_kind(event):
        kinds.append(event.WhichOneof("event"))
        return is_outcome(event)

    monkeypatch.setattr(base, "is_outcome", note_kind)
    agent(count)
    # Over gRPC, only a large call has a stream of its own.
    assert client.call("count", {"to": 3, "padding": "x" * base.MAX_BATCH_BYTES}) == "done"
    assert "response" in kinds
    assert "chunk" not in kinds


def test_calls_are_listed_by_each_filter_and_their_usage_is_summed(agent, client, transport, monkeypatch):
    def keys(**filters):
        return [call.idempotency_key for call in client.list_calls(**filters)]

    agent(count)
    clerk = SyncOrchestrator(name="clerk", transport=transport, call_defaults={"labels": {"desk": "a&b=财"}})
    client.call("count", {"to": 1}, idempotency_key="first", budget={"numbers": 9})
    clerk.call("count", {"to": 2}, idempotency_key="second")
    clerk.call("count", {"to": 4}, idempotency_key="third", labels={"urgent": "yes"})

    monkeypatch.setattr(client_module, "_MAX_CALLS_IN_PAGE", 2)
    third, _, first = client.list_calls(state="succeeded", skill="count", agent_id="worker", since=timedelta(hours=1))
    assert (third.from_agent, third.labels) == ("clerk", {"desk": "a&b=财", "urgent": "yes"})
    assert (first.budget, first.usage) == ({"numbers": 9}, {"numbers": 1})
    assert first.created_at <= first.finished_at
    assert keys(limit=1) == keys(labels={"desk": "a&b=财", "urgent": "yes"}) == ["third"]
    assert keys(from_="clerk", since="1h") == ["third", "second"]
    tomorrow = datetime.now(timezone(timedelta(hours=8))) + timedelta(days=1)
    assert keys(state="failed") == keys(skill="other") == keys(agent_id="other") == keys(since=tomorrow) == []

    by_desk = client.get_usage(by="desk", since=timedelta(hours=1))
    assert (by_desk.groups, by_desk.total) == ({"": {"numbers": 1}, "a&b=财": {"numbers": 6}}, {"numbers": 7})
    assert client.get_usage().groups == {"count": {"numbers": 7}}
    assert client.get_usage(since=tomorrow).total == {}


def test_server_sent_events_may_be_split_at_any_byte():
    body = ': keepalive\n\nid: 7\nevent: chunk\ndata: {"data":\ndata:"财\u2028"}\n\ndata: {}\n\n'.encode()
    parser = ServerEventParser()
    events = [event for byte in body for event in parser.feed(bytes([byte]))]
    assert events == [ServerEvent(7, "chunk", '{"data":\n"财\u2028"}'), ServerEvent(0, "", "{}")]
