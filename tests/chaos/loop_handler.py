"""The durable handler. It makes the entries that its payload lists, and logs each one and what it is given for it.

It has output before each entry, and in each step.
"""

import asyncio
import uuid
from functools import partial

from chaos.output import Output
from chaos.work import APPROVER, LOOP, OPTIONS, QUESTION

from agent_reach import ReachError

# A step has output when it begins, and after each of this many parts of its work.
PARTS = 2


class LoopHandler:
    def __init__(self, log):
        self._log = log

    async def handle(self, payload, context):
        attempt = {"name": payload["name"], "attempt": context.attempt}
        self._log("loop began", **attempt)
        output = Output(self._log, context, payload["name"])
        values = []
        for index, op in enumerate(payload["ops"]):
            if (index, context.attempt) == (payload["fail_at"], 1):
                raise RuntimeError("as the payload says")
            entry = attempt | {"index": index}
            output.before_entry(index)
            self._log("entered", **entry, op=op["op"], ms=op.get("ms"))
            values.append(await self._enter(context, output, entry, op))
            self._log("given", **entry, op=op["op"], value=values[-1])
        return values

    async def _enter(self, context, output, entry, op):
        match op["op"]:
            case "step":
                return await context.step(str(entry["index"]), partial(self._work, output, entry, op["ms"]))
            case "sleep":
                return await context.sleep(op["ms"] / 1000)
            case "receive":
                return await context.receive()
            case "ask":
                return (await context.ask(QUESTION, APPROVER, op["payload"])).status
            case "child":
                return await context.call(LOOP, op["payload"], **OPTIONS)
        return await self._call(context, op["skill"], op["payload"])

    async def _work(self, output, entry, ms):
        """A step's code, which never gives the same twice."""
        nonce = uuid.uuid4().hex
        self._log("step began", **entry, nonce=nonce)
        output.of_step(entry["index"], nonce)
        for _ in range(PARTS):
            await asyncio.sleep(ms / PARTS / 1000)
            output.of_step(entry["index"], nonce)
        self._log("step ended", **entry, nonce=nonce)
        return nonce

    async def _call(self, context, skill, payload):
        try:
            outcome = await context.call(skill, payload, **OPTIONS)
        except ReachError as error:
            # The loop goes on after this one error, which every later attempt has to be given too.
            if error.code != "OUTCOME_UNKNOWN":
                raise
            outcome = error.code
        self._log("outcome", name=payload["name"], via="parent", outcome=outcome)
        return outcome
