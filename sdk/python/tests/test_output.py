"""`emit`, `usage`, budgets and `RetryAfter` in Python's handlers. tests/conformance has what all SDKs share."""

import asyncio
import contextvars
import enum
import math
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from decimal import Decimal

import pytest

from agent_reach import (
    AgentNode,
    BudgetExceededError,
    CancelledError,
    Chunk,
    DeadlockError,
    HandlerFailedError,
    InvalidArgumentError,
    InvalidPayloadError,
    PermanentError,
    Reset,
    RetryAfter,
    TaskFailedError,
    skill,
    testing,
)
from agent_reach._amounts import write_amounts
from agent_reach._output import items
from harness import Proxy, background, wait_for

MIB = 1 << 20
QUICK_RETRY = {"retry_policy": {"backoff_base_ms": 1}}
NO_RETRY = {"retry_policy": {"max_retries": 0}}
one_transport = pytest.mark.parametrize("transport", ["grpc"])


def standing(events):
    """The data of the chunks that no reset has dropped."""
    chunks = []
    for event in events:
        if isinstance(event, Chunk):
            chunks.append(event)
        elif isinstance(event, Reset):
            chunks = [chunk for chunk in chunks if chunk.id <= event.after]
    return [chunk.data for chunk in chunks]


def test_chunks_and_amounts_arrive_as_they_were_given(agent, client):
    values = ["", None, {"z": 1.0, "a": 2**70}, "\n\n财经\u2028\udc80", "x" * (MIB - 2)]

    async def speak(ctx):
        for value in values:
            ctx.emit(value)
        ctx.emit(date(2031, 4, 5))
        ctx.usage(usd=0.1, input_tokens=10**17 + 1)
        ctx.usage({"usd": Decimal("0.2"), "gpu seconds": 1e-7})

    agent(speak)
    *chunks, last = client.stream("speak")
    assert repr(standing(chunks)) == repr([*values, "2031-04-05"])
    assert last.usage == {"usd": 0.3, "input_tokens": 10**17 + 1, "gpu seconds": 1e-7}


@one_transport
def test_a_chunk_is_read_while_its_handler_blocks_the_loop(agent, client):
    was_read = threading.Semaphore(0)

    async def speak(ctx):
        for n in range(3):
            ctx.emit(n)
            assert was_read.acquire(timeout=30)

    agent(speak)
    stream = client.stream("speak", **NO_RETRY)
    for n in range(3):
        assert next(stream).data == n
        was_read.release()
    assert next(stream).state == "succeeded"


@one_transport
def test_the_threads_of_a_plain_handler_know_their_step_so_only_the_failed_one_is_reset(agent, client):
    def speak(ctx):
        def say(name):
            for n in range(200):
                ctx.emit([name, ctx.attempt, n])
            ctx.usage({name: 1})

        def in_threads(*names):
            with ThreadPoolExecutor() as pool:
                for future in [pool.submit(contextvars.copy_context().run, say, name) for name in names]:
                    future.result()

        def second():
            in_threads("c")
            assert ctx.attempt > 1

        ctx.step_sync("first", lambda: in_threads("a", "b"))
        ctx.step_sync("second", second)

    agent(speak)
    *events, last = client.stream("speak", **QUICK_RETRY)
    chunks = standing(events)
    for name, attempt in [("a", 1), ("b", 1), ("c", 2)]:
        assert [chunk for chunk in chunks if chunk[0] == name] == [[name, attempt, n] for n in range(200)]
    assert last.usage == {"a": 1, "b": 1, "c": 2}


@pytest.mark.parametrize("lost", ["output", "acknowledgements"])
def test_a_backlog_goes_before_its_step_and_its_result_through_a_cut(env, own, serve, client, transport, lost):
    proxy = own(Proxy(env["REACH_URL"]))
    count = 3000

    def speak(ctx):
        def model():
            proxy.stall(up=lost == "output", down=True)
            for n in range(count):
                ctx.emit(n)
            ctx.usage(usd=1)

        ctx.step_sync("model", model)
        for n in range(count):
            ctx.emit(count + n)

    serve(AgentNode("worker", proxy.url, [speak], transport=transport))
    stream = background(list, client.stream("speak"))
    wait_for(proxy.swallowed)
    proxy.cut()
    *chunks, last = stream.result(30)
    assert [chunk.data for chunk in chunks] == list(range(2 * count))
    assert (last.usage, last.attempts) == ({"usd": 1}, 1)


@one_transport
def test_an_unloaded_handler_adds_nothing_and_its_replay_repeats_nothing(agent, client):
    async def wait(ctx):
        ctx.emit("before")
        ctx.usage(usd=1)
        try:
            message = await ctx.receive()
        finally:
            ctx.emit(f"finally {ctx.attempt}")
            ctx.usage(usd=10)
        return message

    agent(wait, suspend_after_ms=0)
    key = client.start_call("wait").idempotency_key
    wait_for(lambda: client.get_call(key).suspended)
    client.send_to_call(key, "go")
    *chunks, last = client.watch_call(key)
    assert ([chunk.data for chunk in chunks], last.usage) == (["before", "finally 2"], {"usd": 11})


@one_transport
def test_usage_after_a_cancel_still_counts(agent, client):
    def work(ctx):
        ctx.emit("started")
        wait_for(lambda: ctx.cancelled)
        ctx.usage(usd=2)

    agent(work)
    stream = client.stream("work", idempotency_key="k")
    next(stream)
    client.cancel_call("k")
    with pytest.raises(CancelledError):
        next(stream)
    wait_for(lambda: client.get_usage().total == {"usd": 2})


@pytest.mark.parametrize(
    ("misuse", "expected"),
    [
        (lambda ctx: ctx.emit(b"bytes"), "the chunk cannot be written as JSON"),
        (lambda ctx: ctx.emit(math.nan), "the chunk cannot be written as JSON"),
        (lambda ctx: ctx.emit("x" * (MIB - 1)), "has 1048577 bytes of JSON, and the limit is 1048576"),
        (lambda ctx: ctx.usage(usd=-0.01), "'usd' in the usage must be a finite number from 0 .* not -0.01"),
        (lambda ctx: ctx.usage(usd=math.inf), "not Infinity"),
        (lambda ctx: ctx.usage(usd=Decimal("sNaN")), "not sNaN"),
        (lambda ctx: ctx.usage(usd=10**18), "below 1e18"),
        (lambda ctx: ctx.usage(usd=10**5000), "below 1e18"),
        (lambda ctx: ctx.usage(usd=Decimal("0." + "1" * 99)), "has 101 characters, and the limit is 100"),
        (lambda ctx: ctx.usage(usd="0.02"), "must be an int, a float or a Decimal, not '0.02'"),
        (lambda ctx: ctx.usage(usd=True), "not True"),
        (lambda ctx: ctx.usage(usd=None), "not None"),
        (lambda ctx: ctx.usage(0.02), "must be a mapping of names to numbers"),
        (lambda ctx: ctx.usage({"": 1}), "a string of 1 to 64 bytes"),
        (lambda ctx: ctx.usage({"财" * 22: 1}), "a string of 1 to 64 bytes"),
        (lambda ctx: ctx.usage({f"n{n}": 1 for n in range(65)}), "has 65 names, and the limit is 64"),
        (lambda ctx: ctx.usage({"usd": 1}, usd=2), "'usd' both in its mapping and as a keyword"),
    ],
)
def test_bad_output_is_a_permanent_error_that_names_the_cause(misuse, expected):
    with pytest.raises(PermanentError, match=expected):
        testing.run(lambda ctx: ctx.step_sync("model", lambda: misuse(ctx)))


@one_transport
@pytest.mark.parametrize(("limit", "expected"), [("MAX_CHUNKS", "at most 3 chunks"), ("MAX_STREAM_BYTES", "3 bytes")])
def test_a_call_fails_for_good_at_the_limits_of_its_stream(agent, client, monkeypatch, limit, expected):
    monkeypatch.setattr(items, limit, 3)

    def count(ctx):
        for n in range(4):
            ctx.emit(n)

    agent(count)
    stream = client.stream("count", idempotency_key="k")
    assert [next(stream).data for _ in range(3)] == [0, 1, 2]
    with pytest.raises(HandlerFailedError, match=expected):
        next(stream)
    assert client.get_call("k").attempts == 1


def test_an_amount_keeps_its_digits_whatever_its_class():
    class Price(float):
        def __repr__(self):
            return "Price()"

    tokens = enum.IntEnum("Tokens", ["one"])
    amounts = {"a": 0.1, "b": Decimal("0.100000000000000000000000000001"), "c": -0.0, "d": Price(2.5), "e": tokens.one}
    assert write_amounts(amounts, "it") == b'{"a":0.1,"b":0.100000000000000000000000000001,"c":0.0,"d":2.5,"e":1}'


async def spend(ctx):
    for _ in range(3):
        await ctx.step("outer", lambda: ctx.step("model", lambda: ctx.usage(usd=0.1)))


def plain_spend(ctx):
    for _ in range(3):
        ctx.step_sync("outer", lambda: ctx.step_sync("model", lambda: ctx.usage(usd=0.1)))


@pytest.mark.parametrize(("handler", "transport"), [(spend, "grpc"), (plain_spend, "http+ws")])
def test_a_budget_stops_a_run_and_a_larger_one_goes_on_from_there(agent, client, handler):
    agent(handler)
    nodes = [{"id": "spend", "intent": handler.__name__}]
    run = client.create_task_graph(nodes=nodes, labels={"客户": "a&b=c"}, budget={"usd": Decimal("0.2")})
    with pytest.raises(TaskFailedError) as caught:
        client.wait_for_completion(run.task_id)
    failed = caught.value.run
    assert (caught.value.code, failed.nodes["spend"].attempts) == ("BUDGET_EXCEEDED", 1)
    assert (failed.labels, failed.budget, failed.usage) == ({"客户": "a&b=c"}, {"usd": 0.2}, {"usd": 0.2})

    client.retry_run(run.task_id, budget={"usd": Decimal(1)})
    retried = client.wait_for_completion(run.task_id)
    assert (retried.budget, retried.usage) == ({"usd": 1}, {"usd": 0.3})


@one_transport
def test_a_handler_may_catch_a_spent_budget_of_a_step_and_of_a_nested_call(agent, client):
    async def thrifty(ctx):
        await ctx.step("model", lambda: ctx.usage(usd=6))
        errors = await asyncio.gather(ctx.step("more", lambda: None), ctx.call("spend"), return_exceptions=True)
        return [error.details["used"] for error in errors if isinstance(error, BudgetExceededError)]

    agent(thrifty, spend)
    assert client.call("thrifty", budget={"usd": 5}, idempotency_key="k") == [6, 6]
    assert [entry.name for entry in client.get_journal("k").entries if entry.kind == "step"] == ["model"]


def test_a_runs_file_takes_labels_and_a_budget_beside_it(agent, client, tmp_path):
    agent(spend)
    path = tmp_path / "graph.yaml"
    path.write_text("budget: {usd: 0}\nnodes: [{id: spend, intent: spend}]")
    run = client.create_task_graph_from_file(path, labels={"team": "a"}, budget={"usd": 2})
    assert client.wait_for_completion(run.task_id).usage == client.get_usage(by="team").groups["a"] == {"usd": 0.3}


def test_retry_after_spends_no_retry_and_repeats_no_step(agent, client):
    ran = []

    def provider(ctx):
        if ctx.attempt < 3:
            raise RetryAfter(timedelta(milliseconds=ctx.attempt - 1), "too many requests")
        return ctx.attempt

    async def patient(ctx):
        await ctx.step("first", lambda: ran.append(ctx.attempt))
        return await ctx.step("provider", lambda: provider(ctx))

    agent(patient)
    assert (client.call("patient", **NO_RETRY), ran) == (3, [1])


@one_transport
@pytest.mark.skipif(sys.version_info < (3, 11), reason="exception groups came with Python 3.11")
def test_a_group_of_errors_counts_as_retry_after_only_if_it_has_nothing_else(agent, client):
    def grouped(ctx):
        second = RetryAfter(0.001) if ctx.attempt == 1 else ValueError("a bug")
        raise ExceptionGroup("tasks", [RetryAfter(0), second])  # noqa: F821

    agent(grouped)
    with pytest.raises(HandlerFailedError):
        client.call("grouped", idempotency_key="k", **NO_RETRY)
    assert client.get_call("k").attempts == 2


def test_retry_after_takes_a_time_of_up_to_a_day():
    copy = pickle.loads(pickle.dumps(RetryAfter(timedelta(days=1), "come back tomorrow")))
    assert (copy.seconds, str(copy)) == (86_400, "come back tomorrow")
    assert str(RetryAfter(-5)) == "it asked to be tried again after 0 s"
    for seconds in [86_401, math.nan, "3", None, True]:
        with pytest.raises(InvalidArgumentError, match="seconds or a timedelta, of a day at most"):
            RetryAfter(seconds)


def test_limits_reach_the_hub_from_a_decorator_and_from_a_declaration(env, serve, client, transport):
    concurrency = {"limit": 1, "by": "conversation"}
    rate = {"limit": 5, "per_ms": 2000, "by": "customer", "name": "provider"}

    @skill(concurrency=concurrency)
    async def reply(payload, ctx):
        with pytest.raises(DeadlockError):
            await ctx.call("reply", payload)

    declaration = {"name": "fetch", "description": "Fetches a page.", "rate": rate}
    node = AgentNode("worker", capabilities=[declaration, reply], transport=transport)
    node.skill("fetch", lambda payload, context: None)
    serve(node)
    skills = {declared["name"]: declared for declared in client.list_teammates()[0].skills}
    assert (skills["reply"]["concurrency"], skills["fetch"]["rate"]) == (concurrency, rate)
    assert client.call("reply", {"conversation": "c1"}, **NO_RETRY) is None
    with pytest.raises(InvalidPayloadError, match="customer"):
        client.call("fetch", {})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"concurrency": 1}, "concurrency: must be a mapping, not 1"),
        ({"rate": {"limit": 5, "per": 1000}}, "rate.per: unknown key; did you mean `per_ms`"),
    ],
)
def test_a_malformed_limit_is_refused_where_it_is_declared(options, expected):
    with pytest.raises(InvalidArgumentError, match=expected):
        AgentNode("worker").skill(spend, **options)
