"""The clients' part in limits: they queue calls for a turn, send bursts at the rate, and at last take every turn."""

import asyncio
import itertools
import time

from chaos.work import FOR_EVER_MS, OPTIONS, RATE, RATE_KEYS, RATED, TURN_KEYS, TURNS, draw_rated, draw_turn

from agent_reach import ReachError

# How long the hub has, once all work has ended, to free a turn. Its holder may be on an agent that is not yet lost.
FREEING_S = 30
POLL_S = 0.1


class Limits:
    """`clients` are one member's, at different gateways."""

    def __init__(self, log, clients):
        self._log = log
        self._clients = clients
        # The rule about rates is sharpest for a burst that finds its key idle.
        self._rate_keys = itertools.cycle(RATE_KEYS)

    async def queue(self, name, rng):
        """Starts each call once the last is accepted, so that their order is known."""
        skill = rng.choice(list(TURNS))
        key = rng.choice(TURN_KEYS)
        self._log("queue", name=name)
        endings = []
        for number in range(TURNS[skill] + 2):
            payload, timeout_ms = draw_turn(f"{name}/{number}", rng, key)
            client = rng.choice(self._clients)
            await self._start(client, skill, payload, timeout_ms)
            cancel_after = rng.choice([0, rng.random() / 2]) if rng.random() < 0.15 else None
            endings.append(asyncio.create_task(self._finish(client, skill, payload, timeout_ms, cancel_after)))
        await asyncio.gather(*endings)
        self._log("done", name=name)

    async def burst(self, name, rng):
        """Makes more calls at once than the rate allows, to both of its skills and through both gateways."""
        key = next(self._rate_keys)
        self._log("burst", name=name)

        async def call(number):
            client = self._clients[number % 2]
            skill = rng.choice(RATED)
            payload = draw_rated(f"{name}/{number}", rng, key)
            self._log("limited", name=payload["name"], skill=skill, key=key)
            await self._wait(client, skill, payload, FOR_EVER_MS)

        await asyncio.gather(*map(call, range(RATE["limit"] + rng.randint(1, 2))))
        self._log("done", name=name)

    async def take_every_turn(self):
        """Fills each limit with calls that stay. If a turn has leaked, one of them cannot start."""
        await asyncio.gather(*(self._fill(skill, key) for skill in TURNS for key in TURN_KEYS))

    async def _fill(self, skill, key):
        client = self._clients[0]
        names = [f"last {skill} {key} {number}" for number in range(TURNS[skill])]
        for name in names:
            await self._start(client, skill, {"name": name, "key": key, "stays": True}, FOR_EVER_MS)
        deadline = time.monotonic() + FREEING_S
        while True:
            calls = [await client.get_call(name) for name in names]
            waiting = [call.reason for call in calls if call.state not in {"running", "suspended"}]
            if not waiting or time.monotonic() > deadline:
                break
            await asyncio.sleep(POLL_S)
        self._log("filled", skill=skill, key=key, waiting=waiting)

    async def _start(self, client, skill, payload, timeout_ms):
        self._log("limited", name=payload["name"], skill=skill, key=payload["key"])
        await client.start_call(skill, payload, **options(payload, timeout_ms))
        self._log("in line", name=payload["name"])

    async def _finish(self, client, skill, payload, timeout_ms, cancel_after):
        if cancel_after is not None:
            await asyncio.sleep(cancel_after)
            self._log("cancel", name=payload["name"])
            await client.cancel_call(payload["name"])
        await self._wait(client, skill, payload, timeout_ms)

    async def _wait(self, client, skill, payload, timeout_ms):
        try:
            outcome = await client.call(skill, payload, **options(payload, timeout_ms))
        except ReachError as error:
            outcome = error.code
        self._log("limited outcome", name=payload["name"], outcome=outcome, first=payload.get("first"))


def options(payload, timeout_ms):
    return OPTIONS | {"idempotency_key": payload["name"], "timeout_ms": timeout_ms}
