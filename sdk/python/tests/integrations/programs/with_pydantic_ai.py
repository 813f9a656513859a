"""The script's agent in Pydantic AI."""

import json

import script
from pydantic_ai import Agent, ModelResponse, ModelRetry, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from agent_reach.integrations.pydantic_ai import Durable, skill_tools


async def next_turn(messages):
    parts = [part for message in messages for part in message.parts]
    results = [str(part.content) for part in parts if part.part_kind in ("tool-return", "retry-prompt")]
    turn = sum(isinstance(message, ModelResponse) for message in messages)
    return await script.say(parts[0].content, turn, results)


async def respond(messages, _):
    said = await next_turn(messages)
    if isinstance(said, str):
        return ModelResponse([TextPart(said)])
    return ModelResponse([ToolCallPart(tool, arguments, call_id) for call_id, tool, arguments in said])


async def stream(messages, _):
    said = await next_turn(messages)
    for index, piece in enumerate(said):
        if isinstance(said, str):
            yield piece
        else:
            call_id, tool, arguments = piece
            yield {index: DeltaToolCall(tool, json.dumps(arguments), tool_call_id=call_id)}


agent = Agent(FunctionModel(respond, stream_function=stream))


@agent.tool_plain
async def look_up(conversation: str, nonce: str, order: str) -> str:
    try:
        return await script.look_up(conversation, order)
    except LookupError as error:
        raise ModelRetry(str(error)) from None


@agent.tool_plain(requires_approval=True)
def refund(conversation: str, nonce: str) -> str:
    return script.refund(conversation, nonce)


async def run(node, ctx, conversation):
    options = {"capabilities": [Durable(ctx)], "toolsets": [await skill_tools(ctx, node, "notify")]}
    if conversation != "streamed":
        return (await agent.run(conversation, **options)).output
    async with agent.run_stream(conversation, **options) as result:
        return "".join([text async for text in result.stream_text(delta=True, debounce_by=None)])


script.serve(run)
