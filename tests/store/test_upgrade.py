"""The upgrade from format 1 happens once, whole or not at all, whoever else is using the store."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from everycall import open_store
from everycall._records.runs import Run
from everycall._records.totals import total
from everycall._store import schema
from everycall._store.location import locate
from everycall._store.queries import open_queries, prune
from everycall._store.sink import open_sink
from tests.store import released
from tests.store.programs import running
from tests.store.samples import EPOCH, attempt, sql, write
from tests.support.programs import eventually

KILLED = """
import signal
from everycall._store.location import locate

connection = type(locate(store).connect("read"))
execute = connection.execute

def execute_and_die(self, sql, *parameters):
    changed = execute(self, sql, *parameters)
    if any(words in sql for words in arguments):
        os.kill(os.getpid(), signal.SIGKILL)
    return changed

connection.execute = execute_and_die
with everycall.record(store) as run:
    call("never stored")
    run.flush()
"""

ON_REQUEST = """
with everycall.record(store, name="old") as run:
    for line in sys.stdin:
        call(line.strip())
        print(run.flush(), flush=True)
print(run.dropped)
"""


def format_of(where):
    with closing(locate(where).connect("read")) as connection, connection.transaction("read"):
        return connection.format()


def everything(where, run_id):
    queries = open_queries(where)
    return queries.run(run_id), *queries.attempts(run_id), *queries.steps(run_id)


@pytest.fixture
def run_id(where):
    """Of the one run in the released store, which is now at `where`."""
    return released.restore(where)[0]["id"]


@pytest.mark.parametrize(
    "last_statement",
    [["ADD COLUMN refusal"], ["DROP VIEW", "REPLACE VIEW"], ["user_version =", "INTO everycall_format"]],
    ids=["columns", "views", "format"],
)
def test_a_writer_that_is_killed_in_mid_upgrade_changes_nothing(where, run_id, last_statement):
    """The store reads as it did, views included, and the next writer upgrades it."""
    before, view = everything(where, run_id), sql(where, "SELECT * FROM attempts")
    with running(KILLED, where, *last_statement) as writer:
        assert writer.wait(60) == -signal.SIGKILL
    assert (format_of(where), everything(where, run_id)) == (1, before)
    assert sql(where, "SELECT * FROM attempts") == view
    new = attempt(1, reasoning="Think.")
    write(where, [new])
    assert (format_of(where), everything(where, run_id)) == (len(schema.MIGRATIONS), before)
    assert list(open_store(where).attempts("run")) == [new]


def test_writers_that_race_upgrade_it_once_while_it_is_read(where, run_id):
    """Each writer's record is stored, and each read sees the old run whole."""
    before, start = everything(where, run_id), threading.Barrier(5)

    def write_one(name):
        start.wait()
        write(where, [attempt(1, name, refusal=name)], name)

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write_one, name) for name in "abcd"]
        start.wait()
        while not all(writer.done() for writer in writers):
            assert everything(where, run_id) == before
    assert [writer.result() for writer in writers] == [None] * 4
    found = sql(where, "SELECT refusal FROM attempts WHERE refusal IS NOT NULL ORDER BY 1")
    assert found == [("a",), ("b",), ("c",), ("d",)]


def test_the_upgrade_keeps_the_views_columns_in_place_and_the_users_own_views(where, run_id):
    """New columns come last, so `SELECT *` and views built on ours go on working."""
    before = sql(where, "SELECT * FROM attempts")
    sql(where, "CREATE VIEW my_models AS SELECT model FROM attempts")
    write(where, [])
    assert [row[: len(before[0])] for row in sql(where, "SELECT * FROM attempts")] == before
    assert sql(where, "SELECT DISTINCT reasoning, server_tool_calls FROM attempts") == [(None, "[]")]
    assert sql(where, "SELECT count(*) FROM my_models") == [(2,)]


def test_a_running_writer_of_the_release_goes_on_until_a_prune(where, tmp_path):
    """It loses nothing to the upgrade. Once it notices the format, it says so and counts its losses."""
    env = os.environ | {"PYTHONPATH": released.unpack_source(tmp_path / "release")}
    with running(ON_REQUEST, where, env=env, stderr=subprocess.PIPE) as old:

        def is_stored(text):
            print(text, file=old.stdin, flush=True)
            return old.stdout.readline() == "True\n"

        assert is_stored("before") and format_of(where) == 1
        write(where, [])
        assert is_stored("after") and format_of(where) == len(schema.MIGRATIONS)
        prune(where, 0)
        assert not is_stored("lost")
        dropped, warnings = old.communicate(timeout=60)
    assert dropped == "1\n" and "newer everycall" in warnings
    queries = open_queries(where)
    attempts = list(queries.attempts())
    assert [each.text for each in attempts] == ["before", "after"]
    assert queries.costs("model") == [("model", total(attempts))]


def test_a_role_that_may_not_upgrade_says_who_can_and_loses_nothing(postgres_url, caplog):
    """Its records wait, and are written once the owner has upgraded the store."""
    released.restore(postgres_url)
    sql(
        postgres_url,
        "CREATE ROLE app LOGIN PASSWORD 'word'; GRANT USAGE ON SCHEMA everycall TO app;"
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA everycall TO app",
    )
    run = Run(id="run", started_at=EPOCH)
    sink = open_sink(f"postgresql://app:word@{postgres_url.partition('@')[2]}", run)
    records = [attempt(1), attempt(2, response_id="msg_1", late_reply="fetched")]
    try:
        sink.put(records)
        eventually(lambda: "only the role that owns its tables can upgrade it" in caplog.text)
        write(postgres_url, [], "owner")
    finally:
        sink.close(run, 30)
    assert list(open_store(postgres_url).attempts("run")) == records
