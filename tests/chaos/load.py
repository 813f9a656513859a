"""The clients. They make calls, runs, requests and messages until SIGTERM, wait for them, and read everything back.

Each piece of work has a name: `c7`, `r2`, `q5`, `m9`. A nested call or a node is `c7/0` or `r2/first`.
A run that is doomed to end without its approvals is `d3`, and a gated call whose caller hangs up is `h4`.
A call of the durable handler is `j6`. A queue of calls for a turn is `t8`, and a burst of calls under the rate is `b1`.
A parent with its child runs is `f5`, a board of tasks is `k2`, and a new version of a scheduled graph is `v1`.
"""

import asyncio
import contextlib
import itertools
import random
import signal
import sys
import time
from collections import defaultdict
from pathlib import Path

from chaos.family_load import Families
from chaos.graph_work import Marks
from chaos.journal import Journal
from chaos.limit_load import Limits
from chaos.loop_load import Loops
from chaos.plan import AGENTS
from chaos.readers import Readers
from chaos.schedule_load import Schedules
from chaos.task_load import Boards
from chaos.work import ANSWERS, APPROVER, FOR_EVER_MS, GATED, LABEL, OPTIONS, doomed_graph, draw_call, draw_graph, gated

from agent_reach import AlreadyResolvedError, Orchestrator, ReachError, TaskError

# How many of each begin in a second, and how many may be open before the next has to wait.
RATES = {
    "c": (10, 100),
    "r": (0.7, 20),
    "q": (2, 15),
    "m": (5, 15),
    "d": (0.7, 15),
    "h": (0.5, 10),
    "j": (2, 30),
    "t": (0.7, 8),
    "b": (0.4, 4),
    "f": (0.6, 6),
    "k": (0.4, 4),
    "v": (0.2, 1),
}
SETTLE_S = 90
# How long the hub has, once all work has ended, to withdraw the requests that nothing waits for.
WITHDRAWAL_S = 30
READERS = ["lead", "judge", APPROVER]
# A name with a card is an ordinary teammate, and no operator.
TEAMMATE = next(iter(AGENTS))


class Load:
    def __init__(self, log, marks, seed, doors):
        self.log, self.seed, self.open = log, seed, set()
        # Every member has a client at each of the two gateways.
        self.clients = {
            name: [Orchestrator(url, name, transport=transport, resend_for_ms=FOR_EVER_MS) for transport, url in doors]
            for name in [*READERS, TEAMMATE]
        }
        self.lead = self.clients["lead"]
        self.judge = self.clients["judge"]
        self.audits, self.reading = [], True
        self.readers = Readers(log, self.lead)
        self.limits = Limits(log, self.lead)
        self.schedules = Schedules(log, self.lead)
        self.families = Families(log, self.lead, marks)
        rivals = {name: self.clients[name] for name in ["judge", APPROVER]}
        self.boards = Boards(log, self.lead, rivals, marks, self.audits)
        # For each name, whether the approver has seen its request.
        self.seen = defaultdict(asyncio.Event)
        # The name and the attempt of each request that should stay pending. A gate's request has no attempt.
        self.lasting = set()

    async def run(self):
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        # This makes the names members. It also lets each client see the hub once, after which it always resends.
        await asyncio.gather(*(client.read_inbox() for clients in self.clients.values() for client in clients))
        await asyncio.gather(self.schedules.save(), self.families.save())
        inboxes = [asyncio.create_task(self.read_inbox(name)) for name in READERS]
        kinds = {
            "c": self.call,
            "r": self.run_graph,
            "q": self.request,
            "m": self.message,
            "d": self.doomed_run,
            "h": self.hang_up,
            "j": Loops(self.log, self.lead, self.audits, self.readers).run,
            "t": self.limits.queue,
            "b": self.limits.burst,
            "f": self.families.run,
            "k": self.boards.run,
            "v": self.schedules.save_again,
        }
        sources = [asyncio.create_task(self.keep_up(*kind)) for kind in kinds.items()]
        print("under way", flush=True)
        await stop.wait()
        stopped_at = time.time()
        self.boards.note_healing()
        for source in sources:
            source.cancel()
        await self.settle(self.open)
        self.reading = False
        last_checks = [
            self.audit(),
            self.limits.take_every_turn(),
            self.readers.sum_by_label(),
            self.schedules.audit(stopped_at),
            self.families.audit(),
        ]
        await self.settle([*inboxes, *map(asyncio.create_task, last_checks)])
        await self.settle([asyncio.create_task(self.list_requests())])
        self.log("finished")

    async def settle(self, tasks):
        """What is still open after this has no ending in the log, which the checker reports."""
        if tasks := list(tasks):
            for task in (await asyncio.wait(tasks, timeout=SETTLE_S))[0]:
                task.result()

    async def keep_up(self, letter, work):
        rate, most = RATES[letter]
        room = asyncio.Semaphore(most)
        for name in (f"{letter}{number}" for number in itertools.count(1)):
            await room.acquire()
            task = asyncio.create_task(self.noting_errors(name, work(name, random.Random(f"{self.seed} {name}"))))
            self.open.add(task)
            task.add_done_callback(self.open.discard)
            task.add_done_callback(lambda _: room.release())
            await asyncio.sleep(1 / rate)

    async def noting_errors(self, name, work):
        try:
            await work
        except Exception as error:
            self.log("error", name=name, error=repr(error))

    async def audit(self):
        async def worker():
            while self.audits:
                name, read, *arguments = self.audits.pop()
                await self.noting_errors(name, read(name, "audit", *arguments))

        await asyncio.gather(*(worker() for _ in range(8)))

    async def list_requests(self):
        """Logs every request as it stands, once those that should be withdrawn are, or their time is up."""

        def has_to_end(request):
            subject = subject_of(request.req_type, request.payload)
            return (subject["name"], subject.get("attempt")) not in self.lasting

        deadline = time.monotonic() + WITHDRAWAL_S
        while time.monotonic() < deadline and any(map(has_to_end, await self.lead[0].list_requests(status="pending"))):
            await asyncio.sleep(0.2)
        for request in await self.lead[0].list_requests():
            subject = subject_of(request.req_type, request.payload)
            about = {"name": subject["name"], "attempt": subject.get("attempt")}
            self.log("listed", **about, id=request.req_id, type=request.req_type, status=request.status)

    async def call(self, name, rng):
        skill, payload, timeout_ms = draw_call(name, rng)
        one, other = rng.sample(self.lead, 2)
        options = OPTIONS | {"idempotency_key": name, "timeout_ms": timeout_ms}
        if payload["emits"]:
            options["labels"] = {LABEL: name}

        async def send(client, via, after=0):
            await asyncio.sleep(after)
            try:
                if payload["emits"]:
                    result = await self.readers.call(client, skill, payload, options, nested=rng.random() < 0.5)
                else:
                    result = await client.call(skill, payload, **options)
                self.log("outcome", name=name, via=via, outcome=result)
                self.lasting.add((name, result["attempt"]))
            except ReachError as error:
                self.log("outcome", name=name, via=via, outcome=error.code, message=error.message)

        async def cancel(after):
            await asyncio.sleep(after)
            self.log("cancel", name=name)
            await self.read_call(name, "cancel", other.cancel_call)

        async def cancel_once_asked():
            await self.seen[name].wait()
            await cancel(0)

        self.log("call", name=name, skill=skill, timeout_ms=timeout_ms, asks=payload.get("asks", False))
        sends = [send(one, "call")]
        if rng.random() < 0.3:
            sends.append(send(other, "duplicate", rng.choice([0, rng.random()])))
        if payload.get("verdict") == "ignore":
            # The earlier cancel races with the making of the request.
            sends.append(cancel_once_asked() if rng.random() < 0.5 else cancel(rng.random() / 20))
        elif rng.random() < 0.08:
            sends.append(cancel(rng.choice([0, rng.random()])))
        await asyncio.gather(*sends)
        if rng.random() < 0.2:
            await send(other, "late duplicate", rng.random())
        self.audits.append((name, self.read_call, other.get_call))
        if payload["emits"]:
            self.audits.append((name, self.readers.audit, other))
        self.log("done", name=name)

    async def hang_up(self, name, rng):
        """Makes a gated call, and hangs up once the approver is asked. Half of these calls are then cancelled."""
        one, other = rng.sample(self.lead, 2)
        self.log("call", name=name, skill=GATED, timeout_ms=FOR_EVER_MS, asks=False)
        payload = {"name": name, **gated("ignore")}
        calling = asyncio.create_task(one.call(GATED, payload, idempotency_key=name, **OPTIONS))
        seeing = asyncio.create_task(self.seen[name].wait())
        await asyncio.wait([calling, seeing], return_when=asyncio.FIRST_COMPLETED)
        if calling.done():
            raise RuntimeError(f"a gated call that nobody answered gave {calling.result()}")
        calling.cancel()
        self.log("hung up", name=name)
        if rng.random() < 0.5:
            await asyncio.sleep(rng.choice([0, rng.random()]))
            self.log("cancel", name=name)
            await self.read_call(name, "cancel", other.cancel_call)
            self.audits.append((name, self.read_call, other.get_call))
        else:
            self.lasting.add((name, None))
        self.log("done", name=name)

    async def read_call(self, name, via, read):
        try:
            call = await read(name)
            outcome = call.result or (call.error.code if call.error else call.state)
        except ReachError as error:
            outcome = error.code
        self.log("outcome", name=name, via=via, outcome=outcome)

    async def run_graph(self, name, rng):
        nodes = draw_graph(name, rng)
        items = [f"{name}/each-{number}" for number in range(3)]
        parents = {node["id"]: node.get("depends_on", []) for node in nodes}
        self.log("run", name=name, ending="SUCCEEDED", parents=parents, items=items)

        async def submit(client):
            options = {"input": {"items": items}, "idempotency_key": name, "labels": {LABEL: name}}
            run = await client.create_task_graph(name, nodes, **options)
            self.log("accepted", name=name, id=run.run_id)
            return run.run_id

        one, other = rng.sample(self.lead, 2)
        run_id, *_ = await asyncio.gather(*map(submit, [one, other][: rng.randint(1, 2)]))
        waiting = self.read_run(name, "wait", one.wait_for_completion, run_id)
        await asyncio.gather(waiting, self.intrude(name, run_id, rng))
        self.audits.append((name, self.read_run, other.get_run, run_id))
        self.log("done", name=name)

    async def intrude(self, name, run_id, rng):
        """As a teammate, calls or cancels under the key of a node, before or after the node's own call is made."""
        client = rng.choice(self.clients[TEAMMATE])
        key = f"{run_id}.{rng.choice(['gated', 'gated', 'last'])}"
        action = rng.choice(["call", "cancel"])
        await asyncio.sleep(rng.choice([0, 0, rng.random()]))
        try:
            if action == "call":
                await client.call("idempotent", {"name": f"{name}/forged"}, idempotency_key=key, **OPTIONS)
            else:
                await client.cancel_call(key)
            refusal = None
        except ReachError as error:
            refusal = error.code
        self.log("intrusion", name=name, action=action, key=key, refusal=refusal)

    async def doomed_run(self, name, rng):
        ending = rng.choice(["CANCELLED", "CANCELLED", "TIMED_OUT", "FAILED"])
        # The shorter wait races with the making of the requests.
        lifetime_ms = rng.choice([rng.randint(1, 50), rng.randint(300, 1500)])
        items = [f"{name}/each-{number}" for number in range(2)]
        one, other = rng.sample(self.lead, 2)
        self.log("run", name=name, ending=ending)
        run = await one.create_task_graph(
            name,
            doomed_graph(name, ending),
            input={"items": items},
            max_duration_ms=lifetime_ms if ending == "TIMED_OUT" else None,
            idempotency_key=name,
        )
        self.log("accepted", name=name, id=run.run_id)
        if ending == "CANCELLED":
            await asyncio.sleep(lifetime_ms / 1000)
            await other.cancel_run(run.run_id)
        await self.read_run(name, "wait", one.wait_for_completion, run.run_id)
        self.audits.append((name, self.read_run, other.get_run, run.run_id))
        self.log("done", name=name)

    async def read_run(self, name, via, read, run_id):
        try:
            run = await read(run_id)
        except TaskError as error:
            run = error.run
        nodes = {id: node.output or (node.error.code if node.error else node.state) for id, node in run.nodes.items()}
        self.log("ran", name=name, via=via, state=run.state, nodes=nodes)
        self.readers.note_usage(name, via, run.usage)

    async def request(self, name, rng):
        async def ask(client):
            request = await client.create_request("vote", "judge", {"name": name}, idempotency_key=name)
            self.log("accepted", name=name, id=request.req_id)
            return request.req_id

        async def answer(status, payload, answering):
            try:
                request = await answering
                won, standing = True, [request.status, request.response_payload]
            except ReachError as error:
                if error.code != "ALREADY_RESOLVED":
                    raise
                won, standing = False, [error.details["status"], error.details.get("response_payload")]
            self.log("answer", name=name, answer=[status, payload], won=won)
            self.log("standing", name=name, via="answer", answer=standing)

        self.log("request", name=name)
        one, other = rng.sample(self.lead, 2)
        req_id, *_ = await asyncio.gather(*map(ask, [one, other][: rng.randint(1, 2)]))
        rivals = [self.read_request(name, "wait", one.wait_for_response, req_id)]
        for number, client in enumerate(rng.sample(self.judge, 2)):
            decision, status = rng.choice([("approve", "approved"), ("reject", "rejected")])
            rivals.append(answer(status, {"by": number}, client.respond(req_id, decision, {"by": number})))
        if rng.random() < 0.3:
            rivals.append(answer("cancelled", None, other.cancel_request(req_id)))
        await asyncio.gather(*rng.sample(rivals, len(rivals)))
        self.audits.append((name, self.read_request, other.get_request, req_id))
        self.log("done", name=name)

    async def read_request(self, name, via, read, req_id):
        request = await read(req_id)
        self.log("standing", name=name, via=via, answer=[request.status, request.response_payload])

    async def message(self, name, rng):
        async def send(client):
            receipt = await client.send_message("judge", {"name": name}, idempotency_key=name)
            self.log("accepted", name=name, id=receipt.id)

        self.log("message", name=name)
        await asyncio.gather(*map(send, rng.sample(self.lead, rng.randint(1, 2))))
        self.log("done", name=name)

    async def read_inbox(self, member):
        """Reads through each gateway in turn, until a read that began after all work has ended finds nothing."""
        for client in itertools.cycle(self.clients[member]):
            last = not self.reading
            messages = await client.read_inbox(wait_ms=0 if last else 1000, ack=False)
            for each in messages:
                self.log("received", inbox=member, id=each.id, type=each.type, req_id=each.req_id, content=each.content)
            await asyncio.gather(*(self.decide(client, each) for each in messages if member == APPROVER))
            if messages:
                await client.ack_messages(each.id for each in messages)
                await asyncio.sleep(0.2)
            elif last:
                return

    async def decide(self, client, message):
        """Answers a request to the approver as its payload says."""
        kind = message.type.removesuffix("_request")
        subject = subject_of(kind, message.content)
        if kind == "call":
            self.seen[subject["name"]].set()
        if subject.get("verdict") not in ANSWERS:
            return
        decision, fields = ANSWERS[subject["verdict"]]
        if (kind, decision) == ("approval", "approve"):
            # An approval node's output is the answer, so this hands its input on to its child.
            fields = subject
        # This is logged first, since the handler may start before the answer is acknowledged.
        self.log("verdict", name=subject["name"], id=message.req_id, decision=decision, asked=subject, fields=fields)
        with contextlib.suppress(AlreadyResolvedError):
            await client.respond(message.req_id, decision, fields)


def subject_of(kind, payload):
    """The part of a request's payload that the load wrote. The hub wraps that of a gated call."""
    return payload["payload"] if kind == "call" else payload


if __name__ == "__main__":
    folder, seed, *doors = sys.argv[1:]
    load = Load(Journal(Path(folder), "clients"), Marks(Path(folder)), seed, [door.split("=") for door in doors])
    asyncio.run(load.run())
