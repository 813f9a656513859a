"""Copies a compiled LangGraph graph, so that each run of a node, and each call of a `ToolNode`, is a step."""

import asyncio
import weakref
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.graph import START
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallWithContext
from langgraph.pregel import Pregel
from langgraph.types import Command, RetryPolicy, interrupt

from ..context import Context
from ..errors import PermanentError, StepError
from ._langgraph_callbacks import listening
from ._langgraph_records import Records
from ._langgraph_signals import LeavingGraph, unwrapping_signals, wrapping_signals
from ._steps import step_name

Graph = Pregel[Any, Any, Any, Any]

_outer_nodes: ContextVar[tuple[str, ...]] = ContextVar("reach_outer_nodes", default=())
"""The nodes whose subgraphs the running code is in. Two runs of one subgraph need different names for their steps."""

_live_failures: weakref.WeakKeyDictionary[StepError, Exception] = weakref.WeakKeyDictionary()
"""What a node has raised in this process, for its retry policy to judge. A `StepError` has only the type and text."""


def graph_with_steps(ctx: Context, graph: Graph, serializer: SerializerProtocol) -> Graph:
    records = Records(serializer, graph.channels)
    nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        if name == START:
            continue
        bound: Runnable[Any, Any]
        if isinstance(node.bound, Pregel):
            bound = _Subgraph(graph_with_steps(ctx, node.bound, serializer))
        elif isinstance(node.bound, ToolNode):
            bound = _ToolNodeWithSteps(ctx, node.bound, records)
        else:
            bound = _NodeWithSteps(ctx, node.bound, records)
        policies = _policies_for_steps(node.retry_policy or graph.retry_policy)
        nodes[name] = node.copy({"bound": bound, "retry_policy": policies})
    return graph.copy({"nodes": nodes})


class _AsyncOnly(Runnable[Any, Any]):
    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        raise TypeError("a durable graph runs only with `ainvoke` or `astream`")


class _Subgraph(_AsyncOnly):
    """It is no step itself. Its nodes are."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        token = _outer_nodes.set((*_outer_nodes.get(), _task_name(config)))
        try:
            return await self._graph.ainvoke(input, config, **kwargs)
        finally:
            _outer_nodes.reset(token)


class _NodeWithSteps(_AsyncOnly):
    def __init__(self, ctx: Context, node: Runnable[Any, Any], records: Records) -> None:
        self._ctx = ctx
        self._node = node
        self._records = records

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._run_step(_task_name(config), input, config)

    async def _run_step(self, name: str, input: Any, config: RunnableConfig | None, answers: int = 0) -> Any:
        """An interrupt and a command for the parent graph are exceptions but no failures, so they are results."""
        is_live = False
        live_interrupt: GraphInterrupt | None = None
        live_failure: Exception | None = None

        async def run() -> dict[str, Any]:
            nonlocal is_live, live_interrupt, live_failure
            is_live = True
            try:
                with listening(self._ctx), unwrapping_signals():
                    update = await self._node.ainvoke(input, config)
                return {"update": self._records.dump(update)}
            except ParentCommand as command:
                return {"parent_command": self._records.dump(command.args[0])}
            except GraphInterrupt as raised:
                live_interrupt = raised
                return {"interrupt": self._records.dump(_first_interrupt(raised))}
            except Exception as failure:
                live_failure = failure
                raise

        try:
            with wrapping_signals():
                record = await self._ctx.step(step_name(*_outer_nodes.get(), name), run)
        except StepError as error:
            if live_failure is not None:
                _live_failures[error] = live_failure
            raise
        if live_interrupt is not None:
            raise live_interrupt
        if "interrupt" in record:
            _interrupt_again(self._records.load(record["interrupt"]))
        if "parent_command" in record:
            raise ParentCommand(self._records.load(record["parent_command"]))
        if not is_live:
            _pass_over_answers(answers)
        return self._records.load(record["update"])


def _first_interrupt(raised: GraphInterrupt) -> dict[str, Any]:
    first = raised.args[0][0]
    return {"value": first.value, "schema": first.response_schema}


def _interrupt_again(recorded: Mapping[str, Any]) -> None:
    """`interrupt` returns for each of the node's earlier interrupts, which have their answers, and then raises."""
    while True:
        interrupt(recorded["value"], response_schema=recorded["schema"])


def _pass_over_answers(count: int) -> None:
    """The graph gives out a task's answers in order. Those of a tool that is not run must not go to the next tool."""
    for _ in range(count):
        interrupt(None)


@dataclass
class _ToolCallState:
    call: ToolCall
    output: Any = None
    answers: int = 0
    """How many of the task's interrupts were this call's."""


class _ToolNodeWithSteps(_NodeWithSteps):
    """A tool that has ended does not run again when another of the same turn crashes or interrupts."""

    def __init__(self, ctx: Context, node: Runnable[Any, Any], records: Records) -> None:
        super().__init__(ctx, node, records)
        # The graph runs the same task again after an interrupt, and for a retry.
        self._calls_by_task: dict[str, list[_ToolCallState]] = {}

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        calls = _tool_calls_in(input)
        if not calls:
            return await super().ainvoke(input, config)
        task_id = _metadata(config)["langgraph_checkpoint_ns"]
        states = self._calls_by_task.setdefault(task_id, [_ToolCallState(call) for call in calls])
        if any(state.answers for state in states):
            await self._run_in_order(states, input, config)
        else:
            await self._run_together(states, input, config)
        del self._calls_by_task[task_id]
        return _merged([state.output for state in states])

    async def _run_together(self, states: list[_ToolCallState], input: Any, config: RunnableConfig | None) -> None:
        runs = [self._run_call(index, state, input, config) for index, state in enumerate(states)]
        # Every call is awaited before an error is raised, so that none is still running when the task starts again.
        errors = await asyncio.gather(*runs, return_exceptions=True)
        for error in errors:
            if isinstance(error, LeavingGraph):
                raise error
        for state, error in zip(states, errors, strict=True):
            if isinstance(error, GraphInterrupt):
                state.answers += 1
            if error is not None:
                raise error

    async def _run_in_order(self, states: list[_ToolCallState], input: Any, config: RunnableConfig | None) -> None:
        """Side by side, one tool could take the approval that was given to another."""
        for index, state in enumerate(states):
            try:
                await self._run_call(index, state, input, config)
            except GraphInterrupt:
                state.answers += 1
                raise

    async def _run_call(self, index: int, state: _ToolCallState, input: Any, config: RunnableConfig | None) -> None:
        if state.output is not None:
            _pass_over_answers(state.answers)
            return
        one_call: ToolCallWithContext = {"__type": "tool_call_with_context", "tool_call": state.call, "state": input}
        name = step_name(_task_name(config), state.call["name"], state.call["id"] or str(index))
        state.output = await self._run_step(name, one_call, config, state.answers)


def _tool_calls_in(state: Any) -> list[ToolCall]:
    """The calls that a `ToolNode` would make. It is empty unless just one field of the state has a model's messages."""
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
    latest_replies = []
    for value in fields.values():
        replies = [item for item in value if isinstance(item, AIMessage)] if isinstance(value, list) else []
        latest_replies += replies[-1:]
    return latest_replies[0].tool_calls if len(latest_replies) == 1 else []


def _merged(outputs: list[Any]) -> Any:
    """Joins the outputs of single calls. Each is `{key: messages}`, or a list that has a `Command`."""
    if all(isinstance(output, dict) for output in outputs):
        [key] = outputs[0]
        return {key: [message for output in outputs for message in output[key]]}
    updates = [part for output in outputs for part in (output if isinstance(output, list) else [output])]
    # The graph follows only one command to its parent, so those that fan out are made one.
    sends = [send for update in updates if _sends_to_parent(update) for send in update.goto]
    others = [update for update in updates if not _sends_to_parent(update)]
    return [*others, Command(graph=Command.PARENT, goto=sends)] if sends else others


def _sends_to_parent(update: Any) -> bool:
    if not isinstance(update, Command) or update.graph != Command.PARENT:
        return False
    return update.update is None and isinstance(update.goto, list)


def _metadata(config: RunnableConfig | None) -> dict[str, Any]:
    return (config or {})["metadata"]


def _task_name(config: RunnableConfig | None) -> str:
    """The node's name. Tasks that `Send` makes may run side by side, and are told apart by their number."""
    metadata = _metadata(config)
    place = metadata["langgraph_path"][1]
    node: str = metadata["langgraph_node"]
    return f"{node}[{place}]" if isinstance(place, int) else node


def _policies_for_steps(policies: Sequence[RetryPolicy]) -> list[RetryPolicy]:
    return [policy._replace(retry_on=_RetryTest(policy)) for policy in policies]


class _RetryTest:
    """Lets a policy judge the error inside a `StepError`."""

    def __init__(self, policy: RetryPolicy) -> None:
        self._retry_on = policy.retry_on

    def __call__(self, error: Exception) -> bool:
        if isinstance(error, StepError):
            # A replayed failure has no cause to judge. It is replayed because the graph went on after it.
            if error not in _live_failures:
                return True
            error = _live_failures[error]
        if isinstance(error, PermanentError):
            return False
        if isinstance(self._retry_on, type):
            return isinstance(error, self._retry_on)
        if isinstance(self._retry_on, Sequence):
            return isinstance(error, tuple(self._retry_on))
        return self._retry_on(error)
