"""Makes a run of a LangGraph graph durable: `await DurableGraph(graph, ctx).ainvoke(input)`."""

import asyncio
import json
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from ..client import Orchestrator
from ..context import Context
from ..errors import PermanentError
from ..models import Request
from ._approvals import Approver, refusal_text
from ._langgraph_nodes import Graph, graph_with_steps
from ._langgraph_signals import unwrapping_signals
from ._skills import TeamSkill, find_skills

__all__ = ["DurableGraph", "resume_value", "skill_tools"]


def resume_value(request: Request) -> Any:
    """What `interrupt` returns by default: the answer's field `resume`, or else whether it was approved.

    LangChain's `HumanInTheLoopMiddleware` gets its own form of a yes or a no.
    """
    answer = request.response_payload
    if request.approved and isinstance(answer, Mapping) and "resume" in answer:
        return answer["resume"]
    decision = {"type": "approve"} if request.approved else {"type": "reject", "message": refusal_text(request)}
    match request.payload:
        case {"action_requests": [*actions], "review_configs": _}:
            return {"decisions": [decision] * len(actions)}
        case {"type": "tool_approval", "tool_call_id": _}:
            return decision
        case _:
            return request.approved


class DurableGraph:
    """Stands in for a compiled graph. Its nodes and tool calls are steps, and an interrupt is a request to `approver`.

    `resume` makes the value that `interrupt` returns from the request, once that has ended.
    """

    def __init__(
        self,
        graph: Graph,
        ctx: Context,
        *,
        approver: str = "lead",
        expires_in_ms: int | None = None,
        resume: Callable[[Request], Any] = resume_value,
    ) -> None:
        if not isinstance(graph, Pregel):
            raise TypeError(f"`DurableGraph` needs what `compile()` returns, not a {type(graph).__name__}")
        if "__previous__" in graph.channels:
            raise TypeError("`DurableGraph` takes a `StateGraph`; in an `@entrypoint`, put each task in `ctx.step`")
        self._ctx = ctx
        self._approver = Approver(ctx, approver, expires_in_ms)
        self._resume = resume
        self._has_own_threads = isinstance(graph.checkpointer, BaseCheckpointSaver)
        # An interrupt needs a checkpointer. This one may be lost, since a replay fills it again.
        checkpointer = graph.checkpointer if isinstance(graph.checkpointer, BaseCheckpointSaver) else InMemorySaver()
        self._graph = graph_with_steps(ctx, graph, checkpointer.serde).copy({"checkpointer": checkpointer})

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        """Takes the arguments of the graph's own. It returns once the graph has ended, and never at an interrupt."""
        first, latest = await self._configs(config or {})
        with unwrapping_signals():
            output = await self._graph.ainvoke(input, first, **options)
            while answers := await self._answers(latest):
                output = await self._graph.ainvoke(answers, latest, **options)
        return output

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        """Takes the arguments of the graph's own. A replayed model call gives its message whole, with no tokens."""
        first, latest = await self._configs(config or {})
        with unwrapping_signals():
            async for chunk in self._graph.astream(input, first, **options):
                yield chunk
            while answers := await self._answers(latest):
                async for chunk in self._graph.astream(answers, latest, **options):
                    yield chunk

    async def _configs(self, config: RunnableConfig) -> tuple[RunnableConfig, RunnableConfig]:
        """The config of the run's start, and that of its latest checkpoint."""
        start = await self._ctx.step("graph", lambda: self._choose_start(config))
        # The graph derives the ids of the input's messages from `run_id`, so they are the same in a replay.
        settings = {"run_id": start["run_id"], **config.get("configurable", {})}
        settings.pop("checkpoint_id", None)
        if not self._has_own_threads:
            settings.setdefault("thread_id", start["run_id"])
        latest: RunnableConfig = {**config, "configurable": settings}
        first: RunnableConfig = {**config, "configurable": settings | start["checkpoint"]}
        return first, latest

    async def _choose_start(self, config: RunnableConfig) -> dict[str, Any]:
        """Each attempt forks the user's thread where the first one found it, so the input is not added to it twice."""
        start: dict[str, Any] = {"run_id": str(uuid.uuid4()), "checkpoint": {}}
        if not self._has_own_threads:
            return start
        state = await self._graph.aget_state(config)
        place = state.config
        if state.created_at is None:
            place = await self._graph.aupdate_state(config, None, as_node=END)
        start["checkpoint"] = {"checkpoint_id": place["configurable"]["checkpoint_id"]}
        return start

    async def _answers(self, config: RunnableConfig) -> Command[Any] | None:
        """Asks about all that the graph has stopped for at once. Returns `None` if it has ended."""
        state = await self._graph.aget_state(config)
        if state.interrupts:
            values = await asyncio.gather(*map(self._ask, state.interrupts))
            return Command(resume={each.id: value for each, value in zip(state.interrupts, values, strict=True)})
        if state.next:
            raise PermanentError(
                f"the graph stopped at a breakpoint before `{state.next[0]}`; call `interrupt` in a node instead"
            )
        return None

    async def _ask(self, interrupt: Interrupt) -> Any:
        payload = interrupt.value if isinstance(interrupt.value, Mapping) else {"value": interrupt.value}
        return self._resume(await self._approver.ask("interrupt", payload))


async def skill_tools(ctx: Context, client: Orchestrator, *names: str) -> list[BaseTool]:
    """The named skills of the team, or all but the handler's own, as tools that make nested calls."""
    skills = await find_skills(ctx, client, names)
    return [_tool_for(ctx, skill) for skill in skills]


def _tool_for(ctx: Context, skill: TeamSkill) -> BaseTool:
    async def call(**arguments: Any) -> str:
        return json.dumps(await skill.call(ctx, arguments), ensure_ascii=False)

    return StructuredTool(
        name=skill.tool_name, description=skill.description, args_schema=skill.input_schema, coroutine=call
    )
