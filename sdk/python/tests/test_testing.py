"""The test kit, which needs no hub."""

import asyncio
import itertools
import uuid
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest

from agent_reach import (
    AgentNode,
    BudgetExceededError,
    Context,
    Decline,
    HandlerFailedError,
    InvalidArgumentError,
    InvalidPayloadError,
    InvalidResultError,
    NoRouteError,
    OutcomeUnknownError,
    PermanentError,
    Reject,
    RetryAfter,
    StepError,
    skill,
    testing,
)


@dataclass
class Refund:
    order: str
    amount: float = 5


async def support(refund: Refund, ctx: Context) -> dict:
    note = await ctx.step("model", lambda: uuid.uuid4().hex)
    answer = await ctx.ask("refund", "finance", {"note": note}, answer_schema={"amount": {"type": "number"}})
    if not answer.approved:
        return {"reason": answer.reason}
    await ctx.sleep(timedelta(days=3))
    paid = await ctx.call("pay", {"amount": answer.response_payload.get("amount", refund.amount), "note": note})
    return {"paid": paid, "message": await ctx.receive(), "more": await ctx.receive(timeout_ms=86_400_000)}


def plain_support(refund: Refund, ctx: Context) -> dict:
    note = ctx.step_sync("model", lambda: uuid.uuid4().hex)
    answer = ctx.ask_sync("refund", "finance", {"note": note}, answer_schema={"amount": {"type": "number"}})
    if not answer.approved:
        return {"reason": answer.reason}
    ctx.sleep_sync(timedelta(days=3))
    paid = ctx.call_sync("pay", {"amount": answer.response_payload.get("amount", refund.amount), "note": note})
    return {"paid": paid, "message": ctx.receive_sync(), "more": ctx.receive_sync(timeout_ms=86_400_000)}


def pay(amount: float) -> float:
    return amount


def run_support(handler, answer, **options):
    return testing.run(handler, {"order": "A"}, skills={"pay": pay}, answers={"refund": answer}, **options)


@pytest.mark.parametrize("handler", [support, plain_support])
def test_a_handler_runs_with_every_kind_of_entry_and_survives_each_crash(handler):
    run = run_support(handler, lambda request: {"amount": 3}, messages=["thanks"], crash_everywhere=True)
    assert run.result == {"paid": 3, "message": "thanks", "more": None}
    assert [(entry.kind, entry.name, entry.state) for entry in run.journal.entries] == [
        ("step", "model", "succeeded"),
        ("ask", "refund", "succeeded"),
        ("sleep", "", "succeeded"),
        ("call", "pay", "succeeded"),
        ("receive", "", "succeeded"),
        ("receive", "", "succeeded"),
    ]


def test_it_works_in_an_async_test_and_can_share_that_test_s_loop():
    async def async_test():
        async def on_this_loop(ctx):
            return await ctx.step("loop", lambda: asyncio.get_running_loop() is loop)

        loop = asyncio.get_running_loop()
        return testing.run(on_this_loop).result, (await testing.run_async(on_this_loop)).result

    assert asyncio.run(async_test()) == (False, True)


def test_an_answer_is_a_hook_and_a_request_with_none_expires():
    async def refuse(request):
        raise Reject(f"{request.to_agent} says no")

    async def impatient(ctx):
        answer = await ctx.ask("refund", "finance", expires_in_ms=60_000)
        return [answer.status, answer.response_payload]

    assert run_support(support, refuse, crash_everywhere=True).result == {"reason": "finance says no"}
    assert testing.run(impatient).result == ["expired", {}]
    with pytest.raises(ZeroDivisionError):
        run_support(support, lambda request: 1 / 0)


@pytest.mark.parametrize("handler", [support, plain_support])
def test_a_wait_that_nothing_would_end_fails_the_test(handler):
    with pytest.raises(AssertionError, match="wait for ever for an answer to `refund`"):
        testing.run(handler, {"order": "A"})
    with pytest.raises(AssertionError, match="wait for ever for a message"):
        run_support(handler, lambda request: True)


def test_the_schemas_are_checked():
    node = AgentNode("worker")

    @node.skill(input_schema={"n": {"type": "integer", "required": True}, "m": {"type": "integer", "default": 2}})
    def multiply(payload):
        return payload["n"] * payload["m"]

    def wrong_result() -> int:
        return "seven"

    async def wrong_call(ctx):
        await ctx.call("pay", {"amount": "all"})

    assert testing.run(multiply, {"n": 4}).result == 8
    with pytest.raises(InvalidPayloadError, match="'n' is a required property"):
        testing.run(multiply, {})
    with pytest.raises(InvalidPayloadError, match=r"`support`.*order"):
        testing.run(support, {"order": 7})
    with pytest.raises(InvalidResultError, match="wrong_result"):
        testing.run(wrong_result)
    with pytest.raises(InvalidPayloadError, match=r"`pay`.*amount"):
        testing.run(wrong_call, skills={"pay": pay})
    with pytest.raises(InvalidPayloadError, match="answer_schema"):
        run_support(support, lambda request: {"amount": "all"})


def test_a_stand_in_may_be_any_function_and_picks_the_call_s_error():
    def lost(payload):
        raise OutcomeUnknownError("the agent was lost")

    async def asks(ctx):
        return (await ctx.ask("review", "lead")).approved

    async def caller(payload, context):
        return await context.call(payload["intent"], {"n": 2})

    seen = []
    skills = {
        "whole": lambda p: p,
        "field": lambda n: n,
        "builtin": seen.append,
        "durable": asks,
        "lost": lost,
        "broken": lambda p: 1 / 0,
    }

    def call(intent):
        return testing.run(caller, {"intent": intent}, skills=skills, answers={"review": lambda request: True}).result

    assert [call("whole"), call("field"), call("builtin"), call("durable"), seen] == [
        {"n": 2},
        2,
        None,
        True,
        [{"n": 2}],
    ]
    for intent, error in {"lost": OutcomeUnknownError, "broken": HandlerFailedError, "other": NoRouteError}.items():
        with pytest.raises(error):
            call(intent)


def test_the_handler_s_own_failure_is_raised():
    async def late(ctx):
        await ctx.sleep(1)
        raise Decline("not mine")

    async def failing(ctx):
        await ctx.step("divide", lambda: 1 / 0)

    with pytest.raises(PermanentError, match="too late: not mine"):
        testing.run(late)
    with pytest.raises(StepError, match="`divide` failed with ZeroDivisionError"):
        testing.run(failing)
    with pytest.raises(InvalidArgumentError, match="cannot be None"):
        testing.run(failing, messages=[None])


def test_a_step_s_result_may_be_nested_as_deep_as_a_hub_allows():
    async def nest(levels: int, ctx):
        value = {}
        for _ in range(levels - 1):
            value = [value]
        return await ctx.step("tree", lambda: value) == value

    assert testing.run(nest, {"levels": 100}).result
    with pytest.raises(PermanentError, match=r"`tree`.*more than 100 levels"):
        testing.run(nest, {"levels": 101})


def test_time_passes_only_when_nothing_else_can_happen():
    async def race(*entries):
        tasks = [asyncio.create_task(entry) for entry in entries]
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        return tasks.index(done.pop())

    async def handler(ctx):
        return [
            await race(ctx.sleep(60), ctx.step("slow", lambda: asyncio.sleep(0.02))),
            await race(ctx.sleep(3600), ctx.sleep(60)),
            await race(ctx.receive(), ctx.sleep(60)),
        ]

    assert testing.run(handler, crash_everywhere=True).result == [1, 1, 1]


def test_each_crash_repeats_only_the_work_that_was_not_stored():
    runs = []

    async def handler(ctx):
        for name in "abc":
            await ctx.step(name, lambda name=name: runs.append((ctx.attempt, name)))

    testing.run(handler, crash_everywhere=True)
    assert " ".join(f"{name}{attempt}" for attempt, name in runs) == "a1 b1 c1 a1 b2 c2 a1 b1 c2 a1 b1 c1"


async def random_name(ctx):
    await ctx.step(f"model {uuid.uuid4()}", lambda: 1)


async def changed_mind(ctx):
    await ctx.call("pay", {"amount": uuid.uuid4().int % 10**12})


async def changed_question(ctx):
    await ctx.ask("refund", "finance", {"nonce": uuid.uuid4().hex})


async def first_attempt_only(ctx):
    if ctx.attempt == 1:
        await ctx.step("greet", lambda: 1)


NUMBERS = itertools.count()


def global_counter(ctx):
    ctx.step_sync(f"turn {next(NUMBERS)}", lambda: 1)


async def state_set_in_a_step(ctx):
    state = {}
    await ctx.step("load", lambda: state.update(user="ann"))
    return state["user"]


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        (random_name, r"the step `model .*` .* was never replayed, so its work perhaps runs again as the step `model"),
        (global_counter, r"the step `turn \d+` .* was never replayed"),
        (first_attempt_only, r"the step `greet` .* was never replayed\. Put"),
        (changed_mind, r'diverged: the call of `pay` with {"amount":\d+} .* runs again as the call of `pay` with'),
        (changed_question, r"diverged: the request `refund`"),
        (state_set_in_a_step, r"followed the step `load` .* failed with KeyError: 'user'"),
    ],
)
def test_a_handler_that_would_not_replay_is_caught(handler, message):
    surroundings = {"skills": {"pay": pay}, "answers": {"refund": lambda request: True}}
    assert testing.run(handler, **surroundings).journal.entries
    with pytest.raises(testing.ReplayError, match=message):
        testing.run(handler, **surroundings, crash_everywhere=True)


def test_entries_side_by_side_inside_steps_and_caught_failures_raise_no_false_alarm():
    async def handler(ctx):
        async def tool(n):
            await ctx.sleep(n)
            return await ctx.call("pay", {"amount": n})

        results = await asyncio.gather(*[ctx.step(f"tool {n}", lambda n=n: tool(n)) for n in (3, 1, 2)])
        try:
            await ctx.step("divide", lambda: 1 / 0)
        except StepError as error:
            results.append(await ctx.step("report", lambda error=error: error.cause_type))
        return results

    assert testing.run(handler, skills={"pay": pay}, crash_everywhere=True).result == [3, 1, 2, "ZeroDivisionError"]


def test_the_result_has_the_chunks_and_the_exact_usage_once_despite_the_crashes():
    def look_up(ctx):
        ctx.emit("not the caller's")
        ctx.usage(usd=0.2, searches=1)

    async def chat(ctx):
        def model():
            ctx.emit({"token": "Hel"})
            ctx.usage({"usd": 0.1}, input_tokens=Decimal("900.0"))

        await ctx.step("model", model)
        await ctx.call("look_up")
        ctx.emit(None)

    run = testing.run(chat, skills={"look_up": look_up}, crash_everywhere=True)
    assert run.chunks == [{"token": "Hel"}, None]
    assert repr(run.usage) == "{'input_tokens': 900, 'searches': 1, 'usd': 0.3}"


@pytest.mark.parametrize("error", [RetryAfter(3), BudgetExceededError("the budget is spent")], ids=repr)
def test_what_is_never_recorded_passes_through_steps_as_it_is(error):
    def fail():
        raise error

    async def handler(ctx):
        with pytest.raises(type(error)) as caught:
            await ctx.step("outer", lambda: ctx.step("inner", fail))
        return caught.value is error

    run = testing.run(handler)
    assert (run.result, run.journal.entries) == (True, [])


@pytest.mark.parametrize("limit", ["concurrency", "rate"])
def test_a_payload_needs_the_field_by_which_its_skill_is_limited(limit):
    @skill(**{limit: {"limit": 1, "by": "conversation"}})
    def reply(conversation: str | None = None):
        return conversation

    assert testing.run(reply, {"conversation": "c1"}).result == "c1"
    for payload in [{}, {"conversation": None}]:
        with pytest.raises(InvalidPayloadError, match=f"no `conversation`, by which `reply` limits its {limit}"):
            testing.run(reply, payload)
