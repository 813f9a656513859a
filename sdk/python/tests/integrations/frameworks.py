"""One agent in each framework. Its model says something, calls the tool `act`, and says something more.

Each agent handles errors as eagerly as its framework allows: it retries them, and tells the model of them.
"""

import json

import agents
import httpx2
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import StructuredTool
from pydantic_ai.capabilities import AbstractCapability, ModelFallback
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agent_reach.integrations.langgraph import DurableGraph
from agent_reach.integrations.openai_agents import DurableRunner
from agent_reach.integrations.pydantic_ai import Durable

TOKENS = [["Let me ", "look."], ["It is ", "blue."]]
USAGE = [{"input_tokens": 10, "output_tokens": 3}, {"input_tokens": 20, "output_tokens": 4}]
REASONING = "The user wants a colour."


def chat_completions(request):
    """Answers as a provider of OpenAI's chat API does, so that the frameworks' own model classes read it."""
    body = json.loads(request.content)
    turn = int(body["messages"][-1]["role"] == "tool")
    call = {"index": 0, "id": "c", "type": "function", "function": {"name": "act", "arguments": "{}"}}
    calls = {} if turn else {"tool_calls": [call]}
    ending = {"index": 0, "finish_reason": "stop" if turn else "tool_calls"}
    prompt_tokens, completion_tokens = USAGE[turn].values()
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    usage["total_tokens"] = prompt_tokens + completion_tokens
    reply = {"id": f"r{turn}", "created": 1, "model": "m", "object": "chat.completion"}
    thought = {"role": "assistant", "reasoning_content": REASONING}
    if not body.get("stream"):
        message = thought | {"content": "".join(TOKENS[turn])} | calls
        return httpx2.Response(200, json=reply | {"choices": [ending | {"message": message}], "usage": usage})
    deltas = [thought, *({"content": token} for token in TOKENS[turn])]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += [{"choices": [ending | {"delta": calls}]}, {"choices": [], "usage": usage}]
    events = [json.dumps(reply | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return httpx2.Response(200, text="".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]))


def openai_client():
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(chat_completions))
    return openai.AsyncOpenAI(api_key="mock", base_url="http://127.0.0.1", http_client=http)


class TellingTheModel(AbstractCapability):
    async def on_tool_execute_error(self, ctx, *, error, **_):
        raise pydantic_ai.ModelRetry(str(error))


async def with_pydantic_ai(ctx, before_model, act, streamed):
    class Model(OpenAIChatModel):
        def request(self, *args, **kwargs):
            before_model()
            return super().request(*args, **kwargs)

        def request_stream(self, *args, **kwargs):
            before_model()
            return super().request_stream(*args, **kwargs)

    async def read_events(_, events):
        async for _ in events:
            pass

    provider = OpenAIProvider(openai_client=openai_client())
    fallback = ModelFallback(Model("second", provider=provider), fallback_on=(Exception,))
    tools = [pydantic_ai.Tool(act, name="act")]
    agent = pydantic_ai.Agent(Model("m", provider=provider), tools=tools, capabilities=[fallback, TellingTheModel()])
    result = await agent.run("go", capabilities=[Durable(ctx)], event_stream_handler=read_events if streamed else None)
    return result.output


async def with_openai_agents(ctx, before_model, act, streamed):
    class Model(agents.OpenAIChatCompletionsModel):
        def get_response(self, *args, **kwargs):
            before_model()
            return super().get_response(*args, **kwargs)

        def stream_response(self, *args, **kwargs):
            before_model()
            return super().stream_response(*args, **kwargs)

    retry = agents.ModelRetrySettings(max_retries=2, policy=lambda _: True, backoff={"initial_delay": 0})
    tools = [agents.function_tool(act, name_override="act")]
    settings = agents.ModelSettings(retry=retry)
    agent = agents.Agent("a", model=Model("m", openai_client()), tools=tools, model_settings=settings)
    if not streamed:
        return (await DurableRunner(ctx).run(agent, "go")).final_output
    result = DurableRunner(ctx).run_streamed(agent, "go")
    async for _ in result.stream_events():
        pass
    return result.final_output


class ChatModel(BaseChatModel):
    """Its content is a list of blocks, as that of Anthropic's models is."""

    _llm_type = "scripted"
    before_call: object = None

    def bind_tools(self, *_, **__):
        return self

    def _pieces(self, messages):
        if self.before_call:
            self.before_call()
        turn = int(isinstance(messages[-1], ToolMessage))
        yield AIMessageChunk([{"type": "reasoning", "reasoning": REASONING, "index": 0}])
        for token in TOKENS[turn]:
            yield AIMessageChunk([{"type": "text", "text": token, "index": 1}])
        calls = [] if turn else [{"index": 2, "id": "c", "name": "act", "args": "{}"}]
        usage = USAGE[turn] | {"total_tokens": sum(USAGE[turn].values())}
        yield AIMessageChunk([], tool_call_chunks=calls, usage_metadata=usage)

    def _generate(self, messages, *_, **__):
        first, *others = self._pieces(messages)
        whole = first + others
        message = AIMessage(whole.content, tool_calls=whole.tool_calls, usage_metadata=whole.usage_metadata)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages, *_, **__):
        for piece in self._pieces(messages):
            yield ChatGenerationChunk(message=piece)


async def with_langgraph(ctx, before_model, act, streamed):
    tools = [StructuredTool.from_function(coroutine=act, name="act", description="Acts.")]
    middleware = [ModelRetryMiddleware(initial_delay=0), ToolRetryMiddleware(initial_delay=0)]
    graph = DurableGraph(create_agent(ChatModel(before_call=before_model), tools, middleware=middleware), ctx)
    question = {"messages": [("user", "go")]}
    if not streamed:
        return (await graph.ainvoke(question))["messages"][-1].text
    parts = [part async for part in graph.astream(question, stream_mode=["messages", "values"])]
    _, last_state = parts[-1]
    return last_state["messages"][-1].text


each_framework = pytest.mark.parametrize("run_agent", [with_pydantic_ai, with_openai_agents, with_langgraph])
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
