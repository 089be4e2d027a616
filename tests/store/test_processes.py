"""Real processes, through `record()`: many at once, forked, killed, and with a store that fails."""

import json
import os
import random
import subprocess
import time

import pytest

from everycall import StoreError, open_store
from tests.store.programs import VICTIM, crowd, kill_round, running
from tests.store.samples import connect, sql, write
from tests.support.programs import eventually
from tests.support.provider import unused_url


def stored(where):
    try:
        return sum(run.totals.attempts for run in open_store(where).runs())
    except StoreError:
        return 0


def test_eight_processes_share_one_file(path):
    """They create it together and write 20,000 attempts, and none is lost or doubled."""
    assert crowd(path, 2500) == (0, 0)
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_eight_processes_write_through_postgres_restarts(postgres, postgres_url):
    """Through a crash and an orderly restart, every attempt is there exactly once."""

    def restart():
        seen = 0
        for mode in ("immediate", "fast"):
            eventually(lambda seen=seen: stored(postgres_url) > min(seen, 3999), 120)
            seen = stored(postgres_url)
            postgres.stop(mode)
            time.sleep(0.3)
            postgres.start()

    assert crowd(postgres_url, 500, pause=0.05, meanwhile=restart) == (0, 0)


def test_a_killed_process_reads_interrupted(where):
    """Its run, step and attempt in flight read `running` until the kill, even before it is reaped."""

    def unfinished():
        store = open_store(where)
        in_flight = [attempt for attempt in store.attempts() if attempt.model == "in flight"]
        return [record.outcome for record in (*store.runs(), *store.steps(), *in_flight)]

    with running(VICTIM, where, "victim") as victim:
        eventually(lambda: stored(where) > 2)
        assert unfinished() == ["running"] * 3
        victim.kill()
        os.waitid(os.P_PID, victim.pid, os.WEXITED | os.WNOWAIT)
        assert unfinished() == ["interrupted"] * 3


def test_kills_at_random_moments_leave_a_sound_store(path):
    """It opens each time, with no gap in what it holds, and the next process writes to it."""
    write(path, [])
    moments = random.Random(1)
    for number in range(3):
        kill_round(path, f"round {number}", moments.uniform(0.1, 0.5))
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_forked_children_add_to_the_run(where):
    """Their records arrive once, and the parent's connection is unharmed."""
    source = """
import multiprocessing
with everycall.record(store) as run:
    for number in range(4):
        call(f"parent {number}")
        child = multiprocessing.get_context("fork").Process(target=call, args=[f"child {number}"])
        child.start()
        child.join()
    call("parent 4")
"""
    with running(source, where) as program:
        assert program.wait() == 0
    texts = [attempt.text for attempt in open_store(where).attempts()]
    assert texts == [f"{who} {number}" for number in range(5) for who in ("parent", "child")][:9]
    assert [(run.outcome, run.totals.attempts) for run in open_store(where).runs()] == [("ok", 9)]


FULL_DISK = """
import resource
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
with everycall.record(store) as run:
    call("first")
    run.flush()
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
    for number in range(200):
        call("word " * 1000)
    print(run.flush())
    if arguments == ["freed"]:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
print(run.dropped)
"""


@pytest.mark.parametrize("afterwards", ["freed", "still full"])
def test_a_full_disk_loses_only_what_it_must(path, afterwards):
    """Calls go on. Once there is room, all is written; if there never is, the loss is counted and logged."""
    with running(FULL_DISK, path, afterwards, stderr=subprocess.PIPE) as program:
        output, log = program.communicate()
    flushed, dropped = output.split()
    assert (program.returncode, flushed) == (0, "False"), log
    assert stored(path) + int(dropped) == 201
    assert log.count("Calls go on") == 1
    assert (dropped == "0") if afterwards == "freed" else (f"{dropped} records were lost" in log)
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


OUTAGE = """
import json, tracemalloc
import everycall._recording.pipeline, everycall._store.backlog
everycall._recording.pipeline.STORE_WAIT_S = 4.0
everycall._store.backlog.MAX_BYTES = 1 << 20
with everycall.record(store, keep=1) as run:
    tracemalloc.start()
    held = []
    for _ in range(4):
        for number in range(100):
            call(f"{number} word " * 2000)
        run.totals
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
print(json.dumps([run.totals.attempts, run.dropped, held[-1] - held[1]]))
sys.exit(7)
"""


@pytest.mark.parametrize("trouble", ["locked", "dead"])
def test_an_outage_costs_bounded_memory_and_time(path, trouble):
    """Every call works, memory levels off, the exit status is the program's, and the loss is reported."""
    write(path, [])
    if trouble == "dead":
        pytest.importorskip("psycopg")
    where = path if trouble == "locked" else unused_url().replace("http://", "postgresql://me:hunter2@")
    with connect(path) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with running(OUTAGE, where, stderr=subprocess.PIPE) as program:
            output, log = program.communicate()
    assert program.returncode == 7, log
    attempts, dropped, growth = json.loads(output)
    assert attempts == dropped == 400
    assert growth < 1_000_000
    assert "400 records were lost" in log
    assert "hunter2" not in log
