from llama_index.core.agent.workflow import FunctionAgent
from shop import SYSTEM, Detail, Verdict


def lookup(detail: Detail) -> str:
    """Find the order."""
    return "sent"


def refund() -> str:
    """Pay the order back."""
    return "paid"


async def ask(llm, streaming):
    agent = FunctionAgent(llm=llm, tools=[lookup, refund], system_prompt=SYSTEM, streaming=streaming)
    answer = await agent.run("Hi")
    return Verdict.model_validate_json(answer.response.content)
