"""The `/api` routes, each a function from the store and the query's parameters to JSON. No HTTP here."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from typing import TypedDict, get_args

from msgspec import to_builtins

from everycall import _analysis
from everycall._records import gaps
from everycall._records.runs import Run
from everycall._records.totals import Totals
from everycall._store.errors import StoreError
from everycall._store.filters import Filter, parse_filter, parse_key
from everycall._store.queries import Queries
from everycall._store.runs import Order
from everycall._view import payloads
from everycall._view.history import History
from everycall._view.overview import overview as spend_over_time
from everycall._view.payloads import Json
from everycall._wire.conversation import read_message, read_settings

RUNS_A_PAGE = 50
FIRST_RECORDS = 2_000
"""How many attempts, steps and events the first answer holds, so that a huge run shows at once."""
MOST_RECORDS = 100_000
"""How many of a run's newest attempts, steps and events are shown: what a tab holds in comfort."""
CALLS_COMPARED = 300
"""How many earlier attempts are searched for an attempt's previous call."""
MOST_HITS = 200

_WHERE = "where."


class NotFound(Exception):
    """The store has no such run or attempt. The page shows the message to the user."""


class _RunFilter(TypedDict):
    """The arguments that say which runs are listed, counted and summed."""

    search: str
    outcome: str | None
    failed: bool
    chosen: Filter


def _chosen(query: Mapping[str, str]) -> Filter:
    """`from`, `to` and each `where.KEY` are the commands' filters. `since` is taken: it is a marker."""
    where = [f"{name.removeprefix(_WHERE)}={text}" for name, text in query.items() if name.startswith(_WHERE)]
    return parse_filter(query.get("from"), query.get("to"), where)


def _unchanged() -> Json:
    """The answer to a page whose marker is still the store's."""
    return {"unchanged": True, "now": time.time()}


def _find_run(queries: Queries, reference: str) -> Run:
    """The run with this id, or the only one whose id starts so."""
    if found := queries.run(reference):
        return found
    with suppress(StoreError):
        if reference:
            return queries.resolve(reference)
    raise NotFound(
        f"The store {queries.location} has no run {reference!r}, and no single run whose id starts so. "
        "It may have been pruned."
    )


def runs(queries: Queries, query: Mapping[str, str]) -> Json:
    """A page of the list of runs. Its `marker` names the store's state: send it back as `since`."""
    marker = queries.marker()
    if marker == query.get("since"):
        return _unchanged()
    page = query.get("page", "")
    skipped = max(int(page) - 1, 0) * RUNS_A_PAGE if page.isdecimal() and len(page) < 10 else 0
    wanted = _RunFilter(
        search=query.get("q", "").strip(),
        outcome=query.get("outcome"),
        failed=bool(query.get("failed")),
        chosen=_chosen(query),
    )
    order: Order = next((each for each in get_args(Order) if each == query.get("sort")), "started")
    ascending = bool(query.get("ascending"))
    found = queries.newest_runs(RUNS_A_PAGE, skipped, order=order, ascending=ascending, **wanted)
    return {
        "store": queries.location,
        "marker": marker,
        "runs": [each.to_dict() for each in found],
        "skipped": skipped,
        "total": queries.count_runs(**wanted),
        "totals": queries.total_of_runs(**wanted).to_dict(),
        "passing": _passing(queries, wanted["chosen"], found),
        "now": time.time(),
    }


def _passing(queries: Queries, chosen: Filter, listed: list[Run]) -> Json | None:
    """The totals of the attempts that a filter keeps: in the whole store, and in each listed run."""
    if not chosen:
        return None
    by_run = {run_id: totals for (run_id,), totals in queries.breakdown(["run"], chosen)}
    return {
        "totals": sum(by_run.values(), Totals()).to_dict(),
        "by_run": {each.id: by_run[each.id].to_dict() for each in listed if each.id in by_run},
    }


def run(queries: Queries, query: Mapping[str, str]) -> Json:
    """A run's records, or with `since` those that changed after that marker.

    With `first`, only the start of the run; if there is more, the answer has no marker.
    """
    run_id, since = _find_run(queries, query.get("id", "")).id, query.get("since")
    marker = queries.marker(run_id)
    # Read after the marker, so that its totals are no older than that.
    found = _find_run(queries, run_id)
    if marker == since:
        return _unchanged()
    limit = FIRST_RECORDS if query.get("first") else MOST_RECORDS
    attempts = list(
        map(payloads.outline, islice(queries.outlines(run_id, since=since, newest=MOST_RECORDS), limit))
    )
    is_window = not since and found.totals.attempts > MOST_RECORDS
    # A step from before the attempts that are shown would look as if it had made no call.
    start = attempts[0]["started_at"] if attempts and is_window else 0.0
    all_steps = queries.steps(run_id, since=since, newest=MOST_RECORDS)
    steps = list(islice((step for step in all_steps if (step.ended_at or start) >= start), limit))
    all_events = queries.fallback_events(run_id, since=since, newest=MOST_RECORDS)
    events = list(islice((event for event in all_events if event.at >= start), limit))
    cut = limit in (len(attempts), len(steps), len(events))
    return payloads.timeline(found, attempts, steps, events) | {
        "marker": None if cut and query.get("first") else marker,
        "cut": cut,
        "most": MOST_RECORDS,
    }


def attempt(queries: Queries, query: Mapping[str, str]) -> Json:
    """An attempt's details. `messages` is what was sent, and `history` the same as `Message`s."""
    found = queries.attempt(query.get("run", ""), query.get("id", ""))
    if found is None:
        raise NotFound("The store no longer holds this attempt. Its run may have been pruned.")
    content = payloads.details(found) | payloads.fields_of(found, payloads.CONTENT_FIELDS)
    response_id = read_settings(found.api, found.encoded.params).continues
    if response_id and (continued := queries.answered_with(response_id, found.run_id)):
        content["continued"] = {"run_id": continued.run_id, "id": continued.id}
    if found.encoded.messages is None:
        return content
    content["messages"] = list(map(payloads.as_text, found.encoded.messages))
    content["history"] = [to_builtins(read_message(found.api, each)) for each in found.encoded.messages]
    history = History()
    for earlier in reversed(queries.earlier(found, CALLS_COMPARED)):
        history.add(earlier)
    if previous := history.previous(found):
        content["previous"] = history.difference(found, previous)
    return content


def overview(queries: Queries, query: Mapping[str, str]) -> Json:
    """Spend over time, split `by` a key. `marker` and `since` are as for `runs`."""
    marker = queries.marker()
    if marker == query.get("since"):
        return _unchanged()
    chosen = _chosen(query)
    spend = spend_over_time(queries, parse_key(query.get("by", "model")), chosen)
    return spend | {"warnings": list(gaps.warnings(queries.unrecorded(chosen))), "marker": marker}


def search(queries: Queries, query: Mapping[str, str]) -> Json:
    """The oldest attempts whose content holds the text `q`."""
    text, chosen = query.get("q", "").strip(), _chosen(query)
    hits = queries.search(text, chosen, MOST_HITS + 1) if text else []
    its_runs = filter(None, map(queries.run, {hit.run_id for hit in hits}))
    names = {each.id: each.name for each in its_runs}
    return {
        "hits": [hit._asdict() | {"run_name": names.get(hit.run_id)} for hit in hits[:MOST_HITS]],
        "cut": len(hits) > MOST_HITS,
    }


def explain(queries: Queries, query: Mapping[str, str]) -> Json:
    """A run's findings and context breakdown."""
    return _analysis.explain(queries.attempts(_find_run(queries, query.get("id", "")).id)).to_dict()


def compare(queries: Queries, query: Mapping[str, str]) -> Json:
    """The runs `a` and `b` side by side, once both are named, and the newest runs to choose from."""
    a, b = (_find_run(queries, query[side]) if query.get(side) else None for side in "ab")
    choices = {each.id: each for each in (*queries.newest_runs(RUNS_A_PAGE), a, b) if each}
    comparison = None
    if a and b:
        recorded = (_analysis.Recorded(queries.attempts(each.id), queries.steps(each.id)) for each in (a, b))
        comparison = _analysis.compare(*recorded).to_dict()
    return {
        "runs": [each.to_dict() for each in choices.values()],
        "a": a and a.to_dict(),
        "b": b and b.to_dict(),
        "comparison": comparison,
    }


def before_any_run(location: str) -> Json:
    """What the pages about the whole store are told while it does not exist."""
    return {"store": location, "awaited": True, "runs": [], "skipped": 0, "total": 0, "now": time.time()}


ROUTES: dict[str, Callable[[Queries, Mapping[str, str]], Json]] = {
    "runs": runs,
    "run": run,
    "attempt": attempt,
    "overview": overview,
    "search": search,
    "explain": explain,
    "compare": compare,
}
ABOUT_ONE_RUN = ("run", "attempt", "explain")
"""The routes that have nothing to say before the store exists."""
