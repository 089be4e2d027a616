"""Totals by any keys, over the attempts that a filter keeps.

The running sums know each run, each day and one other key at a time. They answer what they can, and only
the rest is summed from the attempts' rows: days that the filter cuts, and attempts that have not ended.
"""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil, floor
from typing import Any, NamedTuple

from everycall._records.attempts import SPEND_SOURCES, Usage
from everycall._records.jsontext import loads
from everycall._records.totals import Totals
from everycall._store import keys, rows, schema, sums
from everycall._store.database import Connection, Row, chunks, marks
from everycall._store.filters import PERIODS_S, Filter, period_name
from everycall._store.sums import DAY_S

_SPENT = f"(t.source IN {SPEND_SOURCES} AND t.outcome <> 'refused')"
_NO_PRICE = "t.cost_usd IS NULL AND t.has_usage"
_UNPRICED_FEE = "t.unpriced_fees <> '[]' AND t.cost_usd IS NOT NULL"
# `totals.total` in SQL; a test holds the two together. `_SPENDING` counts only where `_SPENT` is true.
_COUNTS = {
    "calls": "count(*) FILTER (WHERE t.retry_count = 0)",
    "attempts": "count(*)",
    "failed": "count(*) FILTER (WHERE t.outcome = 'error')",
    "refused": "count(*) FILTER (WHERE t.outcome = 'refused')",
    "lost_s": "sum(t.lost_s) FILTER (WHERE t.retry_count <> 0)",
}
_SPENDING = {
    "cost_usd": "sum(t.cost_usd)",
    "unknown_usage": "count(*) FILTER (WHERE NOT t.has_usage AND coalesce(t.status, 0) < 300)",
    "unpriced": f"count(*) FILTER (WHERE {_NO_PRICE} OR {_UNPRICED_FEE})",
    "unpriced_fees": f"count(*) FILTER (WHERE {_UNPRICED_FEE})",
    "estimated_cost_usd": "sum(t.estimated_cost_usd) FILTER (WHERE t.cost_usd IS NULL)",
    **{name: f"sum(CAST(t.{name} AS DOUBLE PRECISION))" for name in Usage.__struct_fields__},
}
_SUMS = _COUNTS | _SPENDING
_NOTHING_SPENT = dict.fromkeys(_SPENDING)
_STAND_INS = {"unpriced_fees": "'[]'", "estimated_cost_usd": "0.0"}
"""What a store of format 1 has in place of these columns."""
_FEW_VALUES = {"model", "provider", "aux", "leg", "outcome", "day", "hour"}
_STRETCH_ROWS = 2000


class KeyedTotals(NamedTuple):
    """The totals of the attempts that share a value for each key. It is `None` for those that have none."""

    keys: tuple[str | None, ...]
    totals: Totals


def grouped(connection: Connection, by: Sequence[str], chosen: Filter) -> list[KeyedTotals]:
    """Dearest first."""
    run_ids: dict[int, str] = dict(connection.rows("SELECT seq, id FROM stored_runs") if "run" in by else [])

    def name(key: str, value: Any) -> str | None:
        if key == "run":
            return run_ids[value]
        return period_name(key, value) if key in PERIODS_S else sums.shortened(value)

    groups: dict[tuple[str | None, ...], Totals] = {}
    for values, totals in _shares(connection, by, chosen):
        names = tuple(map(name, by, values))
        groups[names] = groups[names] + totals if names in groups else totals
    found = [KeyedTotals(names, totals) for names, totals in groups.items() if totals.attempts]
    return sorted(
        found, key=lambda g: (-(g.totals.cost_usd or 0), -g.totals.attempts, [k or "" for k in g.keys])
    )


def _shares(connection: Connection, by: Sequence[str], chosen: Filter) -> Iterator[tuple[Row, Totals]]:
    """Totals that add up to the answer, each with its values for the keys."""
    once, runs = keys.counted_once(chosen), keys.runs(connection, chosen)

    def scanned(part: Filter, condition: str = "TRUE", among: str = runs) -> Iterator[tuple[Row, Totals]]:
        return scan(connection, by, f"{condition} AND {once} AND {keys.attempts(connection, part)}", among)

    first = None if chosen.since is None else ceil(chosen.since / DAY_S) * DAY_S
    end = None if chosen.until is None else floor(chosen.until / DAY_S) * DAY_S
    dimensions = {*by, *(key for key, _ in chosen.where)} - {"run", "day"}
    is_summed = len(dimensions) <= 1 and dimensions <= sums.KEYS.keys()
    has_whole_day = first is None or end is None or first < end
    if not (is_summed and has_whole_day and chosen.is_only_of_times_and_runs):
        where = f"{once} AND {keys.attempts(connection, chosen)}"
        yield from scan(connection, by, where, runs, _stretches(connection, by, chosen))
        return
    whole_days = chosen.between(first, end)
    scope = f"{once} AND {runs} AND {keys.period(whole_days, f'day * {DAY_S}')}"
    yield from _summed(connection, by, next(iter(dimensions), sums.WHOLE_RUN), scope)
    unended = "run IN (SELECT run FROM stored_attempts WHERE outcome = 'running')"
    yield from scanned(
        whole_days, "t.seq IN (SELECT seq FROM stored_attempts WHERE outcome = 'running')", unended
    )
    if first != chosen.since:
        yield from scanned(chosen.between(None, first))
    if end != chosen.until:
        yield from scanned(chosen.between(end, None))


def _stretches(connection: Connection, by: Sequence[str], chosen: Filter) -> range | None:
    """The row at which each stretch of the table starts, where it is quicker to sum a stretch at a time.

    SQLite groups by sorting, and many small sorts take little over half as long as one of a million rows.
    That gain is lost if each stretch gives many groups, or has to look up the steps again.
    """
    if connection.dialect != "sqlite" or not _FEW_VALUES.issuperset(by) or "step" in dict(chosen.where):
        return None
    rows_concerned = f"FROM stored_attempts t WHERE {keys.period(chosen)} AND {keys.runs(connection, chosen)}"
    ((first, last),) = connection.rows(
        f"SELECT (SELECT min(seq) {rows_concerned}), (SELECT max(seq) {rows_concerned})"
    )
    return None if first is None else range(first, last + 1, _STRETCH_ROWS)


def scan(
    connection: Connection, by: Sequence[str], where: str, runs: str, stretches: range | None = None
) -> Iterator[tuple[Row, Totals]]:
    """Sum the attempts that meet `where`. A group may come in several shares.

    `runs` selects on `run`, and says where the attempts' steps are found.
    """
    source = "stored_attempts t"
    if "step" in by:
        names = (
            f"SELECT run AS its_run, id, max(name) AS name FROM stored_steps WHERE {runs} GROUP BY run, id"
        )
        source += f" LEFT JOIN ({names}) s ON s.its_run = t.run AND s.id = t.step_id"
    values = ["s.name" if key == "step" else keys.value(connection, key) for key in by]
    selection = ", ".join([*values, _SPENT, *_SUMS.values()])
    for column in _STAND_INS.keys() - schema.present(connection, rows.ATTEMPTS.name, list(_STAND_INS)):
        selection = selection.replace(f"t.{column}", _STAND_INS[column])
    grouping = ", ".join(str(place + 1) for place in range(len(by) + 1))
    if stretches is None:
        summed: Iterable[Row] = connection.rows(
            f"SELECT {selection} FROM {source} WHERE {where} GROUP BY {grouping}"
        )
    else:
        stretch = f"{source} NOT INDEXED WHERE seq >= ? AND seq < ?"
        sql = f"SELECT {selection} FROM {stretch} AND {where} GROUP BY {grouping}"
        summed = (row for first in stretches for row in connection.rows(sql, first, first + stretches.step))
    for row in summed:
        is_spent, *numbers = row[len(by) :]
        found = dict(zip(_SUMS, numbers, strict=True))
        yield row[: len(by)], sums.totals_of(found if is_spent else found | _NOTHING_SPENT)


def _summed(
    connection: Connection, by: Sequence[str], dimension: str, scope: str
) -> Iterator[tuple[Row, Totals]]:
    columns = [key if key in ("run", "day") else "key" for key in by]

    def read(dimension: str) -> Iterable[tuple[Row, Totals]]:
        for values, totals in sums.read(connection, columns, dimension, scope):
            yield tuple(loads(v) if c == "key" else v for c, v in zip(columns, values, strict=True)), totals

    yield from read(dimension)
    if dimension == "step":
        unnamed = list(read(sums.UNNAMED_STEP))
        names = _step_names(connection, scope, list({values[by.index("step")] for values, _ in unnamed}))
        for values, totals in unnamed:
            yield tuple(names.get(v) if k == "step" else v for k, v in zip(by, values, strict=True)), totals


def _step_names(connection: Connection, scope: str, ids: list[str]) -> dict[str, str]:
    """Steps have no index by id alone, so only the runs that need a name are searched."""
    runs = f"SELECT run FROM stored_tallies WHERE dimension = '{sums.UNNAMED_STEP}' AND {scope}"
    names = {}
    for chunk in chunks(ids, 20_000):
        sql = f"SELECT id, name, exact FROM stored_steps WHERE run IN ({runs}) AND id IN ({marks(chunk)})"
        for row in connection.rows(sql, *map(rows.printable, chunk)):
            step = rows.fields_of(("id", "name", "exact"), row)
            names[step["id"]] = step["name"]
    return names
