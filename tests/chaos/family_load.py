"""The clients' part in child runs: they start their parents, cancel and retry those, and at last read every run."""

import asyncio
import contextlib
import time

from chaos.graph_rules import FAILURES
from chaos.graph_work import CHILD, FAMILY, MIDDLE, PARENT, PART, PATIENCE_S, PLOTS, URGENT, family_graph
from chaos.loop_load import OPEN_STATES
from chaos.run_reading import events_of_run, list_runs

from agent_reach import ReachError, TaskError

POLL_S = 0.1
WAIT_MS = 1000
AUDITS_AT_ONCE = 8


class Families:
    """`clients` are one member's, at different gateways."""

    def __init__(self, log, clients, marks):
        self._log = log
        self._clients = clients
        self._marks = marks

    async def save(self):
        for graph in [family_graph(CHILD, PART), family_graph(MIDDLE, CHILD)]:
            await self._clients[0].save_graph(graph)

    async def run(self, name, rng):
        plot = PLOTS[(int(name[1:]) - 1) % len(PLOTS)]
        graph = rng.choice([CHILD, CHILD, MIDDLE])
        # A client retries a run. A handler that has no run above it fails, and so is retried by the hub.
        retries = plot.is_retried and not plot.is_run
        payload = {"name": name, "ending": plot.ending, "graph": graph, "retries": retries}
        intent = PARENT if plot.caller.endswith("handler") else graph
        # The shorter time races with the making of the child run.
        lifetime_ms = rng.choice([rng.randint(1, 200), rng.randint(1000, 2000)])
        limit = {"max_duration_ms": lifetime_ms} if plot.ending == "TIMED_OUT" else {}
        graphs = [MIDDLE, CHILD] if graph == MIDDLE else [CHILD]
        ending = "SUCCEEDED" if retries else plot.ending
        self._log("family", name=name, caller=plot.caller, ending=ending, graphs=graphs)
        act_out = self._as_run if plot.is_run else self._as_call
        await act_out(name, rng, plot, intent, payload, limit)
        self._log("done", name=name)

    async def audit(self):
        """Logs the runs of all families, once they have ended and their failures are told, or the time is up."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            runs = [run for run in await list_runs(self._clients[0]) if FAMILY in run.labels]
            calls = await self._open_calls()
            if not (calls or any(run.state == "RUNNING" for run in runs)) or time.monotonic() > deadline:
                break
            await asyncio.sleep(5 * POLL_S)
        self._log("families read", open_calls=calls)
        deadline = time.monotonic() + PATIENCE_S

        async def worker():
            while runs:
                await self._audit_run(runs.pop(), deadline)

        await asyncio.gather(*(worker() for _ in range(AUDITS_AT_ONCE)))

    async def _as_call(self, name, rng, plot, intent, payload, limit):
        one, other = rng.sample(self._clients, 2)
        options = URGENT | limit | {"idempotency_key": name, "labels": {FAMILY: name}}
        starters = [one, other][: rng.randint(1, 2)]
        await asyncio.gather(*(start_call(each, intent, payload, options) for each in starters))
        if plot.ending == "CANCELLED":
            await self._wait_to_cancel(name, rng)
            await other.cancel_call(name)
        while (call := await one.get_call(name, wait_ms=WAIT_MS)).state in OPEN_STATES:
            pass
        self._log("family ended", name=name, state=call.state.upper(), error=call.error and call.error.message)

    async def _as_run(self, name, rng, plot, intent, payload, limit):
        one, other = rng.sample(self._clients, 2)
        # The time limit is on the run, or on its node.
        graph = rng.choice([family_graph(name, intent) | limit, family_graph(name, intent, **limit)])
        run = await one.create_task_graph(**graph, input=payload, labels={FAMILY: name}, idempotency_key=name)
        run_id = run.run_id
        if plot.ending == "CANCELLED":
            await self._wait_to_cancel(name, rng)
            await other.cancel_run(run_id)
        self._log("family ended", name=name, **await ending_of(one, run_id))
        if plot.is_retried:
            # The retry races with the stopping of the child run.
            self._marks.set(name, "mended")
            await other.retry_run(run_id)
            self._log("family retried", name=name, **await ending_of(one, run_id))

    async def _wait_to_cancel(self, name, rng):
        """Waits for the child run to be at work, as the first of each plot always does, or races with its making."""
        if int(name[1:]) <= len(PLOTS) or rng.random() < 0.5:
            while not self._marks.has(name, "begun"):
                await asyncio.sleep(POLL_S)
        await asyncio.sleep(rng.choice([0, rng.random() / 10, rng.random()]))

    async def _open_calls(self):
        client = self._clients[1]
        listings = await asyncio.gather(*(client.list_calls(state=state, limit=1000) for state in OPEN_STATES))
        return [f"{call.labels[FAMILY]}: {call.skill}" for calls in listings for call in calls if FAMILY in call.labels]

    async def _audit_run(self, run, deadline):
        client = self._clients[0]
        # A resent retry may run a run once more, so only its events tell how often it has ended.
        events = [] if run.state == "RUNNING" else await events_of_run(client, run.run_id)
        ends = [event for event in events if event.get("run_state", "RUNNING") != "RUNNING"]
        for end in ends:
            if end["run_state"] in FAILURES:
                key = f"{run.run_id}:failure-{end.get('generation', 0)}.on_failure"
                await wait_for_call(client, key, deadline)
        about = {"run_id": run.run_id, "graph": run.graph_name, "parent_call": run.parent_call}
        endings = [end["run_state"] for end in ends]
        self._log("family run", name=run.labels[FAMILY], **about, state=run.state, endings=endings)


async def start_call(client, intent, payload, options):
    """A resend may find that the call has ended already, and gets its error."""
    try:
        await client.start_call(intent, payload, **options)
    except ReachError as error:
        if error.code not in {"TIMED_OUT", "HANDLER_FAILED"}:
            raise


async def ending_of(client, run_id):
    """`node` is the node that made the run end so. There is none if the run itself was cancelled or timed out."""
    try:
        run = await client.wait_for_completion(run_id)
    except TaskError as error:
        return {"state": error.run.state, "error": error.message, "node": error.details.get("node")}
    return {"state": run.state, "error": None, "node": None}


async def wait_for_call(client, key, deadline):
    """Waits for a call, which may not have been made yet, to end."""
    while time.monotonic() < deadline:
        with contextlib.suppress(ReachError):
            if (await client.get_call(key, wait_ms=WAIT_MS)).state not in OPEN_STATES:
                return
        await asyncio.sleep(5 * POLL_S)
