"""Stands in for a model, so that the example needs no key. Like a real one, it never says the same twice."""

import asyncio
import os
import re
import secrets
from collections.abc import Callable
from decimal import Decimal
from typing import Any

PRICE = 40
USD_PER_TOKEN = Decimal("0.0001")
SECONDS_PER_TOKEN = float(os.environ.get("SECONDS_PER_TOKEN", "0.05"))


async def ask_model(
    messages: list[dict[str, Any]], on_token: Callable[[str], None], on_cost: Callable[..., None]
) -> dict[str, Any]:
    """Says the next message word by word, and adds a line to `model-calls.txt`, as a provider would to its bill."""
    reply: dict[str, Any] = {"role": "assistant", "refund": None} | _next_move(messages[-1])
    tokens = re.findall(r"\S+\s*", reply["text"] + "\n")
    for token in tokens:
        on_token(token)
        await asyncio.sleep(SECONDS_PER_TOKEN)
    on_cost(output_tokens=len(tokens), usd=len(tokens) * USD_PER_TOKEN)
    with open("model-calls.txt", "a") as bill:
        print(reply, file=bill)
    return reply


def _next_move(last: dict[str, Any]) -> dict[str, Any]:
    if last["role"] == "tool":
        receipt = last["content"]
        if not receipt:
            return {"text": "I am sorry, we cannot refund this order."}
        return {"text": f"We have refunded {receipt['amount']:g} euros for order {receipt['order']}."}
    order = re.search(r"order (\d+)", last["content"], re.IGNORECASE)
    if order is None:
        return {"text": "Which order is this about?"}
    return {
        "text": f"I am sorry about order {order[1]}. I will ask our finance team for a refund.",
        "refund": {"order": order[1], "amount": PRICE, "note": f"case {secrets.token_hex(4)}"},
    }
