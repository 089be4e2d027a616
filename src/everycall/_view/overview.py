"""Spend over time by one key, arranged for the overview's chart and table. The store does the sums."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal

from everycall._records.totals import GroupTotals, Totals, dearest_first
from everycall._store.filters import Filter
from everycall._store.queries import Queries
from everycall._view.payloads import Json

Interval = Literal["hour", "day", "month"]

MOST_SERIES = 7
"""How many groups get a colour of their own: as many as can be told apart."""
MOST_GROUPS = 50
_LONGEST_BY_HOUR = timedelta(days=2)
_LONGEST_BY_DAY = timedelta(days=120)


def overview(queries: Queries, by: str, chosen: Filter) -> Json:
    """The `OverviewAnswer` of `typings/viewer.d.ts`, but for its marker and warnings."""
    cells = queries.breakdown(["day", by], chosen)
    interval = _interval([_start_of(day, "day") for (day, _), _ in cells])
    if interval == "hour" and cells:
        cells = queries.breakdown(["hour", by], chosen)

    by_key: dict[str | None, Totals] = defaultdict(Totals)
    for (_, key), totals in cells:
        by_key[key] += totals
    groups = dearest_first(by_key.items())
    places = {key: min(place, MOST_SERIES) for place, (key, _) in enumerate(groups)}
    parts: dict[datetime, dict[int, Totals]] = defaultdict(lambda: defaultdict(Totals))
    for (period, key), totals in cells:
        parts[_start_of(period, interval)][places[key]] += totals

    rows = [_row(queries, by, group) for group in groups[:MOST_GROUPS]]
    series = [{"label": row["label"], "colour": str(place)} for place, row in enumerate(rows[:MOST_SERIES])]
    if len(groups) > MOST_SERIES:
        series.append({"label": "(others)", "colour": "others"})
    if rest := groups[MOST_GROUPS:]:
        rows.append({"key": None, "label": f"({len(rest):,} more)", "totals": _sum(t for _, t in rest)})
    return {
        "by": by,
        "totals": _sum(by_key.values()),
        "group_count": len(groups),
        "groups": rows,
        "series": series,
        "interval": interval,
        "periods": list(_periods(parts, interval, len(series))),
    }


def _sum(totals: Iterable[Totals]) -> Json:
    return sum(totals, Totals()).to_dict()


def _row(queries: Queries, by: str, group: GroupTotals) -> Json:
    label = group.key or "(none)"
    if by == "run" and (run := queries.run(label)) and run.name:
        label = f"{run.name} ({run.id[:8]})"
    return {"key": group.key, "label": label, "totals": group.totals.to_dict()}


def _interval(days: list[datetime]) -> Interval:
    span = max(days) - min(days) if days else timedelta()
    if span < _LONGEST_BY_HOUR:
        return "hour"
    return "day" if span < _LONGEST_BY_DAY else "month"


def _start_of(period: str | None, interval: Interval) -> datetime:
    """The start of the interval that holds a day or an hour, as the store names it."""
    start = datetime.fromisoformat(str(period)).replace(tzinfo=UTC)
    return start.replace(day=1) if interval == "month" else start


def _end_of(start: datetime, interval: Interval) -> datetime:
    if interval == "month":
        return (start + timedelta(days=31)).replace(day=1)
    return start + (timedelta(hours=1) if interval == "hour" else timedelta(days=1))


def _periods(
    parts: Mapping[datetime, Mapping[int, Totals]], interval: Interval, series_count: int
) -> Iterator[Json]:
    """Every period from the first with an attempt to the last, so that a quiet one shows as a gap."""
    if not parts:
        return
    start, last = min(parts), max(parts)
    while start <= last:
        end, found = _end_of(start, interval), parts.get(start, {})
        yield {
            "start": f"{start:%Y-%m-%dT%H:%MZ}",
            "end": f"{end:%Y-%m-%dT%H:%MZ}",
            "totals": _sum(found.values()),
            "parts": [found[place].to_dict() if place in found else None for place in range(series_count)],
        }
        start = end
