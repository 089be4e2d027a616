"""A store that can never work is refused at once and left alone; formats only move forward."""

import logging
import os
import shutil
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from everycall._records.runs import Run
from everycall._store import schema
from everycall._store.errors import StoreError
from everycall._store.queries import prune
from everycall._store.sink import open_sink
from everycall._store.store import open_store
from tests.store.samples import EPOCH, attempt, connect, sql, write, writing
from tests.support.postgres import PASSWORD
from tests.support.programs import eventually
from tests.support.provider import unused_url

RUN = Run(id="run", started_at=EPOCH)
OPENERS = [open_store, lambda where: open_sink(where, RUN), lambda where: prune(where, EPOCH)]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def spoiled(change):
    def make(path):
        write(path, [attempt(number) for number in range(300)])
        change(path)

    return make


def overwrite(path, start, data):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(data)


def foreign_wal(path):
    with connect(path) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE runs (id)")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text("my notes"), "not an everycall store"),
        (lambda path: path.write_text("x"), "not an everycall store"),
        (lambda path: path.write_bytes(b"\xff" * 9000), "not an everycall store"),
        (lambda path: sql(path, "CREATE TABLE customers (id)"), "another program"),
        (foreign_wal, "another program"),
        (spoiled(lambda path: sql(path, "PRAGMA user_version = 99")), "format 99.*Upgrade"),
        (spoiled(lambda path: os.truncate(path, 20_000)), "damaged"),
        (spoiled(lambda path: overwrite(path, 100, b"\xff" * 3000)), "damaged"),
        (spoiled(lambda path: overwrite(path, 4096 * 45, b"\xff" * 20_000)), "damaged"),
        (spoiled(lambda path: sql(path, "DROP TABLE stored_steps")), "damaged"),
    ],
)
def test_an_unusable_file_is_refused_and_untouched(path, make, cause):
    """A foreign, newer or damaged file raises, and stays the same bytes with no side files."""
    make(path)
    before = contents(path.parent)
    for opener in OPENERS:
        with pytest.raises(StoreError, match=cause):
            opener(path)
        assert contents(path.parent) == before


def test_a_newer_format_that_is_still_in_the_wal_is_seen(path, tmp_path):
    """A store left by a newer release that crashed is refused too, and not checkpointed."""
    write(path, [])
    with connect(path) as connection:
        connection.execute("PRAGMA user_version = 99")
        for suffix in ("", "-wal", "-shm"):
            shutil.copy(f"{path}{suffix}", tmp_path / f"crashed.db{suffix}")
    before = (tmp_path / "crashed.db").read_bytes()
    with pytest.raises(StoreError, match="newer"):
        open_sink(tmp_path / "crashed.db", RUN)
    assert (tmp_path / "crashed.db").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("INSERT INTO everycall_format VALUES (99)", "format 99.*Upgrade"),
        ("DROP TABLE stored_steps CASCADE", "damaged"),
        ("DROP SCHEMA everycall CASCADE; CREATE SCHEMA everycall; CREATE TABLE t ()", "another program"),
    ],
)
def test_an_unusable_database_is_refused(postgres_url, change, cause, monkeypatch):
    """A foreign, newer or damaged schema raises."""
    monkeypatch.setattr("everycall._store.sink._ENTRY_WAIT_S", 60)
    write(postgres_url, [])
    sql(postgres_url, change)
    for opener in OPENERS:
        with pytest.raises(StoreError, match=cause):
            opener(postgres_url)


def test_a_database_is_shared_with_its_application(postgres_url):
    """The application's own tables, even of the same names, are no obstacle."""
    sql(postgres_url, "CREATE TABLE public.runs (id int); CREATE TABLE public.stored_runs (id int)")
    write(postgres_url.replace("postgresql:", "postgres:"), [attempt(1)])
    assert list(open_store(postgres_url).attempts()) == [attempt(1)]


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    """Rather than lose records one by one."""
    with pytest.raises(StoreError, match=r"LATIN1.*UTF8"):
        open_store(postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0"))


@pytest.mark.parametrize(
    "where",
    [
        *("", ":memory:", ".", "folder/", "a\0b", 7, "sqlite:///runs.db"),
        "mysql://user:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
        Path("postgresql://user:hunter2@127.0.0.1/db"),
        "postgresql://user:hunter2%zz@127.0.0.1/db",
        "postgresql://user:x@hunter2@127.0.0.1/db",
        "postgresql://user:hunter2/x@127.0.0.1/db",
        "postgresql://127.0.0.1?password=hunter2@x",
        "postgresql://user:hunter2@127.0.0.1/db?colour=red",
    ],
)
def test_a_bad_argument_is_refused(where, tmp_path, monkeypatch):
    """It raises, makes nothing, and repeats no password."""
    monkeypatch.chdir(tmp_path)
    for opener in OPENERS:
        with pytest.raises(StoreError) as caught:
            opener(where)
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert contents(tmp_path) == {}


def test_missing_psycopg_names_the_extra(monkeypatch):
    """The error says what to install."""
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "everycall._store.postgres", raising=False)
    with pytest.raises(StoreError, match=r"everycall\[postgres\]"):
        open_sink(unused_url().replace("http", "postgresql"), RUN)


def test_the_password_appears_nowhere(postgres, caplog):
    """Not in an error or its chain, a log or a repr, whether it is right, wrong or in the query."""
    caplog.set_level(logging.DEBUG)
    urls = [
        postgres.url("no_such_database"),
        f"postgresql://tester:s3cr3t-wrong@127.0.0.1:{postgres.port}/postgres",
        f"{unused_url().replace('http', 'postgresql')}/db?user=tester&password=s3cr3t",
    ]
    shown = []
    for url in urls:
        sink = open_sink(url, RUN)
        sink.put([attempt(1)])
        assert eventually(lambda: sink.down_s > 0)  # noqa: B023
        sink.close(RUN, 0.3)
        with pytest.raises(StoreError, match=r"127\.0\.0\.1") as caught:
            open_store(url)
        assert caught.value.__context__ is caught.value.__cause__ is None
        shown += [repr(sink), repr(caught.value)]
    assert caplog.text.count("1 record was lost") == 3
    assert PASSWORD[:6] not in caplog.text + "".join(shown)


def test_a_reader_creates_nothing(where, tmp_path):
    """A missing store is an error that says how to get one, and is still missing afterwards."""
    for opener in (open_store, lambda where: prune(where, EPOCH), open_store):
        with pytest.raises(StoreError, match=r"no store at.*everycall run"):
            opener(where)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("live", [False, True])
def test_a_reader_needs_no_write_access(path, live):
    """A read-only file in a read-only folder can be read, with or without a writer at work."""
    script = "import sys, everycall as s; print(len(list(s.open_store(sys.argv[1]).attempts())))"
    # Root obeys permissions only without its capabilities.
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if unprivileged and not (shutil.which("setpriv") and subprocess.call([*unprivileged, "true"]) == 0):
        pytest.skip("root cannot give up its capabilities here")
    with writing(path) as sink:
        sink.put([attempt(1)])
        assert sink.flush(30)
        if not live:
            sink.close(RUN, 30)
        for file in (*path.parent.iterdir(), path.parent):
            file.chmod(0o500)
        output = subprocess.check_output([*unprivileged, sys.executable, "-c", script, path])
        path.parent.chmod(0o700)
    assert output == b"1\n"


def test_the_documented_rights_are_enough(postgres_url):
    """To create a store in a ready schema, to write to another role's, and to read."""

    def url(role):
        return f"postgresql://{role}:word@{postgres_url.partition('@')[2]}"

    for role in ("maker", "writer", "reader"):
        sql(postgres_url, f"CREATE ROLE {role} LOGIN PASSWORD 'word'")
    sql(postgres_url, "CREATE SCHEMA everycall AUTHORIZATION maker")
    write(url("maker"), [], "first")
    sql(
        postgres_url,
        "GRANT USAGE ON SCHEMA everycall TO reader, writer;"
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA everycall TO writer;"
        "GRANT SELECT ON ALL TABLES IN SCHEMA everycall TO reader",
    )
    write(url("writer"), [attempt(1)])
    store = open_store(url("reader"))
    assert list(store.attempts()) == [attempt(1)]
    assert [run.totals.attempts for run in store.runs()] == [0, 1]


@pytest.mark.parametrize("exists_empty", [False, True])
def test_files_are_made_for_their_owner_alone(tmp_path, monkeypatch, exists_empty):
    """Folders are made, side files are private too, and a later `chdir` does not move the store."""
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "a b?#%" / "é"
    if exists_empty:
        folder.mkdir(parents=True)
        (folder / "runs.db").touch(0o644)
    with writing("a b?#%/é/runs.db") as sink:
        monkeypatch.chdir("/")
        sink.put([attempt(1)])
        assert sink.flush(30)
        modes = {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()}
    assert modes == {"runs.db": 0o600, "runs.db-wal": 0o600, "runs.db-shm": 0o600}


def write_at_once(where, names):
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: write(where, [attempt(1, name)], name), names))


def test_concurrent_openers_migrate_once(where, monkeypatch):
    """Eight writers create a store, and eight more upgrade it, each time once and losing nothing."""
    write_at_once(where, "abcdefgh")
    second = "CREATE TABLE added (n BIGINT);\nINSERT INTO added VALUES (1);\n"
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, second])
    assert len(list(open_store(where).attempts())) == 8
    with pytest.raises(Exception, match="added"):
        sql(where, "SELECT n FROM added")
    write_at_once(where, "ijklmnop")
    assert sql(where, "SELECT n FROM added") == [(1,)]
    assert len(list(open_store(where).attempts())) == 16


def test_a_migration_that_fails_changes_nothing(where, monkeypatch):
    """The store keeps its format and its records."""
    write(where, [attempt(1)])
    broken = "DELETE FROM stored_attempts;\nINSERT INTO nowhere VALUES (1);\n"
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, broken])
        prune(where, 0)
    assert list(open_store(where).attempts()) == [attempt(1)]


def test_a_writer_stops_when_a_newer_release_upgrades_the_store(where, monkeypatch, caplog):
    """It writes nothing in a format that it does not know, and reports the loss."""
    with writing(where) as sink:
        assert sink.flush(30)
        with monkeypatch.context() as patch:
            patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "CREATE TABLE added (n BIGINT);\n"])
            write(where, [], "newer")
        sink.put([attempt(1)])
    assert sink.dropped == 1
    assert "newer everycall" in caplog.text
    assert sql(where, "SELECT count(*) FROM attempts") == [(0,)]
