from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from shop import QUESTION, SYSTEM, Detail, Verdict


@tool("lookup")
def find_order(detail: Detail) -> str:
    """Find the order."""
    return "sent"


def refund() -> str:
    """Pay the order back."""
    return "paid"


async def ask():
    graph = create_agent(
        ChatOpenAI(model="m"),
        [find_order, refund],
        system_prompt=SYSTEM,
        response_format=ToolStrategy(Verdict),
    )
    return (await graph.ainvoke({"messages": [("user", QUESTION)]}))["structured_response"]
