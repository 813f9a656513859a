"""Joins a LangGraph agent to a team, and makes its loop durable. Only `main` knows of Reach."""

from typing import Any

from fake_model import FakeModel
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from agent_reach import AgentNode, Context
from agent_reach.integrations.langgraph import DurableGraph

STOCK = {"bolts": 1200, "nuts": 35, "washers": 0}
LOT_SIZE = 500


@tool
def count_stock(part: str) -> str:
    """Tells how many of a part are in the warehouse."""
    return f"{STOCK[part]} {part} are in stock" if part in STOCK else f"the warehouse has no part named {part}"


@tool
def order_more(part: str) -> str:
    """Orders a lot of a part, if a person agrees."""
    if not interrupt({"part": part, "count": LOT_SIZE}):
        return "the order was refused"
    with open("orders.txt", "a") as orders:
        print(LOT_SIZE, part, file=orders)
    return f"{LOT_SIZE} {part} are on order"


def build_agent(model: BaseChatModel) -> Any:
    """The usual loop: the model, then the tools that it asks for, until it answers."""
    tools = [count_stock, order_more]
    with_tools = model.bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [with_tools.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile()


def main() -> None:
    agent = build_agent(FakeModel())
    node = AgentNode(agent_id="warehouse", role="clerk")

    @node.skill(examples=["how many bolts do we have"])
    async def ask_warehouse(question: str, ctx: Context) -> dict[str, str]:
        """Answers a question about the parts that are in stock, and orders those that have run out."""
        # Without Reach, this would be `agent.ainvoke(...)`.
        state = await DurableGraph(agent, ctx).ainvoke({"messages": [HumanMessage(question)]})
        return {"answer": state["messages"][-1].content}

    node.run()


if __name__ == "__main__":
    main()
