import anthropic
from shop import QUESTION, SYSTEM, Detail, Verdict


@anthropic.beta_tool
def lookup(detail: Detail) -> str:
    """Find the order."""
    return "sent"


@anthropic.beta_tool
def refund() -> str:
    """Pay the order back."""
    return "paid"


async def ask():
    runner = anthropic.Anthropic().beta.messages.tool_runner(
        model="m",
        max_tokens=100,
        system=SYSTEM,
        messages=[{"role": "user", "content": QUESTION}],
        tools=[lookup, refund],
        output_format=Verdict,
    )
    return runner.until_done().parsed_output
