"""Stored plus dropped equals what was made, whatever is slow or broken, and a loss is never hidden."""

import os
import random
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest

import everycall
from everycall import record
from everycall._recording import builder, inbox, pipeline
from everycall._runtime import guard, queues
from everycall._store import backlog, sink
from everycall._store.errors import Unreachable
from everycall._store.sqlite import SQLiteConnection
from tests.store.samples import sql
from tests.support.programs import eventually, run_program


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def no_threads(monkeypatch):
    def refuse(name, target):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(queues, "spawn", refuse)
    monkeypatch.setattr(sink, "spawn", refuse)


class Listener:
    """With an observer, each attempt's start and end are built apart."""

    def post_attempt(self, attempt):
        pass


def call(text):
    with everycall.attempt(model="m", messages=[{"role": "user", "content": text}]):
        pass


def stored(path):
    """The attempts and steps whose end is in the store."""
    tables = ("attempts", "steps")
    return sum(sql(path, f"SELECT count(*) FROM {each} WHERE outcome <> 'running'")[0][0] for each in tables)


def stored_run(path):
    return sql(path, "SELECT outcome, dropped FROM runs")[0]


@pytest.mark.parametrize("observers", [[], [Listener()]], ids=["alone", "observed"])
def test_a_stuck_worker_loses_only_what_it_has_not_finished(path, monkeypatch, observers):
    """Its finished work is stored while it is stuck, the rest is counted, and waking changes nothing."""
    monkeypatch.setattr(pipeline, "STORE_WAIT_S", 2.0)
    release, threads = threading.Event(), set(threading.enumerate())
    with record(path, observers, redact=lambda text: (text != "7" or release.wait()) and text) as run:
        for number in range(20):
            call(str(number))
        eventually(lambda: stored(path) == 7)
    release.set()
    eventually(lambda: set(threading.enumerate()) <= threads)
    assert (stored(path), run.totals.attempts, run.dropped) == (7, 7, 13)
    assert stored_run(path) == ("incomplete", 13) and "13 records dropped" in run.summary()


@pytest.mark.parametrize("seed", range(16))
def test_stored_plus_dropped_is_what_was_made(path, monkeypatch, seed):
    """The worker, the redactor and the store are slowed and failed at random, and the bounds are tight."""
    dice, threads = random.Random(seed), set(threading.enumerate())
    monkeypatch.setattr(pipeline, "STORE_WAIT_S", dice.choice([0.1, 1.0]))
    monkeypatch.setattr(inbox, "_HURRY_BYTES", 0)
    monkeypatch.setattr(inbox, "MAX_BACKLOG_BYTES", dice.choice([40_000, 2**28]))
    monkeypatch.setattr(backlog, "MAX_RECORDS", dice.choice([10, 50_000]))

    def unreliable(function, error):
        luck, slow, failing = random.Random(dice.random()), dice.choice([0, 0.1]), dice.choice([0, 0.03, 0.1])

        def flaky(*arguments, **options):
            if luck.random() < slow:
                time.sleep(luck.random() / 10)
            if luck.random() < failing:
                raise error()
            return function(*arguments, **options)

        return flaky

    for name in ("start_attempt", "end_attempt", "start_step", "end_step"):
        monkeypatch.setattr(builder.Builder, name, unreliable(getattr(builder.Builder, name), KeyError))
    redact = unreliable(str, dice.choice([ValueError, SystemExit]))
    error = dice.choice([lambda: Unreachable("Down.", brief=True), lambda: Unreachable("Full."), KeyError])
    made = 0
    with guard.strict():
        with record(path, dice.choice([[], [Listener()]]), redact=redact) as run:
            assert run.flush() or eventually(run.flush)
            monkeypatch.setattr(SQLiteConnection, "insert", unreliable(SQLiteConnection.insert, error))
            for _ in range(dice.randrange(5, 30)):
                with everycall.step("step"):
                    for _ in range(calls := dice.randrange(4)):
                        call(str(dice.random()))
                made += calls + 1
                time.sleep(dice.choice([0, 0, 0.02]))
            everycall.attempt(model="never ended").__enter__()
        eventually(lambda: set(threading.enumerate()) <= threads)
    assert stored(path) + run.dropped == made + 1
    outcome, dropped = stored_run(path)
    if outcome != "running":  # A store that is failing at the very end cannot be told.
        assert (outcome, dropped) == ("incomplete" if run.dropped else "ok", run.dropped)


@pytest.mark.parametrize(("slow_statement", "kept"), [("UPDATE stored_writers", 0), ("COMMIT", 1)])
def test_a_transaction_that_outlasts_the_scope_counts_once(path, monkeypatch, slow_statement, kept):
    """It is rolled back if that is still possible, and otherwise taken off the count."""
    monkeypatch.setattr(pipeline, "STORE_WAIT_S", 1.0)
    execute, reached, release = SQLiteConnection.execute, threading.Event(), threading.Event()

    def slowly(connection, statement, *parameters):
        if statement.startswith(slow_statement):
            reached.set()
            release.wait()
        return execute(connection, statement, *parameters)

    with record(path) as run:
        eventually(run.flush)
        monkeypatch.setattr(SQLiteConnection, "execute", slowly)
        call("in hand")
        assert reached.wait(30)
        call("waiting")
    release.set()
    eventually(lambda: stored_run(path)[0] != "running")
    assert (stored(path), run.dropped, stored_run(path)) == (kept, 2 - kept, ("incomplete", 2 - kept))


def test_with_no_thread_the_program_does_the_writing(path, no_threads):
    """As on Python 3.12 once the main thread has ended: each call is stored at its end, not only at exit."""
    with record(path) as run:
        call("first")
        assert stored(path) == 1
        everycall.attempt(model="never ended").__enter__()
    assert (stored(path), run.dropped, stored_run(path)) == (2, 0, ("ok", 0))
    assert os.listdir(path.parent) == ["runs.db"]


def test_with_no_thread_a_locked_store_is_given_up_on(path, no_threads, monkeypatch):
    """The wait ends, and the loss is counted."""
    monkeypatch.setattr(pipeline, "STORE_WAIT_S", 1.0)
    with closing(sqlite3.connect(path)) as holder, record(path) as run:
        holder.execute("BEGIN IMMEDIATE")
        for number in range(20):
            call(str(number))
    assert (stored(path), run.dropped) == (0, 20)


def test_with_no_thread_a_slow_worker_is_given_up_on(path, no_threads, monkeypatch):
    """Whoever stands in for the worker stops at the deadline."""
    monkeypatch.setattr(pipeline, "STORE_WAIT_S", 1.0)
    with record(path, redact=lambda text: time.sleep(0.05) or text) as run:
        for number in range(200):
            everycall.attempt(model="m", system_prompt=str(number)).__enter__()
    assert stored(path) + run.dropped == 200 and stored_run(path) == ("incomplete", run.dropped)


LOCKED_OUT = """
import os, sqlite3, sys, everycall, everycall._recording.pipeline
everycall._recording.pipeline.STORE_WAIT_S = 1.0

def call_while_locked_out():
    global holder
    holder = sqlite3.connect("runs.db", timeout=30)
    holder.execute("BEGIN IMMEDIATE")
    for _ in range(3):
        with everycall.attempt(model="m"):
            pass
    os._exit(0)
"""


def test_a_forked_child_that_cannot_write_its_count_tells_its_parent(path):
    """And no temporary file is left."""
    source = """
with everycall.record("runs.db") as run:
    if not os.fork():
        call_while_locked_out()
    os.wait()
    everycall._recording.pipeline.STORE_WAIT_S = 30.0
"""
    (temporary := path.parent / "tmp").mkdir()
    run_program(LOCKED_OUT + source, cwd=path.parent, env={"TMPDIR": str(temporary)})
    assert stored_run(path) == ("incomplete", 3) and not os.listdir(temporary)


def test_everycall_run_admits_what_its_program_could_not_write(path):
    """The summary, `runs` and `show` give the loss, and none says `ok` or blames the user."""
    (path.parent / "app.py").write_text(LOCKED_OUT + "call_while_locked_out()")

    def command(name, *words):
        done = run_program(
            "from everycall._cli import main; main()", name, "--store", path, *words, cwd=path.parent
        )
        return done.stdout + done.stderr

    summary, runs, shown = command("run", "app.py"), command("runs"), command("show")
    assert "3 records dropped" in summary and "3 records dropped" in shown and "3 records lost" in runs
    assert "incomplete" in runs and "incomplete" in shown and "were seen" not in summary + shown


def test_a_loss_after_the_runs_end_changes_its_outcome(path):
    """A child may outlive the run's owner."""
    with record(path) as run:
        pass
    late = sink.open_sink(path, everycall.Run(id=run.id, started_at=0.0), joined=True)
    late.note_dropped(2)
    late.close(None, 30)
    assert stored_run(path) == ("incomplete", 2)


def test_a_run_that_failed_keeps_its_outcome(path):
    """Only `ok` would be untrue."""
    with suppress(KeyError), guard.strict(), pytest.MonkeyPatch.context() as patch, record(path):
        patch.setattr(builder.Builder, "start_attempt", None)
        call("lost")
        raise KeyError
    assert stored_run(path) == ("error", 1)
