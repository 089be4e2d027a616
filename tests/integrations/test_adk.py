import pytest

import everycall
from tests.integrations.trees import (
    assert_tree,
    assert_unpatched,
    calling,
    content_of,
    stopped_by_budget,
    weather,
)
from tests.support.provider import Failure

pytest.importorskip("google.adk", reason="needs `.ci/matrix adk`")

from google.adk.agents import LlmAgent, RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, FunctionTool
from google.genai import types


@pytest.fixture(autouse=True)
def gemini(provider, monkeypatch):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", provider.url)
    monkeypatch.setenv("GEMINI_API_KEY", "key")


def agent_of(name, *tools, **options):
    return LlmAgent(name=name, model=f"gemini-{name}", tools=list(tools), **options)


async def ask(agent, way="awaited"):
    runner = InMemoryRunner(agent)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="alice")
    message = types.Content(role="user", parts=[types.Part(text="Hi")])
    given = {"user_id": "alice", "session_id": session.id, "new_message": message}
    if way == "called":
        active = {everycall.current() for _ in runner.run(**given)}
    else:
        config = RunConfig(streaming_mode=StreamingMode.SSE if way == "streamed" else StreamingMode.NONE)
        active = {everycall.current() async for _ in runner.run_async(**given, run_config=config)}
    assert active == {None}


@pytest.mark.parametrize("way", ["called", "awaited", "streamed"])
async def test_an_agent_and_its_tool(provider, way):
    provider.script(calling("weather", city="Oslo"))
    with everycall.record() as run:
        await ask(agent_of("boss", weather), way)

    assert_tree(run, "agent boss\n  > gemini-boss\n  > gemini-boss\n  tool weather")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
    assert_unpatched("google.adk")


async def test_a_transfer(provider):
    provider.script(calling("transfer_to_agent", agent_name="scout"))
    with everycall.record() as run:
        await ask(agent_of("boss", sub_agents=[agent_of("scout")]))
    assert_tree(run, "agent boss\n  > gemini-boss\n  tool transfer_to_agent\nagent scout\n  > gemini-scout")


async def test_a_sequence_and_an_agent_as_a_tool(provider):
    provider.script(calling("scout", request="Look"))
    team = [agent_of("boss", AgentTool(agent_of("scout"))), agent_of("writer")]
    with everycall.record() as run:
        await ask(SequentialAgent(name="team", sub_agents=team))

    assert_tree(
        run,
        """
        agent team
          agent boss
            > gemini-boss
            > gemini-boss
            tool scout
              agent scout
                > gemini-scout
          agent writer
            > gemini-writer
        """,
    )


async def test_swallowed_tool_errors(provider):
    """One is raised and answered by a callback. The other, a missing argument, ADK gives as a result."""
    provider.script(calling("weather", city="Atlantis"), calling("weather"))
    with everycall.record() as run:
        await ask(agent_of("boss", weather, on_tool_error_callback=lambda **_: {"sorry": True}))

    assert [(step.outcome, step.error_type) for step in run.steps] == [
        ("ok", None),
        ("error", "LookupError"),
        ("error", "ToolError"),
    ]


async def test_a_confirmation_waits(provider):
    """A tool that is declared to need one does not run. Another asks for one itself."""

    def pay(tool_context):
        """Pays."""
        tool_context.request_confirmation(hint="Sure?")
        tool_context.actions.skip_summarization = True

    provider.script(calling("weather", city="Oslo"), calling("pay"))
    with everycall.record() as run:
        await ask(agent_of("boss", FunctionTool(weather, require_confirmation=True)))
        await ask(agent_of("clerk", pay))
    assert_tree(
        run, "agent boss waiting\n  > gemini-boss\nagent clerk waiting\n  > gemini-clerk\n  tool pay waiting"
    )


async def test_a_failed_model_call(provider):
    provider.script(Failure(400))
    with everycall.record() as run, pytest.raises(Exception, match="400"):
        await ask(agent_of("boss"))
    assert_tree(run, "agent boss error ClientError\n  > gemini-boss")


async def test_a_budget_stops_it(provider):
    with stopped_by_budget(provider):
        await ask(agent_of("boss", weather))
