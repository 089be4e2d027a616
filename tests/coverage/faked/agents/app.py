from agents import Agent, function_tool
from shop import SYSTEM, Detail, Verdict


def lookup(detail: Detail) -> str:
    """Find the order."""
    return "sent"


def refund() -> str:
    """Pay the order back."""
    return "paid"


agent = Agent(
    "desk", instructions=SYSTEM, tools=[function_tool(lookup), function_tool(refund)], output_type=Verdict
)
