from agents import Agent, Runner, function_tool
from shop import QUESTION, SYSTEM, Detail, Verdict


@function_tool(name_override="lookup")
def find_order(detail: Detail) -> str:
    """Find the order."""
    return "sent"


@function_tool
def refund() -> str:
    """Pay the order back."""
    return "paid"


async def ask():
    agent = Agent(
        name="support", model="m", instructions=SYSTEM, tools=[find_order, refund], output_type=Verdict
    )
    return (await Runner.run(agent, QUESTION)).final_output
