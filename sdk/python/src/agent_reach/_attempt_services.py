"""What all of an agent's attempts share."""

import asyncio
from collections.abc import Callable

from ._agent_settings import AgentSettings
from ._agent_stream import AgentStream
from ._callback_queue import CallbackQueue
from ._outcome import Outcome
from ._output.batcher import OutputBatcher
from ._runner import UserCodeRunner
from ._send_turns import SendTurns
from ._start_announcer import StartAnnouncer


class AttemptServices:
    """It must be made on the SDK's loop."""

    def __init__(self, settings: AgentSettings, stream: AgentStream, runner: UserCodeRunner) -> None:
        self.settings = settings
        self.stream = stream
        self.runner = runner
        self.sdk_loop_queue = CallbackQueue(asyncio.get_running_loop())
        """A handler's thread posts here whatever must happen on the SDK's loop."""
        self.sdk_loop_queue.after_batch.append(stream.outbox.flush)
        self.send_turns = SendTurns(stream)
        self.output_batcher = OutputBatcher(self.sdk_loop_queue)
        self.start_announcer = StartAnnouncer(stream)
        self.record_duration: Callable[[str, Outcome, float], None] | None = None
        """If the agent serves metrics, this gets the skill, the outcome and the seconds of each handler."""
        self.awaiting_confirmation: set[Callable[[], None]] = set()
        """Each of these is called once, when the hub has confirmed that the agent is alive."""
        skills = stream.hello.card.skills
        self._suspend_after_ms_by_skill = {
            skill.name: skill.suspend_after_ms for skill in skills if skill.HasField("suspend_after_ms")
        }

    def suspend_after_ms(self, skill: str) -> int:
        return self._suspend_after_ms_by_skill.get(skill, self.settings.suspend_after_ms)
