"""Runs as readers see them: with their totals and losses, and `interrupted` where their owner has died."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import msgspec

from everycall._records import gaps, unrecorded
from everycall._records.runs import Run
from everycall._records.totals import Totals, total
from everycall._records.unrecorded import Sightings
from everycall._store import keys, liveness, rows, schema, sums
from everycall._store.database import Connection, listed
from everycall._store.filters import Filter
from everycall._store.rows import Fields
from everycall._store.selecting import unended

_COLUMNS = ("seq", "id", "name", "started_at", "ended_at", "outcome", "exact")

Order = Literal["started", "name", "duration", "calls", "attempts", "failed", "tokens", "cost"]
_SUMMED_ORDERS = {
    "calls": "sum(calls)",
    "attempts": "sum(attempts)",
    "failed": "sum(failed)",
    "tokens": "sum(coalesce(input_tokens, 0) + coalesce(output_tokens, 0))",
    "cost": "sum(cost_usd)",
}
_ORDERS = {
    "started": "started_at",
    "name": "lower(name)",
    "duration": "ended_at - started_at",
    **_SUMMED_ORDERS,
}


def _live_runs(connection: Connection) -> set[int]:
    """A run lives as long as its owner. Children that outlive the owner cannot end it."""
    return {writer.run for writer in liveness.live_writers(connection).values() if not writer.joined}


def condition(
    connection: Connection, search: str | None, outcome: str | None, failed: bool, chosen: Filter
) -> tuple[str, list[str]]:
    """The SQL and the parameters that keep the runs which `Queries.newest_runs` describes."""
    conditions, parameters = [kept_by(connection, chosen)], []
    if outcome in ("running", "interrupted"):
        live = f"outcome = 'running' AND seq IN ({listed({0, *_live_runs(connection)})})"
        conditions.append(
            live if outcome == "running" else f"outcome IN ('running', 'interrupted') AND NOT ({live})"
        )
    elif outcome:
        conditions.append("outcome = ?")
        parameters.append(rows.printable(outcome))
    if failed:
        its_sums = f"run = stored_runs.seq AND dimension = '{sums.WHOLE_RUN}'"
        conditions.append(f"EXISTS (SELECT 1 FROM stored_tallies WHERE {its_sums} AND failed > 0)")
    if search:
        like = f"{'LIKE' if connection.dialect == 'sqlite' else 'ILIKE'} ? ESCAPE '!'"
        conditions.append(
            f"(id {like} OR name {like} OR EXISTS (SELECT 1 FROM stored_tallies WHERE run = stored_runs.seq"
            f" AND key <> 'null' AND dimension <> '{sums.UNNAMED_STEP}' AND key {like})"
            f" OR EXISTS (SELECT 1 FROM stored_steps s WHERE s.run = stored_runs.seq AND s.name {like}))"
        )
        literal = "".join(f"!{c}" if c in "!%_" else c for c in rows.printable(search[:1000]))
        parameters += [f"%{literal}%"] * 4
    return " AND ".join(conditions), parameters


def kept_by(connection: Connection, chosen: Filter) -> str:
    """The condition that keeps the runs with an attempt or a step that the filter keeps.

    A filter that asks nothing of an attempt but its time also keeps the runs that began then.
    """
    if not chosen:
        return "TRUE"
    sources = [
        f"SELECT run FROM stored_attempts t WHERE {keys.attempts(connection, chosen)}",
        f"SELECT run FROM stored_steps t WHERE {keys.steps(connection, chosen)}",
    ]
    if chosen.is_only_of_times_and_runs:
        starts = "SELECT seq AS run, started_at FROM stored_runs"
        sources.append(f"SELECT run FROM ({starts}) t WHERE {keys.attempts(connection, chosen)}")
    return f"seq IN ({' UNION '.join(sources)})"


def ordering(order: Order, ascending: bool) -> str:
    """What follows ORDER BY. Ties come newest first, and runs without the value last."""
    value = _ORDERS[order]
    if order in _SUMMED_ORDERS:
        its_sums = f"run = stored_runs.seq AND dimension = '{sums.WHOLE_RUN}'"
        value = f"(SELECT coalesce({value}, 0) FROM stored_tallies WHERE {its_sums})"
    direction = "ASC" if ascending else "DESC"
    if order == "started":
        return f"started_at {direction}, seq {direction}"
    return f"{value} {direction} NULLS LAST, started_at DESC, seq DESC"


def totals_of_all(connection: Connection, where: str, *parameters: object) -> Totals:
    """The sum of the totals of the runs that meet `where`."""
    found = connection.rows(f"SELECT seq FROM stored_runs WHERE {where}", *parameters)
    among = f"run IN ({listed(seq for (seq,) in [(0,), *found])})"
    ((_, ended),) = sums.read(connection, (), sums.WHOLE_RUN, among)
    return ended + total(unended(connection, among))


def select(connection: Connection, clauses: str, *parameters: object) -> list[Fields]:
    found = connection.rows(f"SELECT {', '.join(_COLUMNS)} FROM stored_runs {clauses}", *parameters)
    return [rows.fields_of(_COLUMNS, row) for row in found]


def sightings(connection: Connection, among: str) -> dict[int, list[Sightings]]:
    """What the processes of each run have said of connections that no tap saw. `among` selects on `run`."""
    found = defaultdict(list)
    if schema.present(connection, "stored_writers", ["sightings"]):
        sql = (
            f"SELECT run, sightings FROM stored_writers WHERE {among} AND sightings IS NOT NULL ORDER BY seq"
        )
        for run, text in connection.rows(sql):
            found[run].append(msgspec.convert(json.loads(text), Sightings))
    return found


def with_totals(connection: Connection, found: Sequence[Fields]) -> list[Run]:
    if not found:
        return []
    among = f"run IN ({listed(fields['seq'] for fields in found)})"
    dropped: dict[int, int] = dict(
        connection.rows(f"SELECT run, sum(dropped) FROM stored_writers WHERE {among} GROUP BY run")
    )
    summed = sums.read(connection, ["run"], sums.WHOLE_RUN, f"{among} AND attempts > 0")
    totals = {run: its_totals for (run,), its_totals in summed}
    in_flight = defaultdict(list)
    for attempt in unended(connection, f"t.{among}"):
        in_flight[attempt.run_id].append(attempt)
    live = _live_runs(connection) if any(fields["outcome"] == "running" for fields in found) else set()
    shares = sightings(connection, among)
    runs = []
    for fields in found:
        seq, outcome = fields["seq"], fields["outcome"]
        ended = totals.get(seq, Totals())
        if outcome == "ok" and dropped.get(seq):  # As stored before there was a word for it.
            outcome = "incomplete"
        elif outcome == "running" and seq not in live:
            outcome = "interrupted"
        run_totals = ended + total(in_flight[fields["id"]]) if fields["id"] in in_flight else ended
        derived = {"outcome": outcome, "totals": run_totals, "dropped": int(dropped.get(seq, 0))}
        derived["unrecorded_by"] = unseen = unrecorded.of_run(shares[seq])
        if outcome != "running" and not (run_totals.attempts or unseen or dropped.get(seq)):
            clues = (clue for share in shares[seq] for clue in share.clues)
            derived["likely_cause"] = gaps.likely_cause(clues, outcome)
        runs.append(Run(**rows.own_fields(Run, fields | derived)))
    return runs
