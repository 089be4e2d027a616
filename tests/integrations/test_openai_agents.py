import asyncio
import threading

import pytest

pytest.importorskip("agents")

import agents
from agents import Agent, Runner, function_tool
from agents.tracing import get_trace_provider, set_trace_provider
from agents.tracing.provider import DefaultTraceProvider

import everycall
from tests.integrations.trees import BOSS_WITH_TWO_TOOLS, all_ended, assert_tree, calling, content_of, weather
from tests.support.provider import Answer, Failure, Raw, ToolCall


def agent_of(models, name, *tools, calls=None, **options):
    calls = calls or ",".join(tool.name for tool in tools)
    model = agents.OpenAIResponsesModel(f"{name}:{calls}", models.async_client)
    return Agent(name=name, model=model, tools=list(tools), **options)


async def drive(agent, way, given="Hello", **options):
    if way == "run":
        return await Runner.run(agent, given, **options)
    if way == "run_sync":

        def run():
            with asyncio.Runner() as runner:
                runner.get_loop()
                return Runner.run_sync(agent, given, **options)

        return await asyncio.to_thread(run)
    before = everycall.current()
    result = Runner.run_streamed(agent, given, **options)
    assert type(result) is agents.RunResultStreaming
    assert {everycall.current() async for _ in result.stream_events()} == {before}
    return result


plain_and_streamed = pytest.mark.parametrize("way", ["run", "run_streamed"])


@pytest.fixture(params=["tracing off", "tracing on"])
def spans(request):
    """The kinds of span that the SDK's own tracing reported, which goes nowhere else."""
    seen = []

    class Collector(agents.TracingProcessor):
        on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *_: None

        def on_span_end(self, span):
            seen.append(span.span_data.type)

    before, tracing = get_trace_provider(), DefaultTraceProvider()
    tracing.set_processors([Collector()])
    tracing.set_disabled(request.param == "tracing off")
    set_trace_provider(tracing)
    yield
    set_trace_provider(before)
    assert ("agent" in seen) == (request.param == "tracing on")


@pytest.mark.parametrize("way", ["run", "run_sync", "run_streamed"])
@pytest.mark.usefixtures("spans")
async def test_parallel_tools_that_call_a_model(models, way):
    """Each call links to its agent or tool, the tools overlap, and a consumer sees no step of theirs."""
    both = threading.Barrier(2, timeout=30)

    @function_tool(name_override="look_north")
    def north() -> str:
        both.wait()
        return models.ask("north")

    @function_tool
    async def look_south() -> str:
        await asyncio.to_thread(both.wait)
        return await models.aask("south")

    with everycall.record() as run, everycall.turn():
        result = await drive(agent_of(models, "boss", north, look_south), way)
        assert everycall.current().kind == "turn"

    assert result.final_output == "One two three"
    assert_tree(run, BOSS_WITH_TWO_TOOLS)


@plain_and_streamed
@pytest.mark.usefixtures("spans")
async def test_a_handoff(models, way):
    """The agent that hands off ends `ok` before the next begins, beside it; the error is that one's."""
    triage = agent_of(models, "triage", handoffs=[agent_of(models, "billing")])
    models.provider.script(Answer(tool_calls=[ToolCall("transfer_to_billing")]), Failure(400))
    with everycall.record() as run, pytest.raises(Exception, match="400"):
        await drive(triage, way)

    assert_tree(run, "agent billing error BadRequestError\n  > billing\nagent triage\n  > triage")
    assert run.steps[0].ended_at <= run.steps[1].started_at


@plain_and_streamed
async def test_an_agent_as_a_tool(models, way):
    """The inner agent lies under its tool, and the outer one is active again afterwards."""
    expert = agent_of(models, "expert").as_tool("ask_expert", "Asks")
    models.provider.script(Answer(tool_calls=[ToolCall("ask_expert", {"input": "Why?"})]))
    with everycall.record() as run:
        await drive(agent_of(models, "boss", expert), way)

    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool ask_expert\n    agent expert\n      > expert")


@plain_and_streamed
async def test_swallowed_tool_errors(models, way):
    """A tool that raised or timed out ends `error`, though the model is told and the agent goes on."""

    @function_tool
    def broken() -> str:
        raise KeyError("stock")

    @function_tool(timeout=0.01)
    async def slow() -> str:
        await asyncio.Event().wait()

    with everycall.record() as run:
        await drive(agent_of(models, "boss", broken, slow), way)

    assert_tree(
        run,
        "agent boss\n  > boss\n  > boss\n  tool broken error KeyError\n  tool slow error ToolTimeoutError",
    )


@plain_and_streamed
async def test_approval(models, way):
    """An approval request ends `waiting` up through an agent as a tool; a tool has a step once it runs."""

    @function_tool(needs_approval=True)
    def refund() -> str:
        return "Refunded"

    boss = agent_of(models, "boss", agent_of(models, "clerk", refund).as_tool("ask_clerk", "Asks"))
    models.provider.script(Answer(tool_calls=[ToolCall("ask_clerk", {"input": "Refund"})]))
    with everycall.record() as asked:
        result = await drive(boss, way)
    state = result.to_state()
    state.approve(result.interruptions[0])
    with everycall.record() as resumed:
        await drive(boss, way, state)

    assert_tree(
        asked,
        "agent boss waiting\n  > boss\n  tool ask_clerk waiting\n    agent clerk waiting\n      > clerk",
    )
    assert_tree(
        resumed, "agent boss\n  > boss\n  tool ask_clerk\n    agent clerk\n      > clerk\n      tool refund"
    )


@plain_and_streamed
async def test_too_many_turns(models, way):
    """The agent ends with the error that the caller gets."""
    boss = agent_of(models, "boss", function_tool(lambda: "Noon", name_override="clock"))
    with everycall.record() as run, pytest.raises(agents.MaxTurnsExceeded):
        await drive(boss, way, max_turns=1)

    assert_tree(run, "agent boss error MaxTurnsExceeded\n  > boss\n  tool clock")


@plain_and_streamed
@pytest.mark.parametrize("parallel", [False, True])
async def test_a_guardrail(models, way, parallel):
    """A guardrail's call lies under the agent that it guards, which ends `error` when it trips."""

    @agents.input_guardrail(run_in_parallel=parallel)
    async def guard(context, agent, given):
        if parallel:
            await asyncio.to_thread(models.provider.wait_for, 1)
        return agents.GuardrailFunctionOutput(await models.aask("guard"), tripwire_triggered=True)

    with everycall.record() as run:
        with pytest.raises(agents.InputGuardrailTripwireTriggered):
            await drive(agent_of(models, "boss", input_guardrails=[guard]), way)
        await all_ended(run)

    boss = "  > boss\n" if parallel else ""
    assert_tree(run, f"agent boss error InputGuardrailTripwireTriggered\n{boss}  > guard")


@pytest.mark.parametrize("mode", ["immediate", "after_turn"])
async def test_a_cancelled_stream(models, mode):
    """The agent ends `cancelled`, once, and so does a tool that was cut short."""
    started, release = asyncio.Event(), asyncio.Event()

    @function_tool
    async def slow() -> str:
        started.set()
        await release.wait()
        return "Late"

    with everycall.record() as run:
        result = Runner.run_streamed(agent_of(models, "boss", slow), "Hello")
        await started.wait()
        result.cancel(mode)
        if mode == "after_turn":
            release.set()
        async for _ in result.stream_events():
            pass
        await all_ended(run)

    tool = "tool slow cancelled" if mode == "immediate" else "tool slow"
    assert_tree(run, f"agent boss cancelled\n  > boss\n  {tool}")


async def test_a_custom_tool(models):
    """A tool that is not a function tool has a step too, and its swallowed error is seen."""

    async def grep(context, given):
        raise OSError(await models.aask("grep"))

    call = '{"type": "custom_tool_call", "id": "i", "call_id": "c", "name": "grep", "input": "x"}'
    models.provider.script(
        Raw(f'{{"id": "r", "status": "completed", "output": [{call}]}}'.encode()), "No", "Done"
    )
    custom = agents.CustomTool(name="grep", description="Searches", on_invoke_tool=grep)
    with everycall.record() as run:
        await Runner.run(agent_of(models, "boss", custom), "Hello")

    assert_tree(run, "agent boss\n  > boss\n  > boss\n  tool grep error OSError\n    > grep")
    assert run.steps[1].arguments == "x"


async def test_a_dropped_stream(models):
    """The SDK finishes the run in the background, and the step ends with it."""
    with everycall.record() as run:
        async for _ in Runner.run_streamed(agent_of(models, "boss"), "Hello").stream_events():
            await models.aask("between")
            break
        await all_ended(run)

    assert_tree(run, "> between\nagent boss\n  > boss")


async def test_a_tool_keeps_its_arguments_and_result(models):
    models.provider.script(calling("weather", city="Oslo"), "Wet")
    with everycall.record() as run:
        await Runner.run(agent_of(models, "boss", function_tool(weather)), "Hello")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
