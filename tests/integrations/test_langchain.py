import asyncio
import operator
import threading
from typing import Annotated, TypedDict

import pytest

pytest.importorskip("langgraph")
pytest.importorskip("langchain_openai")

from langchain.agents import create_agent
from langchain_core.tools import BaseTool, StructuredTool, ToolException, tool
from langchain_core.tracers.context import collect_runs
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

import everycall
from tests.integrations.trees import HELLO, all_ended, assert_tree, calling, content_of, weather
from tests.support.provider import Answer


class State(TypedDict):
    seen: Annotated[list, operator.add]


def graph_of(checkpointer=None, **nodes):
    """All the nodes run side by side."""
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(checkpointer=checkpointer)


def agent_of(models, model, *tools):
    return create_agent(ChatOpenAI(model=model, base_url=models.url, api_key="key", max_retries=0), tools)


async def drive(graph, way, given, config=None):
    if way == "invoke":
        return graph.invoke(given, config)
    if way == "ainvoke":
        return await graph.ainvoke(given, config)
    if way == "stream":
        active = {
            everycall.current() for _ in graph.stream(given, config, stream_mode=["messages", "updates"])
        }
    elif way == "astream":
        stream = graph.astream(given, config, stream_mode=["messages", "updates"])
        active = {everycall.current() async for _ in stream}
    else:
        active = {everycall.current() async for _ in graph.astream_events(given, config)}
    assert active == {everycall.current()}


sync_and_async = pytest.mark.parametrize("way", ["invoke", "ainvoke"])


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream", "astream_events"])
async def test_parallel_tools_that_call_a_model(models, way):
    """Each call links to its node or tool, the tools overlap, and a consumer sees no step of theirs."""
    both = threading.Barrier(2, timeout=30)

    def north():
        both.wait()
        return models.ask("north")

    async def south():
        await asyncio.to_thread(both.wait)
        return await models.aask("south")

    def blocking_south():
        both.wait()
        return models.ask("south")

    tools = (
        StructuredTool.from_function(north, name="look_north", description="North"),
        StructuredTool.from_function(blocking_south, south, name="look_south", description="South"),
    )
    with everycall.record() as run, everycall.turn(session_id="s"):
        await drive(agent_of(models, "boss:look_north,look_south", *tools), way, {"messages": HELLO})

    assert_tree(
        run,
        """
        turn turn
          node model
            > boss
          node model
            > boss
          node tools
            tool look_north
              > north
          node tools
            tool look_south
              > south
        """,
    )
    assert {(attempt.session_id, str(attempt.attributes)) for attempt in run.attempts} == {("s", "{}")}


@sync_and_async
async def test_an_agent_as_a_tool_with_tracing_on(models, way):
    """A graph that a tool runs lies under that tool, and LangChain's own tracer still sees the run."""

    @tool
    def delegate():
        """Ask the expert."""
        return agent_of(models, "expert").invoke({"messages": HELLO})["messages"][-1].content

    with everycall.record() as run, collect_runs() as tracer:
        await drive(agent_of(models, "boss:delegate", delegate), way, {"messages": HELLO})

    assert tracer.traced_runs
    assert_tree(
        run,
        """
        node model
          > boss
        node model
          > boss
        node tools
          tool delegate
            node model
              > expert
        """,
    )


@sync_and_async
async def test_an_interrupt_waits(way):
    """An interrupt ends its tool, its node and the subgraph's node `waiting`; resuming makes new steps."""

    @tool
    def approve():
        """Ask a person."""
        return interrupt("May I?")

    graph = graph_of(InMemorySaver(), outer=graph_of(inner=lambda state: {"seen": [approve.invoke({})]}))
    config = {"configurable": {"thread_id": "1"}}
    with everycall.record() as run:
        await drive(graph, way, {"seen": []}, config)
        assert await drive(graph, way, Command(resume="yes"), config) == {"seen": ["yes"]}

    assert_tree(
        run,
        """
        node outer
          node inner
            tool approve
        node outer waiting
          node inner waiting
            tool approve waiting
        """,
    )


@sync_and_async
async def test_a_command_to_the_parent_is_no_error(way):
    """A handoff out of a subgraph travels as an exception, and its nodes end `ok`."""
    builder = StateGraph(State)
    builder.add_node("outer", graph_of(inner=lambda state: Command(graph=Command.PARENT, goto="next")))
    builder.add_node("next", lambda state: {"seen": ["next"]}).add_edge(START, "outer")
    with everycall.record() as run:
        assert await drive(builder.compile(), way, {"seen": []}) == {"seen": ["next"]}

    assert_tree(run, "node next\nnode outer\n  node inner")


@sync_and_async
async def test_a_retried_node_is_one_step(models, way):
    """A node's retries all lie in one step, which ends as the last try did."""

    def flaky(state):
        raise ConnectionError(models.ask("flaky"))

    builder = StateGraph(State).add_edge(START, "flaky")
    builder.add_node(flaky, retry_policy=RetryPolicy(initial_interval=0, max_attempts=2, jitter=False))
    with everycall.record() as run, pytest.raises(ConnectionError):
        await drive(builder.compile(), way, {"seen": []})

    assert_tree(run, "node flaky error ConnectionError\n  > flaky\n  > flaky")


@sync_and_async
async def test_swallowed_tool_errors(way):
    """A tool that raised, or whose arguments were refused, ends `error` though the caller gets a result."""

    def fail(count: int):
        raise ToolException("No stock")

    handled = StructuredTool.from_function(
        fail, description="Fails", handle_tool_error=True, handle_validation_error="Invalid"
    )
    with everycall.record() as run:
        assert await drive(handled, way, {"count": 1}) == "No stock"
        assert await drive(handled, way, {"count": "many"}) == "Invalid"

    assert_tree(run, "tool fail error ToolException\ntool fail error ValidationError")


async def test_a_tool_is_counted_once():
    """`arun` calling `run`, and a subclass calling `super`, make one step; recursion makes one a level."""

    class Countdown(BaseTool):
        name: str = "countdown"
        description: str = "Counts down"

        def run(self, *args, **kwargs):
            return super().run(*args, **kwargs)

        def _run(self, count: int):
            return self.invoke({"count": count - 1}) if count else "done"

        async def _arun(self, count: int):
            return self.run({"count": count})

    with everycall.record() as run:
        assert await Countdown().ainvoke({"count": 0}) == "done"
        assert Countdown().invoke({"count": 1}) == "done"

    assert_tree(run, "tool countdown\ntool countdown\n  tool countdown")


@sync_and_async
async def test_the_functional_api(models, way):
    """A task lies under the entry point that called it."""

    @task
    def draft(model):
        return models.ask(model)

    def write(given):
        return [future.result() for future in (draft("a"), draft("b"))]

    async def awrite(given):
        return await asyncio.gather(draft("a"), draft("b"))

    awrite.__name__ = "write"
    with everycall.record() as run:
        await drive(entrypoint()(write if way == "invoke" else awrite), way, "go")

    assert_tree(run, "node write\n  node draft\n    > a\n  node draft\n    > b")


async def test_a_failing_node_cancels_its_sibling():
    """The failed node ends `error` and the other `cancelled`."""
    started = asyncio.Event()

    async def slow(state):
        started.set()
        await asyncio.Event().wait()

    async def broken(state):
        await started.wait()
        raise KeyError("broken")

    with everycall.record() as run:
        with pytest.raises(KeyError):
            await graph_of(slow=slow, broken=broken).ainvoke({"seen": []})
        await all_ended(run)

    assert_tree(run, "node broken error KeyError\nnode slow cancelled")


async def test_code_outside_the_recording_is_left_alone():
    """While another context records, a node here has no step."""
    opened, finished = asyncio.Event(), asyncio.Event()

    async def record():
        with everycall.record() as run:
            opened.set()
            await finished.wait()
        return run

    recording = asyncio.create_task(record())
    await opened.wait()
    result = await graph_of(look=lambda state: {"seen": [everycall.current()]}).ainvoke({"seen": []})
    finished.set()

    assert result == {"seen": [None]}
    assert (await recording).steps == []


def test_no_content_reaches_a_step():
    """With `content=False`, arguments that an error quotes are in no step."""

    @tool
    def count(number: int):
        """Counts."""

    with everycall.record(content=False) as run, pytest.raises(ValueError, match="MARKER"):
        count.invoke({"number": "MARKER"})

    assert_tree(run, "tool count error ValidationError")
    assert "MARKER" not in str(run.steps[0].to_dict())


async def test_a_dropped_stream(models):
    """The node that was running ends once, `cancelled`, and the consumer's next call is its own."""
    models.provider.script(Answer("One two three", stall_after=1))
    with everycall.record() as run:
        async for _ in agent_of(models, "boss").astream({"messages": HELLO}, stream_mode="messages"):
            await models.aask("between")
            break
        await all_ended(run)

    assert_tree(run, "> between\nnode model cancelled\n  > boss")


async def test_a_tool_keeps_its_arguments_and_result(models):
    models.provider.script(calling("weather", city="Oslo"), "Wet")
    with everycall.record() as run:
        await agent_of(models, "boss", weather).ainvoke({"messages": HELLO})
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")


def named_agent(models, name, *tools, **options):
    model = ChatOpenAI(model=name, base_url=models.url, api_key="key", max_retries=0)
    return create_agent(model, tools, name=name, **options)


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream", "astream_events"])
async def test_a_named_agent_has_a_step(models, way):
    @tool
    def ask_scout() -> str:
        """Asks."""
        return named_agent(models, "scout").invoke({"messages": HELLO})["messages"][-1].content

    models.provider.script(calling("ask_scout"))
    with everycall.record() as run:
        await drive(named_agent(models, "boss", ask_scout), way, {"messages": HELLO})

    assert_tree(
        run,
        """
        agent boss
          node model
            > boss
          node model
            > boss
          node tools
            tool ask_scout
              agent scout
                node model
                  > scout
        """,
    )


@sync_and_async
async def test_a_named_agent_waits_with_its_node(models, way):
    @tool
    def pay() -> str:
        """Pays."""
        return interrupt("Sure?")

    models.provider.script(calling("pay"))
    agent = named_agent(models, "boss", pay, checkpointer=InMemorySaver())
    with everycall.record() as run:
        await drive(agent, way, {"messages": HELLO}, {"configurable": {"thread_id": "1"}})
    assert_tree(
        run, "agent boss waiting\n  node model\n    > boss\n  node tools waiting\n    tool pay waiting"
    )


@pytest.mark.parametrize("name", [None, "boss"])
def test_the_thread_is_the_session_where_none_is_set(models, name):
    agent = named_agent(models, name) if name else agent_of(models, "boss")
    with everycall.record() as run:
        agent.invoke({"messages": HELLO}, {"configurable": {"thread_id": 7}})
        with everycall.turn(session_id="alice"):
            agent.invoke({"messages": HELLO}, {"configurable": {"thread_id": 8}})
        agent.invoke({"messages": HELLO})

    assert [attempt.session_id for attempt in run.attempts] == ["7", "alice", None]
    assert run.steps[0].session_id == "7"
