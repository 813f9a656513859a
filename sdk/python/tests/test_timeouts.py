"""A timeout of asyncio or anyio would be lost with its handler, so it keeps the handler loaded."""

import asyncio
import contextlib
import sys

import anyio
import pytest

from harness import wait_for

LIMIT_S = 0.4
needs_timeout = pytest.mark.skipif(sys.version_info < (3, 11), reason="asyncio.timeout came with Python 3.11")


async def timeout(ctx):
    async with asyncio.timeout(LIMIT_S):
        await ctx.receive()


async def timeout_at(ctx):
    async with asyncio.timeout_at(asyncio.get_running_loop().time() + LIMIT_S):
        await ctx.sleep(3600)


async def around_tasks(ctx):
    async with asyncio.timeout(LIMIT_S):
        await asyncio.gather(ctx.ask("review", "lead"), ctx.step("inner", ctx.receive))


async def in_an_exit_stack(ctx):
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(asyncio.timeout(LIMIT_S))
        await ctx.receive()


async def in_a_generator(ctx):
    async def messages():
        yield await timeout(ctx)

    async for _ in messages():
        pass


async def behind_a_queue(ctx):
    await next(iter(asyncio.as_completed([timeout(ctx)])))


async def on_another_loop(ctx):
    await asyncio.to_thread(asyncio.run, timeout(ctx))


async def in_wait_for(ctx):
    await asyncio.wait_for(ctx.receive(), LIMIT_S)


async def fail_after(ctx):
    with anyio.fail_after(LIMIT_S):
        await ctx.receive()


async def move_on_after(ctx):
    with anyio.move_on_after(LIMIT_S):
        await ctx.receive()


WITH_TIMEOUT = [timeout, timeout_at, around_tasks, in_an_exit_stack, in_a_generator, behind_a_queue, on_another_loop]


@pytest.mark.parametrize(
    "wait",
    [in_wait_for, fail_after, move_on_after, *(pytest.param(wait, marks=needs_timeout) for wait in WITH_TIMEOUT)],
)
def test_a_timeout_fires_in_the_attempt_that_set_it(agent, client, wait):
    async def handler(ctx):
        with contextlib.suppress(TimeoutError, asyncio.TimeoutError):
            await wait(ctx)
        return ctx.attempt

    agent(handler, suspend_after_ms=0)
    key = client.start_call("handler").idempotency_key
    call = client.get_call(key, wait_ms=10_000)
    assert (call.state, call.result) == ("succeeded", 1)


@needs_timeout
def test_a_timeout_that_is_over_or_has_no_limit_does_not_keep_a_handler_loaded(agent, client):
    async def handler(ctx):
        async with asyncio.timeout(3600) as over:
            await ctx.sleep(0.001)
        async with asyncio.timeout(None):
            with anyio.move_on_after(None):
                return [over.expired(), await ctx.receive()]

    agent(handler, suspend_after_ms=0)
    key = client.start_call("handler").idempotency_key
    wait_for(lambda: client.get_call(key).suspended)
    client.send_to_call(key, "hello")
    assert client.get_call(key, wait_ms=25_000).result == [False, "hello"]
