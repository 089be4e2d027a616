from pydantic_ai import Agent
from shop import SYSTEM, Detail, Verdict


def lookup(detail: Detail) -> str:
    """Find the order."""
    return "sent"


def refund() -> str:
    """Pay the order back."""
    return "paid"


agent = Agent(instructions=SYSTEM, tools=[lookup, refund], output_type=Verdict)
