from pydantic_ai import Agent, RunContext
from shop import QUESTION, SYSTEM, Detail, Settings, Verdict

agent = Agent("openai:m", instructions=SYSTEM, output_type=Verdict, deps_type=Settings)


@agent.tool
def lookup(context: RunContext[Settings], detail: Detail) -> str:
    """Find the order."""
    return "sent"


@agent.tool_plain(name="refund")
def pay_back() -> str:
    """Pay the order back."""
    return "paid"


async def ask():
    return (await agent.run(QUESTION, deps=Settings())).output
