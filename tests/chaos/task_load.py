"""The clients' part in tasks: they fill a board, race the agents for its tasks until those end, and close it.

An agent holds the task `long` for a while, so that faults strike holders. All rush at the task `short` at once.
"""

import asyncio
import contextlib
import time

from chaos.graph_work import HOLDER, PATIENCE_S, URGENT
from chaos.task_holder import best_reply, try_task

from agent_reach import TaskError

HOLD_MS = 3000
POLL_S = 0.5
# Its role keeps `long` from whoever claims with no id.
TASKS = [{"id": "long", "title": "Hold it", "role": "holder"}, {"id": "short", "title": "Race for it"}]


class Boards:
    """`lead` and each of `rivals` have a client at each gateway. What is to be read at the end goes in `audits`."""

    def __init__(self, log, lead, rivals, marks, audits):
        self._log = log
        self._lead = lead
        self._rivals = rivals
        self._marks = marks
        self._audits = audits
        self._healed_at = None

    def note_healing(self):
        self._healed_at = time.monotonic()

    async def run(self, name, rng):
        async def add(client):
            added = await client.add_tasks(TASKS, name, idempotency_key=name)
            self._log("accepted", name=name, id=added.run_id)
            return added.run_id

        self._log("board", name=name, tasks=[task["id"] for task in TASKS])
        one, other = rng.sample(self._lead, 2)
        run_id, *_ = await asyncio.gather(*map(add, [one, other][: rng.randint(1, 2)]))
        await asyncio.gather(self._hold(f"{name}/long", rng), self._race(f"{name}/short", rng))
        await other.close_board(name)
        with contextlib.suppress(TaskError):
            await one.wait_for_completion(run_id)
        self._audits.append((name, self._audit, other, run_id))
        self._log("done", name=name)

    async def _hold(self, name, rng):
        """Once an agent has the task, others try to take it and to finish it."""
        holding = asyncio.create_task(self._by_agent(name, rng, HOLD_MS))
        while not (holding.done() or self._marks.has(*name.split("/"))):
            await asyncio.sleep(POLL_S)
        rival = rng.choice(list(self._rivals))
        await asyncio.gather(holding, self._by_rival(name, rng, rival), self._finish_without_claim(name, rng))
        await self._see_through(name, rng)

    async def _race(self, name, rng):
        outcomes = {rival: rng.choice(["done", "failed", "released"]) for rival in self._rivals}
        tries = [self._by_rival(name, rng, rival, outcomes[rival], rng.random() < 0.5) for rival in self._rivals]
        await asyncio.gather(self._by_agent(name, rng, 100), *tries)
        await self._see_through(name, rng)

    async def _see_through(self, name, rng):
        """Has the task tried whenever it is ready. If it stays held long after the last fault, it is released."""
        board, id = name.split("/")
        client = rng.choice(self._lead)
        tried_at = time.monotonic()
        while (task := await read_task(client, board, id)).state in {"READY", "RUNNING"}:
            if task.state == "READY":
                if "has left" in task.reason:
                    self._log("freed", name=name)
                await asyncio.gather(*(self._by_rival(name, rng, rival) for rival in self._rivals))
                tried_at = time.monotonic()
            elif self._healed_at and time.monotonic() > max(self._healed_at, tried_at) + PATIENCE_S:
                self._log("stuck", name=name, holder=task.holder)
                await client.release_task(id, board)
            else:
                await asyncio.sleep(POLL_S)

    async def _by_agent(self, name, rng, ms):
        await rng.choice(self._lead).call(HOLDER, {"name": name, "ms": ms}, **URGENT)

    async def _by_rival(self, name, rng, rival, outcome="done", by_id=True):
        clients = rng.sample(self._rivals[rival], rng.randint(1, 2))
        await try_task(self._log, clients, rival, name, ms=100, outcome=outcome, by_id=by_id)

    async def _finish_without_claim(self, name, rng):
        board, id = name.split("/")
        _, refusal = await best_reply(rng.choice(self._lead).finish_task(id, board=board))
        self._log("stray finish", name=name, refusal=refusal)

    async def _audit(self, name, via, client, run_id):
        for task in await client.list_tasks(run_id):
            self._log("task", name=f"{name}/{task.id}", state=task.state, result=task.result)


async def read_task(client, board, id):
    [task] = [task for task in await client.list_tasks(board) if task.id == id]
    return task
