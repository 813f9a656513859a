"""Random programs of steps, waits and races see the same things in the same order on replay, on either event loop."""

import asyncio
import itertools
import random
import sys

import pytest
import uvloop

from agent_reach import StepError
from agent_reach.testing._memory_call import MemoryCall, Surroundings
from agent_reach.testing._skills import LocalSkill

LEAVES = ["step", "step", "failing_step", "sleep", "receive", "call"]
BRANCHES = ["in_turn", "gather", "race", "as_completed", "wait_for"]
if sys.version_info >= (3, 11):
    BRANCHES.append("group")


def random_program(rng, names, depth):
    """A tree of `(kind, name, children)`."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES), next(names), []
    return rng.choice(BRANCHES), next(names), [random_program(rng, names, depth - 1) for _ in range(rng.randint(2, 3))]


class Interpreter:
    """Does a program. How long its work takes, and what that returns, is different in each attempt."""

    def __init__(self, ctx, rng):
        self.ctx = ctx
        self.rng = rng
        self.seen = []

    async def work(self):
        await asyncio.sleep(self.rng.choice([0, 0.001, 0.003]))
        return self.rng.random()

    async def failing_work(self):
        raise ValueError(await self.work())

    async def do(self, node):
        kind, name, children = node
        value = await getattr(self, kind)(name, children)
        self.seen.append((name, value))
        return value

    async def step(self, name, _):
        return await self.ctx.step(name, self.work)

    async def failing_step(self, name, _):
        try:
            await self.ctx.step(name, self.failing_work)
        except StepError as error:
            return error.cause_message

    async def sleep(self, name, _):
        await self.ctx.sleep(self.rng.randint(1, 100))

    async def receive(self, name, _):
        return await self.ctx.receive(timeout_ms=self.rng.randint(1, 100_000))

    async def call(self, name, _):
        # The payloads are equal, so only the count tells these calls apart.
        return await self.ctx.call("work")

    async def in_turn(self, _, children):
        return [await self.do(child) for child in children]

    async def gather(self, _, children):
        return await asyncio.gather(*map(self.do, children))

    async def wait_for(self, name, children):
        return await asyncio.wait_for(self.in_turn(name, children), 300)

    async def group(self, _, children):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.do(child)) for child in children]
        return [task.result() for task in tasks]

    async def as_completed(self, _, children):
        tasks = [asyncio.create_task(self.do(child)) for child in children]
        try:
            return [await task for task in asyncio.as_completed(tasks)]
        finally:
            for task in tasks:
                task.cancel()

    async def race(self, _, children):
        tasks = [asyncio.create_task(self.do(child)) for child in children]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        return [(index, task.result()) for index, task in enumerate(tasks) if task in done]


async def run_and_replay(seed):
    rng = random.Random(seed)
    program = random_program(rng, map(str, itertools.count()), depth=3)
    attempts = []

    async def handler(ctx):
        attempts.append(Interpreter(ctx, rng))
        await attempts[-1].do(program)
        # A failure is replayed only if an entry began after it.
        await ctx.step("last", lambda: None)

    async def work():
        return await attempts[-1].work()

    surroundings = Surroundings.from_arguments({"work": work}, {})
    with MemoryCall(LocalSkill(handler), None, surroundings, messages=range(1, 4)) as call:
        await call.run_to_end()
        await call.run_to_end()
    return [attempt.seen for attempt in attempts]


@pytest.mark.parametrize("run_loop", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_replay_sees_what_the_first_attempt_saw(run_loop):
    for seed in range(50):
        first, replayed = run_loop(run_and_replay(seed))
        assert first, f"seed {seed}"
        assert replayed == first, f"seed {seed}"
