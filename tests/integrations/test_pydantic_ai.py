import asyncio
import threading

import pytest

pytest.importorskip("pydantic_ai")

import pydantic_ai
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool
from pydantic_ai.capabilities import AbstractCapability, Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.result import StreamedRunResult

import everycall
from tests.integrations.trees import BOSS_WITH_TWO_TOOLS, all_ended, assert_tree, calling, content_of, weather
from tests.support.provider import Answer, Failure


def agent_of(models, name, *tools, calls=None, **options):
    calls = calls or ",".join(getattr(tool, "name", None) or tool.__name__ for tool in tools)
    model = OpenAIChatModel(f"{name}:{calls}", provider=OpenAIProvider(openai_client=models.async_client))
    return Agent(model, name=name, tools=tools, **options)


async def drive(agent, way):
    """Run the agent, and check that the consumer's step is its own throughout."""
    before, active = everycall.current(), set()

    async def read(events):
        active.update({everycall.current() async for _ in events} | {everycall.current()})

    def stream_sync():
        with agent.run_stream_sync("Hello") as result:
            active.update(everycall.current() for _ in result.stream_text(debounce_by=None))

    def run_sync():
        with asyncio.Runner() as runner:
            runner.get_loop()
            agent.run_sync("Hello")

    if way == "run":
        await agent.run("Hello")
    elif way == "run_sync":
        await asyncio.to_thread(run_sync)
    elif way == "run_stream_sync":
        await asyncio.to_thread(stream_sync)
    elif way == "run_stream":
        async with agent.run_stream("Hello") as result:
            assert type(result) is StreamedRunResult
            await read(result.stream_output(debounce_by=None))
    elif way == "run_stream_events":
        async with agent.run_stream_events("Hello") as events:
            await read(events)
    else:
        async with agent.iter("Hello") as agent_run:
            assert type(agent_run) is pydantic_ai.AgentRun
            async for node in agent_run:
                active.add(everycall.current())
                if way == "iter_streamed" and hasattr(node, "stream"):
                    async with node.stream(agent_run.ctx) as events:
                        await read(events)
    assert active | {everycall.current()} == {before}


ASYNC_WAYS = ["run", "run_stream", "run_stream_events", "iter", "iter_streamed"]
plain_and_streamed = pytest.mark.parametrize("way", ["run", "run_stream"])


@pytest.mark.parametrize(
    ("way", "tracing"),
    [(way, False) for way in [*ASYNC_WAYS, "run_sync", "run_stream_sync"]]
    + [("run", True), ("run_stream", True)],
)
async def test_parallel_tools_that_call_a_model(models, way, tracing):
    """Each call links to its agent or tool, the tools overlap, and a consumer sees no step of theirs."""
    both = threading.Barrier(2, timeout=30)

    def north() -> str:
        both.wait()
        return models.ask("north")

    async def look_south() -> str:
        await asyncio.to_thread(both.wait)
        return await models.aask("south")

    traced = [Instrumentation(InstrumentationSettings(tracer_provider=TracerProvider()))] if tracing else []
    boss = agent_of(models, "boss", Tool(north, name="look_north"), look_south, capabilities=traced)
    with everycall.record() as run, everycall.turn():
        await drive(boss, way)

    assert_tree(run, BOSS_WITH_TWO_TOOLS)
    assert {attempt.trace_id is not None for attempt in run.attempts} == {tracing}


@pytest.mark.parametrize("way", ASYNC_WAYS)
async def test_hooks_and_validators_belong_to_the_agent(models, way):
    """Calls that the run's own callbacks make link to it, even when the consumer's pull is what runs them."""

    class Warm(AbstractCapability):
        async def before_run(self, ctx):
            await models.aask("before")

        async def after_run(self, ctx, *, result):
            await models.aask("after")
            return result

    boss = agent_of(models, "boss", capabilities=[Warm()])

    @boss.output_validator
    async def check(ctx: pydantic_ai.RunContext, output: str) -> str:
        return output if ctx.partial_output else await models.aask("check")

    with everycall.record() as run:
        await drive(boss, way)

    assert_tree(run, "agent boss\n  > after\n  > before\n  > boss\n  > check")


@plain_and_streamed
async def test_an_agent_as_a_tool(models, way):
    """An agent that a tool runs lies under that tool, and a toolset's prefix is part of the tool's name."""

    async def ask() -> str:
        await drive(agent_of(models, "expert"), way)
        return "Asked"

    toolset = pydantic_ai.FunctionToolset([ask]).prefixed("team")
    with everycall.record() as run:
        await drive(agent_of(models, "boss", calls="team_ask", toolsets=[toolset]), way)

    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool team_ask\n    agent expert\n      > expert")


@plain_and_streamed
async def test_swallowed_tool_errors(models, way):
    """A tool ends with its own error whoever swallows it, and a tool that does not exist has no step."""

    def retry() -> str:
        raise ModelRetry("Again")

    def broken() -> str:
        raise KeyError("stock")

    def picky(count: int) -> str:
        return "Never"

    class Forgive(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **details):
            return "Sorry"

    tools = (retry, broken, picky)
    boss = agent_of(models, "boss", *tools, calls="retry,broken,picky,invented", capabilities=[Forgive()])
    with everycall.record() as run:
        await drive(boss, way)

    assert_tree(
        run,
        """
        agent boss
          > boss
          > boss
          tool broken error KeyError
          tool picky error ToolRetryError
          tool retry error ModelRetry
        """,
    )


@plain_and_streamed
async def test_approval(models, way):
    """A tool that asks for approval, and its agent, end `waiting`."""

    def refund() -> str:
        raise pydantic_ai.ApprovalRequired

    with everycall.record() as run:
        await drive(agent_of(models, "boss", refund, output_type=[str, DeferredToolRequests]), way)

    assert_tree(run, "agent boss waiting\n  > boss\n  tool refund waiting")


@pytest.mark.parametrize("way", ASYNC_WAYS)
async def test_a_failed_run(models, way):
    """The agent ends with the error that the caller gets."""
    models.provider.script(Failure(400))
    with everycall.record() as run, pytest.raises(pydantic_ai.ModelHTTPError) as caught:
        await drive(agent_of(models, "boss"), way)

    assert_tree(run, f"agent boss error {caught.type.__name__}\n  > boss")


async def test_the_consumers_calls_and_errors_are_its_own(models):
    """A call between two chunks links to the consumer's step, and its error after the end fails no agent."""
    with everycall.record() as run, pytest.raises(KeyError), everycall.step("consumer"):
        async with agent_of(models, "boss").run_stream("Hello") as result:
            texts = result.stream_text(debounce_by=None)
            await anext(texts)
            await models.aask("between")
            assert [text async for text in texts][-1] == "One two three"
            raise KeyError("afterwards")

    assert_tree(run, "step consumer error KeyError\n  > between\n  agent boss\n    > boss")


@pytest.mark.parametrize("ending", ["abandoned", "cancelled"])
async def test_a_stream_that_is_not_finished(models, ending):
    """Leaving the block early abandons the run; cancelling its task cancels it."""
    models.provider.script(Answer("One two three", stall_after=2 if ending == "cancelled" else None))

    async def consume():
        async with agent_of(models, "boss").run_stream("Hello"):
            if ending == "cancelled":
                asyncio.current_task().cancel()
                await asyncio.Event().wait()

    with everycall.record() as run:
        await asyncio.wait([asyncio.create_task(consume())])
        await all_ended(run)

    assert_tree(run, f"agent boss {ending}\n  > boss")


async def test_concurrent_runs_of_one_agent(models):
    """Runs keep apart, even with one `run_id`."""
    boss = agent_of(models, "boss")

    async def converse(session):
        with everycall.turn(session_id=session):
            async with boss.run_stream(session, run_id="same") as result:
                await result.get_output()

    with everycall.record() as run:
        await asyncio.gather(*(converse(f"s{number}") for number in range(5)))

    assert sorted((each.session_id, each.messages[-1]["content"]) for each in run.attempts) == [
        (f"s{number}", f"s{number}") for number in range(5)
    ]


async def test_an_agent_still_takes_its_variables_name():
    """Pydantic AI looks in its caller's frame for a name, and never finds one of ours."""
    by_run, by_iter, by_stream, hidden = Agent("test"), Agent("test"), Agent("test"), [Agent("test")]
    with everycall.record() as run:
        await by_run.run("Hello")
        async with by_iter.iter("Hello"), by_stream.run_stream("Hello"), hidden[0].iter("Hello"):
            pass

    assert [step.name for step in run.steps] == ["by_run", "by_iter", "by_stream", "agent"]
    assert [agent.name for agent in (by_run, by_iter, by_stream, *hidden)] == [
        "by_run",
        "by_iter",
        "by_stream",
        None,
    ]


async def test_a_dropped_generator_that_holds_a_run(models, caplog):
    """Another task finalises it: the run ends once, with nothing of ours logged or left active."""
    models.provider.script(Answer("One two three", stall_after=2))

    async def reply():
        async with agent_of(models, "boss").run_stream("Hello") as result:
            async for text in result.stream_text(debounce_by=None):
                yield text

    async def consume():
        async for _ in reply():
            assert everycall.current() is None
            return

    with everycall.record() as run:
        await asyncio.create_task(consume())
        await all_ended(run)

    assert [step.outcome for step in run.steps] == ["abandoned"]
    assert "everycall" not in {record.name for record in caplog.records}


async def test_a_tool_keeps_its_arguments_and_result(models):
    models.provider.script(calling("weather", city="Oslo"), "Wet")
    with everycall.record() as run:
        await agent_of(models, "boss", weather).run("Hello")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
