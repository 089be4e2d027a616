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

strands = pytest.importorskip("strands", reason="needs `.ci/matrix strands`")
openai_models = pytest.importorskip("strands.models.openai", reason="needs `.ci/matrix strands`")


def agent_of(models, name, *tools):
    model = openai_models.OpenAIModel(client_args={"base_url": models.url, "api_key": "key"}, model_id=name)
    return strands.Agent(model=model, name=name, tools=list(tools), callback_handler=None)


@pytest.mark.parametrize("way", ["called", "awaited", "streamed"])
async def test_an_agent_and_its_tool(models, way):
    models.provider.script(calling("weather", city="Oslo"))
    agent = agent_of(models, "boss", strands.tool(weather))
    with everycall.record() as run:
        if way == "called":
            agent("Hi")
        elif way == "awaited":
            await agent.invoke_async("Hi")
        else:
            assert {everycall.current() async for _ in agent.stream_async("Hi")} == {None}

    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool weather")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
    assert_unpatched("strands")


def test_an_agent_as_a_tool_with_a_swallowed_error(models):
    models.provider.script(calling("scout", input="Look"), calling("weather", city="Atlantis"))
    scout = agent_of(models, "scout", strands.tool(weather))
    with everycall.record() as run:
        agent_of(models, "boss", scout.as_tool())("Hi")

    assert_tree(
        run,
        """
        agent boss
          > boss
          > boss
          tool scout
            agent scout
              > scout
              > scout
              tool weather error LookupError
        """,
    )


def test_an_interrupt_waits(models):
    @strands.tool(context=True)
    def pay(tool_context: strands.ToolContext) -> str:
        """Pays."""
        return tool_context.interrupt("approval")

    models.provider.script(calling("pay"))
    with everycall.record() as run:
        agent_of(models, "boss", pay)("Hi")
    assert_tree(run, "agent boss waiting\n  > boss\n  tool pay waiting")


async def test_a_stream_that_is_closed_early(models):
    with everycall.record() as run:
        stream = agent_of(models, "boss").stream_async("Hi")
        await anext(stream)
        await stream.aclose()
    assert_tree(run, "agent boss abandoned")


def test_a_failed_model_call(models):
    models.provider.script(Failure(400))
    with everycall.record() as run, pytest.raises(Exception, match="400"):
        agent_of(models, "boss")("Hi")
    assert_tree(run, "agent boss error BadRequestError\n  > boss")


def test_a_budget_stops_it(models):
    with stopped_by_budget(models.provider):
        agent_of(models, "boss", strands.tool(weather))("Hi")
