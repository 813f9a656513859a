"""All the attempts that an agent holds, and the slots that they take turns at."""

from collections import deque

from . import _proto as pb
from ._answer_pacer import AnswerPacer
from ._attempt import Attempt, AttemptState
from ._attempt_services import AttemptServices


class HeldAttempts:
    """An attempt is held from its delivery until the hub acknowledges it. All of this runs on the SDK's loop."""

    def __init__(self, services: AttemptServices) -> None:
        self.slot_count = services.stream.hello.card.max_task_concurrency
        self.slots_in_use = 0
        self._services = services
        self._liveness = services.stream.liveness
        self._attempts: dict[str, Attempt] = {}
        self._slot_queue: deque[Attempt] = deque()
        """The attempts that wait for a slot, to start or to resume."""
        self._awaiting_confirmation: list[Attempt] = []
        """The attempts whose turn to start came while the agent was unconfirmed."""
        self._answer_pacer = AnswerPacer(self._give_answer)
        services.sdk_loop_queue.after_batch.append(self._answer_pacer.release)

    @property
    def count(self) -> int:
        return len(self._attempts)

    def on_frame(self, frame: pb.ConnectResponse) -> None:
        # The last frame's answers must not be overtaken by this one's cancels.
        self._answer_pacer.release()
        for ack in frame.output_acks:
            if ack.attempt_id in self._attempts:
                self._attempts[ack.attempt_id].on_output_ack(ack.number)
        if frame.HasField("welcome"):
            for attempt in self._attempts.values():
                attempt.resend_state()
        for delivery in frame.deliveries:
            if delivery.attempt_id not in self._attempts:
                self._hold(delivery)
        for attempt_id in frame.cancels:
            if attempt_id in self._attempts:
                self._attempts[attempt_id].cancel()
        for attempt_id in frame.acks:
            if attempt_id in self._attempts:
                self._drop(attempt_id)
        self._answer_pacer.take(frame.entries)
        if self._services.awaiting_confirmation and not self._liveness.is_unconfirmed:
            self._on_confirmed()
        # Slots are filled last, so that a delivery that is cancelled in the same frame never starts.
        self._fill_slots()

    def _give_answer(self, answer: pb.EntryAnswer) -> None:
        answered = self._attempts.get(answer.attempt_id)
        if answered is not None:
            answered.on_entry_answer(answer)

    def ids_for_hello(self) -> list[str]:
        """An unconfirmed agent first drops what has not started. The hub delivers again what it still wants done."""
        if self._liveness.is_unconfirmed:
            self._drop_unstarted()
        return list(self._attempts)

    def on_drain(self) -> None:
        for attempt in list(self._attempts.values()):
            attempt.on_drain()

    def drop_all(self) -> None:
        """Cancels the handlers of an agent that has left."""
        for attempt_id in list(self._attempts):
            self._drop(attempt_id)

    def request_slot(self, attempt: Attempt) -> None:
        self._slot_queue.append(attempt)
        self._fill_slots()

    def request_slot_once_confirmed(self, attempt: Attempt) -> None:
        self._awaiting_confirmation.append(attempt)

    def release_slot(self) -> None:
        self.slots_in_use -= 1
        self._fill_slots()

    def _hold(self, delivery: pb.Attempt) -> None:
        attempt = Attempt(delivery, self, self._services)
        self._attempts[delivery.attempt_id] = attempt
        if delivery.has_journal:
            attempt.read_journal_and_queue()
        else:
            self._slot_queue.append(attempt)

    def _on_confirmed(self) -> None:
        callbacks = list(self._services.awaiting_confirmation)
        self._services.awaiting_confirmation.clear()
        for callback in callbacks:
            callback()

    def _drop(self, attempt_id: str) -> None:
        attempt = self._attempts.pop(attempt_id)
        attempt.drop()

    def _drop_unstarted(self) -> None:
        for attempt_id, attempt in list(self._attempts.items()):
            if attempt.prevent_start():
                self._drop(attempt_id)
        self._awaiting_confirmation.clear()

    def _fill_slots(self) -> None:
        is_unconfirmed = self._liveness.is_unconfirmed
        if self._awaiting_confirmation and not is_unconfirmed:
            # Their turn had come, so they go back to the front, in their order.
            self._slot_queue.extendleft(reversed(self._awaiting_confirmation))
            self._awaiting_confirmation.clear()

        while self._slot_queue and self.slots_in_use < self.slot_count:
            attempt = self._slot_queue.popleft()
            # Only a start needs the confirmation. A handler that has started may resume without it.
            if is_unconfirmed and attempt.state is AttemptState.QUEUED:
                self._awaiting_confirmation.append(attempt)
            elif attempt.needs_slot:
                self.slots_in_use += 1
                attempt.take_slot()
            else:
                attempt.skip_turn()
