"""Does for one call what the hub would: it starts the attempts, and carries out their entries."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, NamedTuple

from typing_extensions import Self

from .. import _json
from .. import _proto as pb
from .._attempt_result import describe_error
from .._journal.awaiting import what_handler_awaits
from .._journal.host import OutcomeCallback
from .._keys import new_key
from .._messages.to_python import json_value
from .._runner import UserCodeRunner
from ..errors import (
    Decline,
    HandlerFailedError,
    InvalidArgumentError,
    LimitExceededError,
    NoRouteError,
    PermanentError,
    ReachError,
)
from . import _answers
from ._memory_attempt import MemoryAttempt
from ._memory_journal import MemoryJournal
from ._memory_output import MemoryOutput
from ._skills import LocalSkill
from ._skipped_time import SkippedTime

_POLL_INTERVAL_S = 0.001
# This is the hub's default.
_MAX_JSON_DEPTH = 100


class Surroundings(NamedTuple):
    """What stands in for the rest of the team."""

    skills: Mapping[str, LocalSkill]
    answers: Mapping[str, Callable[..., Any]]
    runner: UserCodeRunner

    @classmethod
    def from_arguments(
        cls, skills: Mapping[str, Callable[..., Any]], answers: Mapping[str, Callable[..., Any]]
    ) -> "Surroundings":
        for request_type, hook in answers.items():
            if not callable(hook):
                raise InvalidArgumentError(f"the answer to `{request_type}` must be a function, not {hook!r:.40}")
        local_skills = {name: LocalSkill(function, name) for name, function in skills.items()}
        return cls(local_skills, answers, UserCodeRunner(asyncio.get_running_loop()))


class WaitsForEverError(AssertionError):
    """The test has given the handler nothing that would end its wait."""


class MemoryCall:
    """It runs on the test's event loop. Leaving its `with` block stops all that it has started."""

    def __init__(self, skill: LocalSkill, payload: Any, surroundings: Surroundings, messages: Iterable[Any]) -> None:
        self.journal = MemoryJournal(messages)
        self.output = MemoryOutput()
        """That of the latest attempt. Only a call that does not crash, and so has one attempt, is asked for it."""
        self.attempts: list[MemoryAttempt] = []
        self._prepared = skill.prepare(payload)
        self._surroundings = surroundings
        self._key = new_key()
        self._trace_id = os.urandom(16).hex()
        self._time = SkippedTime()
        self._crash_after: int | None = None
        self._listeners: dict[str, OutcomeCallback] = {}
        """Who waits for each entry, in the present attempt."""
        self._work: set[asyncio.Task[None]] = set()
        """The nested calls and the hooks that are under way. They outlive a crash."""
        self._test_fault: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for attempt in self.attempts:
            attempt.crash()
        for task in self._work:
            task.cancel()
        self.journal.cancel_what_waits()

    async def run_until_crash(self, ended_entries: int) -> bool:
        """Returns false if the handler ended before this many of its entries had."""
        self._crash_after = ended_entries
        attempt = await self._run_attempt()
        self._crash_after = None
        return attempt.journal().is_unloaded

    async def run_to_end(self) -> Any:
        """Returns the call's result, or raises what the handler raised."""
        attempt = await self._run_attempt()
        value, error = attempt.ending.result()
        if isinstance(error, Decline) and attempt.journal().has_entries:
            raise PermanentError(f"it declined after an entry, which is too late: {error}") from error
        if error is not None:
            raise error
        return self._prepared.checked_result(value)

    async def _run_attempt(self) -> MemoryAttempt:
        runner = self._surroundings.runner
        stored = self.journal.for_next_attempt()
        self.output = MemoryOutput()
        delivery = self._next_delivery()
        attempt = MemoryAttempt(self._prepared.handler, delivery, stored, self.output, runner, self._on_request)
        self.attempts.append(attempt)
        self._listeners.clear()
        runner.start(attempt)
        ending = asyncio.wrap_future(attempt.ending)
        while not ending.done():
            await asyncio.wait([ending], timeout=_POLL_INTERVAL_S)
            if self._test_fault is not None:
                raise self._test_fault
            if not attempt.ending.done():
                self._skip_time_if_idle(attempt)
        return attempt

    def _next_delivery(self) -> pb.Attempt:
        delivery = pb.Attempt(
            skill=self._prepared.skill_name,
            intent=self._prepared.skill_name,
            payload=pb.Json(text=self._prepared.payload_text),
            idempotency_key=self._key,
            lineage=self._key,
            attempt=len(self.attempts) + 1,
            trace_id=self._trace_id,
            span_id=self._trace_id[:16],
        )
        setattr(delivery, "from", "lead")
        return delivery

    def _skip_time_if_idle(self, attempt: MemoryAttempt) -> None:
        journal = attempt.journal()
        activity = journal.activity()
        has_every_outcome = activity.awaited_entries == len(self._listeners)
        is_waiting = bool(self._listeners) and has_every_outcome and not activity.working_steps
        if self._work or not is_waiting or journal.is_unloaded:
            self._time.note_work()
            return
        finding = what_handler_awaits(attempt, journal.open_waits())
        if not self._time.skip(finding.awaits):
            entries = [self.journal.entries[entry_id] for entry_id in self._listeners]
            awaited = [f"an answer to `{entry.name}`" if entry.name else "a message" for entry in entries]
            raise WaitsForEverError(
                f"`{self._prepared.skill_name}` would wait for ever for {' and '.join(awaited)}; "
                "give the test more `messages` or `answers`"
            )

    # Entries

    def _on_request(self, attempt: MemoryAttempt, request: pb.EntryRequest, on_outcome: OutcomeCallback | None) -> None:
        if attempt.journal().is_unloaded:
            return
        entry_id = request.entry_id
        match request.WhichOneof("action"):
            case "keep":
                self.journal.keep(entry_id)
                assert on_outcome is not None
                on_outcome(pb.JournalEntry())
            case "abandon":
                self._listeners.pop(entry_id, None)
                self._time.cancel_timer(entry_id)
                self.journal.abandon(entry_id)
            case _:
                assert on_outcome is not None
                self._listeners[entry_id] = on_outcome
                self._do_entry(request, attempt.delivery.attempt)

    def _do_entry(self, request: pb.EntryRequest, attempt_number: int) -> None:
        entry_id = request.entry_id
        earlier = self.journal.entries.get(entry_id)
        if earlier is not None and self.journal.is_waiting(entry_id):
            # The attempt that crashed began it, and it goes on.
            return
        if earlier is not None and not earlier.replayed and self.journal.is_replayed(earlier):
            # It ended after this attempt had read the journal.
            self._listeners.pop(entry_id)(earlier)
            return
        match request.WhichOneof("action"):
            case "step_ended":
                self.journal.begin(entry_id, "step", request.step_ended.name, attempt_number)
                self._end_step(entry_id, request.step_ended)
            case "sleep_ms":
                self.journal.begin(entry_id, "sleep", "", attempt_number)
                self._time.set_timer(entry_id, request.sleep_ms, lambda: self._end(entry_id, pb.JournalEntry()))
            case "receive":
                self.journal.begin(entry_id, "receive", "", attempt_number)
                self._receive(entry_id, request.receive)
            case "ask":
                self.journal.begin(entry_id, "ask", request.ask.type, attempt_number)
                self._ask(entry_id, request.ask)
            case "call":
                self.journal.begin(entry_id, "call", request.call.intent, attempt_number)
                self.journal.calls[entry_id] = request.call
                self._start_work(self._call(entry_id, request.call))

    def _end(self, entry_id: str, outcome: pb.JournalEntry) -> None:
        if not self.journal.is_waiting(entry_id):
            return
        entry = self.journal.end(entry_id, outcome)
        listener = self._listeners.pop(entry_id, None)
        if self.journal.ended_entries == self._crash_after:
            self.attempts[-1].crash()
        elif listener is not None:
            listener(entry)

    def _end_step(self, entry_id: str, ending: pb.StepEnding) -> None:
        if ending.HasField("error"):
            outcome = pb.JournalEntry(error=ending.error)
        elif _is_deeper_than(json_value(ending.result), _MAX_JSON_DEPTH):
            message = f"its result is nested more than {_MAX_JSON_DEPTH} levels deep"
            outcome = pb.JournalEntry(error=pb.Error(code=LimitExceededError.code, message=message))
        else:
            outcome = pb.JournalEntry(result=ending.result)
        self._end(entry_id, outcome)

    def _receive(self, entry_id: str, receive: pb.Receive) -> None:
        if self.journal.messages:
            self._end(entry_id, pb.JournalEntry(result=self.journal.messages.popleft()))
        elif receive.HasField("timeout_ms") and receive.timeout_ms == 0:
            self._end(entry_id, pb.JournalEntry())
        elif receive.HasField("timeout_ms"):
            self._time.set_timer(entry_id, receive.timeout_ms, lambda: self._end(entry_id, pb.JournalEntry()))

    def _ask(self, entry_id: str, ask: pb.CreateRequestRequest) -> None:
        request = _answers.pending_request(ask, self._prepared.skill_name)
        self.journal.entries[entry_id].req_id = request.req_id
        hook = self._surroundings.answers.get(ask.type)

        async def answer(hook: Callable[..., Any]) -> None:
            ended = await _answers.answered(request, hook, self._surroundings.runner)
            self._end(entry_id, pb.JournalEntry(request=ended))

        def expire() -> None:
            self._end(entry_id, pb.JournalEntry(request=_answers.expired(request)))

        if hook is not None:
            self._start_work(answer(hook))
        elif ask.expires_in_ms:
            self._time.set_timer(entry_id, ask.expires_in_ms, expire)

    async def _call(self, entry_id: str, call: pb.CallRequest) -> None:
        try:
            result = await self._run_nested_call(call)
            outcome = pb.JournalEntry(result=pb.Json(text=_json.encode(result)))
        except ReachError as error:
            details = _json.to_field(error.details, "the error's details")
            outcome = pb.JournalEntry(error=pb.Error(code=error.code, message=error.message, details=details))
        self._end(entry_id, outcome)

    async def _run_nested_call(self, call: pb.CallRequest) -> Any:
        skill = self._surroundings.skills.get(call.intent)
        if skill is None:
            raise NoRouteError(f"the test has no skill `{call.intent}`; add a function for it to `skills`")
        with MemoryCall(skill, json_value(call.payload), self._surroundings, messages=()) as nested_call:
            try:
                return await nested_call.run_to_end()
            except (ReachError, AssertionError):
                # The first is how a test picks the call's error, and the second is the test's own failure.
                raise
            except Exception as error:
                raise HandlerFailedError(f"`{skill.name}` failed: {describe_error(error)}") from error
            finally:
                self.output.include_usage_of(nested_call.output)

    def _start_work(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._on_work_done)

    def _on_work_done(self, task: "asyncio.Task[None]") -> None:
        self._work.remove(task)
        if not task.cancelled() and task.exception() is not None:
            self._test_fault = task.exception()


def _is_deeper_than(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper_than(member, levels - 1) for member in members)
