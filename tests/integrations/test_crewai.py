import asyncio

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

crewai = pytest.importorskip("crewai", reason="needs `.ci/matrix crewai`")
tools = pytest.importorskip("crewai.tools", reason="needs `.ci/matrix crewai`")


def agent_of(models, role, **options):
    llm = crewai.LLM(model=role.strip(), provider="openai", base_url=models.url, api_key="key", max_retries=0)
    return crewai.Agent(role=role, goal="Help", backstory="None", llm=llm, **options)


def forecaster(models, **options):
    return agent_of(models, "boss\n", tools=[tools.tool("Weather")(weather)], **options)


def crew_of(*agents, **options):
    task = crewai.Task(description="Say the weather", expected_output="A word", agent=agents[0])
    return crewai.Crew(agents=list(agents), tasks=[task], **options)


WAYS = {
    "crew": lambda agent: crew_of(agent).kickoff(),
    "crew in a thread": lambda agent: asyncio.run(crew_of(agent).kickoff_async()),
    "async crew": lambda agent: asyncio.run(crew_of(agent).akickoff()),
    "streamed crew": lambda agent: list(crew_of(agent, stream=True).kickoff()),
    "agent": lambda agent: agent.kickoff("Hi"),
    "async agent": lambda agent: asyncio.run(agent.akickoff("Hi")),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_agent_and_its_tool(models, way):
    models.provider.script(calling("weather", city="Oslo"))
    with everycall.record() as run:
        WAYS[way](forecaster(models))

    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool weather")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
    assert_unpatched("crewai")


async def test_kickoff_in_an_event_loop_is_one_step(models):
    with everycall.record() as run:
        await agent_of(models, "boss").kickoff("Hi")
    assert_tree(run, "agent boss\n  > boss")


def test_a_coworker_lies_under_the_tool_that_asked(models):
    asked = calling("delegate_work_to_coworker", task="Look", context="Out", coworker="scout")
    models.provider.script(asked)
    with everycall.record() as run:
        crew_of(agent_of(models, "boss", allow_delegation=True), agent_of(models, "scout")).kickoff()

    assert_tree(
        run,
        "agent boss\n  > boss\n  > boss\n  tool delegate_work_to_coworker\n    agent scout\n      > scout",
    )


def test_a_swallowed_tool_error(models):
    models.provider.script(calling("weather", city="Atlantis"))
    with everycall.record() as run:
        crew_of(forecaster(models)).kickoff()
    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool weather error LookupError")


def test_a_tool_that_is_asked_for_in_text():
    """Models without function calling reach a tool by another class."""
    tool = tools.tool("Tell the weather")(weather).to_structured_tool()
    with everycall.record() as run:
        tool.invoke({"city": "Oslo"})
    assert content_of(run, "tell_the_weather") == ({"city": "Oslo"}, "Rain in Oslo")


def test_the_retries_of_a_task_are_one_step(models):
    models.provider.default = Failure(400)
    with everycall.record() as run, pytest.raises(Exception, match="400"):
        crew_of(agent_of(models, "boss", max_retry_limit=1)).kickoff()
    assert_tree(run, "agent boss error BadRequestError\n  > boss\n  > boss")


@pytest.mark.parametrize("way", ["crew", "async crew", "agent"])
def test_a_budget_stops_it(models, way):
    with stopped_by_budget(models.provider):
        WAYS[way](forecaster(models))
