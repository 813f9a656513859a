"""The requests that one attempt has sent to its journal, and that have not had their last answer."""

import asyncio
import functools
import itertools
import logging
import time

from . import _proto as pb
from ._agent_stream import AgentStream
from ._hub_connection import is_temporary
from ._journal.host import OutcomeCallback
from ._journal.waiters import EntryOutcome
from ._output.held import HeldOutput
from ._timing import backoff_s
from ._transport.base import error_from_message
from .errors import ReachError

log = logging.getLogger("agent_reach")

_WAIT_ACTIONS = frozenset(["sleep_ms", "ask", "receive", "call"])


class _OpenRequest:
    def __init__(self, request_id: int, message: pb.EntryRequest, on_outcome: OutcomeCallback | None) -> None:
        self.id = request_id
        self.message = message
        self.action = message.WhichOneof("action")
        self.on_outcome = on_outcome
        self.only_waits = False
        self.sleeps_until = 0.0
        """On the monotonic clock."""
        self.resends = 0
        self.first_refused_at: float | None = None


class EntryRequests:
    """It runs on the SDK's loop."""

    def __init__(self, attempt_id: str, stream: AgentStream, resend_for_s: float) -> None:
        self.output: HeldOutput | None = None
        """The attempt's output, once it has any."""
        self._attempt_id = attempt_id
        self._outbox = stream.outbox
        self._resend_for_s = resend_for_s
        self._request_ids = itertools.count(1)
        self._open: dict[int, _OpenRequest] = {}
        self._waits: dict[str, _OpenRequest] = {}
        """The open sleeps, asks, receives and nested calls, by their entries' ids."""
        self._nested_calls = 0
        self._only_waiting = 0

    @property
    def wait_count(self) -> int:
        return len(self._waits)

    @property
    def has_nested_call(self) -> bool:
        return self._nested_calls > 0

    @property
    def has_unstored(self) -> bool:
        """Whether the hub has yet to answer a request other than a sleep, an ask, a receive or a nested call."""
        return len(self._open) > len(self._waits)

    @property
    def all_only_wait(self) -> bool:
        return 0 < self._only_waiting == len(self._open)

    def waiting_entry_ids(self) -> list[str]:
        return list(self._waits)

    def longest_sleep_s(self) -> float:
        return max((request.sleeps_until for request in self._waits.values()), default=0) - time.monotonic()

    def send(self, message: pb.EntryRequest, on_outcome: OutcomeCallback | None) -> bool:
        """Returns whether it is a sleep, an ask, a receive or a nested call."""
        request_id = next(self._request_ids)
        message.attempt_id = self._attempt_id
        message.request_id = request_id
        request = self._open[request_id] = _OpenRequest(request_id, message, on_outcome)
        self._write(message)
        if request.action in _WAIT_ACTIONS:
            self._waits[message.entry_id] = request
            self._nested_calls += request.action == "call"
            return True
        if request.action == "abandon" and message.entry_id in self._waits:
            self._close(self._waits[message.entry_id])
        return False

    def announce_step(self, entry_id: str, name: str) -> None:
        self._write(pb.EntryRequest(attempt_id=self._attempt_id, entry_id=entry_id, step_began=name))

    def resend_all(self) -> None:
        for request in self._open.values():
            self._write(request.message)

    def forget_all_but_abandons(self) -> None:
        """An `abandon` may still have to be sent again, so that it comes before the handler's result."""
        for request in list(self._open.values()):
            if request.action != "abandon":
                self._close(request)

    def on_answer(self, answer: pb.EntryAnswer) -> tuple[OutcomeCallback, EntryOutcome] | None:
        """If this is a request's last answer, returns who wants it, and the outcome."""
        request = self._open.get(answer.request_id)
        if request is None:
            return None
        outcome: EntryOutcome
        match answer.WhichOneof("answer"):
            case "ended" | "done":
                outcome = answer.ended
            case "refusal":
                outcome = error_from_message(answer.refusal)
                if self._resend_later(request, outcome):
                    return None
            case _:
                self._on_wait(request, answer.wait)
                return None
        self._close(request)
        if request.on_outcome is None:
            return None
        return request.on_outcome, outcome

    def _on_wait(self, request: _OpenRequest, wait: pb.EntryWait) -> None:
        self._only_waiting += wait.only_waits - request.only_waits
        request.only_waits = wait.only_waits
        if request.action == "sleep_ms":
            request.sleeps_until = time.monotonic() + wait.remaining_ms / 1000

    def _resend_later(self, request: _OpenRequest, refusal: ReachError) -> bool:
        """Returns false if the refusal is the request's outcome."""
        if not is_temporary(refusal):
            return False
        now = time.monotonic()
        if request.first_refused_at is None:
            request.first_refused_at = now
        delay_s = max(backoff_s(request.resends), refusal.details.get("retry_after_ms", 0) / 1000)
        if now + delay_s - request.first_refused_at > self._resend_for_s:
            return False
        log.debug("resending %s in %.2f s after %r", request.message.entry_id, delay_s, str(refusal))
        request.resends += 1
        self._on_wait(request, pb.EntryWait(only_waits=False))
        asyncio.get_running_loop().call_later(delay_s, self._resend_if_open, request.message)
        return True

    def _resend_if_open(self, message: pb.EntryRequest) -> None:
        if message.request_id in self._open:
            self._write(message)

    def _close(self, request: _OpenRequest) -> None:
        del self._open[request.id]
        self._only_waiting -= request.only_waits
        if request.action in _WAIT_ACTIONS:
            del self._waits[request.message.entry_id]
            self._nested_calls -= request.action == "call"

    def _write(self, message: pb.EntryRequest) -> None:
        if self.output is None:
            self._write_now(message)
        else:
            self.output.write_after(functools.partial(self._write_now, message))

    def _write_now(self, message: pb.EntryRequest) -> None:
        self._outbox.next_frame(message.ByteSize()).entries.append(message)
