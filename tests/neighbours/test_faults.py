"""What went wrong beside single libraries, each in a small program of its own."""

import subprocess
import sys
import textwrap

import pytest

import everycall
from tests.support.programs import run_program
from tests.support.provider import Failure

# freezegun looks through every loaded module, and trips over some frameworks', so it gets its own process.
FROZEN = """
import sqlite3, time, everycall, freezegun

def call():
    with everycall.attempt(model="m") as attempt:
        attempt.report(text="x")

def wait_until_stored(count):
    for _ in range(3000):
        if sqlite3.connect("runs.db").execute("SELECT count(*) FROM attempts").fetchone()[0] == count:
            return
        time.sleep(0.01)
    raise SystemExit(f"attempt {count} was never stored")
"""


def run_frozen(source, folder):
    pytest.importorskip("freezegun")
    return run_program(FROZEN + textwrap.dedent(source), cwd=folder).stdout


def test_records_are_written_while_the_clock_is_frozen_and_after(tmp_path):
    """With the real time, so that runs keep their order and `prune` their age."""
    program = """
        began = time.time()
        with everycall.record(store="runs.db") as run:
            with freezegun.freeze_time("2024-01-01"):
                call()
                wait_until_stored(1)
            call()
            wait_until_stored(2)
        print([each.started_at >= began for each in run.attempts])
    """
    assert run_frozen(program, tmp_path) == "[True, True]\n"


def test_a_scope_ends_beside_a_locked_store_while_the_clock_is_frozen(tmp_path):
    program = """
        from everycall._recording import pipeline
        pipeline.STORE_WAIT_S = 3.0
        with freezegun.freeze_time("2024-01-01"), everycall.record(store="runs.db") as run:
            lock = sqlite3.connect("runs.db")
            lock.execute("BEGIN IMMEDIATE")
            call()
        print(run.dropped)
    """
    assert run_frozen(program, tmp_path) == "1\n"


def test_a_cooldown_follows_the_ticks_of_a_frozen_clock_and_not_its_jumps(tmp_path):
    """Freezing does not end a cooldown, and thawing does not make one last for decades."""
    program = """
        llm = everycall.Fallback(everycall.Leg(model="a"), everycall.Leg(model="b"), max_attempts=1)

        def ask(leg):
            if leg.model == "a":
                raise ConnectionError

        def show_minutes_left():
            print(round(llm.state()["primary"]["cooldown_remaining_s"] / 60))

        llm.call(ask)
        with freezegun.freeze_time("2024-01-01") as clock:
            show_minutes_left()
            clock.tick(61)
            show_minutes_left()
            llm.call(ask)
        show_minutes_left()
    """
    assert run_frozen(program, tmp_path).split() == ["1", "0", "1"]


def test_greenlets_run_while_a_scope_waits_for_its_observers(tmp_path):
    """The observer here can finish only when another greenlet has run. Pools of both kinds are followed."""
    pytest.importorskip("gevent")
    program = """
        import sys; sys.modules["trio"] = None
        from gevent import monkey; monkey.patch_all()
        import gevent, gevent.pool, everycall, time

        def call(model):
            with everycall.attempt(model=model):
                pass

        class Observer:
            def post_attempt(self, attempt):
                pass

            def close(self):
                closing.append(True)
                while not released:
                    time.sleep(0.01)

        def release():
            while not closing:
                time.sleep(0.01)
            released.append(True)

        closing, released = [], []
        gevent.spawn(release)
        with everycall.record(observers=[Observer()]) as run:
            gevent.pool.Pool(2).map(call, ["pool", "pool"])
            gevent.spawn_later(0.01, call, "later").join()
            gevent.get_hub().threadpool.apply(call, ["thread"])
        print(released, run.dropped, sorted(each.model for each in run.attempts))
    """
    assert run_program(program, cwd=tmp_path).stdout == "[True] 0 ['later', 'pool', 'pool', 'thread']\n"


def test_trio_goes_on_while_a_scope_ends():
    """A blocking stream is read beside the loop, too."""
    trio = pytest.importorskip("trio")
    llm = everycall.Fallback(everycall.Leg(), everycall.Leg(), idle_seconds=60)

    class Observer:
        def post_attempt(self, attempt):
            pass

        def close(self):
            trio.from_thread.run_sync(ran.append, "on the loop", trio_token=ran.pop())

    async def main():
        ran.append(trio.lowlevel.current_trio_token())
        async with everycall.record(observers=[Observer()]):
            chunks = [chunk async for chunk in llm.astream(lambda leg: iter("ab"))]
        return [*chunks, *ran]

    ran = []
    assert trio.run(main) == ["a", "b", "on the loop"]


def test_a_deadline_reads_no_other_threads_frames(tmp_path):
    """Walking them crashed Python 3.11 when the thread ended meanwhile."""
    program = """
        import sys, threading, everycall

        asked, release = [], threading.Event()
        sys.addaudithook(lambda event, _: event == "sys._current_frames" and asked.append(event))
        legs = everycall.Leg(model="slow"), everycall.Leg(model="quick", max_attempts=99)
        llm = everycall.Fallback(*legs, first_chunk_seconds=0.1, max_attempts=1)

        def answer(leg):
            if leg.model == "slow":
                release.wait()
            yield leg.model

        print(list(llm.stream(answer)), asked)
    """
    assert run_program(program, cwd=tmp_path).stdout == "['quick'] []\n"


def test_a_program_can_join_every_thread_that_it_sees(tmp_path):
    """Ours are named, and leave the list when they end. This reads a private name of `threading`."""
    program = """
        import threading, everycall
        with everycall.record(store="runs.db"):
            ours = [each for each in threading.enumerate() if each is not threading.current_thread()]
            for thread in ours:
                thread.join(0.01)
            print([(thread.name, thread.daemon, thread.is_alive()) for thread in ours])
        for thread in ours:
            thread.join()
        print(threading.active_count())
    """
    assert run_program(program, cwd=tmp_path).stdout == "[('everycall-store', True, True)]\n1\n"


def test_a_gevent_program_under_the_command_does_not_freeze(provider, tmp_path):
    """Each greenlet's retry also stays with its own call."""
    pytest.importorskip("gevent")
    failed = set()

    def once_each(request):
        return "Hello" if request.model in failed else failed.add(request.model) or Failure(500, delay=0.1)

    provider.default = once_each
    (tmp_path / "app.py").write_text(
        f"""
import sys; sys.modules["trio"] = None
from gevent import monkey; monkey.patch_all()
import gevent, openai, time
client = openai.OpenAI(base_url="{provider.url}/v1", api_key="made-up")
ask = lambda model: client.chat.completions.create(model=model, messages=[])
gevent.joinall([gevent.spawn(ask, model) for model in "abc"], raise_error=True)
time.sleep(0.3)
"""
    )
    command = [sys.executable, "-m", "everycall", "run", "--store", "runs.db", "app.py"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=25)
    with everycall.open_store(tmp_path / "runs.db") as store:
        attempts = list(store.attempts(next(store.runs()).id))
    assert len(attempts) == 6 and len({(each.model, each.call_id) for each in attempts}) == 3
