"""Names the steps of a framework, and makes a step of work that is no single function, such as a stream."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator
from typing import Any

from ..context import Context
from ._model_output import ModelOutput

_MAX_NAME_BYTES = 256
_DIGEST_CHARS = 32


def step_name(*parts: str | None) -> str:
    """Joins the parts. A name that is too long, as a provider's id of a tool call can be, ends in a hash of it all."""
    name = " ".join(part for part in parts if part)
    encoded = name.encode()
    if len(encoded) <= _MAX_NAME_BYTES:
        return name
    digest = hashlib.sha256(encoded).hexdigest()[:_DIGEST_CHARS]
    start = encoded[: _MAX_NAME_BYTES - _DIGEST_CHARS].decode(errors="ignore")
    return start + digest


class OpenStep:
    """A replayed step has the journal's `result`, and no `output`. Otherwise the block works, and sets `result`."""

    def __init__(self, output: ModelOutput | None, result: Any = None) -> None:
        self.output = output
        self.result = result


@contextlib.asynccontextmanager
async def open_step(ctx: Context, name: str) -> AsyncIterator[OpenStep]:
    """A step whose work is the `async with` block, which may yield to its own caller. Leaving the block commits it."""
    loop = asyncio.get_running_loop()
    started: asyncio.Future[ModelOutput] = loop.create_future()
    outcome: asyncio.Future[Any] = loop.create_future()

    async def wait_for_block() -> Any:
        started.set_result(ModelOutput(ctx))
        return await outcome

    entry = asyncio.ensure_future(ctx.step(name, wait_for_block))
    try:
        await asyncio.wait([started, entry], return_when=asyncio.FIRST_COMPLETED)
        if entry.done():
            yield OpenStep(output=None, result=entry.result())
            return
        step = OpenStep(started.result())
        try:
            yield step
        except Exception as error:
            if not outcome.done():
                outcome.set_exception(error)
        else:
            if not outcome.done():
                outcome.set_result(step.result)
        await entry
    finally:
        # A block that was cancelled, or whose reader stopped early, has no result to record.
        entry.cancel()
