"""The clients' part in a call of the durable handler: they start it, send it messages, and follow it to its end."""

import asyncio
import contextlib

from chaos.work import LABEL, LOOP, OPTIONS, draw_loop

from agent_reach import AlreadyResolvedError

KINDS = ["sleep", "sleep", "ask", "call", "gated call", "child"]
OPEN_STATES = {"waiting", "running", "suspended"}
POLL_S = 0.3
# No loop reaches it. Under a budget, each step has to ask the hub before it runs.
BUDGET = {"usd": 1_000_000}


class Loops:
    """`clients` are one member's, at different gateways. What is to be read again at the end goes in `audits`."""

    def __init__(self, log, clients, audits, readers):
        self._log = log
        self._clients = clients
        self._audits = audits
        self._readers = readers

    async def run(self, name, rng):
        is_started = rng.random() < 0.7
        is_doomed = is_started and rng.random() < 0.15
        # A message needs a call that is stored, and only a started call says when it is.
        receives = rng.randint(0, 3) if is_started else 0
        kinds = rng.sample(KINDS, rng.randint(1, 3)) + ["receive"] * receives
        rng.shuffle(kinds)
        payload = draw_loop(name, rng, kinds + ["unanswered ask"] * is_doomed)
        one, other = rng.sample(self._clients, 2)
        options = OPTIONS | {"idempotency_key": name, "labels": {LABEL: name}, "budget": rng.choice([None, BUDGET])}

        async def accompany():
            await self._send_messages(name, rng, receives + rng.randint(0, 1))
            if is_doomed:
                await self._cancel(name, rng, kinds.count("ask") + 1)

        self._log("loop", name=name, ending="cancelled" if is_doomed else "succeeded")
        if is_started:
            starters = [one, other][: rng.randint(1, 2)]
            await asyncio.gather(*(each.start_call(LOOP, payload, **options) for each in starters))
            await asyncio.gather(self._readers.watch(name, rng), accompany(), self._follow(name, one))
        else:
            await self._readers.call(one, LOOP, payload, options, nested=rng.random() < 0.5)
            await self._follow(name, one)
        self._audits.append((name, self._audit, other))
        self._audits.append((name, self._readers.audit, other))
        self._log("done", name=name)

    async def _cancel(self, name, rng, asks):
        one, other = rng.sample(self._clients, 2)
        if rng.random() < 0.5:
            await wait_for_last_ask(one, name, asks)
        await asyncio.sleep(rng.choice([0, rng.random()]))
        self._log("cancel", name=name)
        await other.cancel_call(name)

    async def _send_messages(self, name, rng, count):
        """Sends each once the last is acknowledged, so that their order is known. Some go by both gateways at once."""
        for data in range(count):
            await asyncio.sleep(rng.choice([0, 0, 2 * rng.random()]))
            senders = rng.sample(self._clients, rng.randint(1, 2))
            accepted = await asyncio.gather(*(send(client, name, data) for client in senders))
            self._log("sent", name=name, data=data, accepted=any(accepted))

    async def _follow(self, name, client):
        was_suspended = False
        while (call := await client.get_call(name)).state in OPEN_STATES:
            if call.state == "suspended" and not was_suspended:
                was_suspended = True
                self._log("seen suspended", name=name)
            await asyncio.sleep(POLL_S)
        self._note_ending(name, "wait", call)

    async def _audit(self, name, via, client):
        self._note_ending(name, via, await client.get_call(name))
        entries = (await client.get_journal(name)).entries
        steps = {each.name: each.result for each in entries if (each.kind, each.state) == ("step", "succeeded")}
        self._log("journal", name=name, steps=steps)

    def _note_ending(self, name, via, call):
        ending = {"state": call.state, "values": call.result, "unreceived": list(call.unreceived)}
        self._log("looped", name=name, via=via, **ending, error=call.error and repr(call.error))


async def wait_for_last_ask(client, name, asks):
    while sum(entry.kind == "ask" for entry in (await client.get_journal(name)).entries) < asks:
        await asyncio.sleep(POLL_S)


async def send(client, name, data):
    """Whether the hub took the message. It may refuse only because the call has ended."""
    with contextlib.suppress(AlreadyResolvedError):
        await client.send_to_call(name, data, idempotency_key=f"{name} message {data}")
        return True
    return False
