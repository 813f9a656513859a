"""Runs a handler in a test, with no hub. Its context and its replay are the real ones, over a journal in memory."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ..models import Journal, Sums
from ._crashes import ReplayError, check_crash_after
from ._memory_call import MemoryCall, Surroundings
from ._skills import LocalSkill

__all__ = ["HandlerRun", "ReplayError", "run", "run_async"]


class HandlerRun(NamedTuple):
    """What a handler returned, as its caller would get it, and what it did on the way."""

    result: Any
    journal: Journal
    chunks: list[Any]
    """The data of each chunk that stands at the end of its stream, without those of nested calls."""
    usage: Sums
    """The sums of what it and its nested calls have used."""


def run(
    handler: Callable[..., Any],
    payload: Any = None,
    *,
    skills: Mapping[str, Callable[..., Any]] | None = None,
    answers: Mapping[str, Callable[..., Any]] | None = None,
    messages: Iterable[Any] = (),
    crash_everywhere: bool = False,
) -> HandlerRun:
    """Runs `handler` to its end, skipping its sleeps. If it fails, its exception is raised, and there is no retry.

    `skills` has a function for each intent that it calls. `answers` has a hook for each type of request that it makes,
    as for `on_request`. `messages` are there from the start, for it to receive.

    With `crash_everywhere`, it is run again for each of its entries, with a crash just after that one is stored. That
    raises `ReplayError` if a stored entry runs again, is never replayed, or diverges.

    It blocks, and gives the handler an event loop of its own. So it works in plain and async tests alike.
    """
    work = run_async(
        handler, payload, skills=skills, answers=answers, messages=messages, crash_everywhere=crash_everywhere
    )
    if not _has_running_loop():
        return asyncio.run(work)
    with concurrent.futures.ThreadPoolExecutor(max_workers=1) as thread:
        return thread.submit(asyncio.run, work).result()


async def run_async(
    handler: Callable[..., Any],
    payload: Any = None,
    *,
    skills: Mapping[str, Callable[..., Any]] | None = None,
    answers: Mapping[str, Callable[..., Any]] | None = None,
    messages: Iterable[Any] = (),
    crash_everywhere: bool = False,
) -> HandlerRun:
    """Like `run`, on the running event loop. It is for a handler that uses something which is bound to that loop."""
    skill = LocalSkill(handler)
    surroundings = Surroundings.from_arguments(skills or {}, answers or {})
    message_list = list(messages)

    def new_call() -> MemoryCall:
        return MemoryCall(skill, payload, surroundings, message_list)

    with new_call() as call:
        result = await call.run_to_end()
    if crash_everywhere:
        for ended_entries in range(1, call.journal.ended_entries + 1):
            with new_call() as crashing_call:
                await check_crash_after(crashing_call, ended_entries)
    return HandlerRun(result, call.journal.as_model(), call.output.chunks(), call.output.usage())


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
