"""A sink waits out trouble within bounds, and counts what it loses."""

import os
import socket
import threading
import time
from contextlib import closing, contextmanager

import pytest
from msgspec.structs import replace

from everycall._records.attempts import Encoded
from everycall._records.runs import Run
from everycall._records.totals import total
from everycall._store import backlog, liveness
from everycall._store.errors import Unreachable
from everycall._store.location import locate
from everycall._store.sink import open_sink
from everycall._store.store import open_store
from tests.store import samples
from tests.store.samples import EPOCH, attempt, event, message, sql, started, step, write, writing
from tests.support.programs import eventually

RUN = Run(id="run", started_at=EPOCH)


@contextmanager
def locked(where):
    with samples.connect(where) as connection:
        connection.execute("BEGIN; LOCK everycall_store" if isinstance(where, str) else "BEGIN IMMEDIATE")
        yield


@pytest.fixture
def new_threads():
    before = set(threading.enumerate())
    return lambda: [t for t in set(threading.enumerate()) - before if t.name == "everycall-store"]


def test_records_are_written_unasked(where, new_threads):
    """They reach the store with no flush, and closing ends the thread."""
    with writing(where) as sink:
        sink.put([attempt(1)])
        eventually(lambda: sink.flush(0))
        assert list(open_store(where).attempts()) == [attempt(1)]
    assert not new_threads()


def test_a_locked_store_is_waited_out(where, caplog, monkeypatch):
    """Opening and putting go on, the trouble is logged once, and all is written afterwards."""
    monkeypatch.setattr("everycall._store.sink._QUIET_S", 0.0)
    write(where, [], "earlier")
    with locked(where):
        sink = open_sink(where, RUN)
        sink.put([attempt(1)])
        eventually(lambda: caplog.records)
        assert not sink.flush(0.6)
    sink.close(RUN, 30)
    assert list(open_store(where).attempts()) == [attempt(1)]
    assert (sink.dropped, len(caplog.records)) == (0, 1)


@pytest.mark.parametrize("bound", [("MAX_RECORDS", 10), ("MAX_BYTES", 1_050_000)])
def test_the_backlog_is_bounded(path, monkeypatch, caplog, bound):
    """Past either bound the newest records are lost, and the run says how many, with those lost upstream."""
    monkeypatch.setattr(backlog, *bound)
    attempts = [attempt(number, messages=[message(number, 100_000)]) for number in range(30)]
    with writing(path) as sink, locked(path):
        for record in attempts:
            sink.put([record])
        sink.note_dropped(5)
    store = open_store(path)
    assert list(store.attempts()) == attempts[:10]
    assert (sink.dropped, next(store.runs()).dropped) == (20, 25)
    assert caplog.text.count("records are being lost") == 1


def test_a_worker_that_waits_for_room_loses_nothing(path, monkeypatch):
    """However much faster than the store it is; and it is not held up by a store in trouble."""
    monkeypatch.setattr(backlog, "MAX_RECORDS", 20)
    monkeypatch.setattr("everycall._store.sink._QUIET_S", 3600)
    batches = [[attempt(10 * tens + ones) for ones in range(10)] for tens in range(30)]
    with writing(path) as sink:
        for batch in batches:
            sink.wait_for_room()
            sink.put(batch)
        assert sink.flush(30) and sink.dropped == 0
        with locked(path):
            sink.put([step(number) for number in range(20)])
            sink.wait_for_room()


def test_shared_content_does_not_fill_the_backlog(path):
    """A conversation that sent 125 MB is held as the 500 KB that it is."""
    with writing(path) as sink, locked(path):
        for record in samples.conversation(500):
            sink.put([record])
    assert sink.dropped == 0


def test_closing_gives_up_and_counts(where, caplog, new_threads):
    """What is unwritten at the deadline is dropped and reported; a start is no loss of its own."""
    sink = open_sink(where, RUN)
    assert sink.flush(30)
    with locked(where):
        sink.put([started(attempt(1)), attempt(1), step(1), event("retry")])
        sink.close(RUN, 0.1)
        eventually(lambda: not new_threads())
    assert sink.dropped == 3
    assert "3 records were lost" in caplog.text
    sink.put([attempt(2)])
    assert sink.dropped == 4


def test_only_the_first_scope_of_an_outage_waits(path, monkeypatch):
    """Later ones give up quickly, until the store has been reached again."""
    monkeypatch.setattr("everycall._store.sink._QUIET_S", 0.0)
    monkeypatch.setattr("everycall._store.sink._OUTAGE_S", 3600)
    write(path, [], "earlier")
    with locked(path):
        open_sink(path, RUN).close(RUN, 0.1)
        open_sink(path, RUN).close(RUN, 3600)
    sink = open_sink(path, RUN)
    assert sink.flush(30)
    with samples.connect(path) as connection:
        connection.execute("BEGIN IMMEDIATE")
        sink.put([attempt(1)])
        closer = threading.Thread(target=sink.close, args=[RUN, 60])
        closer.start()
        closer.join(1)
    closer.join()
    assert sink.dropped == 0


def test_an_unwritable_place_does_not_hold_up_the_exit(tmp_path, caplog):
    """Trouble that will not pass in seconds is not waited for."""
    (tmp_path / "file").touch()
    sink = open_sink(tmp_path / "file" / "runs.db", RUN)
    sink.put([attempt(1)])
    sink.close(RUN, 3600)
    assert sink.dropped == 1
    assert "Check permissions" in caplog.text


def test_a_server_that_never_answers_holds_nothing_up(new_threads):
    """Entry and exit are bounded, though the connection attempt is not over."""
    pytest.importorskip("psycopg")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sink = open_sink(f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=3600", RUN)
        sink.put([attempt(1)])
        sink.close(RUN, 0.1)
        assert sink.dropped == 1
    eventually(lambda: not new_threads())


def test_a_connection_that_goes_silent_is_replaced(postgres_url, monkeypatch):
    """A statement that never returns is cut off, and its batch written again."""
    monkeypatch.setattr("everycall._store.sink._STALLED_S", 1.0)
    with writing(postgres_url) as sink:
        assert sink.flush(30)
        sql(
            postgres_url,
            "CREATE SEQUENCE tries; CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            " IF nextval('tries') = 1 THEN PERFORM pg_sleep(3600); END IF; RETURN NULL; END $$;"
            "CREATE TRIGGER stall BEFORE INSERT ON stored_steps EXECUTE FUNCTION stall()",
        )
        sink.put([step(1)])
    assert list(open_store(postgres_url).steps()) == [step(1)]


@pytest.mark.parametrize("committed", [False, True])
def test_a_batch_that_is_retried_lands_once(where, monkeypatch, committed):
    """Whether its commit failed, or only the answer to it was lost."""
    with closing(locate(where).connect("record")) as connection:
        kind = type(connection)
    execute, failures = kind.execute, []

    def fail_once(connection, statement, *parameters):
        if statement != "COMMIT" or failures:
            return execute(connection, statement, *parameters)
        failures.append(committed and execute(connection, statement))
        raise Unreachable("The connection was lost.", brief=True)

    records = [attempt(1), attempt(2), step(1), event("retry"), event("retry")]
    with writing(where) as sink:
        assert sink.flush(30)
        monkeypatch.setattr(kind, "execute", fail_once)
        sink.put(records)
    store = open_store(where)
    assert failures
    assert [*store.attempts(), *store.steps(), *store.fallback_events()] == records
    assert next(store.runs()).totals == total(records[:2])


def test_a_poisonous_record_costs_only_itself(where, caplog):
    """Its neighbours are stored, with the messages that they share with it."""
    good = [attempt(number) for number in range(20)]
    bad = [
        replace(good[0], id="a", started_at=None),
        replace(good[1], id="b", model=object()),
        replace(good[2], id="c", encoded=Encoded(messages=(5,))),
    ]
    with writing(where) as sink:
        sink.put([bad[0], *good[:9], bad[1], *good[9:], bad[2]])
    assert list(open_store(where).attempts()) == good
    assert sink.dropped == next(open_store(where).runs()).dropped == 3
    assert caplog.text.count("could not be stored") == 1


@pytest.mark.parametrize("how", ["file", "all files", "folder", "moved", "replaced"])
def test_a_store_that_vanishes_is_made_again(tmp_path, caplog, how):
    """Later records land whole, from each writer, and those that went with the old file are counted."""
    path, other = tmp_path / "folder" / "runs.db", tmp_path / "other.db"
    write(other, [], "other")
    with writing(path, "a") as first, writing(path, "b") as second:
        first.put([attempt(1, "a")])
        assert first.flush(30) and second.flush(30)
        if how in ("moved", "replaced"):
            os.replace(*((path, other) if how == "moved" else (other, path)))
        else:
            for file in [path] if how == "file" else sorted(path.parent.iterdir(), reverse=True):
                file.unlink()
        if how == "folder":
            path.parent.rmdir()
        later = [attempt(2, "a", attempt(1).encoded.messages), attempt(3, "b")]
        for sink, record in zip((first, second), later, strict=True):
            sink.put([record])
            assert sink.flush(30)
    assert list(open_store(path).attempts()) == later
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert sql(path, "SELECT dropped FROM runs WHERE id = 'a'") == [(first.dropped,)] == [(1,)]
    assert "deleted or replaced" in caplog.text
    if how == "moved":
        assert list(open_store(other).attempts()) == [attempt(1, "a")]


def test_a_file_that_takes_the_stores_place_is_left_alone(path, tmp_path):
    """A writer does not adopt another program's database in mid-run."""
    sql(tmp_path / "theirs.db", "CREATE TABLE customers (id)")
    theirs = (tmp_path / "theirs.db").read_bytes()
    with writing(path) as sink:
        assert sink.flush(30)
        os.replace(tmp_path / "theirs.db", path)
        sink.put([attempt(1)])
    assert (path.read_bytes(), sink.dropped) == (theirs, 1)


def test_a_schema_that_is_dropped_is_made_again(postgres_url):
    """As a deleted file is."""
    with writing(postgres_url) as sink:
        sink.put([attempt(1)])
        assert sink.flush(30)
        sql(postgres_url, "DROP SCHEMA everycall CASCADE")
        sink.put([attempt(2)])
    assert (list(open_store(postgres_url).attempts()), sink.dropped) == ([attempt(2)], 1)


def test_a_joined_sink_costs_nothing_until_it_writes(where, new_threads):
    """It starts no thread and leaves no row, and once it writes, its records and losses add to the run."""
    idle = open_sink(where, RUN, joined=True)
    idle.put([])
    idle.note_dropped(0)
    assert idle.flush(30)
    assert not new_threads()
    idle.close(None, 30)
    with writing(where) as owner:
        owner.note_dropped(1)
        child = open_sink(where, RUN, joined=True)
        child.put([attempt(1)])
        child.note_dropped(2)
        child.close(None, 30)
        assert owner.flush(30)
        (run,) = open_store(where).runs()
    assert (run.outcome, run.totals.attempts, run.dropped) == ("running", 1, 3)
    assert sql(where, "SELECT count(*) FROM stored_writers") == [(2,)]


def test_no_connection_is_open_during_a_fork(path):
    """SQLite has let go of the file until `after_fork`, and then the sink carries on."""
    with writing(path) as sink:
        assert sink.flush(30)
        sink.before_fork()
        sink.put([attempt(1)])
        assert not sink.flush(0.1)
        assert os.listdir(path.parent) == ["runs.db"]
        sink.after_fork()
    assert list(open_store(path).attempts()) == [attempt(1)]


def test_a_writer_on_another_host_lives_by_its_heartbeat(where, monkeypatch):
    """It reads `running` while it beats, however idle, and `interrupted` once it has been silent too long."""
    monkeypatch.setattr(liveness, "HEARTBEAT_S", 0.05)

    def outcomes():
        store = open_store(where)
        return {record.outcome for record in (*store.runs(), *store.attempts(), *store.steps())}

    silence = f"UPDATE stored_writers SET machine = 'elsewhere', pid = 1, seen_at = {time.time() - 3600}"
    with writing(where) as sink:
        sink.put([started(attempt(1)), started(step(1))])
        assert sink.flush(30)
        sql(where, silence)
        eventually(lambda: outcomes() == {"running"})
        monkeypatch.setattr(liveness, "HEARTBEAT_S", 3600)
        sink.note_dropped(1)
        assert sink.flush(30)
        sql(where, silence)
        assert outcomes() == {"interrupted"}


@pytest.mark.skipif(not os.path.exists("/proc/self/stat"), reason="needs /proc")
def test_a_reused_process_id_does_not_revive_a_run(path):
    """The process with the writer's id must also have started when the writer did."""
    with writing(path) as sink:
        assert sink.flush(30)
        sql(path, "UPDATE stored_writers SET born = '1'")
        assert next(open_store(path).runs()).outcome == "interrupted"
