"""The clients' part in streams and usage: they read each stream live, and again from its start after the last fault.

A reading is logged whole. Each of its events has an `id`, and is a chunk with `data`, or a reset with `after`.
"""

import asyncio
import contextlib
import time

from chaos.work import LABEL

from agent_reach import CallResult, Chunk, ReachError, Reset


class Readers:
    """`clients` are one member's, at different gateways."""

    def __init__(self, log, clients):
        self._log = log
        self._clients = clients

    async def call(self, client, skill, payload, options, *, nested):
        """Does as `client.call`, and reads the call's stream meanwhile."""
        with self._reading(payload["name"], "stream", nested) as events:
            return (await read(client.stream(skill, payload, nested=nested, **options), events)).result

    async def watch(self, name, rng):
        """Reads both views of a started call to their ends."""
        await asyncio.gather(*(self._watch(name, nested, rng) for nested in [False, True]))

    async def audit(self, name, via, client):
        for nested in [False, True]:
            with contextlib.suppress(ReachError), self._reading(name, via, nested) as events:
                await read(client.watch_call(name, nested=nested), events)
        self.note_usage(name, via, (await client.get_call(name)).usage)

    async def sum_by_label(self):
        since = time.monotonic()
        groups = (await self._clients[0].get_usage(by=LABEL)).groups
        self._log("summed", since=since, groups={name: as_text(usage) for name, usage in groups.items()})

    def note_usage(self, name, via, usage):
        self._log("used", name=name, via=via, usage=as_text(usage or {}))

    async def _watch(self, name, nested, rng):
        """The SDK resumes by itself after a fault. This reader also hangs up now and then, and tries either gateway."""
        with contextlib.suppress(ReachError), self._reading(name, "watch", nested) as events:
            result = None
            while not result:
                after_id = events[-1]["id"] if events else 0
                stream = rng.choice(self._clients).watch_call(name, after_id=after_id, nested=nested)
                result = await read(stream, events, until=len(events) + rng.randint(1, 30))

    @contextlib.contextmanager
    def _reading(self, name, via, nested):
        """Gives a list for the events, and logs it with how the stream ended."""
        events = []
        about = {"name": name, "via": via, "nested": nested, "events": events, "since": time.monotonic()}
        try:
            yield events
        except ReachError as error:
            self._log("read", **about, ending=error.code, message=error.message)
            raise
        self._log("read", **about, ending="succeeded")


async def read(stream, events, until=None):
    """Adds to `events`, and returns the call's result. It hangs up, and returns `None`, once they number `until`."""
    async with contextlib.aclosing(stream):
        async for event in stream:
            if isinstance(event, CallResult):
                return event
            if isinstance(event, Chunk):
                events.append({"id": event.id, "data": event.data, "skill": event.skill, "key": event.idempotency_key})
            elif isinstance(event, Reset):
                events.append({"id": event.id, "after": event.after})
            if len(events) == until:
                return None
    raise RuntimeError("a stream ended with no outcome")


def as_text(usage):
    """The amounts with their digits, whichever type the SDK gives them."""
    return {name: str(amount) for name, amount in usage.items()}
