"""Totals by model, provider, side task, step, session or leg: the running sums, plus what has not ended."""

from everycall._records.totals import GroupTotals, dearest_first, total
from everycall._store import rows, sums
from everycall._store.database import Connection, chunks, marks
from everycall._store.selecting import unended


def grouped(connection: Connection, by: sums.Grouping, run: int | None) -> list[GroupTotals]:
    scope = "NOT repeated" if run is None else f"run = {run:d}"
    groups = dict(sums.read(connection, "key", by, scope))
    rest = [(sums.KEYS[by](attempt), total([attempt])) for attempt in unended(connection, scope)]
    if by == "step":
        rest += sums.read(connection, "key", sums.UNNAMED_STEP, scope)
        names = _step_names(connection, scope, list({step_id for step_id, _ in rest if step_id}))
        rest = [(names.get(step_id), totals) for step_id, totals in rest]
    for key, totals in rest:
        key = sums.shortened(key)
        groups[key] = groups[key] + totals if key in groups else totals
    return dearest_first(group for group in groups.items() if group[1].attempts)


def _step_names(connection: Connection, scope: str, ids: list[str]) -> dict[str | None, str]:
    """Steps have no index by id alone, so only the runs that need a name are searched."""
    runs = (
        f"SELECT run FROM stored_tallies WHERE dimension = '{sums.UNNAMED_STEP}' AND {scope}"
        f" UNION SELECT run FROM stored_attempts WHERE outcome = 'running' AND {scope}"
    )
    names = {}
    for chunk in chunks(ids, 20_000):
        sql = f"SELECT id, name, exact FROM stored_steps WHERE run IN ({runs}) AND id IN ({marks(chunk)})"
        for row in connection.rows(sql, *map(rows.printable, chunk)):
            step = rows.fields_of(("id", "name", "exact"), row)
            names[step["id"]] = step["name"]
    return names
