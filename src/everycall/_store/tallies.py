"""Running sums, so that totals and costs never scan the attempts.

An attempt is tallied once, in the transaction that stores its end. Readers add those that have not ended.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Literal

from msgspec.structs import astuple

from everycall._records.attempts import Attempt, Usage
from everycall._records.jsontext import dumps
from everycall._records.totals import Totals, known_cost, total
from everycall._store.database import Connection, Row

Grouping = Literal["model", "provider", "aux", "step", "session", "leg"]

DAY_S = 86_400
KEYS: dict[str, Callable[[Attempt], str | None]] = {
    "model": lambda attempt: attempt.model or attempt.response_model,
    "provider": attrgetter("provider"),
    "aux": attrgetter("aux_task"),
    "step": attrgetter("step_id"),
    "session": attrgetter("session_id"),
    "leg": attrgetter("leg"),
}
WHOLE_RUN = "run"
UNNAMED_STEP = "step_id"
"""Stands in for `step` where the writer never saw the step. Readers look its name up."""

_KEY_CHARACTERS = 200  # PostgreSQL refuses an index entry of over 2,700 bytes.
_KEY = ("run", "dimension", "key", "day", "repeated")
_COUNTS = ("calls", "attempts", "failed", "unknown_usage", "unpriced")
_SUMS = (*_COUNTS, "cost_usd", "lost_s", *Usage.__struct_fields__)
_counts = attrgetter(*_COUNTS)
# A sum is NULL until something is reported.
_CONFLICT = f"({', '.join(_KEY)}) DO UPDATE SET " + ", ".join(
    f"{c} = coalesce(stored_tallies.{c} + excluded.{c}, stored_tallies.{c}, excluded.{c})" for c in _SUMS
)
SUMS_SQL = ", ".join(f"sum({column})" for column in _SUMS)


def add(
    connection: Connection, run: int, ended: Iterable[tuple[Attempt, int]], step_names: Mapping[str, str]
) -> None:
    """Tally attempts, each given with whether it is repeated."""
    shares = defaultdict(list)
    for attempt, repeated in ended:
        shares[attempt.started_at // DAY_S, repeated].append(attempt)
    rows = []
    for (day, repeated), attempts in shares.items():
        whole = _sums(attempts)
        for (dimension, key), group in _groups(attempts, step_names).items():
            sums = whole if len(group) == len(attempts) else _sums(group)
            rows.append((run, dimension, dumps(key).decode(), int(day), repeated, *sums))
    rows.sort()  # Writers that lock rows in one order cannot deadlock.
    connection.insert("stored_tallies", (*_KEY, *_SUMS), rows, _CONFLICT)


def _groups(
    attempts: list[Attempt], step_names: Mapping[str, str]
) -> dict[tuple[str, str | None], list[Attempt]]:
    groups: dict[tuple[str, str | None], list[Attempt]] = defaultdict(list)
    groups[WHOLE_RUN, None] = attempts
    for dimension, key_of in KEYS.items():
        keys = list(map(key_of, attempts))
        by_key: dict[str | None, list[Attempt]] = defaultdict(list)
        if keys.count(keys[0]) == len(keys):
            by_key[keys[0]] = attempts
        else:
            for key, attempt in zip(keys, attempts, strict=True):
                by_key[key].append(attempt)
        for key, group in by_key.items():
            if dimension != "step" or key is None:
                groups[dimension, shortened(key)] += group
            elif key in step_names:
                groups[dimension, shortened(step_names[key])] += group
            else:
                groups[UNNAMED_STEP, key] += group
    return groups


def shortened(key: str | None) -> str | None:
    return None if key is None else str(key)[:_KEY_CHARACTERS]


def _sums(attempts: list[Attempt]) -> Row:
    totals = total(attempts)
    tokens = [None if count is None else float(count) for count in astuple(totals.usage)]
    return (*_counts(totals), totals.cost_usd or 0.0, totals.lost_s, *tokens)


def key_from(stored: str) -> str | None:
    key: str | None = stored[1:-1] if stored != "null" and "\\" not in stored else json.loads(stored)
    return key


def totals_from(sums: Row) -> Totals:
    """From the columns of `SUMS_SQL`."""
    calls, attempts, failed, unknown_usage, unpriced = map(int, sums[:5])
    return Totals(
        calls=calls,
        attempts=attempts,
        failed=failed,
        usage=Usage(*[None if count is None else int(count) for count in sums[7:]]),
        cost_usd=known_cost(sums[5] or 0.0, unknown_usage + unpriced),
        unknown_usage=unknown_usage,
        unpriced=unpriced,
        lost_s=sums[6] or 0.0,
    )
