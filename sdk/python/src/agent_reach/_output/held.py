"""One attempt's output, which is held until the hub acknowledges it."""

import math
from collections import deque
from collections.abc import Callable

from .._attempt_services import AttemptServices
from .items import ChunkCounter, OutputItem

# An attempt sends about this much in one turn. A backlog thus holds up neither the loop nor the other attempts.
_TURN_BYTES = 512 << 10
# Each item counts for this much more than its text, so that a frame has 2,000 at most. A busy hub could take so long
# over a frame of many more that the agent would take it for dead, and then send that same frame again.
_ITEM_OVERHEAD_BYTES = 512


class HeldOutput:
    """Any thread may call `add`. The rest runs on the SDK's loop.

    Items are numbered by their place: first come those that are acknowledged, then `_unacknowledged`, then `_unsent`.
    """

    def __init__(self, attempt_id: str, services: AttemptServices) -> None:
        """Nothing is scheduled until the first call of `send`."""
        self._attempt_id = attempt_id
        self._outbox = services.stream.outbox
        self._batcher = services.output_batcher
        self._turns = services.send_turns
        self._chunk_counter = ChunkCounter()
        self._acknowledged_count = 0
        self._unacknowledged: deque[OutputItem] = deque()
        self._unsent: deque[OutputItem] = deque()
        self._final_count = math.inf
        """An item that a thread adds just as the attempt ends comes after this many, and is never sent."""
        self._is_scheduled = True
        self._waiting_writes: deque[tuple[int, Callable[[], None]]] = deque()
        """The entries and the result that wait, each with the number of items that must go before it."""

    def add(self, item: OutputItem) -> None:
        if item.is_chunk:
            self._chunk_counter.count(item.text)
        self._unsent.append(item)
        if not self._is_scheduled:
            self._is_scheduled = True
            self._batcher.schedule(self.send)

    def send(self) -> None:
        """Sends what is unsent, as the stream has room."""
        # The flag is cleared first. So an item that is added from here on is either seen below, or scheduled anew.
        self._is_scheduled = False
        self._turns.request(self._send_batch)

    def write_after(self, write: Callable[[], None]) -> None:
        """Calls `write` once all output so far has been sent, so that the hub commits that output no later."""
        if not self._unsent and not self._waiting_writes:
            write()
            return
        self._waiting_writes.append((self._count(), write))
        self._turns.request(self._send_batch)

    def acknowledge(self, number: int) -> None:
        # An earlier stream may have delivered items that have not yet been sent again on this one.
        while self._acknowledged_count < number and (self._unacknowledged or self._unsent):
            oldest_items = self._unacknowledged or self._unsent
            oldest_items.popleft()
            self._acknowledged_count += 1

    def resend(self) -> None:
        """Starts over for a new stream. The attempt then writes its open entries and its result again."""
        self._waiting_writes.clear()
        self._unsent.extendleft(reversed(self._unacknowledged))
        self._unacknowledged.clear()
        self._turns.request(self._send_batch)

    def close(self) -> None:
        """Ignores further output. What is held is still sent."""
        self._final_count = self._count()

    def discard(self) -> None:
        """The attempt is no longer held, so nothing more is sent."""
        self._final_count = 0
        self._unacknowledged.clear()
        self._unsent.clear()
        self._waiting_writes.clear()

    def _sent_count(self) -> int:
        return self._acknowledged_count + len(self._unacknowledged)

    def _count(self) -> int:
        return int(min(self._sent_count() + len(self._unsent), self._final_count))

    def _send_batch(self) -> bool:
        """Returns whether it needs another turn."""
        last_number = self._count()
        number = self._sent_count()
        sent_bytes = 0
        while number < last_number and sent_bytes < _TURN_BYTES:
            number += 1
            item = self._unsent.popleft()
            self._unacknowledged.append(item)
            sent_bytes += self._write(number, item)
        while self._waiting_writes and self._waiting_writes[0][0] <= number:
            _, write = self._waiting_writes.popleft()
            write()
        return number < last_number

    def _write(self, number: int, item: OutputItem) -> int:
        """Returns how many bytes it counts for."""
        size_bytes = len(item.text) + len(item.step_id) + _ITEM_OVERHEAD_BYTES
        outputs = self._outbox.next_frame(size_bytes).output
        output = outputs.add(attempt_id=self._attempt_id, number=number, step_id=item.step_id)
        content = output.chunk if item.is_chunk else output.usage
        content.text = item.text.decode()
        return size_bytes
