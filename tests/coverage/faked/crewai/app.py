from crewai import Agent, Crew, Task
from crewai.tools import tool
from shop import SYSTEM, Detail, Verdict


@tool
def lookup(detail: Detail) -> str:
    """Find the order."""
    return "sent"


@tool
def refund() -> str:
    """Pay the order back."""
    return "paid"


def ask(llm, stream):
    agent = Agent(role="Desk", goal="Help", backstory=SYSTEM, tools=[lookup, refund], llm=llm)
    task = Task(description="Hi", expected_output="JSON", agent=agent, output_pydantic=Verdict)
    return Crew(agents=[agent], tasks=[task], stream=stream).kickoff()
