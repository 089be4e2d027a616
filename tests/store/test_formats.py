"""A store of each released format, with odd values, a dead writer and events. A release adds its own."""

import json
from pathlib import Path

import pytest

from everycall._records.totals import total
from everycall._store.queries import open_queries, prune
from everycall._store.store import open_store
from tests.store.released import as_then
from tests.store.samples import EPOCH, attempt, connect, sql, write

FORMATS = Path(__file__).parent / "formats"
each_format = pytest.mark.parametrize("number", [int(file.stem) for file in FORMATS.glob("*.jsonl")])


def restore(where, number):
    is_postgres = isinstance(where, str)
    dump = (FORMATS / f"{number}.{'postgres' if is_postgres else 'sqlite'}.sql").read_text("utf-8")
    with connect(where) as connection:
        (connection.execute if is_postgres else connection.executescript)(dump)


def assert_holds(where, number):
    """Later releases may add fields, but not change these."""
    expected = [json.loads(line) for line in (FORMATS / f"{number}.jsonl").read_text().splitlines()]
    store = open_store(where)
    records = [*store.runs(), *store.attempts(), *store.steps(), *store.fallback_events()]
    found = [record.to_dict() for record in records if getattr(record, "run_id", None) != "new"]
    found = [fields for fields in found if fields.get("id") != "new"]
    assert as_then(found, expected) == expected


@each_format
def test_an_old_store_is_read_written_and_pruned(where, number):
    """It reads the same before and after this release has written to it."""
    restore(where, number)
    assert_holds(where, number)
    assert [key for key, _ in open_queries(where).costs("step")] == ["plan"]
    new = attempt(1, "new")
    write(where, [new], "new", ended_at=EPOCH + 1000)
    assert_holds(where, number)
    assert prune(where, EPOCH + 500).runs == 2
    assert list(open_store(where).attempts()) == [new]
    assert open_queries(where).costs("leg") == [(None, total([new]))]


@each_format
def test_a_migrated_store_has_the_schema_of_a_new_one(tmp_path, number):
    """So a released migration has not been edited."""
    old, new = tmp_path / "old.db", tmp_path / "new.db"
    restore(old, number)
    write(old, [], "new")
    write(new, [], "new")
    definitions = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert sql(old, definitions) == sql(new, definitions)
