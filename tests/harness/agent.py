"""An agent that speaks the WebSocket frames itself, with no SDK, and records what the hub gave it."""

import collections
import contextlib
import itertools
import json
import socket
import threading
import time
import uuid
from urllib.parse import urlencode

import httpx
from websockets.exceptions import WebSocketException

from harness.client import HubError
from harness.entries import Entry, call_id
from harness.output import Output, encode
from harness.waiting import DEADLINE, background, wait_for


class Fail(Exception):
    """Raised by a handler. `fields` are those of a `Failure` frame, such as `permanent`."""

    def __init__(self, message, **fields):
        self.outcome = {"failure": {"message": message, **fields}}


class RetryAfter(Fail):
    """Raised by a handler that wants to be tried again after `ms`."""

    def __init__(self, ms, message="the provider is busy"):
        super().__init__(message, retry_after_ms=ms)


class Decline(Exception):
    """Raised by a handler that leaves the call to another agent."""


class Skill:
    """A handler, which takes an `Attempt`, and the skill's other fields on the card."""

    def __init__(self, handler, **fields):
        self.handler, self.fields = handler, fields


class Attempt:
    """One delivery, as its handler and the test see it. `frame` has all its fields."""

    def __init__(self, agent, frame):
        self.agent, self.frame = agent, frame
        self.id, self.skill, self.payload = frame["attempt_id"], frame["skill"], frame["payload"]
        self.key, self.number = frame["idempotency_key"], frame["attempt"]
        self.cancelled, self.released = threading.Event(), threading.Event()
        self.started_at, self.ended_at = time.monotonic(), None
        self.outcome, self.waiting = None, False
        # The requests that it has made of its journal, by their ids.
        self.entries = {}
        self.output = Output(self.id)
        # The outcome that the test has chosen in the handler's place.
        self.chosen = None
        self._step_running = False
        self._occurrences = collections.Counter()
        self._request_ids = itertools.count(1)

    def hold(self, *, report_every=None, stubborn=False):
        """Works until the test calls `release` or, unless `stubborn`, until the hub cancels. Returns the payload."""
        while not self.released.wait(report_every or 0.02) and (stubborn or not self.cancelled.is_set()):
            if report_every:
                self.progress("tick")
        return self.payload

    def release(self):
        self.released.set()

    def end(self, **outcome):
        """Ends a handler that holds, with a `result`, a `failure` or another field of an `AttemptResult`."""
        self.chosen = outcome
        self.release()

    def fail(self, **fields):
        self.end(failure={"message": "out of ink", **fields})

    def suspend(self, *entries):
        """Unloads a handler that holds, once each of these entries only waits."""
        for entry in entries:
            entry.only_waits()
        self.end(suspended={"entry_ids": [entry.id for entry in entries]})

    def enter(self, entry_id, **action):
        """Sends an `EntryRequest`, and returns its `Entry` at once."""
        request_id = next(self._request_ids)
        entry = Entry({"attempt_id": self.id, "request_id": request_id, "entry_id": entry_id, **action})
        self.entries[request_id] = entry
        self.agent.send(entries=[entry.request])
        return entry

    def step(self, name, result=None, *, error=None):
        """Records the first step of a name, which failed if it has the message `error`. Returns the hub's entry."""
        ending = {"error": {"code": "HANDLER_FAILED", "message": error}} if error else {"result": result}
        return self.enter(f"step:{name}#0", step_ended={"name": name, **ending}).ended()

    def sleep(self, ms, number=0):
        return self.enter(f"sleep#{number}", sleep_ms=ms)

    def receive(self, number=0, **fields):
        return self.enter(f"receive#{number}", receive=fields)

    def ask(self, kind, to="lead", payload=None, **fields):
        return self.enter(f"ask:{kind}#0", ask={"type": kind, "to": to, "payload": payload or {}, **fields})

    def nest(self, intent, payload=None, **envelope):
        """The first nested call with this intent and payload, as an entry on the agent's stream."""
        envelope |= {"intent": intent, "payload": {} if payload is None else payload}
        return self.enter(call_id(envelope), call=envelope | {"parent": {"context": self.frame["context"]}})

    def check_budget(self, name):
        """Asks whether the first step of a name may run. Raises the refusal."""
        self.enter(f"step:{name}#0", check_budget=True).ended()

    def emit(self, *chunks, step=None):
        """Emits each of `chunks`, outside steps or inside the first step of the name `step`. Returns at once."""
        return self.put_out([{"chunk": chunk} for chunk in chunks], f"step:{step}#0" if step else "")

    def usage(self, *, step=None, **amounts):
        """Reports amounts, as `emit` does a chunk. A `Decimal` keeps its digits."""
        return self.put_out([{"usage": amounts}], f"step:{step}#0" if step else "")

    def put_out(self, contents, step_id=""):
        """Sends an `Output` for each of `contents`, in one frame. Returns the attempt, so that `stored` can follow."""
        # The lock keeps a reconnection from sending these ahead of earlier ones.
        with self.agent.lock:
            self.agent.send(output=[self.output.add(step_id, **content) for content in contents])
        return self

    def stored(self):
        """Waits until the hub has acknowledged all of the output so far."""
        wait_for(lambda: len(self.output.held), lambda count: count == 0, every=0.002)

    def progress(self, note, data=None):
        self.agent.send(progress=[{"attempt_id": self.id, "note": note, "data": data}])

    def call(self, intent, payload=None, **envelope):
        """A nested call, with the slot lent meanwhile. It is sent again while the hub is down."""
        envelope |= {"intent": intent, "payload": {} if payload is None else payload}
        same = json.dumps([intent, envelope["payload"]])
        parent = {"context": self.frame["context"], "occurrence": self._occurrences[same]}
        self._occurrences[same] += 1
        self.lend(True)
        try:
            while not self.agent.killed:
                try:
                    return self.agent.client.post("/v1/calls", parent=parent, **envelope)["result"]
                except (httpx.TransportError, HubError) as error:
                    if isinstance(error, HubError) and error.code != "UNAVAILABLE":
                        raise
                    time.sleep(0.05)
            return None
        finally:
            self.lend(False)

    def delegate(self, intent, payload=None):
        """Uses the team tool `delegate` inside this handler, and returns the tool's answer."""
        path = f"/v1/tools/delegate?{urlencode({'parent_context': self.frame['context']})}"
        return self.agent.client.post(path, intent=intent, payload=payload)

    def lend(self, waiting=True, *, step_running=False):
        self.waiting = waiting
        self._step_running = step_running
        self.agent.send(lending=[self.lending()])

    def lending(self):
        working = {"step_running": True} if self._step_running else {}
        return {"attempt_id": self.id, "waiting": self.waiting, **working}

    def open_requests(self):
        return [entry.request for entry in list(self.entries.values()) if not entry.last]

    def __repr__(self):
        return f"<attempt {self.number} of {self.skill} {self.payload!r:.80}>"


class RawAgent:
    """Joins `client`'s hub and team. It reconnects and holds results as an SDK does.

    `skills` maps names to handlers or to `Skill`s. Every delivery starts at once on a thread of its own, so what
    limits the work is the hub alone. `bid` takes an offer and gives a value, or None to decline. With `numbered`, each
    `hello` has the next `stream_number`.
    """

    def __init__(self, client, agent_id, skills=None, *, concurrency=8, role="", bid=None, hello=None, numbered=False):
        self.id, self.client = agent_id, client.named(agent_id)
        self.skills = {name: s if isinstance(s, Skill) else Skill(s) for name, s in (skills or {}).items()}
        card = {"agent_id": agent_id, "role": role, "max_task_concurrency": concurrency}
        card["skills"] = [{"name": name, **skill.fields} for name, skill in self.skills.items()]
        self.hello = {"card": card, "process_id": uuid.uuid4().hex, "epoch": 0} | (hello or {})
        self._numbers_streams = numbered
        self._bid = bid or (lambda offer: offer["score"])

        # What the hub has sent, in order. `attempts` has one entry for each time that a handler started.
        self.attempts, self.welcomes, self.offers, self.requests = [], [], [], []
        self.drained, self.stop, self.error = False, None, None
        # The most handlers that ever ran at once.
        self.peak = 0
        self.killed = False
        self._held, self._stream, self.lock = {}, None, threading.RLock()
        self._running = background(self._run)
        wait_for(lambda: self.welcomes or self._running.done())
        if not self.welcomes:
            raise self.error or self._running.exception() or AssertionError(self.stop)

    def started(self, count=1, skill=None):
        """Waits until `count` attempts, of one skill or of all, have started. Returns the last of those."""
        return wait_for(lambda: self.ran(skill), lambda ran: len(ran) >= count)[count - 1]

    def ran(self, skill=None):
        return [attempt for attempt in list(self.attempts) if skill in (None, attempt.skill)]

    def send(self, **frame):
        """Sends a frame if the stream is open."""
        self.send_text(encode(frame))

    def send_text(self, text):
        with self.lock, contextlib.suppress(WebSocketException, OSError):
            if self._stream:
                self._stream.send(text)

    def drain(self):
        self.hello["draining"] = True
        self.send(drain=True)

    def leave(self, shutdown=False):
        """Says goodbye, so that the hub counts it as gone at once."""
        self.send(goodbye={"shutdown": shutdown})
        return self.stopped()

    def stopped(self):
        """Waits until the hub has told it to stop, and returns that frame."""
        self._running.result(DEADLINE)
        return self.stop

    def cut(self):
        """Drops its connection, and makes another."""
        self._stream.socket.shutdown(socket.SHUT_RDWR)

    def kill(self):
        """Dies as a killed process does: no goodbye, and nothing more is sent."""
        with self.lock, contextlib.suppress(OSError):
            self.killed = True
            stream, self._stream = self._stream, None
            for attempt in self._held.values():
                attempt.release()
            if stream:
                stream.socket.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        if self._running.done():
            self._running.result()

    def _run(self):
        while not (self.killed or self.stop or self.error):
            with contextlib.suppress(WebSocketException, OSError, EOFError), self.client.websocket() as stream:
                self._converse(stream)
            self._stream = None
            time.sleep(0.05)

    def _converse(self, stream):
        with self.lock:
            if self._numbers_streams:
                self.hello["stream_number"] = self.hello.get("stream_number", 0) + 1
            stream.send(json.dumps({"hello": self.hello | {"held": list(self._held)}}))
        for frame in map(json.loads, stream):
            with self.lock:
                if error := frame.get("error"):
                    self.error = None if error["code"] == "UNAVAILABLE" else HubError(error)
                if error or self.killed:
                    return
                self._receive(stream, frame)
            if frame["reconnect"] or self.stop:
                return

    def _receive(self, stream, frame):
        if frame["welcome"]:
            self._welcomed(stream, frame["welcome"])
        for delivery in frame["deliveries"]:
            if delivery["attempt_id"] not in self._held:
                self._start(Attempt(self, delivery))
        for attempt in filter(None, map(self._held.get, frame["cancels"])):
            attempt.cancelled.set()
        # A hub of the first release, whose data tests/stored makes, sends no such field.
        for answer in frame.get("entries", []):
            if attempt := self._held.get(answer["attempt_id"]):
                attempt.entries[answer["request_id"]].take(answer)
        for ack in frame.get("output_acks", []):
            if attempt := self._held.get(ack["attempt_id"]):
                attempt.output.acknowledge(ack["number"])
        for attempt_id in frame["acks"]:
            if attempt := self._held.pop(attempt_id, None):
                attempt.output.held.clear()
        for offer in frame["offers"]:
            self.offers.append(offer)
            background(self._answer, offer)
        self.requests += frame["requests"]
        self.drained |= frame["drained"]
        self.stop = frame["stop"]

    def _welcomed(self, stream, welcome):
        self._stream, self.hello["epoch"] = stream, welcome["epoch"]
        held = self._held.values()
        working = [attempt for attempt in held if not attempt.outcome]
        requests = [request for attempt in working for request in attempt.open_requests()]
        output = [message for attempt in held for message in attempt.output.held]
        self.send(
            started=[attempt.id for attempt in working],
            lending=[attempt.lending() for attempt in held if attempt.waiting],
            results=[attempt.outcome for attempt in held if attempt.outcome],
            **({"entries": requests} if requests else {}),
            **({"output": output} if output else {}),
        )
        self.welcomes.append(welcome)
        background(self._beat, stream, welcome["heartbeat_interval_ms"] / 1000)

    def _beat(self, stream, interval):
        while self._stream is stream:
            self.send()
            time.sleep(interval)

    def _answer(self, offer):
        value = self._bid(offer)
        self.send(bids=[{"offer_id": offer["offer_id"], "value": value or 0, "declined": value is None}])

    def _start(self, attempt):
        self._held[attempt.id] = attempt
        self.peak = max(self.peak, sum(not held.outcome for held in self._held.values()))
        self.send(started=[attempt.id])
        self.attempts.append(attempt)
        background(self._work, attempt)

    def _work(self, attempt):
        try:
            outcome = {"result": self.skills[attempt.skill].handler(attempt)}
        except Fail as failure:
            outcome = failure.outcome
        except Decline as reason:
            outcome = {"declined": str(reason)}
        except HubError as nested:
            outcome = {"failure": {"message": str(nested), "cause_code": nested.code}}
        except Exception as error:
            outcome = {"failure": {"message": f"the test's handler raised {error!r}", "permanent": True}}
        outcome = attempt.chosen or outcome
        with self.lock:
            attempt.ended_at, attempt.outcome = time.monotonic(), {"attempt_id": attempt.id, **outcome}
            self.send(results=[attempt.outcome])
