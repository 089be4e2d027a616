"""What a hook is told, and that the workflow does not notice it."""

import asyncio
import contextlib
import contextvars
import copy

import pytest

pytest.importorskip("agent_framework_openai")

from agent_framework import (
    Agent,
    InMemoryCheckpointStorage,
    WorkflowBuilder,
    chat_middleware,
    function_middleware,
    observability,
    tool,
)
from agent_framework.openai import OpenAIChatCompletionClient
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import everycall
from everycall.integrations.agent_framework import HandlerCall, around_handlers
from tests.integrations.trees import assert_tree
from tests.integrations.workflows import Ledger, Split, publish, publishing, single


async def nothing():
    return "done"


async def test_what_the_hook_is_told():
    """Each delivery is one call, to any kind of executor, through a fan-in and an approval."""
    ledger = Ledger()
    with around_handlers(ledger.hook):
        events = await publish(publishing())

    [request_id] = [event.request_id for event in events if event.type == "request_info"]
    calls = {(call.executor_id, call.kind): call for call in ledger.ended}
    assert {
        key: (call.handler_name, call.outcome, call.request_ids, call.request, call.answers_request_id)
        for key, call in calls.items()
    } == {
        ("split", "message"): ("from_number", "ok", [], None, None),
        ("double", "message"): ("twice", "ok", [], None, None),
        ("reverse", "message"): ("backwards", "ok", [], None, None),
        ("join", "message"): ("join", "ok", [], None, None),
        ("desk", "message"): ("process_workflow", "waiting", [request_id], None, None),
        ("review", "message"): ("ask", "waiting", [request_id], None, None),
        ("desk", "response"): (
            "handle_propagated_request_response",
            "ok",
            [],
            "Publish 1212+21?",
            request_id,
        ),
        ("review", "response"): ("decide", "ok", [], "Publish 1212+21?", request_id),
    }
    assert len(ledger.outcomes) == len({call.id for call in ledger.ended}) == 8
    join, split = calls["join", "message"], calls["split", "message"]
    assert (sorted(join.source_executor_ids), sorted(join.message)) == (["double", "reverse"], ["1212", "21"])
    assert (type(split), type(split.executor), split.message, split.error) == (HandlerCall, Split, 12, None)
    assert calls["review", "response"].message is True


@pytest.mark.parametrize("hooked", [False, True])
async def test_handlers_are_steps(hooked):
    """Each delivery is one step, with or without a hook, though `split` calls a second handler directly."""
    ledger = Ledger()
    with everycall.record() as run, around_handlers(ledger.hook) if hooked else contextlib.nullcontext():
        await publish(publishing())

    assert_tree(
        run,
        """
        handler desk
          handler review
        handler desk waiting
          handler review waiting
        handler double
        handler join
        handler reverse
        handler split
        """,
    )
    assert {call.id for call in ledger.ended} == {step.id for step in run.steps if hooked}


async def test_the_workflow_does_not_notice():
    """Events, routing and outputs are the same with and without the hook and the recording."""

    async def story():
        by_executor = {}
        for event in await publish(publishing()):
            data = sorted(event.data) if isinstance(event.data, list) else event.data
            by_executor.setdefault(event.executor_id, []).append((event.type, data))
        return by_executor

    plain = await story()
    with around_handlers(Ledger().hook), everycall.record():
        assert await story() == plain
    assert ("output", "Publish 1212+21? True") in plain["desk"]


@pytest.mark.parametrize("hooked_half", ["save", "restore"])
async def test_checkpoints_do_not_depend_on_the_hook(hooked_half):
    """A checkpoint made with hooks restores without, and the other way round."""
    storage, ledger = InMemoryCheckpointStorage(), Ledger()

    @contextlib.contextmanager
    def half(name):
        with contextlib.ExitStack() as scopes:
            if name == hooked_half:
                scopes.enter_context(around_handlers(ledger.hook))
                scopes.enter_context(everycall.record())
            yield

    with half("save"):
        asked = await publishing(checkpoint_storage=storage).run(12)
    request_id = asked.get_request_info_events()[0].request_id
    latest = await storage.get_latest(workflow_name="publishing")
    with half("restore"):
        restored = publishing(checkpoint_storage=storage)
        result = await restored.run(checkpoint_id=latest.checkpoint_id, responses={request_id: False})

    assert result.get_outputs() == ["Publish 1212+21? False"]
    answered = [call.answers_request_id for call in ledger.ended if call.kind == "response"]
    assert answered == ([request_id] * 2 if hooked_half == "restore" else [])


async def test_a_copied_executor_is_its_own():
    """A deep copy made under the hook runs as itself."""
    ledger = Ledger()
    with around_handlers(ledger.hook):
        twin = copy.deepcopy(Split(id="split"))
        await WorkflowBuilder(start_executor=twin).build().run("text")

    assert [call.executor for call in ledger.ended] == [twin]


@pytest.mark.parametrize("stream", [False, True])
async def test_the_hooks_context_reaches_middleware(models, stream):
    """An agent's middleware sees the hook's ContextVar, and its attempts the hook's turn and attributes."""
    variable, seen = contextvars.ContextVar("variable", default=None), []

    @contextlib.asynccontextmanager
    async def hook(call):
        token = variable.set(call.executor_id)
        call.step.set(tenant="acme")
        try:
            with everycall.turn(session_id="s"):
                yield
        finally:
            await asyncio.sleep(0.001)
            variable.reset(token)
            seen.append(("after", variable.get()))

    @chat_middleware
    async def on_chat(context, call_next):
        seen.append(("chat", variable.get()))
        await call_next()

    @function_middleware
    async def on_function(context, call_next):
        seen.append(("function", variable.get()))
        await call_next()

    client = OpenAIChatCompletionClient(model="boss:look", async_client=models.async_client)
    look = tool(lambda: models.ask("look"), name="look")
    boss = Agent(client=client, name="boss", tools=[look], middleware=[on_chat, on_function])
    workflow = WorkflowBuilder(start_executor=boss, output_from=[boss]).build()
    with around_handlers(hook, required=True), everycall.record() as run:
        if stream:
            assert {(everycall.current(), variable.get()) async for _ in workflow.run("Hi", stream=True)} == {
                (None, None)
            }
        else:
            await workflow.run("Hi")

    assert seen == [("chat", "boss"), ("function", "boss"), ("chat", "boss"), ("after", None)]
    assert_tree(
        run,
        """
        handler boss
          turn turn
            agent boss
              > boss
              > boss
              tool look
                > look
        """,
    )
    assert [(each.session_id, each.attributes) for each in run.attempts] == [("s", {"tenant": "acme"})] * 3


async def test_the_hook_runs_in_the_handlers_task_lock_and_span(monkeypatch):
    """Both halves can annotate the `executor.process` span."""
    spans, tracing, tasks = InMemorySpanExporter(), TracerProvider(), set()
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(observability.OBSERVABILITY_SETTINGS, "enable_instrumentation", True)
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracing)

    async def body():
        tasks.add(asyncio.current_task())

    @contextlib.asynccontextmanager
    async def hook(call):
        await body()
        trace.get_current_span().set_attribute("audit.id", call.id)
        yield
        await body()
        assert call.executor._get_execution_lock().locked()  # noqa: SLF001
        trace.get_current_span().set_attribute("audit.outcome", call.outcome)

    with around_handlers(hook, required=True), everycall.record() as run:
        await single(body).run("go")

    [span] = [span for span in spans.get_finished_spans() if span.name.startswith("executor.process")]
    assert (span.attributes["audit.id"], span.attributes["audit.outcome"]) == (run.steps[0].id, "ok")
    assert len(tasks) == 1


async def test_scopes():
    """A hook sees its own context while it is open, or with `process=True` every context."""
    mine, everyones, closed = Ledger(), Ledger(), asyncio.Event()

    async def late():
        await closed.wait()
        await single(nothing).run("go")

    async with around_handlers(mine.hook), around_handlers(everyones.hook, process=True):
        await single(nothing).run("go")
        await asyncio.create_task(single(nothing).run("go"), context=contextvars.Context())
        outliving = asyncio.create_task(late())
    closed.set()
    with everycall.record():
        await outliving

    assert (len(mine.outcomes), len(everyones.outcomes)) == (1, 2)


async def test_nested_hooks():
    """The older scope's hook is outermost, and a function that two scopes hold runs once."""
    order = []

    def hook_named(name):
        @contextlib.asynccontextmanager
        async def hook(call):
            order.append(f"{name} {call.outcome}")
            yield
            order.append(f"{name} {call.outcome}")

        return hook

    outer, inner = hook_named("outer"), hook_named("inner")
    with around_handlers(outer), around_handlers(inner), around_handlers(outer):
        await single(nothing).run("go")

    assert order == ["outer running", "inner running", "inner ok", "outer ok"]


async def undecorated(call):
    yield


@contextlib.contextmanager
def not_async(call):
    yield


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"hook": undecorated}, TypeError, "asynccontextmanager"),
        ({"hook": not_async}, TypeError, "asynccontextmanager"),
        ({"hook": nothing}, TypeError, "asynccontextmanager"),
        ({"hook": None}, TypeError, "asynccontextmanager"),
        ({"hook": Ledger().hook, "timeout": 0}, ValueError, "more than 0"),
        ({"hook": Ledger().hook, "timeout": float("nan")}, ValueError, "more than 0"),
        ({"hook": Ledger().hook, "timeout": "5"}, TypeError, "number of seconds"),
    ],
)
def test_bad_arguments(arguments, error, message):
    """They are refused at once, with the cure."""
    with pytest.raises(error, match=message):
        around_handlers(**arguments)
