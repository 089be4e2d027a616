"""Totals by model, provider, side task, step, session or leg: the tallies, plus what has not ended."""

from everycall._records.totals import Totals, total
from everycall._store import rows, tallies
from everycall._store.database import Connection, chunks, marks
from everycall._store.selecting import unended


def grouped(connection: Connection, by: str, run: int | None) -> list[tuple[str | None, Totals]]:
    scope = "NOT repeated" if run is None else f"run = {run:d}"
    shares = _tallied(connection, by, scope)
    unnamed = [(tallies.KEYS[by](attempt), total([attempt])) for attempt in unended(connection, scope)]
    if by == "step":
        unnamed += _tallied(connection, tallies.UNNAMED_STEP, scope)
        names = _step_names(connection, scope, list({key for key, _ in unnamed if key}))
        unnamed = [(names.get(key), totals) for key, totals in unnamed]
    groups = dict(shares)
    for key, totals in unnamed:
        key = tallies.shortened(key)
        groups[key] = groups[key] + totals if key in groups else totals
    return sorted(
        groups.items(), key=lambda pair: (-(pair[1].cost_usd or 0), -pair[1].attempts, pair[0] or "")
    )


def _tallied(connection: Connection, dimension: str, scope: str) -> list[tuple[str | None, Totals]]:
    sql = f"SELECT key, {tallies.SUMS_SQL} FROM stored_tallies WHERE dimension = ? AND {scope} GROUP BY key"
    return [
        (tallies.key_from(row[0]), tallies.totals_from(row[1:])) for row in connection.rows(sql, dimension)
    ]


def _step_names(connection: Connection, scope: str, ids: list[str]) -> dict[str | None, str]:
    """Steps have no index by id alone, so only the runs that need a name are searched."""
    runs = (
        f"SELECT run FROM stored_tallies WHERE dimension = '{tallies.UNNAMED_STEP}' AND {scope}"
        f" UNION SELECT run FROM stored_attempts WHERE outcome = 'running' AND {scope}"
    )
    names = {}
    for chunk in chunks(ids, 20_000):
        sql = f"SELECT id, name, exact FROM stored_steps WHERE run IN ({runs}) AND id IN ({marks(chunk)})"
        for row in connection.rows(sql, *map(rows.printable, chunk)):
            step = rows.fields_of(("id", "name", "exact"), row)
            names[step["id"]] = step["name"]
    return names
