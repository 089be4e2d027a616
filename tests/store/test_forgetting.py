"""Pruning by a filter and by size, on both stores."""

import json
from pathlib import Path

import pytest

from everycall._records.attempts import Encoded
from everycall._records.totals import total
from everycall._store import sqlite, sums
from everycall._store.errors import StoreError
from everycall._store.filters import parse_filter
from everycall._store.pruning import forget, limit_size
from everycall._store.queries import open_queries
from tests.store import samples
from tests.store.samples import EPOCH

MARK = "zebulon"
HIS = parse_filter(where=[f"attr:customer={MARK}"])


@pytest.fixture(autouse=True)
def no_gaps(monkeypatch):
    monkeypatch.setattr(sqlite, "_GAP_S", 0.0)


def turn(number, customer, run_id="run"):
    """A step that learns its customer after its first call, with a tool under it and a fallback event."""
    attributes = json.dumps({"customer": customer}).encode()
    own = {"step_id": f"step-{number}", "session_id": f"{customer}-{number}", "text": f"Dear {customer}"}
    history = (
        samples.SYSTEM,
        json.dumps({"role": "user", "content": f"{customer} {number} " * 400}).encode(),
    )
    calls = [
        samples.attempt(number + n, run_id, encoded=Encoded(messages=history, attributes=known), **own)
        for n, known in enumerate([b"{}", attributes])
    ]
    return [
        samples.step(number, run_id, name=f"help {customer}", encoded_attributes=attributes),
        samples.step(number + 1, run_id, parent_id=f"step-{number}", result=f"{customer}'s address"),
        *calls,
        samples.event("error", run_id, call_id=calls[0].call_id, step_id=None, error=customer),
    ]


def files_of(where):
    if isinstance(where, Path):
        return b"".join(path.read_bytes() for path in where.parent.iterdir())
    samples.sql(where, "CHECKPOINT")
    ours = "relnamespace = 'everycall'::regnamespace AND relkind IN ('r', 'i')"
    found = samples.sql(
        where, f"SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class WHERE {ours}"
    )
    return b"".join(data for (data,) in found)


def test_a_customer_is_forgotten_wholly_and_nobody_else(where):
    turns = [turn(2 * n, MARK if n % 3 else "ann") for n in range(90)]
    staying = [record for records in turns[::3] for record in records]
    samples.write(where, turn(500, MARK, "his"), "his", name=MARK)
    with samples.writing(where) as live:
        live.put([record for records in turns for record in records])
        assert live.flush(30) and MARK.encode() in files_of(where)
        gone = forget(where, HIS)
        assert MARK.encode() not in files_of(where)
        live.put(later := turn(600, "bob"))

    assert (gone.runs, gone.attempts, gone.steps, gone.fallback_events, gone.messages) == (
        1,
        122,
        122,
        61,
        61,
    )
    queries = open_queries(where)
    attempts = list(queries.attempts())
    assert {*attempts, *queries.steps(), *queries.fallback_events()} == {*staying, *later}
    assert [run.totals for run in queries.runs()] == [total(attempts)]
    for key in sums.KEYS:
        from_rows = queries.breakdown([key], parse_filter(where=["outcome=ok"]))
        assert queries.breakdown([key]) == from_rows


def test_a_run_is_forgotten_with_the_events_that_have_no_attempt(path):
    for run_id in ("kept", "gone"):
        samples.write(path, [samples.event("success", run_id)], run_id)
    assert forget(path, parse_filter(where=["run=gone"])).runs == 1
    assert [event.run_id for event in open_queries(path).fallback_events()] == ["kept"]


def test_a_reader_that_keeps_the_text_on_disk_is_reported(path, monkeypatch):
    monkeypatch.setattr(sqlite, "_SCRUB_WAIT_MS", 10)
    samples.write(path, turn(0, MARK))
    with samples.connect(path) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM attempts")
        with pytest.raises(StoreError, match="still hold their text"):
            forget(path, HIS)
        reader.execute("ROLLBACK")
        forget(path, HIS)
        assert MARK.encode() not in files_of(path)


def test_a_size_limit_takes_the_oldest_runs_and_few_more_than_it_must(where):
    for index in range(8):
        size, began = (100_000 if index < 2 else 20_000), EPOCH + index * 100
        calls = [
            samples.attempt(
                n, f"r{index}", [samples.message(n, size)], started_at=began + n % 10, request_bytes=size
            )
            for n in range(index * 10, index * 10 + 10)
        ]
        samples.write(where, calls, f"r{index}", started_at=began, ended_at=began + 20)
    limit = limit_size(where, 10**9).bytes_after - 1_700_000

    assert limit_size(where, limit).bytes_after <= limit
    left = {run.id: run.totals.attempts for run in open_queries(where).runs()}
    assert left == {f"r{index}": 10 for index in range(2, 8)}


def test_a_size_limit_trims_a_run_that_is_still_going(path):
    with samples.writing(path) as live:
        live.put([samples.attempt(n, messages=[samples.message(n, 10_000)]) for n in range(200)])
        assert live.flush(30)
        assert limit_size(path, 1_000_000).bytes_after <= 1_000_000
    queries = open_queries(path)
    left = list(queries.attempts())
    assert 50 < len(left) < 100 and left[-1].id == samples.attempt(199).id
    assert queries.resolve().totals == total(left)
