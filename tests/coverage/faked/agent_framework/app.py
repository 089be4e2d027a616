from agent_framework import Agent
from shop import SYSTEM, Detail, Verdict


def lookup(detail: Detail) -> str:
    """Find the order."""
    return "sent"


def refund() -> str:
    """Pay the order back."""
    return "paid"


def build(client):
    return Agent(
        client, instructions=SYSTEM, tools=[lookup, refund], default_options={"response_format": Verdict}
    )
