"""Deleting the records that a filter keeps, such as a customer's, from among those that stay.

- The running sums of each day that loses an attempt are made anew, in the transaction that deletes it. So
  totals are always right, and no sum keeps a forgotten session as its key.
- Steps go last, since they say which other records belong. If it is cut short, it can be run again.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from everycall._records.totals import Totals
from everycall._runtime import native
from everycall._store import belonging, costs, keys, rows, runs, sums
from everycall._store.database import Connection, listed
from everycall._store.filters import Filter
from everycall._store.sums import DAY_S, Group

_TRANSACTION_S = 0.5


def remove(connection: Connection, chosen: Filter, removed: Counter[str]) -> list[int]:
    """Count the rows removed, by table, and return the runs concerned that have no records left."""
    with connection.transaction("read"):
        steps = belonging.steps(connection, chosen)
        attempts = _attempts_by_day(connection, chosen, steps)
        kept = connection.rows(f"SELECT seq FROM stored_runs WHERE {runs.kept_by(connection, chosen)}")
    steps_by_run = defaultdict(list)
    for step in steps:
        steps_by_run[step.run].append(step.seq)
    _in_short_transactions(
        connection,
        [partial(_remove_attempts, connection, *day, seqs, removed) for day, seqs in attempts.items()]
        + [partial(_remove_steps, connection, run, seqs, removed) for run, seqs in steps_by_run.items()],
    )
    if chosen.is_only_of_times_and_runs:  # Then it also keeps the events of calls that no tap saw.
        with connection.transaction("exclusive"):
            events = f"{keys.runs(connection, chosen)} AND {keys.period(chosen, 'at')}"
            removed[rows.EVENTS.name] += connection.execute(f"DELETE FROM stored_events WHERE {events}")
    concerned = {0, *steps_by_run, *(run for (run,) in kept)}
    is_empty = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM {table.name} WHERE run = r.seq)"
        for table in (rows.ATTEMPTS, rows.STEPS, rows.EVENTS)
    )
    with connection.transaction("read"):
        sql = f"SELECT seq FROM stored_runs r WHERE seq IN ({listed(concerned)}) AND {is_empty}"
        return [run for (run,) in connection.rows(sql)]


def _attempts_by_day(
    connection: Connection, chosen: Filter, steps: list[belonging.StepRow]
) -> dict[tuple[int, int], list[int]]:
    """The attempts to delete, by run and day."""
    selection = f"SELECT run, {keys.value(connection, 'day')}, seq FROM stored_attempts t"
    sql = f"{selection} WHERE {keys.attempts(connection, chosen)}"
    attributes, rest = belonging.split_attributes(chosen)
    if attributes and steps:
        # A step may learn whose it is, by `set`, only after it has made some calls. Those lack the attribute.
        under = f"SELECT run, id FROM stored_steps WHERE seq IN ({listed(step.seq for step in steps)})"
        nobody_elses = " AND ".join(
            f"coalesce({keys.value(connection, key)} = {keys.literal(connection, text)}, TRUE)"
            for key, text in attributes
        )
        sql += f" UNION {selection} WHERE (+t.run, t.step_id) IN ({under}) AND {nobody_elses}"
        sql += f" AND {keys.attempts(connection, rest)}"
    found = defaultdict(list)
    for run, day, seq in connection.rows(sql):
        found[run, day].append(seq)
    return found


def _in_short_transactions(connection: Connection, jobs: Iterable[Callable[[], None]]) -> None:
    waiting = deque(jobs)
    while waiting:
        with connection.transaction("exclusive"):
            deadline = native.monotonic() + _TRANSACTION_S
            while waiting and native.monotonic() < deadline:
                waiting.popleft()()


def _remove_attempts(
    connection: Connection, run: int, day: int, seqs: list[int], removed: Counter[str]
) -> None:
    doomed = f"FROM stored_attempts WHERE seq IN ({listed(seqs)}) AND run = {run:d}"
    events = f"DELETE FROM stored_events WHERE run = {run:d} AND call_id IN (SELECT call_id {doomed})"
    removed[rows.EVENTS.name] += connection.execute(events)
    deleted = connection.rows(f"DELETE {doomed} RETURNING repeated")
    removed[rows.ATTEMPTS.name] += len(deleted)
    for repeated in {bool(flag) for (flag,) in deleted}:
        sums.replace_day(connection, run, day, repeated, _sums_of_day(connection, run, day, repeated))


def _sums_of_day(
    connection: Connection, run: int, day: int, repeated: bool
) -> Iterator[tuple[Group, Totals]]:
    that_day = keys.period(Filter(day * DAY_S, (day + 1) * DAY_S))
    where = f"run = {run:d} AND {that_day} AND outcome <> 'running' AND {'' if repeated else 'NOT '}repeated"
    for _, totals in costs.scan(connection, [], where, f"run = {run:d}"):
        yield Group(sums.WHOLE_RUN, None), totals
    for dimension in sums.KEYS:
        for (key,), totals in costs.scan(connection, [dimension], where, f"run = {run:d}"):
            yield Group(dimension, key), totals


def _remove_steps(connection: Connection, run: int, seqs: list[int], removed: Counter[str]) -> None:
    doomed = f"FROM stored_steps WHERE seq IN ({listed(seqs)}) AND run = {run:d}"
    events = f"DELETE FROM stored_events WHERE run = {run:d} AND step_id IN (SELECT id {doomed})"
    removed[rows.EVENTS.name] += connection.execute(events)
    removed[rows.STEPS.name] += connection.execute(f"DELETE {doomed}")
