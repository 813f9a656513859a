"""What is particular to Python's durable handlers. tests/conformance has what all SDKs share."""

import asyncio
import copy
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta

import pydantic
import pytest

from agent_reach import (
    AgentNode,
    Decline,
    DivergedError,
    HandlerFailedError,
    InvalidArgumentError,
    LimitExceededError,
    NoRouteError,
    PermanentError,
    StepError,
    skill,
)
from harness import stays, wait_for

QUICK_RETRY = {"retry_policy": {"backoff_base_ms": 1}}
needs_task_groups = pytest.mark.skipif(sys.version_info < (3, 11), reason="asyncio.TaskGroup came with Python 3.11")


def nonce():
    return uuid.uuid4().hex


def crash_once(ctx):
    if ctx.attempt == 1:
        raise RuntimeError("a crash")


def result_of(client, key):
    call = wait_for(lambda: (call := client.get_call(key, wait_ms=1000)).state in ("succeeded", "failed") and call)
    assert call.error is None
    return call.result


def wait_until_suspended(client, key):
    wait_for(lambda: client.get_call(key).suspended)


@dataclass
class Parcel:
    sent: date
    tags: set[str]
    express: bool = False


class Cat(pydantic.BaseModel):
    lives_left: int = pydantic.Field(alias="livesLeft")


class Dog(pydantic.BaseModel):
    born: date


def test_a_step_gives_the_same_typed_value_at_first_and_on_replay(agent, client):
    parcel = Parcel(date(2031, 4, 5), {"fragile"})
    pets = [Cat(livesLeft=8), Dog(born=date(2030, 1, 2))]
    seen = []

    async def fetch():
        return parcel

    async def handler(ctx):
        seen.append(
            [
                await ctx.step("plain", lambda: {1: (2, date(2031, 4, 5)), "big": 2**70}),
                await ctx.step("async", fetch, returns=Parcel),
                await ctx.step("lambda", lambda: fetch(), returns=Parcel | None),
                await ctx.step("pydantic", lambda: pets, returns=list[Cat | Dog]),
                await ctx.step("untyped", lambda: pets[0]),
                await ctx.step("nothing", lambda: None),
            ]
        )
        crash_once(ctx)

    agent(handler)
    client.call("handler", **QUICK_RETRY)
    assert seen == [[{"1": [2, "2031-04-05"], "big": 2**70}, parcel, parcel, pets, {"livesLeft": 8}, None]] * 2


def test_a_step_error_is_the_same_at_first_and_on_replay(agent, client):
    class Fatal(PermanentError):
        pass

    def fatal():
        raise Fatal("no such order")

    def decline():
        raise Decline("not mine")

    seen = []

    async def handler(ctx):
        for function in (lambda: {}["user"], fatal, decline, lambda: ctx.call("no_such_skill")):
            with pytest.raises((StepError, PermanentError)) as caught:
                await ctx.step("work", function)
            error = caught.value
            seen.append((type(error), str(error), vars(copy.copy(error)), repr(error.__cause__)))
        await ctx.step("next", nonce)
        crash_once(ctx)

    agent(handler)
    client.call("handler", **QUICK_RETRY)
    assert seen[:4] == seen[4:]
    assert [error_class for error_class, *_ in seen[:4]] == [StepError, PermanentError, PermanentError, StepError]
    assert seen[0][1] == "HANDLER_FAILED: the step `work` failed with KeyError: 'user'"
    assert (seen[0][2]["cause_type"], seen[0][2]["cause_message"]) == ("KeyError", "'user'")
    assert seen[3][2]["cause_code"] == "NO_ROUTE"


def test_a_nested_call_s_error_that_passes_through_a_step_ends_the_call_with_no_retry(agent, client):
    async def handler(ctx):
        await ctx.step("outer", lambda: ctx.step("inner", lambda: ctx.call("no_such_skill")))

    agent(handler)
    with pytest.raises(HandlerFailedError, match=r"`outer` failed.*`inner` failed with NoRouteError") as caught:
        client.call("handler", idempotency_key="k")
    assert "NO_ROUTE" in caught.value.details.values()
    assert client.get_call("k").attempts == 1


def test_a_result_that_cannot_be_stored_names_its_step_and_is_not_tried_again(agent, client):
    steps = {
        "cannot be written as JSON": (object, None),
        "is too large": (lambda: "x" * (17 << 20), None),
        "does not fit `returns`": (lambda: {"sent": "soon"}, Parcel),
    }

    async def handler(fault: str, ctx):
        function, returns = steps[fault]
        await ctx.step("fetch", function, returns=returns)

    agent(handler)
    for fault in steps:
        with pytest.raises(HandlerFailedError, match=f"the result of the step `fetch` {fault}"):
            client.call("handler", {"fault": fault}, idempotency_key=fault)
        assert client.get_call(fault).attempts == 1


def test_bad_arguments_raise_when_awaited_and_make_no_entry(agent, client):
    async def handler(ctx):
        entries = [
            ctx.step(7, nonce),
            ctx.step("", nonce),
            ctx.step("x" * 257, nonce),
            ctx.step("model", nonce()),
            ctx.step("model", nonce, returns=threading.Thread),
            ctx.sleep("5"),
            ctx.sleep(float("nan")),
            ctx.sleep(timedelta(days=4000)),
            ctx.receive(timeout_ms=-1),
            ctx.ask("review", "lead", object()),
            ctx.call("echo", timeout=5),
            ctx.call("echo", "x" * (17 << 20)),
        ]
        return [type(error).__name__ for error in await asyncio.gather(*entries, return_exceptions=True)]

    agent(handler)
    errors = client.call("handler", idempotency_key="k")
    assert errors == [InvalidArgumentError.__name__] * 11 + [LimitExceededError.__name__]
    assert client.get_journal("k").entries == []
    with pytest.raises(InvalidArgumentError, match="suspend_after_ms"):
        AgentNode("worker", suspend_after_ms=-1)
    with pytest.raises(InvalidArgumentError, match="cannot be None"):
        client.send_to_call("k", None)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_misused_step_fails_its_call_with_no_retry_and_a_bad_nested_call_is_retried(agent, client):
    async def model():
        await asyncio.sleep(0.01)

    misuses = {
        "needs a function, not a value of type coroutine; write": lambda ctx: ctx.step("model", model()),
        "`same` is unfinished": lambda ctx: asyncio.gather(ctx.step("same", model), ctx.step("same", model)),
        "must be a string, not a value of type int": lambda ctx: ctx.step(7, model),
        "x' has 257": lambda ctx: ctx.step("x" * 257, model),
        "`returns` must be a type": lambda ctx: ctx.step("model", model, returns=threading.Thread),
        "`outer` failed.*has 0": lambda ctx: ctx.step("outer", lambda: ctx.step("", model)),
        "of type str": lambda ctx: asyncio.to_thread(ctx.step_sync, "model", "a reply"),
    }

    async def handler(fault: str, ctx):
        await misuses[fault](ctx)

    async def caller(ctx):
        await ctx.call("echo", timeout=5)

    agent(handler, caller)
    for fault in misuses:
        with pytest.raises(HandlerFailedError, match=fault):
            client.call("handler", {"fault": fault}, idempotency_key=fault, **QUICK_RETRY)
        assert client.get_call(fault).attempts == 1
    with pytest.raises(HandlerFailedError, match="timeout"):
        client.call("caller", idempotency_key="k", **QUICK_RETRY)
    assert client.get_call("k").attempts == 4


def test_entries_are_counted_when_they_are_made_and_not_when_they_are_awaited(agent, client):
    seen = []

    async def handler(ctx):
        steps = [ctx.step("roll", nonce) for _ in range(3)]
        order = [0, 1, 2] if ctx.attempt == 1 else [2, 0, 1]
        seen.append({index: await steps[index] for index in order})
        crash_once(ctx)
        _, second = await asyncio.gather(ctx.step("same", nonce), ctx.step("same", nonce), return_exceptions=True)
        return second.message

    agent(handler)
    assert "another step named `same` is unfinished; put what differs" in client.call("handler", **QUICK_RETRY)
    assert seen[0] == seen[1]


def test_a_step_s_key_reaches_its_tasks_and_threads_and_no_other_code(agent, client):
    async def handler(ctx):
        async def key():
            return ctx.idempotency_key

        async def keys():
            return [await key(), await asyncio.create_task(key()), await asyncio.to_thread(lambda: ctx.idempotency_key)]

        return await asyncio.gather(ctx.step("a", keys), ctx.step("b", keys), key())

    agent(handler)
    first, second, outside = client.call("handler", idempotency_key="k")
    assert (len(set(first)), len(set(second)), outside) == (1, 1, "k")
    assert len({first[0], second[0], outside}) == 3


def test_a_plain_handler_is_unloaded_and_resumes_with_every_kind_of_entry(agent, client):
    events = []

    async def async_work():
        return "async"

    def double(n: int) -> int:
        events.append("double")
        return 2 * n

    def handler(ctx):
        events.append("start")
        ctx.step_sync("model", lambda: events.append("model"))
        values = [ctx.step_sync("tool", lambda: ctx.call_sync("double", {"n": 2})), ctx.step_sync("other", async_work)]
        ctx.sleep_sync(timedelta(milliseconds=1))
        try:
            values.append(ctx.receive_sync())
        except Exception:
            events.append("caught")
        return [*values, ctx.ask_sync("review", "lead").approved, ctx.receive_sync(timeout_ms=0)]

    agent(handler, double, max_task_concurrency=1, suspend_after_ms=200)
    key = client.start_call("handler").idempotency_key
    wait_until_suspended(client, key)
    client.send_to_call(key, "hello")
    [request] = wait_for(client.get_pending)
    client.respond(request.req_id, "approve")
    assert result_of(client, key) == [4, "async", "hello", True, None]
    assert events[:4] == ["start", "model", "double", "start"]
    assert set(events[4:]) <= {"start"}


def test_a_plain_handler_takes_steps_on_its_own_threads_and_loops(agent, client):
    seen = []

    def handler(ctx):
        with ThreadPoolExecutor(4) as pool:
            values = list(pool.map(lambda n: ctx.step_sync(f"part {n}", nonce), range(20)))
        seen.append(values + [asyncio.run(ctx.step("in a loop", nonce)) for _ in range(3)])
        crash_once(ctx)

    agent(handler)
    client.call("handler", **QUICK_RETRY)
    assert seen[0] == seen[1]
    assert len(set(seen[0])) == 23


async def directly(ctx):
    await ctx.sleep(3600)


async def in_gather(ctx):
    await asyncio.gather(ctx.sleep(3600), ctx.receive(), return_exceptions=True)


async def in_wait(ctx):
    await asyncio.wait([asyncio.create_task(ctx.sleep(3600)), asyncio.create_task(ctx.receive())])


async def in_task_group(ctx):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.sleep(3600))
        group.create_task(ctx.receive())


async def in_step(ctx):
    await ctx.step("nap", lambda: asyncio.create_task(ctx.sleep(3600)))


@pytest.mark.parametrize(
    "wait", [directly, in_gather, in_wait, in_step, pytest.param(in_task_group, marks=needs_task_groups)]
)
def test_a_long_sleep_unloads_at_once_and_only_finally_blocks_run(agent, client, caplog, wait):
    events = []

    async def handler(ctx):
        try:
            await wait(ctx)
            events.append("went on")
        except Exception:
            events.append("caught")
        finally:
            await asyncio.sleep(0.01)
            await asyncio.gather(
                ctx.step("undo", lambda: events.append("undone")), ctx.call("handler"), return_exceptions=True
            )
            events.append(f"finally, cancelled is {ctx.cancelled}")

    agent(handler, suspend_after_ms=600_000)
    key = client.start_call("handler").idempotency_key
    wait_until_suspended(client, key)
    assert wait_for(lambda: events) == ["finally, cancelled is False"]
    assert {entry.name for entry in client.get_journal(key).entries} <= {"", "nap"}
    assert [record.message for record in caplog.records if record.levelname in ("WARNING", "ERROR")] == []


async def polling(done):
    while not done.is_set():
        await asyncio.sleep(0.01)


async def on_a_thread(done):
    await asyncio.to_thread(done.wait)


async def on_a_bare_future(done):
    await asyncio.get_running_loop().run_in_executor(None, done.wait)


@pytest.mark.parametrize("work", [polling, on_a_thread, on_a_bare_future])
def test_waits_in_the_background_do_not_unload_a_handler_that_works(agent, client, work):
    done = threading.Event()

    async def handler(ctx):
        background = [asyncio.create_task(ctx.sleep(3600)), asyncio.create_task(ctx.receive())]
        await work(done)
        await ctx.step("save", nonce)
        for task in background:
            task.cancel()
        return ctx.attempt

    agent(handler, suspend_after_ms=20)
    key = client.start_call("handler").idempotency_key
    try:
        wait_for(lambda: len(client.get_journal(key).entries) == 2)
        stays(lambda: client.get_call(key).state, "running", seconds=0.5)
    finally:
        done.set()
    assert result_of(client, key) == 1


def test_a_handler_is_unloaded_once_its_other_work_is_over_or_if_it_waits_through_a_queue(agent, client):
    async def works_first(ctx):
        message = asyncio.create_task(ctx.receive())
        await asyncio.sleep(0.1)
        return await message

    async def through_a_queue(ctx):
        return await next(iter(asyncio.as_completed([ctx.receive()])))

    agent(works_first, through_a_queue, suspend_after_ms=20)
    for name in ("works_first", "through_a_queue"):
        client.start_call(name, idempotency_key=name)
        wait_until_suspended(client, name)
        client.send_to_call(name, "hello")
        assert result_of(client, name) == "hello"


def test_a_skill_s_suspend_after_ms_outranks_the_agent_s(agent, client):
    @skill(suspend_after_ms=600_000)
    async def patient(ctx):
        return [await ctx.receive(), ctx.attempt]

    async def usual(ctx):
        await ctx.receive()

    agent(patient, usual, suspend_after_ms=0)
    for name in ("patient", "usual"):
        client.start_call(name, idempotency_key=name)
    wait_until_suspended(client, "usual")
    stays(lambda: client.get_call("patient").state, "running", seconds=0.3)
    client.send_to_call("patient", 7)
    assert result_of(client, "patient") == [7, 1]


def test_a_receive_that_wait_for_gave_up_takes_no_message_on_replay_either(agent, client):
    seen = []

    async def handler(ctx):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(ctx.receive(), 0.1)
        await ctx.step("gave up", nonce)
        seen.append(await ctx.receive())
        crash_once(ctx)

    agent(handler)
    key = client.start_call("handler", **QUICK_RETRY).idempotency_key
    wait_for(lambda: "gave up" in [entry.name for entry in client.get_journal(key).entries])
    for data in ("first", "second"):
        client.send_to_call(key, data)
    result_of(client, key)
    assert seen == ["first", "first"]
    assert client.get_call(key).unreceived == ["second"]


def test_a_shutdown_lets_a_step_end_and_moves_the_handler_to_another_agent(agent, client):
    release = threading.Event()
    steps = []

    def serve_as(name):
        async def handler(ctx):
            await ctx.step(
                "first", lambda: asyncio.to_thread(lambda: (steps.append(f"first on {name}"), release.wait()))
            )
            await ctx.step("second", lambda: steps.append(f"second on {name}"))

        return agent(handler, agent_id=name)

    serve_as("old")
    key = client.start_call("handler", retry_policy={"max_retries": 0}).idempotency_key
    try:
        wait_for(lambda: steps)
        client.request_shutdown("old")
        wait_for(lambda: client.list_teammates()[0].status == "draining")
        serve_as("new")
    finally:
        release.set()
    result_of(client, key)
    assert steps == ["first on old", "second on new"]


def test_a_changed_mind_is_a_diverged_error_and_other_refusals_keep_their_classes(agent, client):
    @skill(delivery="at_most_once")
    def pay(payload):
        return payload

    async def handler(ctx):
        with pytest.raises(NoRouteError):
            await ctx.call("no_such_skill")
        try:
            # These two differ only in digits that a float would lose.
            await ctx.call("pay", {"account": 2**63 + ctx.attempt})
        except DivergedError as error:
            return error.code
        raise RuntimeError("a crash")

    agent(handler, pay)
    assert client.call("handler", **QUICK_RETRY) == "DIVERGED"


def test_a_journal_of_several_pages_is_read_and_replayed_whole(agent, client):
    runs = []

    async def handler(ctx):
        steps = [ctx.step(f"part {n}", lambda n=n: runs.append(n) or n) for n in range(2100)]
        total = sum(await asyncio.gather(*steps))
        crash_once(ctx)
        return total

    agent(handler)
    assert client.call("handler", idempotency_key="k", **QUICK_RETRY) == sum(range(2100))
    assert runs == list(range(2100))
    # On a busy machine, a step may be announced before the endings of earlier ones are sent.
    entries = sorted(client.get_journal("k").entries, key=lambda entry: entry.result)
    assert [entry.result for entry in entries] == runs
    assert (entries[7].kind, entries[7].name, entries[7].state, entries[7].attempt) == (
        "step",
        "part 7",
        "succeeded",
        1,
    )
    assert entries[7].started_at <= entries[7].finished_at
