import asyncio
import contextlib
import contextvars
import copy
import functools
import gc
import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import everycall
from everycall import aux, current, record, step, turn


def call(model="m"):
    with everycall.attempt(model=model):
        pass


def tree(run):
    names = {each.id: each.name for each in run.steps}
    return [(each.name, names.get(each.parent_id), each.outcome) for each in run.steps]


def links(run):
    names = {each.id: each.name for each in run.steps}
    return {attempt.model: names.get(attempt.step_id) for attempt in run.attempts}


@step("plain")
def plain(a: int, b: str = "x") -> str:
    """Doc."""
    return b * a


@step("coroutine")
async def coroutine(a: int, b: str = "x") -> str:
    """Doc."""
    return b * a


@step("generator")
def generator(a: int, b: str = "x") -> str:
    """Doc."""
    yield current().name
    yield current().name


@step("agenerator")
async def agenerator(a: int, b: str = "x") -> str:
    """Doc."""
    yield current().name
    yield current().name


@pytest.mark.parametrize("function", [plain, coroutine, generator, agenerator], ids=lambda f: f.__name__)
def test_a_decorated_function_looks_like_itself(function):
    """Names, signatures, pickling, copying and `inspect.is*function` hold."""
    original = function.__wrapped__
    checks = ("isfunction", "iscoroutinefunction", "isgeneratorfunction", "isasyncgenfunction", "signature")
    for check in checks:
        assert getattr(inspect, check)(function) == getattr(inspect, check)(original)
    for name in ("__name__", "__qualname__", "__doc__", "__module__", "__annotations__"):
        assert getattr(function, name) == getattr(original, name)
    assert pickle.loads(pickle.dumps(function)) is function
    assert copy.deepcopy(function) is function


def test_methods_of_every_sort():
    """Instance, class and static methods, partials and callable objects get their arguments."""

    class Agent:
        @step("method")
        def method(self, x):
            yield self, x

        @classmethod
        @step("inside")
        def inside(cls, x):
            yield cls, x

        @step("outside")
        @staticmethod
        def outside(x):
            yield x

        def __call__(self):
            yield current().name

    agent = Agent()
    with record() as run:
        assert list(agent.method(1)) == [(agent, 1)]
        assert list(agent.inside(2)) == [(Agent, 2)]
        assert list(agent.outside(3)) == [3]
        assert list(step("object")(agent)()) == ["object"]
        assert list(step("partial")(functools.partial(Agent.outside.__wrapped__, 4))()) == [4]
    assert inspect.isgeneratorfunction(agent.method) and inspect.ismethod(agent.method)
    assert [each.name for each in run.steps] == ["method", "inside", "outside", "object", "partial"]


async def test_steps_work_with_no_recording():
    """`current` and `set` need no recording."""
    assert current() is None
    async with step("outer", colour="red") as outer:
        outer.set(size=2)
        assert current() is outer and await coroutine(2) == "xx"
        assert list(generator(1)) == ["generator"] * 2
    assert current() is None


def test_an_attempt_carries_its_whole_place():
    """Ids come from the turn, the task from `aux`, and attributes from every step, inner over outer."""
    with record() as run, turn(session_id=7, task_id="t", platform="cli"), step("a", x=1, y=1) as outer:
        outer.set(late=True)
        with aux("title", y=2) as inner:
            call()
            inner.set(after=1)
    [attempt] = run.attempts
    assert (attempt.session_id, attempt.task_id, attempt.platform) == ("7", "t", "cli")
    assert (attempt.step_id, attempt.aux_task, attempt.turn_id) == (inner.id, "title", run.steps[0].turn_id)
    assert attempt.attributes == {"x": 1, "y": 2, "late": True}
    assert [each.kind for each in run.steps] == ["turn", "step", "aux"]
    assert run.steps[2].attributes == {"y": 2, "after": 1}


def test_each_use_of_a_turn_makes_its_own_id():
    """A decorated function is a new turn each time, and an inner turn keeps the session."""
    reply = turn()(call)
    with record() as run, turn(session_id="s", turn_id="outer"):
        reply()
        reply()
    assert len({attempt.turn_id for attempt in run.attempts} - {"outer", None}) == 2
    assert {attempt.session_id for attempt in run.attempts} == {"s"}


def test_any_attribute_can_be_recorded():
    """Cycles, NaN and objects whose `str` raises cost nothing but their own value."""

    class Unprintable:
        def __str__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    with record() as run, step("s", loop=loop, nan=float("nan"), odd=Unprintable(), keys={1: {2}}, big=2**80):
        pass
    assert run.steps[0].attributes == {
        "loop": ["[too deep]"],
        "nan": "nan",
        "odd": "<unprintable Unprintable>",
        "keys": {"1": [2]},
        "big": 2**80,
    }


@pytest.mark.parametrize(
    ("error", "ending"),
    [
        (ValueError("no"), ("error", "ValueError", "no")),
        (KeyboardInterrupt(), ("cancelled", None, None)),
        (SystemExit(0), ("ok", None, None)),
        (SystemExit(3), ("error", "SystemExit", "3")),
    ],
)
def test_an_exception_decides_the_outcome_and_passes(error, ending):
    """The same exception comes out of a generator, Ctrl-C included, and nothing stays active."""

    @step("s")
    def failing():
        yield
        raise error

    with record() as run:
        with pytest.raises(type(error)) as raised:
            list(failing())
        assert raised.value is error and current() is None
    assert [(each.outcome, each.error_type, each.error) for each in run.steps] == [ending]


async def test_a_timeout_around_an_async_generator_cancels_its_step():
    """The step ends `cancelled`, and nothing stays active."""

    @step("slow")
    async def slow():
        yield 1
        await asyncio.Event().wait()

    async with record() as run:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                async for _ in slow():
                    pass
        assert current() is None
    assert tree(run) == [("slow", None, "cancelled")]


def test_the_consumer_keeps_its_own_step_between_yields():
    """The body's calls link to the body's steps, and the consumer's to the consumer's."""

    @step("body")
    def body():
        with step("inner"):
            yield
            call("in the body")
        yield

    with record() as run, step("consumer"):
        for _ in body():
            call("between yields")
    assert links(run) == {"between yields": "consumer", "in the body": "inner"}


def test_a_generator_belongs_where_it_was_created():
    """Its parent and its recording are those of its creation, not of its first resume."""
    with record() as first:
        with step("maker"):
            made, wrapped = generator(1), step("wrapped").wrap(range(2))

        def consume():
            with record() as second, step("consumer"):
                assert [*made, *wrapped] == ["generator", "generator", 0, 1]
            return second

        second = contextvars.Context().run(consume)
    assert tree(first) == [("maker", None, "ok"), ("generator", "maker", "ok"), ("wrapped", "maker", "ok")]
    assert tree(second) == [("consumer", None, "ok")]


@pytest.mark.parametrize("finaliser", ["collector", "other task", "loop shutdown"])
def test_an_async_generator_may_be_finalised_elsewhere(finaliser, caplog):
    """No error is logged, the clean-up runs in the step, it ends once, and the caller's context holds."""
    gc.collect()  # Or an SDK client that another test dropped would try to close itself on our loop.
    caplog.clear()
    kept, cleaned = [], []

    @step("stream")
    async def stream():
        try:
            with step("inner"):
                yield 1
        finally:
            await asyncio.sleep(0)
            cleaned.append(current().name)

    async def main():
        before = dict(contextvars.copy_context())
        kept.append(stream())
        async for _ in kept[0]:
            break
        if finaliser == "other task":
            await asyncio.create_task(kept[0].aclose())
        elif finaliser == "collector":
            kept.clear()
            gc.collect()
            await asyncio.sleep(0.05)
        assert dict(contextvars.copy_context()) == before

    with record() as run:
        asyncio.run(main())
    assert tree(run) == [("stream", None, "abandoned"), ("inner", "stream", "abandoned")]
    assert cleaned == ["stream"] and not caplog.records


async def test_a_block_left_open_by_a_plain_generator_does_not_stay_active():
    """Once another task has closed it, the caller is back in its own step."""

    async def undecorated():
        with step("leaky"):
            yield

    async with record() as run, step("caller") as caller:
        stream = undecorated()
        await anext(stream)
        await asyncio.create_task(stream.aclose())
        assert current() is caller
        call()
    assert links(run) == {"m": "caller"} and current() is None


async def test_one_scope_serves_many_tasks_at_once():
    """Each task ends its own step, in whatever order."""
    scope = step("shared")

    async def work(delay, fails):
        async with scope as active:
            active.set(fails=fails)
            await asyncio.sleep(delay)
            if fails:
                raise ValueError

    async with record() as run:
        await asyncio.gather(work(0.001, True), work(0.02, False), return_exceptions=True)
    assert [(each.attributes["fails"], each.outcome) for each in run.steps] == [
        (True, "error"),
        (False, "ok"),
    ]


async def test_wrap_closes_what_it_wraps():
    """An iterator that is no generator is closed when the step is abandoned."""

    class Stream:
        closed = False

        def __aiter__(self):
            return self

        async def __anext__(self):
            return current().kind

        async def aclose(self):
            self.closed = True

    async with record() as run:
        wrapped = turn(session_id="s").wrap(stream := Stream())
        assert await anext(wrapped) == "turn"
        await wrapped.aclose()
    assert stream.closed and tree(run) == [("turn", None, "abandoned")]


def test_jobs_in_a_reused_pool_link_to_their_own_submitters():
    """The pools' threads may predate the recording, and keep nothing from one job to the next."""
    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        executor.submit(int).result()
        with record() as run:
            for name in ("first", "second"):
                with step(name, kind="tool"):
                    executor.submit(call, f"executor {name}").result()
                    pool.map(call, [f"pool {name}"])
            executor.submit(call, "bare").result()
            contextvars.Context().run(executor.submit, call, "outside").result()
    expected = {f"{pool} {name}": name for pool in ("executor", "pool") for name in ("first", "second")}
    assert links(run) == expected | {"bare": None}


def test_a_thread_inherits_our_place_and_nothing_else():
    """The application's ContextVars behave as without us, and the Thread object is left as it was."""
    theirs, seen = contextvars.ContextVar("theirs", default="unset"), []
    theirs.set("set")

    class Worker(threading.Thread):
        def run(self):
            seen.append(theirs.get())
            call()

    def run_worker():
        (worker := Worker()).start()
        worker.join()
        return worker

    run_worker()
    with record() as run, step("spawner"):
        worker = run_worker()
    assert links(run) == {"m": "spawner"} and seen[0] == seen[1] and "run" not in vars(worker)


@pytest.mark.parametrize(
    ("misuse", "cure"),
    [
        (lambda: step(call), 'everycall.step\\("name"\\)'),
        (lambda: turn(call), "everycall.turn\\(\\)"),
        (lambda: aux(""), 'everycall.aux\\("title"\\)'),
        (lambda: step("s")(int), "directly above `def`"),
        (lambda: step("s").wrap(generator), "Call a generator function first"),
    ],
)
def test_misuse_names_the_cure(misuse, cure):
    """A forgotten pair of brackets does not silently replace the user's function."""
    with pytest.raises(TypeError, match=cure):
        misuse()


async def test_a_plain_decorator_beneath_a_step_does_not_cut_it_short():
    """The step lasts as long as the coroutine or generator that it hands on, and ends if that never runs."""

    def logged(function):
        return functools.wraps(function)(lambda: function())

    @step("coroutine")
    @logged
    async def coroutine():
        call("coroutine")
        return 1

    @step("generator")
    @logged
    def generator():
        yield call("generator")
        raise KeyError

    @step("async generator")
    @logged
    async def async_generator():
        yield call("async generator")

    with record() as run:
        assert await asyncio.create_task(coroutine()) == 1
        with pytest.raises(KeyError):
            for _ in generator():
                call("consumer")
        assert [item async for item in async_generator()] == [None]
        coroutine().close()
        gc.collect()
        assert [outcome for _, _, outcome in tree(run)] == ["ok", "error", "ok", "abandoned"]
    assert links(run) == {name: name for name, _, _ in tree(run)} | {"consumer": None}


@pytest.mark.parametrize("own_step", [False, True])
async def test_an_ended_turn_does_not_leak_into_a_new_session(own_step):
    """A worker outlives the turn that started it. Its side tasks are still that turn's."""
    go = asyncio.Event()

    def call(model):
        with everycall.attempt(model=model):
            pass

    async def worker():
        with everycall.step("serve") if own_step else contextlib.nullcontext():
            await go.wait()
            before = everycall.current()
            with everycall.turn(session_id="bob"):
                call("bob")
            assert everycall.current() is before
            with everycall.aux("title"):
                call("title")

    with everycall.record() as run:
        with everycall.step("request", ip="1"), everycall.turn(session_id="ann", task_id="refund") as ann:
            ann.set(customer="ann")
            task = asyncio.create_task(worker())
            await asyncio.sleep(0)
            with everycall.turn(session_id="helper"):
                call("nested")
        go.set()
        await task
    anns = {"ip": "1", "customer": "ann"}
    assert [(each.session_id, each.task_id, each.attributes) for each in run.attempts] == [
        ("helper", "refund", anns),
        ("bob", None, {}),
        ("ann", "refund", anns),
    ]
    assert [each.parent_id for each in run.steps if each.session_id == "bob"] == [None]
