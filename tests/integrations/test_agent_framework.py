import asyncio
import gc
import inspect
import threading
import warnings

import pytest

pytest.importorskip("agent_framework_openai")

from agent_framework import Agent, RawAgent, ResponseStream, WorkflowBuilder, agent_middleware, tool
from agent_framework.observability import OBSERVABILITY_SETTINGS
from agent_framework.openai import OpenAIChatCompletionClient

import everycall
from tests.integrations.trees import BOSS_WITH_TWO_TOOLS, all_ended, assert_tree, calling, content_of, weather
from tests.support.provider import Answer, Failure, ToolCall


def agent_of(models, name, *tools, kind=Agent, **options):
    model = f"{name}:{','.join(each.name for each in tools)}"
    client = OpenAIChatCompletionClient(model=model, async_client=models.async_client)
    return kind(client=client, name=name, tools=list(tools), **options)


async def drive(agent, way):
    if way == "plain":
        run = agent.run("Hello")
        assert inspect.iscoroutine(run)
        return await run
    before, stream = everycall.current(), agent.run("Hello", stream=True)
    assert type(stream) is ResponseStream
    if way == "streamed":
        assert {everycall.current() async for _ in stream} == {before}
    return await stream.get_final_response()


plain_and_streamed = pytest.mark.parametrize("way", ["plain", "streamed"])


@pytest.fixture(params=["tracing off", "tracing on"])
def tracing(request, monkeypatch):
    monkeypatch.setattr(OBSERVABILITY_SETTINGS, "enable_instrumentation", request.param == "tracing on")
    assert (request.param == "tracing on") == OBSERVABILITY_SETTINGS.ENABLED


@pytest.mark.parametrize("way", ["plain", "streamed", "final response only"])
@pytest.mark.usefixtures("tracing")
async def test_parallel_tools_that_call_a_model(models, way):
    """Each call links to its agent or tool, the tools overlap, and a consumer sees no step of theirs."""
    both = threading.Barrier(2, timeout=30)

    @tool(name="look_north")
    def north() -> str:
        both.wait()
        return models.ask("north")

    @tool
    async def look_south() -> str:
        await asyncio.to_thread(both.wait)
        return await models.aask("south")

    with everycall.record() as run, everycall.turn():
        response = await drive(agent_of(models, "boss", north, look_south), way)

    assert response.text == "One two three"
    assert_tree(run, BOSS_WITH_TWO_TOOLS)


@plain_and_streamed
@pytest.mark.usefixtures("tracing")
async def test_layers_make_one_step(models, way):
    """A subclass, its middleware and the framework's layers are one run, which holds middleware's calls."""

    class Polite(Agent):
        def run(self, *args, **kwargs):
            return super().run(*args, **kwargs)

    @agent_middleware
    async def screen(context, call_next):
        await drive(agent_of(models, "guard", kind=RawAgent), way)
        with everycall.step("screened"):
            await call_next()

    with everycall.record() as run:
        await drive(agent_of(models, "boss", kind=Polite, middleware=[screen]), way)

    # A stream is only made, and not yet pulled, while its middleware runs.
    boss = "step screened\n    > boss" if way == "plain" else "step screened"
    assert_tree(
        run, "agent boss\n" + "  > boss\n" * (way != "plain") + f"  agent guard\n    > guard\n  {boss}"
    )


@plain_and_streamed
async def test_an_agent_as_a_tool(models, way):
    """The inner agent lies under its tool."""
    expert = agent_of(models, "expert").as_tool(name="ask_expert")
    models.provider.script(Answer(tool_calls=[ToolCall("ask_expert", {"task": "Why?"})]))
    with everycall.record() as run:
        await drive(agent_of(models, "boss", expert), way)

    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool ask_expert\n    agent expert\n      > expert")


@plain_and_streamed
async def test_a_workflow_of_agents_as_an_agent(models, way):
    """Agent executors are handlers, each with its agent under it."""
    writer, editor = agent_of(models, "writer"), agent_of(models, "editor")
    workflow = WorkflowBuilder(start_executor=writer, output_from=[editor]).add_edge(writer, editor).build()
    with everycall.record() as run:
        await drive(workflow.as_agent(name="desk"), way)

    assert_tree(
        run,
        """
        agent desk
          handler editor
            agent editor
              > editor
          handler writer
            agent writer
              > writer
        """,
    )


@plain_and_streamed
async def test_errors(models, way):
    """A tool's swallowed error ends the tool alone; the provider's ends the agent."""

    @tool
    def broken() -> str:
        raise KeyError("stock")

    models.provider.script(Answer(tool_calls=[ToolCall("broken")]), Failure(400))
    with everycall.record() as run, pytest.raises(Exception, match="400") as caught:
        await drive(agent_of(models, "boss", broken), way)

    assert_tree(
        run, f"agent boss error {caught.type.__name__}\n  > boss\n  > boss\n  tool broken error KeyError"
    )


@plain_and_streamed
async def test_approval(models, way):
    """A run that asks for approval ends `waiting`, and the tool, which has not run, has no step."""

    @tool(approval_mode="always_require")
    def refund() -> str:
        return "Refunded"

    with everycall.record() as run:
        await drive(agent_of(models, "boss", refund), way)

    assert_tree(run, "agent boss waiting\n  > boss")


@pytest.mark.parametrize(
    ("how", "outcome"),
    [
        ("close", "abandoned"),
        ("drop", "abandoned"),
        ("time out", "cancelled"),
        ("cancel consumer", "cancelled"),
    ],
)
@pytest.mark.usefixtures("tracing")
async def test_a_stream_that_is_not_finished(models, how, outcome):
    """It ends once, and the consumer's own call between chunks is never the agent's."""
    models.provider.script(Answer("One two three", stall_after=1))

    async def consume():
        stream = agent_of(models, "boss").run("Hello", stream=True)
        await anext(stream)
        await models.aask("between")
        if how == "close":
            await stream.close()
        elif how == "time out":
            await asyncio.wait_for(stream.get_final_response(), 0.05)
        elif how == "cancel consumer":
            async with stream:
                asyncio.current_task().cancel()
                await asyncio.Event().wait()

    with everycall.record() as run:
        await asyncio.gather(consume(), return_exceptions=True)
        await all_ended(run)

    assert_tree(run, f"> between\nagent boss {outcome}\n  > boss")


async def test_a_stream_belongs_where_it_was_made(models):
    """A server makes the stream in a turn, and another task reads it later."""
    with everycall.record() as run:
        with everycall.turn():
            stream = agent_of(models, "boss").run("Hello", stream=True)
        await asyncio.create_task(stream.get_final_response())

    assert_tree(run, "turn turn\n  agent boss\n    > boss")


async def test_a_run_that_never_starts(models, monkeypatch):
    """It has no step, and cancelling it draws no warning that it would not draw without us."""
    monkeypatch.setattr(OBSERVABILITY_SETTINGS, "enable_instrumentation", False)
    boss = agent_of(models, "boss")
    with everycall.record() as run, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", RuntimeWarning)
        task = asyncio.create_task(boss.run("Hello"))
        task.cancel()
        await asyncio.wait([task])
        del task
        gc.collect()

    assert run.steps == []
    assert [str(each.message) for each in warned if each.category is RuntimeWarning] == []


async def test_a_tool_keeps_its_arguments_and_result(models):
    models.provider.script(calling("weather", city="Oslo"), "Wet")
    with everycall.record() as run:
        await agent_of(models, "boss", tool(weather)).run("Hello")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
