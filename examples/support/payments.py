"""Stands in for a payment service. Each refund is a line of `refunds.txt`."""

from typing import Any

from agent_reach import AgentNode

node = AgentNode(agent_id="payments")


@node.skill(delivery="at_most_once")
def refund(order: str, amount: float, note: str) -> dict[str, Any]:
    """Pays a customer back."""
    with open("refunds.txt", "a") as ledger:
        print(f"{amount:g} euros for order {order}", file=ledger)
    return {"order": order, "amount": amount}


node.run()
