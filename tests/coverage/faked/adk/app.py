from google.adk.agents import LlmAgent
from shop import SYSTEM, Detail, Verdict


def lookup(detail: Detail) -> str:
    """Find the order."""
    return "sent"


def refund() -> str:
    """Pay the order back."""
    return "paid"


def build(model):
    return LlmAgent(name="desk", model=model, instruction=SYSTEM, tools=[lookup, refund])


def judge(event):
    return Verdict.model_validate_json(event.content.parts[0].text)
