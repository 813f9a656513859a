"""The script's agent in the OpenAI Agents SDK."""

import script
from agents import Agent, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from agent_reach.integrations.openai_agents import DurableRunner, skill_tools


async def respond(call):
    results = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
    tools_used = {item["name"] for item in call.input if item.get("type") == "function_call"}
    said = await script.say(call.input[0]["content"], len(tools_used), results)
    if isinstance(said, str):
        return [assistant_message(said)]
    return [function_call(tool, arguments, call_id=call_id) for call_id, tool, arguments in said]


@function_tool(failure_error_function=lambda _, error: str(error))
async def look_up(conversation: str, nonce: str, order: str) -> str:
    return await script.look_up(conversation, order)


@function_tool(needs_approval=True)
def refund(conversation: str, nonce: str) -> str:
    return script.refund(conversation, nonce)


agent = Agent("support", model=ScriptedModel([ModelStep.respond(respond)] * 10), tools=[look_up, refund])


async def run(node, ctx, conversation):
    with_skills = agent.clone(tools=[*agent.tools, *await skill_tools(ctx, node, "notify")])
    if conversation != "streamed":
        return (await DurableRunner(ctx).run(with_skills, conversation)).final_output
    result = DurableRunner(ctx).run_streamed(with_skills, conversation)
    events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert text == result.final_output
    return text


script.serve(run)
