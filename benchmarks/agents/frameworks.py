"""What the programs of the agent frameworks share: one agent, which calls one tool."""

from benchmarks.agents.program import Program
from tests.support.provider import Answer, ToolCall

QUESTION = "What is the weather in Oslo?"


def weather(city: str) -> str:
    """Tells the weather.

    Args:
        city: Where.
    """
    return f"Rain in {city}"


def framework_program(title, pip, *, answer_tool=None, variables=None):
    """`answer_tool` is the tool through which the framework wants the final answer, if it has one."""
    calls = [ToolCall("weather", {"city": "Oslo"})]
    calls += [ToolCall(answer_tool, {"answer": "Rain."})] if answer_tool else []
    script = [Answer(tool_calls=[call], always_usage=True) for call in calls]
    return Program(title=title, pip=pip, script=script, variables=variables or {}, tree=["agent/tool"])
