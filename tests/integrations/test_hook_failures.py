"""Hooks and handlers that raise, hang or are cancelled."""

import asyncio
import contextlib
import contextvars

import pytest

pytest.importorskip("agent_framework")

from agent_framework import FunctionExecutor, WorkflowBuilder, WorkflowContext

import everycall
from everycall.integrations import _shield
from everycall.integrations.agent_framework import around_handlers
from tests.integrations.trees import assert_tree, logged
from tests.integrations.workflows import Ledger, Split, single
from tests.taps.waiting import eventually

SHORT = 0.05


async def hang():
    await asyncio.Event().wait()


async def fail():
    raise OSError("postgresql://audit:hunter2hunter2@db/audit is down")


async def spin():
    while True:
        await asyncio.sleep(0)


async def ignore_cancellation():
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await hang()


async def await_a_cancelled_task():
    task = asyncio.create_task(hang())
    task.cancel()
    await task


def hook_of(before=None, after=None):
    @contextlib.asynccontextmanager
    async def hook(call):
        if before:
            await before()
        try:
            yield
        finally:
            if after:
                await after()

    return hook


each_fault = pytest.mark.parametrize(
    ("fault", "error"),
    [
        (fail, OSError),
        (hang, TimeoutError),
        (spin, TimeoutError),
        (ignore_cancellation, TimeoutError),
        (await_a_cancelled_task, RuntimeError),
    ],
)
each_half = pytest.mark.parametrize("half", ["before", "after"])


def timeout_for(error):
    return SHORT if error is TimeoutError else 60


@each_fault
@each_half
async def test_a_faulty_hook_is_logged_and_skipped(fault, error, half, caplog):
    """The handler and other hooks go on, the task is not left cancelling, and the log holds no password."""
    ledger, tasks = Ledger(), []

    async def body():
        tasks.append(asyncio.current_task())
        return "done"

    with around_handlers(hook_of(**{half: fault}), timeout=timeout_for(error)), around_handlers(ledger.hook):
        assert (await single(body).run("go")).get_outputs() == ["done"]

    [message] = logged(caplog)
    assert f"{half} executor 'only'" in message and error.__name__ in message and "hunter2" not in message
    assert ledger.outcomes == [("only", "ok")]
    assert tasks[0].cancelling() == 0


@each_fault
@each_half
async def test_a_required_hook_fails_the_handler(fault, error, half):
    """The handler does not run if the opening half failed, and outer hooks and the step see the failure."""
    ledger, ran = Ledger(), []

    async def body():
        ran.append(True)

    required = around_handlers(hook_of(**{half: fault}), required=True, timeout=timeout_for(error))
    with everycall.record() as run, around_handlers(ledger.hook), required, pytest.raises(error) as caught:
        await single(body).run("go")

    assert bool(ran) == (half == "after")
    assert [(call.outcome, call.error) for call in ledger.ended] == [("error", caught.value)]
    assert_tree(run, f"handler only error {error.__name__}")


@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize("reaction", ["pass on", "swallow", "replace", "hang"])
async def test_the_handlers_error_always_wins(reaction, required, caplog):
    """The hook sees the very error, and cannot swallow or replace it. Only its own failure is logged."""
    error, seen = KeyError("stock"), []

    async def body():
        raise error

    @contextlib.asynccontextmanager
    async def hook(call):
        try:
            yield
        except KeyError as thrown:
            seen.append((thrown, call.error, call.outcome))
            if reaction == "pass on":
                raise
            if reaction != "swallow":
                await (fail() if reaction == "replace" else hang())

    with around_handlers(hook, required=required, timeout=SHORT), pytest.raises(KeyError) as caught:
        await single(body).run("go")

    assert caught.value is error and error.__context__ is None
    assert seen == [(error, error, "error")]
    assert len(logged(caplog)) == (reaction in ("replace", "hang"))


async def test_the_timeout_is_not_the_handlers():
    """A handler may take longer than its hook's timeout."""
    with around_handlers(hook_of(), required=True, timeout=0.01):
        assert (await single(lambda: asyncio.sleep(SHORT, "done")).run("go")).get_outputs() == ["done"]


async def test_a_hook_that_makes_no_context_manager(caplog):
    """The log says what it returned."""
    with around_handlers(lambda call: None):
        await single(lambda: asyncio.sleep(0)).run("go")

    assert "returned a NoneType, not an async context manager" in logged(caplog)[0]


async def test_a_failing_branch_cancels_its_siblings(monkeypatch):
    """Each sibling ends `cancelled` and its closing write lands, even one whose opening half is under way."""
    monkeypatch.setattr(_shield, "GRACE", 60)
    ledger, running = Ledger(), asyncio.Barrier(4)

    async def slow(text: str, ctx: WorkflowContext) -> None:
        await running.wait()
        await hang()

    async def broken(text: str, ctx: WorkflowContext) -> None:
        await running.wait()
        raise KeyError("stock")

    @contextlib.asynccontextmanager
    async def hook(call):
        async with ledger.hook(call):
            if call.executor_id == "unstarted":
                await running.wait()
                while not asyncio.current_task().cancelling():
                    await asyncio.sleep(0.001)
            yield

    split = Split(id="split")
    branches = [FunctionExecutor(broken), *(FunctionExecutor(slow, id=id) for id in ("a", "b", "unstarted"))]
    workflow = WorkflowBuilder(start_executor=split).add_fan_out_edges(split, branches).build()
    with everycall.record() as run, around_handlers(hook, timeout=60), pytest.raises(KeyError):
        await workflow.run("go")

    expected = [("a", "cancelled"), ("b", "cancelled"), ("broken", "error"), ("split", "ok")]
    assert ledger.outcomes == [*expected, ("unstarted", "cancelled")]
    assert sorted((step.name, step.outcome) for step in run.steps) == ledger.outcomes


@pytest.mark.parametrize("outcome", ["ok", "cancelled"])
async def test_the_closing_half_outlasts_any_cancellation(outcome, caplog):
    """However often the task is cancelled, the write lands, the ContextVar resets, and then the task ends."""
    variable, written, tasks = contextvars.ContextVar("variable", default=None), [], []
    started, closing, release = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def body():
        tasks.append(asyncio.current_task())
        started.set()
        if outcome == "cancelled":
            await hang()

    @contextlib.asynccontextmanager
    async def hook(call):
        token = variable.set(call.id)
        try:
            yield
        finally:
            closing.set()
            await release.wait()
            await asyncio.sleep(0)
            variable.reset(token)
            written.append(call.outcome)

    with everycall.record() as run, around_handlers(hook, timeout=None):
        workflow = asyncio.create_task(single(body).run("go"))
        await started.wait()
        workflow.cancel()
        await closing.wait()
        for _ in range(3):
            tasks[0].cancel()
            await asyncio.sleep(0.001)
        release.set()
        tasks[0].cancel()
        await asyncio.wait([workflow, *tasks])

    assert workflow.cancelled() and tasks[0].cancelled()
    assert written == [step.outcome for step in run.steps] == [outcome]
    assert logged(caplog) == []


async def test_a_hung_opening_half_does_not_hold_up_cancellation(monkeypatch):
    """Even with no timeout it is cancelled after a short grace, and the handler never runs."""
    monkeypatch.setattr(_shield, "GRACE", SHORT)
    opening, ran = asyncio.Event(), []

    async def before():
        opening.set()
        await hang()

    async def body():
        ran.append(True)

    with around_handlers(hook_of(before), timeout=None):
        workflow = asyncio.create_task(single(body).run("go"))
        await opening.wait()
        workflow.cancel()
        await asyncio.wait([workflow])

    assert workflow.cancelled() and not ran


async def test_the_closing_half_outlasts_an_anyio_cancel_scope():
    """Unlike asyncio, anyio cancels a task again at every turn of the loop."""
    anyio = pytest.importorskip("anyio")
    ledger = Ledger()

    async def body():
        scope.cancel()
        await hang()

    with around_handlers(ledger.hook), anyio.CancelScope() as scope:
        await single(body).run("go")
    await eventually(lambda: ledger.ended)

    assert (scope.cancelled_caught, ledger.outcomes) == (True, [("only", "cancelled")])


@each_half
@pytest.mark.parametrize("library", ["asyncio", "anyio", "task group"])
async def test_the_hooks_own_cancellations_work(half, library):
    """A store client's timeouts and task groups cancel the task too, and are not held back."""
    anyio = pytest.importorskip("anyio")
    caught = []

    async def bounded():
        try:
            if library == "asyncio":
                async with asyncio.timeout(0.01):
                    await hang()
            elif library == "anyio":
                with anyio.fail_after(0.01):
                    await hang()
            else:
                async with asyncio.TaskGroup() as group:
                    group.create_task(fail())
                    await hang()
        except* OSError:
            caught.append(True)

    with around_handlers(hook_of(**{half: bounded}), required=True, timeout=None):
        result = await single(lambda: asyncio.sleep(0, "done")).run("go")

    assert caught and result.get_outputs() == ["done"]
