"""Removing old records beside live writers, in transactions short enough not to hold them up.

A prune that is cut short leaves a sound store, and the next one finishes its work.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from math import inf, isfinite, nextafter

from msgspec import Struct

from everycall._store import budgets, forgetting, full_disk, liveness, rows, schema, sweeping
from everycall._store.database import Connection, Database, chunks, listed
from everycall._store.errors import StoreError, Unreachable
from everycall._store.filters import Filter
from everycall._store.location import Where, locate
from everycall._store.sums import DAY_S

_RECORDS = (rows.ATTEMPTS, rows.STEPS, rows.EVENTS)
_ROWS_A_TRANSACTION = 5000
_ROW_BYTES = 500
"""About what a record takes without its content."""
_AIM = 0.8
_LEAST_SHARE = 0.02
"""A round of a prune by size takes `_AIM` of the excess, and no less than this share of the store."""
_SHORT_RUN_S = 3600

_Job = Callable[[Connection, Counter[str]], None]
"""Deletes, and counts the rows that it removes, by table."""


class Pruned(Struct, frozen=True, kw_only=True):
    """What a prune removed."""

    runs: int
    attempts: int
    steps: int
    fallback_events: int
    messages: int
    """Messages, tool schemas and system prompts that no remaining attempt uses."""
    bytes_before: int
    bytes_after: int


def prune(where: Where, before: float) -> Pruned:
    """Remove the runs that ended or died before this time, in epoch seconds.

    A run that began over a day earlier and is not over by then, such as a server's, stays, and loses the
    ended records of the whole days (in UTC) before it.
    """
    if not isfinite(before):
        raise StoreError(f"Cannot prune before {before}. Give a time in epoch seconds.")
    return _carry_out(where, partial(_remove_old, max(float(before), 0.0)))


def forget(where: Where, chosen: Filter) -> Pruned:
    """Remove the records that a filter keeps, and rewrite the store so that it holds no trace of them."""
    return _carry_out(where, partial(_remove_chosen, chosen))


def limit_size(where: Where, most_bytes: int, before: float | None = None) -> Pruned:
    """Remove what `prune` would before this time, and then the oldest, until the store takes no more."""
    return _carry_out(where, partial(_remove_down_to, most_bytes, max(before or 0.0, 0.0)))


def _carry_out(where: Where, job: _Job) -> Pruned:
    database = locate(where)
    removed: Counter[str] = Counter()
    try:
        size_before, size_after = _prune(database, job, removed)
    except Unreachable as error:
        if error.brief or not full_disk.is_full(database.location):
            raise
        size_before = full_disk.size(database.location)
        with full_disk.copied_elsewhere(database.location) as copy:
            _, size_after = _prune(locate(copy), job, removed)
    return Pruned(
        runs=removed[rows.RUNS.name],
        attempts=removed[rows.ATTEMPTS.name],
        steps=removed[rows.STEPS.name],
        fallback_events=removed[rows.EVENTS.name],
        messages=removed["stored_parts"],
        bytes_before=size_before,
        bytes_after=size_after,
    )


def _prune(database: Database, job: _Job, removed: Counter[str]) -> tuple[int, int]:
    """Count the rows removed, by table, and return the store's size before and after."""
    with suppress(Unreachable):
        database.inspect()
    with closing(database.connect("prune")) as connection:
        with connection.transaction("read"):
            if not schema.known_format(connection, database.location):
                raise schema.missing(database.location)
            size = connection.size()
        schema.migrate(connection, database.location)
        job(connection, removed)
        with connection.transaction("read"):
            return size, connection.size()


def _remove_old(before: float, connection: Connection, removed: Counter[str]) -> None:
    with connection.transaction("read"):
        over = _runs_over(connection, before)
    for runs in chunks(over):
        _remove_runs(connection, runs, removed)
    _trim_long_runs(connection, before, removed)
    with connection.transaction("exclusive"):
        budgets.prune(connection)
    removed["stored_parts"] += sweeping.remove_unused_parts(connection)
    connection.reclaim()


def _remove_chosen(chosen: Filter, connection: Connection, removed: Counter[str]) -> None:
    _remove_records(connection, chosen, removed)
    connection.scrub()


def _remove_records(connection: Connection, chosen: Filter, removed: Counter[str]) -> None:
    emptied = forgetting.remove(connection, chosen, removed)
    with connection.transaction("read"):
        live = {run for run, _ in liveness.live_writers(connection).values()}
    for runs in chunks([run for run in emptied if run not in live]):
        _remove_runs(connection, runs, removed)
    removed["stored_parts"] += sweeping.remove_unused_parts(connection)


def _remove_down_to(most_bytes: int, before: float, connection: Connection, removed: Counter[str]) -> None:
    """Content is shared, so what a record frees is known only afterwards. Each round aims a little short."""
    if before:
        _remove_old(before, connection, removed)
    with connection.transaction("read"):
        if connection.size() <= most_bytes:
            return
    while (size := connection.shrink()) > most_bytes:
        share = max(_AIM * (size - most_bytes) / size, _LEAST_SHARE)
        with connection.transaction("read"):
            cut = _end_of_oldest(connection, share, before)
        if cut is None:
            return
        before = cut
        _remove_records(connection, Filter(until=cut), removed)


def _end_of_oldest(connection: Connection, share: float, since: float) -> float | None:
    """The time that ends the oldest share, by size, of the records from `since` on, if there are any."""
    newest_message = "coalesce(request_bytes / nullif(message_count, 0), 0)"
    sizes = (
        f"SELECT started_at, {_ROW_BYTES} + {newest_message} + coalesce(length(text), 0) AS size"
        f" FROM stored_attempts UNION ALL SELECT started_at, {_ROW_BYTES} FROM stored_steps"
        f" UNION ALL SELECT at, {_ROW_BYTES} FROM stored_events"
        f" UNION ALL SELECT started_at, {_ROW_BYTES} FROM stored_runs r"
        " WHERE NOT EXISTS (SELECT 1 FROM stored_attempts WHERE run = r.seq)"
    )
    so_far = "sum(size) OVER (ORDER BY started_at) AS so_far, sum(size) OVER () AS whole"
    ((last,),) = connection.rows(
        f"SELECT min(started_at) FROM (SELECT started_at, {so_far} FROM ({sizes}) s WHERE started_at >= ?) t"
        f" WHERE so_far >= whole * {share!r}",
        since,
    )
    if last is None:
        return None
    # A short run that the time falls in goes whole, unless it is the newest.
    ((run_end,),) = connection.rows(
        "SELECT max(ended_at) FROM stored_runs WHERE started_at <= ? AND ended_at - started_at < ?"
        " AND ended_at < (SELECT max(started_at) FROM stored_runs)",
        *(last, _SHORT_RUN_S),
    )
    return nextafter(max(last, run_end or last), inf)


def _runs_over(connection: Connection, before: float) -> list[int]:
    """A run that died is as old as its last heartbeat. One that children outlived, as its last attempt."""
    live = {run for run, _ in liveness.live_writers(connection).values()}
    found = connection.rows(
        "SELECT seq FROM stored_runs r WHERE started_at < ?"
        " AND coalesce(ended_at, (SELECT max(seen_at) FROM stored_writers WHERE run = r.seq), 0) < ?"
        " AND NOT EXISTS (SELECT 1 FROM stored_attempts WHERE run = r.seq AND started_at >= ?) ORDER BY seq",
        *[before] * 3,
    )
    return [run for (run,) in found if run not in live]


def _remove_runs(connection: Connection, runs: Sequence[int], removed: Counter[str]) -> None:
    numbers = listed(runs)
    for table in _RECORDS:
        removed[table.name] += _delete(connection, table.name, f"run IN ({numbers})")
    with connection.transaction("exclusive"):
        # A writer that was taken for dead may have come back. The new epoch makes it store its run again.
        schema.begin_epoch(connection)
        for name in (*(table.name for table in _RECORDS), "stored_tallies", "stored_writers"):
            removed[name] += connection.execute(f"DELETE FROM {name} WHERE run IN ({numbers})")
        removed[rows.RUNS.name] += connection.execute(f"DELETE FROM stored_runs WHERE seq IN ({numbers})")


def _trim_long_runs(connection: Connection, before: float, removed: Counter[str]) -> None:
    day = int(before // DAY_S)
    long_runs = f"run IN (SELECT seq FROM stored_runs WHERE started_at < {before - DAY_S!r})"
    old = f"{long_runs} AND started_at < {day * DAY_S} AND outcome <> 'running'"
    removed[rows.ATTEMPTS.name] += _delete(connection, rows.ATTEMPTS.name, old)
    with connection.transaction("exclusive"):
        removed[rows.ATTEMPTS.name] += connection.execute(f"DELETE FROM stored_attempts WHERE {old}")
        connection.execute(f"DELETE FROM stored_tallies WHERE {long_runs} AND day < {day}")
    removed[rows.STEPS.name] += _delete(connection, rows.STEPS.name, f"{old} AND ended_at < {day * DAY_S}")
    removed[rows.EVENTS.name] += _delete(connection, rows.EVENTS.name, f"{long_runs} AND at < {day * DAY_S}")


def _delete(connection: Connection, table: str, where: str) -> int:
    some = f"SELECT seq FROM {table} WHERE {where} LIMIT {_ROWS_A_TRANSACTION}"
    deleted = 0
    while True:
        with connection.transaction("write"):
            count = connection.execute(f"DELETE FROM {table} WHERE seq IN ({some})")
        deleted += count
        if count < _ROWS_A_TRANSACTION:
            return deleted
