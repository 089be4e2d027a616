"""The `/api` routes, each a function from the store and the query's parameters to JSON. No HTTP here."""

import time
from collections.abc import Callable, Mapping
from itertools import islice

from msgspec import to_builtins

from everycall._store.queries import Queries
from everycall._view import payloads
from everycall._view.history import History
from everycall._view.payloads import Json
from everycall._wire.conversation import read_message

RUNS_A_PAGE = 50
FIRST_RECORDS = 2_000
"""How many attempts, steps and events the first answer holds, so that a huge run shows at once."""
MOST_RECORDS = 100_000
"""How many of a run's newest attempts, steps and events are shown: what a tab holds in comfort."""
CALLS_COMPARED = 300
"""How many earlier attempts are searched for an attempt's previous call."""


class NotFound(Exception):
    """The store has no such run or attempt. The page shows the message to the user."""


def runs(queries: Queries, query: Mapping[str, str]) -> Json:
    """A page of the list of runs. Its `marker` names the store's state: send it back as `since`."""
    marker = queries.marker()
    if marker == query.get("since"):
        return {"unchanged": True, "now": time.time()}
    page = query.get("page", "")
    skipped = max(int(page) - 1, 0) * RUNS_A_PAGE if page.isdecimal() and len(page) < 10 else 0
    search, outcome, failed = query.get("q", "").strip(), query.get("outcome"), bool(query.get("failed"))
    found = queries.newest_runs(RUNS_A_PAGE, skipped, search=search, outcome=outcome, failed=failed)
    return {
        "store": queries.location,
        "marker": marker,
        "runs": [each.to_dict() for each in found],
        "skipped": skipped,
        "total": queries.count_runs(search=search, outcome=outcome, failed=failed),
        "now": time.time(),
    }


def run(queries: Queries, query: Mapping[str, str]) -> Json:
    """A run's records, or with `since` those that changed after that marker.

    With `first`, only the start of the run; if there is more, the answer has no marker.
    """
    run_id, since = query.get("id", ""), query.get("since")
    marker = queries.marker(run_id)
    found = queries.run(run_id)
    if found is None:
        raise NotFound(f"The store {queries.location} has no run {run_id!r}. It may have been pruned.")
    if marker == since:
        return {"unchanged": True, "now": time.time()}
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


ROUTES: dict[str, Callable[[Queries, Mapping[str, str]], Json]] = {
    "runs": runs,
    "run": run,
    "attempt": attempt,
}
