"""The clients. They make calls, runs, requests and messages until SIGTERM, wait for them, and read everything back.

Each piece of work has a name: `c7`, `r2`, `q5`, `m9`. A nested call or a node is `c7/0` or `r2/first`.
"""

import asyncio
import itertools
import random
import signal
import sys
from pathlib import Path

from chaos.journal import Journal
from chaos.work import FOR_EVER_MS, OPTIONS, draw_call, draw_graph

from agent_reach import Orchestrator, ReachError, TaskError

# How many of each begin in a second, and how many may be open before the next has to wait.
RATES = {"c": (10, 100), "r": (0.7, 20), "q": (2, 15), "m": (5, 15)}
SETTLE_S = 90


class Load:
    def __init__(self, log, seed, doors):
        self.log, self.seed, self.open = log, seed, set()
        # Every member has a client at each of the two gateways.
        self.lead, self.judge = (
            [Orchestrator(url, name, transport=transport, resend_for_ms=FOR_EVER_MS) for transport, url in doors]
            for name in ["lead", "judge"]
        )
        self.audits, self.reading = [], True

    async def run(self):
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        # This makes both names members. It also lets each client see the hub once, after which it always resends.
        await asyncio.gather(*(client.read_inbox() for client in self.lead + self.judge))
        readers = [asyncio.create_task(self.read_inbox(name)) for name in ["lead", "judge"]]
        kinds = {"c": self.call, "r": self.run_graph, "q": self.request, "m": self.message}
        sources = [asyncio.create_task(self.keep_up(*kind)) for kind in kinds.items()]
        print("under way", flush=True)
        await stop.wait()
        for source in sources:
            source.cancel()
        await self.settle(self.open)
        self.reading = False
        await self.settle([*readers, asyncio.create_task(self.audit())])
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

    async def call(self, name, rng):
        skill, payload, timeout_ms = draw_call(name, rng)
        one, other = rng.sample(self.lead, 2)

        async def send(client, via, after=0):
            await asyncio.sleep(after)
            try:
                result = await client.call(skill, payload, idempotency_key=name, **OPTIONS | {"timeout_ms": timeout_ms})
                self.log("outcome", name=name, via=via, outcome=result)
            except ReachError as error:
                self.log("outcome", name=name, via=via, outcome=error.code, message=error.message)

        async def cancel(after):
            await asyncio.sleep(after)
            self.log("cancel", name=name)
            await self.read_call(name, "cancel", other.cancel_call)

        self.log("call", name=name, delivery=skill, timeout_ms=timeout_ms)
        sends = [send(one, "call")]
        if rng.random() < 0.3:
            sends.append(send(other, "duplicate", rng.choice([0, rng.random()])))
        if rng.random() < 0.08:
            sends.append(cancel(rng.choice([0, rng.random()])))
        await asyncio.gather(*sends)
        if rng.random() < 0.2:
            await send(other, "late duplicate", rng.random())
        self.audits.append((name, self.read_call, other.get_call))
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
        self.log("run", name=name, parents={node["id"]: node.get("depends_on", []) for node in nodes}, items=items)

        async def submit(client):
            run = await client.create_task_graph(name, nodes, input={"items": items}, idempotency_key=name)
            self.log("accepted", name=name, id=run.run_id)
            return run.run_id

        one, other = rng.sample(self.lead, 2)
        run_id, *_ = await asyncio.gather(*map(submit, [one, other][: rng.randint(1, 2)]))
        await self.read_run(name, "wait", one.wait_for_completion, run_id)
        self.audits.append((name, self.read_run, other.get_run, run_id))
        self.log("done", name=name)

    async def read_run(self, name, via, read, run_id):
        try:
            run = await read(run_id)
        except TaskError as error:
            run = error.run
        nodes = {id: node.output or (node.error.code if node.error else node.state) for id, node in run.nodes.items()}
        self.log("ran", name=name, via=via, state=run.state, nodes=nodes)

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
        for client in itertools.cycle(getattr(self, member)):
            last = not self.reading
            messages = await client.read_inbox(wait_ms=0 if last else 1000, ack=False)
            for each in messages:
                self.log("received", inbox=member, id=each.id, type=each.type, req_id=each.req_id, content=each.content)
                if each.type == "approval_request":
                    await client.respond(each.req_id, "approve", each.content)
            if messages:
                await client.ack_messages(each.id for each in messages)
                await asyncio.sleep(0.2)
            elif last:
                return


if __name__ == "__main__":
    folder, seed, *doors = sys.argv[1:]
    asyncio.run(Load(Journal(Path(folder), "clients"), seed, [door.split("=") for door in doors]).run())
