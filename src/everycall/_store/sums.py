"""Running sums of attempts, kept so that reading totals and costs never scans the attempts.

An attempt is added once, in the transaction that stores its end. Readers add those that have not ended.
One that a late reply changes is taken out and added again, which may leave a row with no attempts.
The table is `stored_tallies`. It has a column for each field of `Totals`, with `usage` spread over five.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from msgspec import structs

from everycall._records.attempts import Attempt, Usage
from everycall._records.jsontext import dumps
from everycall._records.totals import ZEROS, Totals, grouped, model_of, summed, total
from everycall._store import schema
from everycall._store.database import Connection, Row
from everycall._store.rows import RunAttempt

Grouping = Literal["model", "provider", "aux", "step", "session", "leg"]

DAY_S = 86_400
KEYS: dict[Grouping, Callable[[Attempt], str | None]] = {
    "model": model_of,
    "provider": attrgetter("provider"),
    "aux": attrgetter("aux_task"),
    "step": attrgetter("step_id"),
    "session": attrgetter("session_id"),
    "leg": attrgetter("leg"),
}
WHOLE_RUN = "run"
UNNAMED_STEP = "step_id"
"""The dimension that stands in for `step` where the writer never saw the step. Readers look its name up."""

_TABLE = "stored_tallies"
_KEY_CHARACTERS = 200  # PostgreSQL refuses an index entry of over 2,700 bytes.
_PRIMARY_KEY = ("run", "dimension", "key", "day", "repeated")
_SUMS = (*ZEROS, *Usage.__struct_fields__)
# A sum of tokens is NULL until some are reported.
_CONFLICT = f"({', '.join(_PRIMARY_KEY)}) DO UPDATE SET " + ", ".join(
    f"{c} = coalesce({_TABLE}.{c} + excluded.{c}, {_TABLE}.{c}, excluded.{c})" for c in _SUMS
)


class Group(NamedTuple):
    """The attempts that one row sums, such as those whose `model` is `gpt-5`."""

    dimension: str
    key: str | None


def add(
    connection: Connection,
    run: int,
    ended: Iterable[RunAttempt],
    step_names: Mapping[str, str],
    sign: Literal[1, -1] = 1,
) -> None:
    """Add attempts to a run's sums, or with a `sign` of -1 take them out again."""
    by_day = defaultdict(list)
    for attempt, repeated in ended:
        by_day[int(attempt.started_at // DAY_S), repeated].append(attempt)
    rows = []
    for (day, repeated), attempts in by_day.items():
        of_all = _values(total(attempts), sign)
        for group, members in _groups(attempts, step_names).items():
            values = of_all if len(members) == len(attempts) else _values(total(members), sign)
            rows.append((run, group.dimension, dumps(group.key).decode(), day, int(repeated), *values))
    rows.sort()  # Writers that lock rows in one order cannot deadlock.
    connection.insert(_TABLE, (*_PRIMARY_KEY, *_SUMS), rows, _CONFLICT)


def _groups(attempts: list[Attempt], step_names: Mapping[str, str]) -> dict[Group, list[Attempt]]:
    groups = defaultdict(list, {Group(WHOLE_RUN, None): attempts})
    for dimension, key_of in KEYS.items():
        for key, members in grouped(attempts, key_of).items():
            if dimension != "step" or key is None:
                groups[Group(dimension, shortened(key))] += members
            elif key in step_names:
                groups[Group(dimension, shortened(step_names[key]))] += members
            else:
                groups[Group(UNNAMED_STEP, key)] += members
    return groups


def shortened(key: str | None) -> str | None:
    return None if key is None else str(key)[:_KEY_CHARACTERS]


def _values(totals: Totals, sign: int) -> Row:
    tokens = [None if count is None else float(sign * count) for count in structs.astuple(totals.usage)]
    return (*[sign * (getattr(totals, name) or 0) for name in ZEROS], *tokens)


def read(
    connection: Connection, by: Sequence[str], dimension: str, where: str
) -> Iterator[tuple[Row, Totals]]:
    """The totals of one dimension's rows that meet `where`, grouped by any of `run`, `day` and `key`."""
    columns = schema.present(connection, _TABLE, _SUMS)
    selection = ", ".join([*by, *(f"sum({column})" for column in columns)])
    sql = f"SELECT {selection} FROM {_TABLE} WHERE dimension = ? AND {where}"
    for row in connection.rows(f"{sql} GROUP BY {', '.join(by)}" if by else sql, dimension):
        yield row[: len(by)], totals_of(dict(zip(columns, row[len(by) :], strict=True)))


def totals_of(found: Mapping[str, Any]) -> Totals:
    """Totals from sums that a database has made, by the names of their columns."""
    tokens = [None if found[name] is None else int(found[name]) for name in Usage.__struct_fields__]
    return summed(Usage(*tokens), {name: type(zero)(found.get(name) or 0) for name, zero in ZEROS.items()})


def replace_day(
    connection: Connection, run: int, day: int, repeated: bool, groups: Iterable[tuple[Group, Totals]]
) -> None:
    """Put these totals in place of a run's sums for one day. Call in a transaction that excludes writers."""
    where = f"run = {run:d} AND day = {day:d} AND {'' if repeated else 'NOT '}repeated"
    connection.execute(f"DELETE FROM {_TABLE} WHERE {where}")
    merged: dict[Group, Totals] = defaultdict(Totals)
    for (dimension, key), totals in groups:
        merged[Group(dimension, shortened(key))] += totals
    rows = [
        (run, dimension, dumps(key).decode(), day, int(repeated), *_values(totals, 1))
        for (dimension, key), totals in merged.items()
        if totals.attempts
    ]
    connection.insert(_TABLE, (*_PRIMARY_KEY, *_SUMS), rows, _CONFLICT)
