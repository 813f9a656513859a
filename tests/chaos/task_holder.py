"""One try at a task, by an agent or a client: claim it, work, and finish it. Each step is logged before and after.

A try has a `token`, which is also the result that it gives. A task is named `k3/long`, for its board and its id.
"""

import asyncio
import uuid
from functools import partial

from agent_reach import ReachError

# A board that has ended is no longer found by its name.
REFUSALS = {"ALREADY_RESOLVED", "PERMISSION_DENIED", "NOT_FOUND"}


async def try_task(log, clients, holder, name, *, ms, outcome="done", by_id=True, has_process=False, on_win=None):
    """Sends each request by all of `clients` at once, under one key."""
    board, id = name.split("/")
    token = uuid.uuid4().hex
    about = {"name": name, "token": token}
    log("claiming", **about, holder=holder, has_process=has_process)
    claims = (client.claim_task(id if by_id else None, board=board, idempotency_key=token) for client in clients)
    task, refusal = await best_reply(*claims)
    log("claimed", **about, won=task is not None, refusal=refusal)
    if task is None:
        return
    if on_win:
        on_win()
    await asyncio.sleep(ms / 1000)
    log("finishing", **about, outcome=outcome)
    finishes = (client.finish_task(id, outcome, token, board, idempotency_key=token) for client in clients)
    _, refusal = await best_reply(*finishes)
    log("task finished", **about, refusal=refusal)


async def best_reply(*sendings):
    """A task or `None`, and a refusal or `None`. The hub keeps no refusal, so one sending may win after another's."""

    async def reply_to(sending):
        try:
            return await sending, None
        except ReachError as error:
            if error.code not in REFUSALS:
                raise
            return None, error.code

    return max(await asyncio.gather(*map(reply_to, sendings)), key=lambda reply: reply[0] is not None)


class HolderHandler:
    """Has an agent try a task, so that the claim is bound to its process."""

    def __init__(self, log, marks, node):
        self._log = log
        self._marks = marks
        self._node = node
        self._tries = {}

    async def handle(self, payload, context):
        name = payload["name"]
        # Two tries of one process would be the same holder to the hub.
        if name not in self._tries or self._tries[name].done():
            ms = payload["ms"] if context.attempt == 1 else 0
            mark = partial(self._marks.set, *name.split("/"))
            trying = try_task(self._log, [self._node], self._node.agent_id, name, ms=ms, has_process=True, on_win=mark)
            self._tries[name] = asyncio.create_task(trying)
        # An agent that was lost, and comes back, goes on to a late finish.
        await asyncio.shield(self._tries[name])
        return {}
