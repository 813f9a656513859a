"""The clients' part in schedules: they save graphs, keep giving them new versions, and at last read their runs."""

import asyncio
import time
from types import SimpleNamespace

from chaos.graph_rules import lost_times
from chaos.graph_work import PATIENCE_S, SCHEDULES, scheduled_graph
from chaos.run_reading import list_runs

POLL_S = 0.2


class Schedules:
    """`clients` are one member's, at different gateways. Times are seconds since 1970."""

    def __init__(self, log, clients):
        self._log = log
        self._clients = clients
        self._first_times = {}

    async def save(self):
        for name in SCHEDULES:
            saved = await self._clients[0].save_graph(scheduled_graph(name, "The first version."))
            self._first_times[name] = saved.next_times[0].timestamp()

    async def save_again(self, name, rng):
        """A new version races with the schedulers for the graph's row, and must cost it no time."""
        await asyncio.sleep(rng.random())
        graph = scheduled_graph(rng.choice(list(SCHEDULES)), f"The version {name}.")
        await rng.choice(self._clients).save_graph(graph)

    async def audit(self, until):
        """Logs each schedule once every time up to `until` is dealt with, or the hub's time for that is up."""
        deadline = time.monotonic() + PATIENCE_S
        for name in SCHEDULES:
            while True:
                schedule = await self._read(name, until)
                is_running = any(run["state"] == "RUNNING" and run["time"] <= until for run in schedule["runs"])
                if not (is_running or lost_times(SimpleNamespace(**schedule))) or time.monotonic() > deadline:
                    break
                await asyncio.sleep(POLL_S)
            self._log("schedule", name=name, **schedule)

    async def _read(self, name, until):
        client = self._clients[1]
        runs = await list_runs(client, graph_name=name)
        skips = (await client.get_graph(name)).skips
        return {
            "first": self._first_times[name],
            "until": until,
            "runs": [{"time": run.scheduled_for.timestamp(), "state": run.state} for run in runs],
            "skips": [[skip.first_time.timestamp(), skip.last_time.timestamp()] for skip in skips],
        }
