"""Joins a LangGraph agent to a team. Only `main` knows of Reach."""

from typing import Any

from fake_model import FakeModel
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from agent_reach import AgentNode, Context

STOCK = {"bolts": 1200, "nuts": 35, "washers": 0}


@tool
def count_stock(part: str) -> str:
    """Tells how many of a part are in the warehouse."""
    return f"{STOCK[part]} {part} are in stock" if part in STOCK else f"the warehouse has no part named {part}"


def build_agent(model: BaseChatModel) -> Any:
    """The usual loop: the model, then the tools that it asks for, until it answers."""
    with_tools = model.bind_tools([count_stock])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [with_tools.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([count_stock]))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile()


def main() -> None:
    agent = build_agent(FakeModel())
    node = AgentNode(agent_id="warehouse", role="clerk")

    @node.skill(examples=["how many bolts do we have"], delivery="idempotent")
    def ask_warehouse(question: str, context: Context) -> dict[str, str]:
        """Answers a question about the parts that are in stock."""
        answer = ""
        for update in agent.stream({"messages": [HumanMessage(question)]}, stream_mode="updates"):
            if context.cancelled:
                break
            for step, state in update.items():
                answer = state["messages"][-1].content
                context.progress(step, data=answer)
        return {"answer": answer}

    node.run()


if __name__ == "__main__":
    main()
