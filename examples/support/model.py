"""Stands in for a model, so that the example needs no key. Like a real one, it never says the same twice."""

import re
import secrets
from typing import Any

PRICE = 40


def ask_model(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the next message, and adds a line to `model-calls.txt`, as a provider would to its bill."""
    reply = {"role": "assistant", "text": "", "refund": None} | _next_move(messages[-1])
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
    return {"refund": {"order": order[1], "amount": PRICE, "note": f"case {secrets.token_hex(4)}"}}
