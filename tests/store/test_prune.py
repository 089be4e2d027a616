"""Pruning removes what is old and nothing else, and frees its space."""

import threading

import pytest

from everycall._records.totals import total
from everycall._store import sweeping
from everycall._store.queries import open_queries, prune
from everycall._store.store import open_store
from tests.store.samples import EPOCH, attempt, event, message, sql, started, step, write, writing

DAY = 86_400
FUTURE = EPOCH + 10_000 * DAY


def test_old_runs_go_with_the_content_that_only_they_used(where):
    """Shared messages stay, the report is right, and the store shrinks."""
    shared = [message(number) for number in range(100)]
    old = [attempt(n, "old", [*shared, message(1000 + n, 20_000)]) for n in range(100)]
    new = [attempt(n, "new", shared[: 50 + n], started_at=EPOCH + 100) for n in range(51)]
    write(where, [*old, step(1, "old"), event("retry", "old")], "old")
    write(where, [*new, step(1, "new"), event("retry", "new")], "new", ended_at=EPOCH + 200)

    pruned = prune(where, EPOCH + 150)

    counts = pruned.runs, pruned.attempts, pruned.steps, pruned.fallback_events, pruned.messages
    assert counts == (1, 100, 1, 1, 100)
    assert pruned.bytes_before - pruned.bytes_after > 1_800_000
    queries = open_queries(where)
    assert [run.id for run in queries.runs()] == ["new"]
    assert list(queries.attempts()) == new
    assert len([*queries.steps(), *queries.fallback_events()]) == 2
    assert queries.costs("model") == [("gpt-4o-mini", total(new))]
    assert prune(where, FUTURE).runs == 1
    assert sql(where, "SELECT count(*) FROM stored_parts") == [(0,)]


def test_pruned_text_is_gone_from_the_files(path):
    """Not just unlinked, and even while a writer keeps the store open."""
    old = [attempt(n, "old", [b'"confidential %d"' % n * n], text="confidential") for n in range(1, 400)]
    with writing(path, "live"):
        write(path, old, "old")
        prune(path, EPOCH + 100)
        assert not [file for file in path.parent.iterdir() if b"confidential" in file.read_bytes()]


def test_a_dead_run_goes_and_a_live_one_stays(where):
    """A run that never ended is as old as its last sign of life."""
    write(where, [started(attempt(1, "dead"))], "dead", ended_at=None, outcome="running")
    with writing(where, "live") as sink:
        assert sink.flush(30)
        assert prune(where, EPOCH + 100).runs == 0
        assert prune(where, FUTURE).runs == 1
        assert [run.id for run in open_store(where).runs()] == ["live"]


def test_a_long_run_loses_its_old_days(where):
    """A server's run stays, with totals of what is left, and keeps what is still in flight."""
    attempts = [attempt(day, started_at=EPOCH + day * DAY) for day in range(6)]
    in_flight = [started(attempt(9, started_at=EPOCH + 1)), started(step(9))]
    with writing(where) as sink:
        sink.put([*attempts, *in_flight, step(1), event("retry")])
        assert sink.flush(30)
        assert prune(where, EPOCH + DAY / 2).attempts == 0
        pruned = prune(where, EPOCH + 3 * DAY)
        assert (pruned.runs, pruned.attempts, pruned.steps, pruned.fallback_events) == (0, 3, 1, 1)
        store = open_store(where)
        assert list(store.attempts()) == [in_flight[0], *attempts[3:]]
        assert list(store.steps()) == in_flight[1:]
        assert next(store.runs()).totals == total(store.attempts())


def test_a_writer_stores_again_what_a_prune_took(where):
    """Its memory of stored messages does not outlive them."""
    history = [message(number) for number in range(50)]
    later = attempt(2, messages=history, started_at=EPOCH + 9 * DAY)
    with writing(where) as sink:
        sink.put([attempt(1, messages=history)])
        assert sink.flush(30)
        assert prune(where, EPOCH + 5 * DAY).messages == 51
        sink.put([later])
    assert list(open_store(where).attempts()) == [later]


def test_a_message_that_comes_into_use_during_a_prune_stays(where, monkeypatch):
    """Even between being found unused and being swept."""
    history = [message(number) for number in range(50)]
    new = attempt(2, "new", history)
    write(where, [attempt(1, messages=history)])
    scan = sweeping._scan  # noqa: SLF001

    def scan_and_interfere(connection, table, columns, *conditions):
        for page in scan(connection, table, columns, *conditions):
            if columns == "hash":
                write(where, [new], "new")
            yield page

    monkeypatch.setattr(sweeping, "_scan", scan_and_interfere)
    assert prune(where, FUTURE).attempts == 1
    assert list(open_store(where).attempts()) == [new]


def test_pruning_beside_a_busy_writer_loses_nothing(where):
    """Old runs that share its messages come and go while it writes."""
    written, done = [], threading.Event()

    def history(number):
        return [message(index) for index in range(number, number + 20)]

    def keep_writing(sink):
        while not done.wait(0.005):
            written.append(attempt(len(written), "live", history(len(written))))
            sink.put(written[-1:])

    with writing(where, "live") as sink:
        writer = threading.Thread(target=keep_writing, args=[sink])
        writer.start()
        try:
            for _ in range(4):
                write(where, [attempt(n, "old", history(len(written) + 20 * n)) for n in range(9)], "old")
                assert prune(where, EPOCH + 100).runs == 1
        finally:
            done.set()
            writer.join()
    assert sink.dropped == 0
    assert list(open_store(where).attempts()) == written


def test_a_prune_that_is_cut_short_is_finished_by_the_next(where, monkeypatch):
    """Ctrl-C leaves a sound store."""
    write(where, [attempt(1)])

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sweeping, "remove_unused_parts", interrupt)
        prune(where, FUTURE)
    assert list(open_store(where).attempts()) == []
    assert prune(where, FUTURE).messages == 3
