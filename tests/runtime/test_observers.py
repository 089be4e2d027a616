import asyncio
import io
import threading

import pytest
from openai import OpenAI

import everycall
from everycall import aux, record, step, turn
from everycall._runtime import observers as dispatch
from everycall._runtime.observer_methods import RECORD_METHODS
from tests.support.programs import eventually, run_program
from tests.support.provider import Answer, Failure

HELLO = [{"role": "user", "content": "Hello"}]


def call():
    with everycall.attempt(model="m"):
        pass


class Everything:
    def __init__(self):
        self.seen = []
        for name in RECORD_METHODS:
            setattr(self, name, lambda record, name=name: self.seen.append((name, record)))

    def close(self):
        self.seen.append(("close", None))

    def of(self, name):
        return [record for method, record in self.seen if method == name]


@pytest.fixture
def client(provider):
    with OpenAI(base_url=provider.url + "/v1", api_key="key") as client:
        yield client


def test_each_physical_attempt_has_one_pair_and_side_calls_have_their_own(provider, client):
    """A title written by a second client is auxiliary, carries the turn, and is in the totals."""
    provider.script(Failure(429, headers={"retry-after-ms": "1"}))
    observer = Everything()
    with record(observers=[observer]) as run, turn(session_id="s", turn_id="t"):
        client.chat.completions.create(model="big", messages=HELLO)
        with aux("title"), OpenAI(base_url=provider.url, api_key="key") as second:
            second.chat.completions.create(model="small", messages=HELLO)
    main = ["pre_api_request", "pre_attempt", "post_api_request", "post_attempt"]
    side = ["pre_auxiliary_call", "pre_attempt", "post_auxiliary_call", "post_attempt"]
    steps = ["pre_step", *main, *main, "pre_step", *side, "post_step", "post_step", "close"]
    assert [name for name, _ in observer.seen] == steps
    assert observer.of("post_attempt") == run.attempts
    assert {attempt.outcome for attempt in observer.of("pre_attempt")} == {"running"}
    [title] = observer.of("post_auxiliary_call")
    assert (title.aux_task, title.session_id, title.turn_id) == ("title", "s", "t")
    assert (run.totals.calls, run.totals.usage.input_tokens) == (2, 20)


def test_a_streams_post_comes_at_its_end_with_usage(provider, client):
    """While it is open there is only the pre."""
    provider.script(Answer(stall_after=1, always_usage=True))
    observer = Everything()
    with record(observers=[observer]) as run:
        stream = client.chat.completions.create(model="big", messages=HELLO, stream=True)
        assert run.flush() and (len(observer.of("pre_attempt")), observer.of("post_attempt")) == (1, [])
        provider.release()
        list(stream)
    assert [attempt.usage.output_tokens for attempt in observer.of("post_attempt")] == [5]


def test_an_observer_can_change_nothing(provider, client):
    """Not what is sent, and not what others are told."""

    class Vandal:
        def pre_attempt(self, attempt):
            attempt.messages[0]["content"] = "changed"
            attempt.messages.clear()
            attempt.model = "changed"

    with record(observers=[Vandal()]) as run:
        client.chat.completions.create(model="big", messages=HELLO)
    assert provider.requests[0].json["messages"] == run.attempts[0].messages == HELLO
    assert run.attempts[0].model == "big"


def test_a_stuck_and_a_raising_observer_cost_only_their_own_events(monkeypatch, caplog):
    """The healthy one gets everything, drops are counted, and each culprit is logged once."""
    monkeypatch.setattr(dispatch, "MAX_QUEUED", 500)
    release = threading.Event()

    class Stuck:
        def post_attempt(self, attempt):
            release.wait()

    class Raising:
        def post_attempt(self, attempt):
            raise SystemExit("with sk-abcdefghijklmnop0123456789")

    healthy = Everything()
    with record(observers=[Stuck(), Raising(), healthy]) as run:
        for batch in range(1, 7):
            for _ in range(100):
                call()
            eventually(lambda count=batch * 100: len(healthy.of("post_attempt")) == count)
    release.set()
    assert healthy.seen[-1] == ("close", None) and run.dropped == 600
    assert (caplog.text.count("observer Stuck"), caplog.text.count("observer Raising")) == (1, 1)
    assert "sk-abc" not in caplog.text and "600 records" in run.summary()


class UsesTheLoop:
    def __init__(self):
        self.loops, self.closed = [], False

    async def post_attempt(self, attempt):
        await asyncio.sleep(0.01)
        self.loops.append(asyncio.get_running_loop())

    async def close(self):
        self.closed = True


async def test_an_async_observer_runs_on_the_applications_loop():
    """Leaving the scope waits for it without blocking the loop, or it could never finish."""
    observer = UsesTheLoop()
    async with record(observers=[observer]) as run:
        call()
        call()
    assert observer.loops == [asyncio.get_running_loop()] * 2 and observer.closed and not run.dropped


async def test_a_plain_with_on_the_loop_lets_async_observers_finish_afterwards():
    """It cannot wait for them there, and loses nothing by not trying."""
    observer = UsesTheLoop()
    with record(observers=[observer]) as run:
        call()
    await asyncio.to_thread(eventually, lambda: observer.closed)
    assert observer.loops == [asyncio.get_running_loop()] and not run.dropped


def test_async_observers_finish_when_the_program_ends_with_a_plain_with(tmp_path):
    """Only the record that the loop's end cuts short is lost, and that is counted and logged."""
    source = """
        import asyncio, atexit
        atexit.register(lambda: print("dropped", run.dropped))
        import everycall

        class Slow:
            async def pre_step(self, step):
                begun.set()
                await asyncio.sleep(60 if step.name == "a" else 0.05)
                print(step.name)

            async def close(self):
                print("closed")

        async def main():
            with everycall.record(observers=[Slow()]) as run:
                with everycall.step("a"), everycall.step("b"), everycall.step("c"):
                    await begun.wait()
            return run

        begun = asyncio.Event()
        run = asyncio.run(main())
    """
    result = run_program(source, cwd=tmp_path)
    assert result.stdout.splitlines() == ["b", "c", "closed", "dropped 1"]
    assert result.stderr.count("observer Slow was cut short") == 1


def test_an_async_observer_needs_no_loop_of_the_applications():
    """It gets one loop of its own, which is closed afterwards."""
    observer = UsesTheLoop()
    with record(observers=[observer]):
        call()
        call()
    assert observer.closed and observer.loops[0] is observer.loops[1] and observer.loops[0].is_closed()


async def test_a_hanging_async_observer_is_cancelled_at_the_end():
    """It leaves no task on the application's loop."""
    cancelled = asyncio.Event()

    class Hanging:
        async def post_attempt(self, attempt):
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

    async with record(observers=[Hanging()]) as run:
        call()
    await asyncio.wait_for(cancelled.wait(), 30)
    assert run.dropped == 1


def test_an_observers_own_calls_are_not_told_to_it():
    """Otherwise a judge that calls a model for every attempt would never stop."""

    class Judge:
        def post_attempt(self, attempt):
            call()

    with record(observers=[Judge()], process=True) as run:
        call()
        assert run.flush() and run.flush()
    assert run.totals.attempts == 1


def test_open_work_is_ended_before_close():
    """Each pre has its post even when the recording ends first."""
    observer, scope = Everything(), step("open")
    with record(observers=[observer]):
        scope.__enter__()
        everycall.attempt(model="m").__enter__()
    scope.__exit__(None, None, None)
    ends = [(name, record and record.outcome) for name, record in observer.seen[-3:]]
    assert ends == [("post_attempt", "abandoned"), ("post_step", "abandoned"), ("close", None)]
    assert everycall.current() is None


def test_installed_observers_load_only_when_named(tmp_path, monkeypatch):
    """By entry point or as `module:attribute`."""
    (tmp_path / "counting_plugin.py").write_text(
        "seen = []\nclass Counter:\n  def post_attempt(self, attempt): seen.append(attempt.model)\n"
    )
    (info := tmp_path / "counting_plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: counting-plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[everycall.observers]\ncounter = counting_plugin:Counter\n")
    monkeypatch.syspath_prepend(tmp_path)
    for observers in ([], ["counter"], ["counting_plugin:Counter"]):
        with record(observers=observers):
            call()
    assert __import__("counting_plugin").seen == ["m", "m"]
    with pytest.raises(ValueError, match=r"named 'countr'. Installed: counter"):
        record(observers=["countr"])


def observer_with(**methods):
    return type("Mine", (), methods)()


@pytest.mark.parametrize(
    ("observers", "message"),
    [
        ([object()], "has no observer method"),
        ([io.StringIO()], "has no observer method"),
        ([print], "has no observer method"),
        ([Everything], "Pass an instance"),
        (Everything(), "takes a list"),
        ("otel", "takes a list"),
        ([observer_with(post_atempt=call)], "Did you mean post_attempt"),
        ([observer_with(pre_step=print, post_api_requests=call)], "Did you mean post_api_request"),
        ([observer_with(pre_step=print, postAttempt=call)], "Did you mean post_attempt"),
        ([observer_with(pre_step=print, post_api_call=call)], "Did you mean post_api_request"),
        ([observer_with(pre_step=print, pre_aux=call)], "Did you mean pre_auxiliary_call"),
        ([observer_with(post_attempt=lambda self: None)], "takes one argument"),
    ],
)
def test_an_observer_that_could_not_work_is_refused_at_the_start(observers, message):
    """The error names the cause and the cure."""
    with pytest.raises(TypeError, match=message):
        record(observers=observers)
