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

pytest.importorskip("llama_index.llms.openai_like", reason="needs `.ci/matrix llama_index`")

from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from llama_index.llms.openai_like import OpenAILike


def agent_of(models, name, *tools, **options):
    llm = OpenAILike(
        model=name, api_base=models.url, api_key="key", is_chat_model=True, is_function_calling_model=True
    )
    return FunctionAgent(name=name, description="Helps", llm=llm, tools=list(tools), **options)


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_agent_and_its_tool(models, streamed):
    models.provider.script(calling("weather", city="Oslo"))
    with everycall.record() as run:
        handler = agent_of(models, "boss", weather, streaming=streamed).run("Hi")
        assert {everycall.current() async for _ in handler.stream_events()} == {None}
        await handler

    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool weather")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
    assert_unpatched("llama_index", "workflows")


async def test_a_handoff_and_a_swallowed_tool_error(models):
    """The workflow was made before the recording opened, and runs after it as well."""
    models.provider.script(
        calling("handoff", to_agent="scout", reason="Busy"), calling("weather", city="Atlantis")
    )
    team = AgentWorkflow([agent_of(models, "boss"), agent_of(models, "scout", weather)], root_agent="boss")
    with everycall.record() as run:
        await team.run("Hi")
    await team.run("Hi")

    assert_tree(
        run,
        """
        agent boss
          > boss
          tool handoff
        agent scout
          > scout
          > scout
          tool weather error LookupError
        """,
    )
    assert content_of(run, "handoff")[0] == {"to_agent": "scout", "reason": "Busy"}


async def test_an_agent_that_a_tool_runs(models):
    async def look() -> str:
        """Looks."""
        return str(await agent_of(models, "scout").run("Look"))

    models.provider.script(calling("look"))
    with everycall.record() as run:
        await agent_of(models, "boss", look).run("Hi")
    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool look\n    agent scout\n      > scout")


async def test_a_tool_that_waits_for_a_person(models):
    async def pay(ctx: Context) -> str:
        """Pays."""
        return (await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent())).response

    models.provider.script(calling("pay"))
    with everycall.record() as run:
        handler = agent_of(models, "boss", pay).run("Hi")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                handler.ctx.send_event(HumanResponseEvent(response="Yes"))
        await handler
    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool pay\n  tool pay waiting")


async def test_a_failed_model_call(models):
    models.provider.script(Failure(400))
    with everycall.record() as run, pytest.raises(Exception, match="400"):
        await agent_of(models, "boss").run("Hi")
    assert_tree(run, "agent boss error BadRequestError\n  > boss")


async def test_a_budget_stops_it(models):
    with stopped_by_budget(models.provider):
        await agent_of(models, "boss", weather).run("Hi")
