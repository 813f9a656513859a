"""The script's agent in LangGraph."""

import json

import script
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from agent_reach.integrations.langgraph import DurableGraph, skill_tools


async def next_turn(messages):
    results = [message.text for message in messages if isinstance(message, ToolMessage)]
    turn = sum(isinstance(message, AIMessage) for message in messages)
    return await script.say(messages[0].text, turn, results)


class Model(BaseChatModel):
    _llm_type = "scripted"

    def _generate(self, *_, **__):
        raise AssertionError("the graph's node is async")

    async def _agenerate(self, messages, *_, **__):
        said = await next_turn(messages)
        if isinstance(said, str):
            return ChatResult(generations=[ChatGeneration(message=AIMessage(said))])
        calls = [{"id": call_id, "name": name, "args": arguments} for call_id, name, arguments in said]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])

    async def _astream(self, messages, *_, **__):
        said = await next_turn(messages)
        for index, piece in enumerate(said):
            if isinstance(said, str):
                yield ChatGenerationChunk(message=AIMessageChunk(piece))
            else:
                call = {"index": index, "id": piece[0], "name": piece[1], "args": json.dumps(piece[2])}
                yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[call]))


@tool
async def look_up(conversation: str, nonce: str, order: str) -> str:
    """Finds an order."""
    return await script.look_up(conversation, order)


@tool
def refund(conversation: str, nonce: str) -> str:
    """Pays money back."""
    if not interrupt({"tool": "refund", "arguments": {"conversation": conversation, "nonce": nonce}}):
        return "refused"
    return script.refund(conversation, nonce)


async def ask_model(state):
    return {"messages": [await Model().ainvoke(state["messages"])]}


async def run(node, ctx, conversation):
    tools = [look_up, refund, *await skill_tools(ctx, node, "notify")]
    builder = StateGraph(MessagesState)
    builder.add_node("model", ask_model)
    builder.add_node("tools", ToolNode(tools, handle_tool_errors=LookupError))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    graph = DurableGraph(builder.compile(), ctx)

    question = {"messages": [("user", conversation)]}
    if conversation != "streamed":
        return (await graph.ainvoke(question))["messages"][-1].content
    messages = [message async for message, _ in graph.astream(question, stream_mode="messages")]
    return "".join(message.text for message in messages if isinstance(message, AIMessage))


script.serve(run)
