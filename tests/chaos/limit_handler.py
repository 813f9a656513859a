"""The handler of the skills that have a `concurrency` or a rate. It logs when it begins, and when it stops working.

A payload has a `name`, a `key` and `ms` of work. Before that it may sleep for `sleep_ms`, and so be suspended. `first`
says how its first attempt ends. One that `stays` waits until it is cancelled.
"""

import asyncio

from agent_reach import PermanentError, RetryAfter

# How long a cancelled handler works on. Its turn has to stay taken meanwhile.
WIND_DOWN_S = 0.2
RETRY_AFTER_S = 0.2


class LimitHandler:
    def __init__(self, log):
        self._log = log

    async def handle(self, payload, context):
        attempt = {"name": payload["name"], "attempt": context.attempt}
        self._log("limited began", **attempt)
        if payload.get("stays"):
            await context.receive()
        if "sleep_ms" in payload:
            await context.sleep(payload["sleep_ms"] / 1000)
        try:
            await asyncio.sleep(payload["ms"] / 1000)
        except asyncio.CancelledError:
            # A handler that is being unloaded is no longer at work, as far as the hub is concerned.
            if context.cancelled:
                await asyncio.sleep(WIND_DOWN_S)
                self._log("limited ended", **attempt)
            raise
        self._log("limited ended", **attempt)
        match payload.get("first") if context.attempt == 1 else None:
            case "fail":
                raise RuntimeError("as the payload says")
            case "give up":
                raise PermanentError("as the payload says")
            case "retry after":
                raise RetryAfter(RETRY_AFTER_S)
        return attempt
