"""The work that each system is given, and the figures that come of it."""

import asyncio
import os
import statistics
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

Document = dict[str, Any]

LOOP_STEPS = 20


class Figure(NamedTuple):
    label: str
    unit: str
    more_is_better: bool = False


CALL_RATE = Figure("calls, 64 at a time", "a second", more_is_better=True)
STEP_RATE = Figure("graph steps, 32 runs at a time", "a second", more_is_better=True)
LOOP_RATE = Figure("loop steps, 32 loops at a time", "a second", more_is_better=True)
CALL_TIME = Figure("one call", "ms")
GRAPH_TIME = Figure("one graph of six steps", "ms")
LOOP_TIME = Figure(f"one loop of {LOOP_STEPS} steps", "ms")
FAN_TIME = Figure("a fan-out of 1,000", "ms")
CPU = Figure("the server's CPU for a step", "µs")
MEMORY = Figure("the server's memory afterwards", "MiB")
FIGURES = [CALL_RATE, STEP_RATE, LOOP_RATE, CALL_TIME, GRAPH_TIME, LOOP_TIME, FAN_TIME, CPU, MEMORY]


class Contender(Protocol):
    """A server with a worker whose one step gives its input back."""

    server_id: int

    async def call(self, key: str, document: Document) -> Any:
        """One durable step, under a key."""

    async def graph(self, key: str, document: Document, width: int, joins: int) -> Any:
        """A step; `width` steps side by side, each with its text and a number; `joins` steps in a row with them all."""

    async def loop(self, key: str, document: Document) -> Any:
        """One handler that runs `advance` `LOOP_STEPS` times, each as a durable step of its own."""


async def advance(document: Document) -> Document:
    """The code of a loop's step."""
    return document | {"n": document["n"] + 1}


async def measure(contender: Contender, scale: float) -> dict[Figure, float]:
    async def call() -> None:
        key = os.urandom(16).hex()
        document = {"n": 0, "text": key.ljust(180)}
        _expect(await contender.call(key, document), document)

    async def graph(width: int = 3, joins: int = 2) -> None:
        key = os.urandom(16).hex()
        output = await contender.graph(key, {"n": 0, "text": key.ljust(180)}, width, joins)
        _expect(output, {"n": list(range(width)), "text": key.ljust(180)})

    async def loop() -> None:
        key = os.urandom(16).hex()
        document = {"n": 0, "text": key.ljust(180)}
        _expect(await contender.loop(key, document), document | {"n": LOOP_STEPS})

    def scaled(count: int) -> int:
        return max(1, round(count * scale))

    await _rate(call, scaled(256), 64)
    await _rate(graph, scaled(32), 32)
    await _rate(loop, scaled(32), 32)
    figures = {CALL_TIME: await _median_ms(call, scaled(500)), CALL_RATE: await _rate(call, scaled(3200), 64)}
    figures[GRAPH_TIME] = await _median_ms(graph, scaled(60))
    runs, cpu_before = scaled(480), _cpu_seconds(contender.server_id)
    figures[STEP_RATE] = 6 * await _rate(graph, runs, 32)
    figures[CPU] = (_cpu_seconds(contender.server_id) - cpu_before) / (6 * runs) * 1e6
    figures[LOOP_TIME] = await _median_ms(loop, scaled(30))
    figures[LOOP_RATE] = LOOP_STEPS * await _rate(loop, scaled(256), 32)
    figures[FAN_TIME] = await _median_ms(lambda: graph(scaled(1000), 1), 1)
    resident_pages = int(Path(f"/proc/{contender.server_id}/statm").read_text().split()[1])
    return figures | {MEMORY: resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20}


def _expect(answer: Any, right: Document) -> None:
    if answer != right:
        raise AssertionError(f"the answer is {answer!r:.300}, and should be {right!r:.300}")


async def _median_ms(operation: Callable[[], Awaitable[None]], count: int) -> float:
    return 1000 * statistics.median([1 / await _rate(operation, 1, 1) for _ in range(count)])


async def _rate(operation: Callable[[], Awaitable[None]], count: int, lanes: int) -> float:
    left = count

    async def lane() -> None:
        nonlocal left
        while left > 0:
            left -= 1
            await operation()

    began = time.perf_counter()
    await (lane() if lanes == 1 else asyncio.gather(*(lane() for _ in range(lanes))))
    return count / (time.perf_counter() - began)


def _cpu_seconds(process_id: int) -> float:
    user, system = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
