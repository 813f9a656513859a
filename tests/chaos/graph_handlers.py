"""The handlers that serve scheduled runs and families.

A family's payload has its `name`, its `ending`, the `graph` to call, and whether a handler `retries` that call.
"""

import asyncio

from chaos.graph_work import URGENT

from agent_reach import PermanentError, ReachError

POLL_S = 0.1


class GraphHandlers:
    def __init__(self, log, marks):
        self._log = log
        self._marks = marks

    async def tick(self, payload, context):
        await asyncio.sleep(payload["ms"] / 1000)
        return {}

    async def part(self, payload, context):
        """Until its family is mended for a retry, it fails, or works until it is stopped."""
        name = payload["name"]
        self._marks.set(name, "begun")
        while payload["ending"] != "SUCCEEDED" and not self._marks.has(name, "mended"):
            if payload["ending"] == "FAILED":
                raise PermanentError("as the payload says")
            await asyncio.sleep(POLL_S)
        return {"name": name}

    async def parent(self, payload, context):
        try:
            return await context.call(payload["graph"], payload, **URGENT)
        except ReachError as error:
            if error.code != "HANDLER_FAILED" or not payload["retries"]:
                raise
        self._marks.set(payload["name"], "mended")
        raise RuntimeError("as the payload says")

    async def alarm(self, payload, context):
        """It logs as a plain handler does too, so each further attempt needs a cause."""
        key = context.idempotency_key
        attempt = {"name": f"{payload['name']}/{key}", "attempt": context.attempt}
        self._log("start", **attempt, key=key, skill=context.skill, delivery="at_least_once", payload=payload)
        self._log("alarm", name=payload["name"], key=key, run_id=payload["run_id"], state=payload["state"])
        self._log("end", **attempt, how="returned")
        return {}
