from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from shop import SYSTEM, Detail, Verdict


def lookup(detail: Detail) -> str:
    """Find the order."""
    return "sent"


def refund() -> str:
    """Pay the order back."""
    return "paid"


def build(model):
    return create_agent(model, [lookup, refund], system_prompt=SYSTEM, response_format=ToolStrategy(Verdict))
