from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatClient
from shop import QUESTION, SYSTEM, Detail, Verdict


@tool(name="lookup")
def find_order(detail: Detail) -> str:
    """Find the order."""
    return "sent"


def refund() -> str:
    """Pay the order back."""
    return "paid"


async def ask():
    agent = Agent(OpenAIChatClient(model="m"), instructions=SYSTEM, tools=[find_order, refund])
    return (await agent.run(QUESTION, options={"response_format": Verdict})).value
