"""Cooldowns that instances share through a store. Each instance stands for a process."""

import gc
import sqlite3
import threading
from contextlib import closing

import pytest

from everycall import Fallback, Leg, StoreError
from everycall._fallback import sharing
from tests.support.programs import eventually, run_program


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    yield str(tmp_path / "runs.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    gc.collect()
    eventually(lambda: "everycall-cooldowns" not in [each.name for each in threading.enumerate()])


class Primary:
    def __init__(self):
        self.is_up, self.requests = False, 0

    def __call__(self, leg):
        if leg.model == "a":
            self.requests += 1
            if not self.is_up:
                raise ConnectionError
        return leg.model


def worker(where, name="main", **settings):
    llm = Fallback(Leg(model="a"), Leg(model="b"), name=name, share=where, max_attempts=1, **settings)
    assert llm.flush(30)
    return llm


def health(llm):
    return llm.state()["primary"]["health"]


def test_one_finds_out_for_all_and_one_probes_for_all(where, clock, monkeypatch):
    monkeypatch.setattr(sharing, "monotonic", lambda: clock.now)
    monkeypatch.setattr(sharing, "BARRED_S", 30)
    workers, other, primary = [worker(where) for _ in range(8)], worker(where, name="other"), Primary()
    assert workers[0].call(primary) == "b"
    eventually(lambda: {health(each) for each in workers} == {"cooling"})
    assert ([each.call(primary) for each in workers], primary.requests) == (["b"] * 8, 1)
    assert health(other) == "healthy"

    clock.now += 61
    [each.flush(30) for each in workers]
    assert ([each.call(primary) for each in reversed(workers)], primary.requests) == (["b"] * 8, 2)


def test_an_idle_instance_passes_on_its_turn_and_the_recovery_is_shared(where):
    idle, busy, primary = worker(where, cooldown_seconds=0.5), worker(where, cooldown_seconds=0.5), Primary()
    idle.call(primary)
    eventually(lambda: health(busy) == "cooling")
    primary.is_up = True
    eventually(lambda: busy.call(primary) == "a")
    eventually(lambda: health(idle) == "healthy")
    assert primary.requests == 2


def test_a_process_that_ends_at_once_still_tells_the_others(where, tmp_path):
    program = f"""
        import everycall
        def ask(leg):
            if leg.model == "a":
                raise ConnectionError
        legs = everycall.Leg(model="a"), everycall.Leg(model="b")
        everycall.Fallback(*legs, name="main", share={where!r}, max_attempts=1).call(ask)
    """
    worker(where)
    run_program(program, cwd=tmp_path)
    assert 30 < worker(where).state()["primary"]["cooldown_remaining_s"] <= 60


def test_an_instance_goes_on_alone_beside_a_locked_store(tmp_path):
    llm, primary = worker(tmp_path / "runs.db", cooldown_seconds=0.1), Primary()
    with closing(sqlite3.connect(tmp_path / "runs.db", timeout=30)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        assert llm.call(primary) == "b"
        primary.is_up = True
        eventually(lambda: llm.call(primary) == "a")


def test_a_store_that_can_never_work_is_refused(tmp_path):
    with pytest.raises(StoreError, match="folder"):
        worker(tmp_path)
