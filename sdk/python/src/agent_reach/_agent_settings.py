"""What the user has set on an agent, apart from its card."""

from dataclasses import dataclass, field

from . import _proto as pb
from ._hooks import Hooks
from ._hub_connection import HubConnection
from .skills import Handler


@dataclass
class AgentSettings:
    """`AgentNode` fills this in, and the parts that run the agent read it."""

    hub: HubConnection
    call_defaults: pb.CallRequest
    connect_timeout_ms: int | None
    drain_timeout_ms: int
    suspend_after_ms: int
    enable_tracing: bool
    metrics_port: int | None
    handlers: dict[str, Handler] = field(default_factory=dict)
    """The handler of each skill, by the skill's name."""
    hooks: Hooks = field(default_factory=Hooks)
