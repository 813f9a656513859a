"""A support agent whose loop streams its answers, survives crashes and deploys, and waits for finance at no cost."""

from typing import Any

from model import ask_model

from agent_reach import AgentNode, Context

node = AgentNode(agent_id="support")


@node.skill(concurrency={"limit": 1, "by": "conversation"})
async def support(conversation: str, text: str, ctx: Context) -> str:
    """Answers a customer, and refunds an order if finance agrees."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": text}]
    while True:
        reply = await ctx.step("model", lambda: ask_model(messages, on_token=ctx.emit, on_cost=ctx.usage))
        if not reply["refund"]:
            return str(reply["text"])
        refund = reply["refund"]
        answer = await ctx.ask("refund", "finance", refund, answer_schema={"amount": {"type": "number"}})
        amount = answer.response_payload.get("amount", refund["amount"])
        done = answer.approved and await ctx.call("refund", refund | {"amount": amount})
        messages.extend([reply, {"role": "tool", "content": done}])


node.run()
