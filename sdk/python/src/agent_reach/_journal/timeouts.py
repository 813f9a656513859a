"""Finds out whether a task is inside a `with` block that times it out, such as `asyncio.timeout`.

A task does not know its timeouts. But a coroutine holds the context manager of each block that it has open, and the
garbage collector can list what it holds.
"""

import asyncio
import contextlib
import gc
import types
from collections.abc import Iterable
from typing import Any

# By a class's module and name: the attribute that holds its timer, from the block's start until its end.
_TIMER_ATTRIBUTES = {
    ("asyncio.timeouts", "Timeout"): "_timeout_handler",
    ("anyio._backends._asyncio", "CancelScope"): "_timeout_handle",
}
# These lead from a coroutine to what it awaits, and to the bound `__exit__` of each open block.
_CODE_TYPES = (types.CoroutineType, types.GeneratorType, types.AsyncGeneratorType, types.FrameType, types.MethodType)
# The type of what `async for` awaits has no public name.
_NEXT_ITEM_TYPE_NAME = "async_generator_asend"


def is_under_timeout(task: "asyncio.Task[Any]") -> bool:
    seen = set()
    holders: list[Any] = [task.get_coro()]
    while holders:
        holder = holders.pop()
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        if _has_timer(holder):
            return True
        holders.extend(_parts_of(holder))
    return False


def _has_timer(value: Any) -> bool:
    kind = type(value)
    attribute = _TIMER_ATTRIBUTES.get((kind.__module__, kind.__name__))
    return attribute is not None and getattr(value, attribute, None) is not None


def _parts_of(holder: Any) -> Iterable[Any]:
    """It never looks into the handler's data, which may be large. Nor does it use `isinstance`, which wakes proxies."""
    kind = type(holder)
    if kind in _CODE_TYPES or kind.__name__ == _NEXT_ITEM_TYPE_NAME:
        return gc.get_referents(holder)
    if issubclass(kind, contextlib.ExitStack | contextlib.AsyncExitStack):
        return [callback for _, callback in getattr(holder, "_exit_callbacks", ())]
    if kind.__module__ == "contextlib":
        # What `contextmanager` makes, as for anyio's `fail_after`, has its blocks in a generator.
        return [getattr(holder, "gen", None)]
    return ()
