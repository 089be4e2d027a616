"""One budget for many processes, on both stores."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import pytest

from everycall import BudgetExceeded
from everycall._budget import shared
from everycall._store import liveness
from tests.budget.rig import CENT, billed, budget, chat_url, program
from tests.support.programs import eventually, run_program
from tests.support.provider import Answer, unused_url

UNTIL_SPENT = """
    print(flush=True)
    sys.stdin.readline()
    while True:
        try:
            ask(max_tokens=30)
        except everycall.BudgetExceeded as error:
            if "store cannot say" not in str(error):
                break
"""


def start(provider, settings, lines):
    source = program(chat_url(provider), settings, lines)
    return subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_sixteen_processes_hold_the_cap(where, provider, request):
    """One is killed while it holds a reserve, and the database goes away under the rest and comes back."""
    settings = {"usd": 0.595, "key": "ann", "period": "month", "store": where}
    provider.script(Answer(hold=True))
    provider.default = Answer(usage=CENT.usage, delay=0.05)
    victim = start(provider, settings, "    ask(max_tokens=400)")
    workers = [start(provider, settings, UNTIL_SPENT) for _ in range(15)]
    provider.wait_for(1, timeout=100)
    [worker.stdout.readline() for worker in workers]
    [worker.stdin.close() for worker in workers]
    provider.wait_for(10)
    victim.kill()
    if where.startswith("postgres"):
        server = request.getfixturevalue("postgres")
        server.stop()
        server.start()
    else:
        with closing(sqlite3.connect(where, timeout=30)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            time.sleep(1)
    for process in (victim, *workers):
        with process:
            assert process.wait(150) == 0 or process is victim
    with budget(**settings) as cap:
        assert (billed(provider), cap.spent_usd, cap.calls) == (0.6, pytest.approx(0.6), 61)


def test_keys_and_periods_are_apart(where, ask, monkeypatch):
    def move_to(moment):
        now = datetime.fromisoformat(f"2030-{moment}Z").timestamp()
        monkeypatch.setattr(shared, "time", SimpleNamespace(**vars(time) | {"time": lambda: now}))

    def calls_left(key, period):
        with (
            budget(calls=2, key=key, period=period, store=where) as cap,
            pytest.raises(BudgetExceeded, match=key),
        ):
            before = cap.calls
            [ask(), ask(), ask()]
        return cap.calls - before

    kinds = [("ann", "hour"), ("ann", "day"), ("ann", "month"), ("ann", None), ("bob", None)]
    move_to("01-30 22:59:59")
    assert [calls_left(*kind) for kind in kinds] == [2, 2, 2, 2, 2]
    for moment, fresh in [("01-30 23:00", 1), ("01-31 00:00", 2), ("02-01 00:00", 3)]:
        move_to(moment)
        assert [calls_left(*kind) for kind in kinds] == [2] * fresh + [0] * (5 - fresh)


def test_the_reserve_of_a_silent_machine_expires_and_is_put_right_if_it_comes_back(tmp_path, provider, ask):
    settings = {"usd": 0.05, "key": "ann", "store": str(tmp_path / "runs.db")}
    provider.script(Answer(usage=CENT.usage, hold=True))
    with start(provider, settings, "    ask(max_tokens=50)") as elsewhere, budget(**settings) as cap:
        provider.wait_for(1, timeout=100)
        with closing(sqlite3.connect(settings["store"], timeout=30)) as database, database:
            sql = "UPDATE stored_reserves SET machine = 'elsewhere', seen_at = seen_at - ?"
            database.execute(sql, [liveness.LEASE_S])
        ask()
        assert cap.calls == 2
        provider.release()
        assert (elsewhere.wait(), cap.calls, cap.spent_usd) == (0, 2, pytest.approx(0.02))


def test_a_store_that_is_down_refuses_unless_told_to_allow(ask, provider, monkeypatch):
    pytest.importorskip("psycopg")
    monkeypatch.setattr(shared, "ANSWER_WAIT_S", 0.2)
    monkeypatch.setattr(shared, "_clients", {})
    store = unused_url().replace("http://", "postgresql://ann:hunter2secret@") + "/db"
    with budget(1, key="ann", store=store), pytest.raises(BudgetExceeded, match="store cannot say") as raised:
        ask()
    assert "hunter2" not in str(raised.value) and provider.count == 0
    [client] = shared._clients.values()  # noqa: SLF001
    client.owed.clear()


def test_what_went_during_an_outage_is_counted_after_it(tmp_path, ask, monkeypatch):
    monkeypatch.setattr(shared, "ANSWER_WAIT_S", 0.2)
    with budget(1, key="ann", store=tmp_path / "runs.db", when_unsure="allow") as cap:
        ask()
        eventually(lambda: cap.spent_usd)
        with closing(sqlite3.connect(tmp_path / "runs.db", timeout=30)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            [ask(), ask()]
        eventually(lambda: cap.spent_usd == pytest.approx(0.03))
        assert cap.calls == 3


def test_forked_children_share_it(where, provider, tmp_path):
    lines = """
    ask()
    import multiprocessing
    def work():
        while True:
            ask()
    children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
    [child.start() for child in children]
    [child.join() for child in children]
    print(budget.calls, round(budget.spent_usd, 6))
"""
    source = program(chat_url(provider), {"calls": 9, "key": "ann", "store": where}, lines)
    assert (run_program(source, cwd=tmp_path).stdout, provider.count) == ("9 0.09\n", 9)
