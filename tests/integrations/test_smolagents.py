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

smolagents = pytest.importorskip("smolagents", reason="needs `.ci/matrix smolagents`")

DONE = calling("final_answer", answer="Wet")


def agent_of(models, name, *functions, kind="ToolCallingAgent", **options):
    model = smolagents.OpenAIModel(name, api_base=models.url, api_key="key")
    tools = list(map(smolagents.tool, functions))
    return getattr(smolagents, kind)(tools, model, name=name, description="Helps", **options)


@pytest.mark.parametrize("streamed", [False, True])
def test_an_agent_and_its_tool(models, streamed):
    models.provider.script(calling("weather", city="Oslo"), DONE)
    agent = agent_of(models, "boss", weather, stream_outputs=streamed)
    with everycall.record() as run:
        result = agent.run("Hi", stream=streamed)
        if streamed:
            assert {everycall.current() for _ in result} == {None}

    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool final_answer\n  tool weather")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
    assert_unpatched("smolagents")


def test_tools_that_code_calls(models):
    models.provider.script("<code>final_answer(weather('Oslo'))</code>")
    with everycall.record() as run:
        assert agent_of(models, "boss", weather, kind="CodeAgent").run("Hi") == "Rain in Oslo"

    assert_tree(run, "agent boss\n  > boss\n  tool final_answer\n  tool weather")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")


def test_a_managed_agent_with_a_swallowed_tool_error(models):
    models.provider.script(calling("scout", task="Look"), calling("weather", city="Atlantis"), DONE, DONE)
    with everycall.record() as run:
        agent_of(models, "boss", managed_agents=[agent_of(models, "scout", weather)]).run("Hi")

    assert_tree(
        run,
        """
        agent boss
          > boss
          > boss
          agent scout
            > scout
            > scout
            tool final_answer
            tool weather error LookupError
          tool final_answer
        """,
    )


def test_a_failed_model_call(models):
    models.provider.script(Failure(400))
    with everycall.record() as run, pytest.raises(smolagents.AgentGenerationError):
        agent_of(models, "boss").run("Hi")
    assert_tree(run, "agent boss error BadRequestError\n  > boss")


def test_a_budget_stops_it(models):
    with stopped_by_budget(models.provider):
        agent_of(models, "boss", weather).run("Hi")
