"""The public agent. It collects the user's skills and hooks, and hands them to an `AgentLifecycle` to run."""

import asyncio
import concurrent.futures
import contextlib
import copy
import functools
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, overload

from typing_extensions import Self, Unpack

from . import _proto as pb
from ._agent_settings import AgentSettings
from ._call_options import CallOptions
from ._config import read_config
from ._docstrings import description_of
from ._lifecycle import AgentLifecycle
from ._messages.reader import read_message
from ._messages.to_python import to_dict
from ._runner import UserCodeRunner
from ._sigterm import shutting_down_on_sigterm
from ._timing import check_duration_ms
from ._transport.endpoint import TransportName
from ._typed_skill import TypedSkill, remember_options
from .client import Orchestrator
from .errors import InvalidArgumentError
from .models import Offer, Request
from .skills import F, Handler, SkillOptions

Capability = Mapping[str, Any] | Callable[..., Any]
RequestHook = TypeVar("RequestHook", bound=Callable[[Request], Any])
ShutdownHook = TypeVar("ShutdownHook", bound=Callable[[], Any])
OfferHook = TypeVar("OfferHook", bound=Callable[[Offer], Any])

log = logging.getLogger("agent_reach")


class AgentNode(Orchestrator):
    """An agent, which is also a client under its own name. It can be made outside an event loop.

    `capabilities` are skills: dicts as in a card, whose handlers `skill` binds, or functions. `agent_id` and `role`
    default to `REACH_AGENT_ID` and `REACH_ROLE`, and the heartbeat's times to the hub's. `connect` waits
    `connect_timeout_ms` for a hub to appear; with `None`, for ever. A stopping agent waits `drain_timeout_ms` for its
    handlers. A durable handler that has only waited for `suspend_after_ms` is unloaded, unless its skill sets another
    time. With `enable_tracing`, handlers get spans from the program's OpenTelemetry tracer, if it has one.
    `metrics_port` serves `/metrics` and `/readyz`. The other arguments are `Orchestrator`'s.
    """

    def __init__(
        self,
        agent_id: str | None = None,
        registry_url: str | None = None,
        capabilities: Iterable[Capability] = (),
        role: str | None = None,
        token: str | None = None,
        max_task_concurrency: int = 8,
        *,
        token_file: str | os.PathLike[str] | None = None,
        team: str | None = None,
        transport: TransportName = "grpc",
        call_defaults: CallOptions | None = None,
        resend_for_ms: int = 60_000,
        heartbeat_interval_ms: int | None = None,
        heartbeat_timeout_ms: int | None = None,
        connect_timeout_ms: int | None = 30_000,
        drain_timeout_ms: int = 30_000,
        suspend_after_ms: int = 30_000,
        enable_tracing: bool = True,
        metrics_port: int | None = None,
    ) -> None:
        self.agent_id = agent_id or os.environ.get("REACH_AGENT_ID", "")
        self.role = role or os.environ.get("REACH_ROLE", "")
        if not self.agent_id:
            raise InvalidArgumentError("an agent needs an id; give `agent_id` or `agent.id`, or set REACH_AGENT_ID")
        check_duration_ms(suspend_after_ms, "`suspend_after_ms`")
        self._hello = read_message(
            pb.Hello,
            "the agent",
            card={"agent_id": self.agent_id, "role": self.role, "max_task_concurrency": max_task_concurrency},
            heartbeat_interval_ms=heartbeat_interval_ms,
            heartbeat_timeout_ms=heartbeat_timeout_ms,
        )
        super().__init__(
            registry_url,
            self.agent_id,
            token,
            token_file=token_file,
            team=team,
            transport=transport,
            call_defaults=call_defaults,
            resend_for_ms=resend_for_ms,
        )
        self._settings = AgentSettings(
            hub=self._hub,
            call_defaults=self._call_defaults,
            connect_timeout_ms=connect_timeout_ms,
            drain_timeout_ms=drain_timeout_ms,
            suspend_after_ms=suspend_after_ms,
            enable_tracing=enable_tracing,
            metrics_port=metrics_port,
        )
        self._lifecycle: AgentLifecycle | None = None
        self._add_capabilities(list(capabilities))

    @classmethod
    def from_config(
        cls, path: str | os.PathLike[str], capabilities: Iterable[Capability] = (), **arguments: Any
    ) -> Self:
        """An agent from a `reach.yaml`. `REACH_AGENT_ID` and `REACH_URL` win over it, and `arguments` over all."""
        from_file = read_config(Path(path))
        if from_file.log_level:
            log.setLevel(from_file.log_level.upper())
        merged = from_file.agent_arguments | arguments
        # A program may pass on an option that its user left out. That `None` must not erase the file's value.
        for name, variable in [("agent_id", "REACH_AGENT_ID"), ("registry_url", "REACH_URL")]:
            merged[name] = arguments.get(name) or os.environ.get(variable) or from_file.agent_arguments.get(name)
        return cls(capabilities=capabilities, **merged)

    @property
    def capabilities(self) -> list[dict[str, Any]]:
        """The declarations of the agent's skills."""
        return [to_dict(skill) for skill in self._hello.card.skills]

    @overload
    def skill(self, name: str, handler: Handler) -> None: ...
    @overload
    def skill(self, name: str) -> Callable[[F], F]: ...
    @overload
    def skill(self, function: F, /, **options: Unpack[SkillOptions]) -> F: ...
    @overload
    def skill(self, **options: Unpack[SkillOptions]) -> Callable[[F], F]: ...
    def skill(self, target: Any = None, /, handler: Any = None, **options: Any) -> Any:  # type: ignore[misc]
        """Adds a skill.

        `node.skill(name, handler)` binds `handler(payload, context)` to a skill of `capabilities`.
        `@node.skill` and `@node.skill(delivery=...)` make the declaration from the function, as `@skill` does.
        """
        if isinstance(target, str):
            options["name"] = target
            target = None
        if handler is not None:
            declaration = {"description": description_of(handler, options["name"]), **options}
            self._add_skill(declaration, handler, options)
            return None
        if target is None:
            return functools.partial(self.skill, **options)
        self._add_typed_skill(target, options)
        remember_options(target, options)
        return target

    @overload
    def on_request(self, type: str, hook: RequestHook) -> RequestHook: ...
    @overload
    def on_request(self, type: str) -> Callable[[RequestHook], RequestHook]: ...
    def on_request(self, type: str, hook: Any = None) -> Any:
        """Answers requests of this type: `hook(request)` returns `None` or `True` to approve.

        It may also approve with a dict, dataclass or model, which is the approval's payload. It returns `False` or
        raises `Reject` to reject, and any other value or exception rejects too. For `shutdown`, it decides before the
        drain.
        """
        if hook is None:
            return functools.partial(self.on_request, type)
        self._settings.hooks.on_request[type] = hook
        return hook

    def on_shutdown(self, hook: ShutdownHook) -> ShutdownHook:
        """`hook()` cleans up after the drain, and can still send messages. Several run in the order given."""
        self._settings.hooks.on_shutdown.append(hook)
        return hook

    def on_offer(self, hook: OfferHook) -> OfferHook:
        """`hook(offer)` returns a bid from 0 to 1, `None` for no opinion, or `False` or `Decline` to decline."""
        self._settings.hooks.on_offer = hook
        return hook

    async def connect(self) -> None:
        """Registers. From then on handlers run, the async ones on this event loop."""
        lifecycle = self._start_if_needed()
        try:
            await _wait_for_any(lifecycle.registered, lifecycle.ended)
        except asyncio.CancelledError:
            lifecycle.leave()
            raise
        if not lifecycle.registered.done():
            # This raises the error that kept the agent from registering.
            lifecycle.ended.result()

    async def serve(self) -> None:
        """Connects if need be, and works until a shutdown or SIGTERM. Cancelling it leaves at once.

        It raises `AgentStoppedError` if the agent is evicted or removed.
        """
        lifecycle = self._start_if_needed()
        with shutting_down_on_sigterm(lifecycle):
            try:
                await _wait_for_any(lifecycle.ended)
            finally:
                await self.close()
        lifecycle.ended.result()

    def run(self) -> None:
        """Like `serve`, for a program with no event loop. Ctrl-C leaves at once, and returns."""
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(self.serve())

    async def shutdown(self) -> None:
        """Finishes the calls in hand, cleans up and leaves, as SIGTERM does."""
        if self._lifecycle is not None:
            self._lifecycle.shut_down()
            await _wait_for_any(self._lifecycle.ended)
        await self.close()

    async def close(self) -> None:
        """Leaves at once. The calls in hand count as lost."""
        if self._lifecycle is not None:
            self._lifecycle.leave()
            await _wait_for_any(self._lifecycle.ended)
        await super().close()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()

    def _add_capabilities(self, capabilities: list[Capability]) -> None:
        # The declarations come first, since a function may be the handler of one of them.
        declarations = [capability for capability in capabilities if not callable(capability)]
        card = read_message(pb.Card, "the card", skills=declarations)
        self._hello.card.skills.extend(card.skills)
        for capability in capabilities:
            if callable(capability):
                self.skill(capability)

    def _add_typed_skill(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        typed_skill = TypedSkill(function, options)
        was_declared = self._is_declared(typed_skill.declaration["name"])
        self._add_skill(typed_skill.declaration, typed_skill.handler, options)
        if typed_skill.supplies_defaults and not was_declared:
            self._settings.hooks.add_offer_defaults[typed_skill.declaration["name"]] = typed_skill.with_defaults

    def _add_skill(self, declaration: dict[str, Any], handler: Handler, options: Mapping[str, Any]) -> None:
        """Binds a handler. `declaration` goes on the card, unless `capabilities` has declared a skill of that name."""
        name = declaration["name"]
        if not callable(handler):
            raise InvalidArgumentError(f"the handler of `{name}` must be a function, not {handler!r:.40}")
        if self._lifecycle is not None:
            raise InvalidArgumentError(f"`{name}` comes too late; add every skill before `connect`")
        is_declared = self._is_declared(name)
        # Any option but the name would have to change the declaration that is there.
        is_declared_twice = is_declared and any(option != "name" for option in options)
        if is_declared_twice or name in self._settings.handlers:
            raise InvalidArgumentError(f"the skill `{name}` is there already")
        if not is_declared:
            self._hello.card.skills.append(read_message(pb.Skill, f"the skill `{name}`", **declaration))
        self._settings.handlers[name] = handler

    def _is_declared(self, name: str) -> bool:
        return any(skill.name == name for skill in self._hello.card.skills)

    def _start_if_needed(self) -> AgentLifecycle:
        """Starts the agent, and makes the running event loop the one for its async handlers."""
        user_loop = asyncio.get_running_loop()
        lifecycle = self._lifecycle
        # An agent that failed to register may start again. One that has registered never does, even once it has
        # stopped, because it would evict the process that has taken its place.
        if lifecycle is not None and not _failed_to_register(lifecycle):
            lifecycle.runner.set_user_loop(user_loop)
            return lifecycle
        self._check_every_skill_has_handler()
        _log_to_stderr_by_default()
        # The lifecycle changes its hello, so each start gets a copy.
        self._lifecycle = AgentLifecycle(copy.deepcopy(self._hello), self._settings, UserCodeRunner(user_loop))
        return self._lifecycle

    def _check_every_skill_has_handler(self) -> None:
        handlers = self._settings.handlers
        for skill in self._hello.card.skills:
            if skill.name in handlers:
                continue
            message = f"the skill `{skill.name}` has no handler; bind one with node.skill({skill.name!r}, handler)"
            if handlers:
                message += f" (bound so far: {', '.join(handlers)})"
            raise InvalidArgumentError(message)


def _failed_to_register(lifecycle: AgentLifecycle) -> bool:
    return lifecycle.ended.done() and not lifecycle.registered.done()


async def _wait_for_any(*futures: "concurrent.futures.Future[None]") -> None:
    """Waits until one is done. Unlike with `asyncio.wrap_future`, cancelling the wait does not cancel them."""
    loop = asyncio.get_running_loop()
    one_is_done = asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(one_is_done.set)

    for future in futures:
        future.add_done_callback(wake)
    await one_is_done.wait()


def _log_to_stderr_by_default() -> None:
    """Logs to standard error, unless the program has set logging up."""
    if log.hasHandlers():
        return
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    # If the program sets logging up later, each line must not appear twice.
    log.propagate = False
    log.setLevel(log.level or logging.INFO)
