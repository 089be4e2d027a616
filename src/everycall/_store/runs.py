"""Runs as readers see them: with their totals and losses, and `interrupted` where their owner has died."""

from collections import defaultdict
from collections.abc import Sequence

from everycall._records.runs import Run
from everycall._records.totals import Totals, total
from everycall._store import liveness, rows, tallies
from everycall._store.database import Connection
from everycall._store.rows import Fields
from everycall._store.selecting import unended

_COLUMNS = ("seq", "id", "name", "started_at", "ended_at", "outcome", "exact")


def _live_runs(connection: Connection) -> set[int]:
    """A run lives as long as its owner. Children that outlive the owner cannot end it."""
    return {run for run, joined in liveness.live_writers(connection).values() if not joined}


def condition(
    connection: Connection, search: str | None, outcome: str | None, failed: bool
) -> tuple[str, list[str]]:
    conditions, parameters = ["TRUE"], []
    if outcome in ("running", "interrupted"):
        live = f"outcome = 'running' AND seq IN ({', '.join(map(str, {0, *_live_runs(connection)}))})"
        conditions.append(
            live if outcome == "running" else f"outcome IN ('running', 'interrupted') AND NOT ({live})"
        )
    elif outcome:
        conditions.append("outcome = ?")
        parameters.append(rows.printable(outcome))
    if failed:
        tally = f"run = stored_runs.seq AND dimension = '{tallies.WHOLE_RUN}'"
        conditions.append(f"EXISTS (SELECT 1 FROM stored_tallies WHERE {tally} AND failed > 0)")
    if search:
        like = f"{'LIKE' if connection.dialect == 'sqlite' else 'ILIKE'} ? ESCAPE '!'"
        conditions.append(
            f"(id {like} OR name {like} OR EXISTS (SELECT 1 FROM stored_tallies WHERE run = stored_runs.seq"
            f" AND key <> 'null' AND dimension <> '{tallies.UNNAMED_STEP}' AND key {like}))"
        )
        literal = "".join(f"!{c}" if c in "!%_" else c for c in rows.printable(search[:1000]))
        parameters += [f"%{literal}%"] * 3
    return " AND ".join(conditions), parameters


def select(connection: Connection, clauses: str, *parameters: object) -> list[Fields]:
    found = connection.rows(f"SELECT {', '.join(_COLUMNS)} FROM stored_runs {clauses}", *parameters)
    return [rows.fields_of(_COLUMNS, row) for row in found]


def with_totals(connection: Connection, found: Sequence[Fields]) -> list[Run]:
    if not found:
        return []
    among = f"run IN ({', '.join(str(fields['seq']) for fields in found)})"
    dropped: dict[int, int] = dict(
        connection.rows(f"SELECT run, sum(dropped) FROM stored_writers WHERE {among} GROUP BY run")
    )
    sql = f"SELECT run, {tallies.SUMS_SQL} FROM stored_tallies WHERE {among} AND dimension = ? GROUP BY run"
    totals = {row[0]: tallies.totals_from(row[1:]) for row in connection.rows(sql, tallies.WHOLE_RUN)}
    in_flight = defaultdict(list)
    for attempt in unended(connection, f"t.{among}"):
        in_flight[attempt.run_id].append(attempt)
    live = _live_runs(connection) if any(fields["outcome"] == "running" for fields in found) else set()
    runs = []
    for fields in found:
        seq, outcome = fields["seq"], fields["outcome"]
        sums = totals.get(seq, Totals())
        runs.append(
            Run(
                id=fields["id"],
                name=fields["name"],
                started_at=fields["started_at"],
                ended_at=fields["ended_at"],
                outcome="interrupted" if outcome == "running" and seq not in live else outcome,
                totals=sums + total(in_flight[fields["id"]]) if fields["id"] in in_flight else sums,
                dropped=int(dropped.get(seq, 0)),
            )
        )
    return runs
