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

dspy = pytest.importorskip("dspy", reason="needs `.ci/matrix dspy`")

DONE = calling("submit", answer="Wet")


@pytest.fixture(autouse=True)
def model(models):
    lm = dspy.LM("openai/boss", api_base=models.url, api_key="key", cache=False)
    with dspy.context(lm=lm, adapter=dspy.ChatAdapter(use_native_function_calling=True)):
        yield


def forecaster():
    return dspy.ReAct("question -> answer", tools=[weather])


@pytest.mark.parametrize("way", ["called", "awaited", "streamed"])
async def test_an_agent_and_its_tool(models, way):
    models.provider.script(calling("weather", city="Oslo"), DONE)
    with everycall.record() as run:
        if way == "called":
            forecaster()(question="Hi")
        elif way == "awaited":
            await forecaster().acall(question="Hi")
        else:
            assert {everycall.current() async for _ in dspy.streamify(forecaster())(question="Hi")} == {None}

    assert_tree(run, "agent ReAct\n  > boss\n  > boss\n  tool submit\n  tool weather")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
    assert_unpatched("dspy")


def test_nested_modules_and_a_swallowed_tool_error(models):
    class Newsroom(dspy.Module):
        def forward(self, question):
            forecast = forecaster()(question=question).answer
            return dspy.ChainOfThought("forecast -> headline")(forecast=forecast)

    headline = "[[ ## plan ## ]]\nSo\n[[ ## headline ## ]]\nWet"
    models.provider.script(calling("weather", city="Atlantis"), DONE, headline)
    with everycall.record() as run:
        Newsroom()(question="Hi")

    assert_tree(
        run,
        """
        agent Newsroom
          > boss
          agent ReAct
            > boss
            > boss
            tool submit
            tool weather error LookupError
        """,
    )


def test_a_budget_stops_it(models):
    with stopped_by_budget(models.provider):
        forecaster()(question="Hi")
