"""An agent that does what each payload says, and logs the start and the end of every handler.

A payload has a `name`, which stands for the call in every log. It may have `ms` of work, a number of attempts that
`fail` or `hang`, `permanent` for a failure with no retry, `children` to call, and a value that it is `given` to return.
If it `asks`, each attempt begins with a request, which nobody answers. If it `emits`, each attempt has output
before its work, after it, and after each child.
"""

import asyncio
import os
import sys
from pathlib import Path

from chaos.graph_handlers import GraphHandlers
from chaos.graph_work import ALARM, HOLDER, PARENT, PART, TICK, Marks
from chaos.journal import Journal
from chaos.limit_handler import LimitHandler
from chaos.loop_handler import LoopHandler
from chaos.output import Output
from chaos.task_holder import HolderHandler
from chaos.work import APPROVER, FOR_EVER_MS, GATED, LOOP, OPTIONS, RATE, RATED, SKILLS, SUSPEND_AFTER_MS, TURNS

from agent_reach import AgentNode, PermanentError, ReachError


async def handle(payload, context):
    attempt = {"name": payload["name"], "attempt": context.attempt}
    delivery = "at_least_once" if context.skill == GATED else context.skill
    log("start", **attempt, key=context.idempotency_key, skill=context.skill, delivery=delivery, payload=payload)
    how = "cancelled"
    output = Output(log, context, payload["name"])

    def produce():
        if payload.get("emits"):
            output.of_attempt()

    try:
        produce()
        if payload.get("asks"):
            await ask(attempt)
        await asyncio.sleep((FOR_EVER_MS if context.attempt <= payload.get("hang", 0) else payload.get("ms", 0)) / 1000)
        produce()
        for skill, child in payload.get("children", []):
            await call_child(context, skill, child)
            produce()
        if payload.get("permanent"):
            raise PermanentError("as the payload says")
        if context.attempt <= payload.get("fail", 0):
            raise RuntimeError("as the payload says")
        how = "returned"
        return attempt | {"pid": os.getpid(), "given": payload.get("given")}
    except (PermanentError, ReachError):
        how = "failed for good"
        raise
    except RuntimeError:
        how = "failed"
        raise
    finally:
        log("end", **attempt, how=how)


async def ask(attempt):
    try:
        await node.create_request("advice", APPROVER, attempt)
    except ReachError as error:
        # The hub may refuse an attempt that has ended. If it refuses another, the checker misses the request.
        log("not asked", **attempt, error=repr(error))


async def call_child(context, skill, child):
    try:
        log("outcome", name=child["name"], via="parent", outcome=await context.call(skill, child, **OPTIONS))
    except ReachError as error:
        # The error of a cancelled handler may be the SDK's own, and says nothing of the child.
        if not context.cancelled:
            log("outcome", name=child["name"], via="parent", outcome=error.code, message=error.message)
        raise


if __name__ == "__main__":
    folder, name, transport, address = sys.argv[1:]
    log = Journal(Path(folder), name)
    patient = {"connect_timeout_ms": None, "resend_for_ms": FOR_EVER_MS}
    node = AgentNode(name, address, max_task_concurrency=16, transport=transport, **patient)
    for skill in SKILLS:
        node.skill(skill, handle, delivery=skill)
    node.skill(GATED, handle, delivery="at_least_once", requires_approval=APPROVER)
    node.skill(LOOP, LoopHandler(log).handle, suspend_after_ms=SUSPEND_AFTER_MS)
    limited = LimitHandler(log).handle
    for skill, limit in TURNS.items():
        # Without its `concurrency`, a silent attempt of an idempotent skill would be doubled.
        options = {"delivery": "idempotent", "suspend_after_ms": SUSPEND_AFTER_MS}
        node.skill(skill, limited, concurrency={"limit": limit, "by": "key"}, **options)
    for skill in RATED:
        node.skill(skill, limited, rate=RATE)
    marks = Marks(Path(folder))
    graphs = GraphHandlers(log, marks)
    node.skill(TICK, graphs.tick)
    node.skill(PART, graphs.part)
    node.skill(PARENT, graphs.parent, suspend_after_ms=SUSPEND_AFTER_MS)
    node.skill(ALARM, graphs.alarm)
    node.skill(HOLDER, HolderHandler(log, marks, node).handle)
    node.run()
