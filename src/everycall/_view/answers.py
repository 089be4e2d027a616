"""What the server answers to each of the front end's questions. No HTTP here."""

import time
from collections.abc import Callable, Mapping
from itertools import islice

from everycall._store.queries import Queries
from everycall._view import shapes
from everycall._view.history import History
from everycall._view.shapes import Json

RUNS_A_PAGE = 50
FIRST_RECORDS = 2_000
"""Of each type, in the first answer about a run, so that a huge run shows at once."""
MOST_RECORDS = 100_000
"""The newest, of each type. A browser tab holds no more in comfort."""
CALLS_COMPARED = 300


class NotFound(Exception):
    """The message is for the user."""


def runs(queries: Queries, asked: Mapping[str, str]) -> Json:
    marker = queries.marker()
    if marker == asked.get("since"):
        return {"unchanged": True, "now": time.time()}
    page = asked.get("page", "")
    skipped = max(int(page) - 1, 0) * RUNS_A_PAGE if page.isdecimal() and len(page) < 10 else 0
    search, outcome, failed = asked.get("q", "").strip(), asked.get("outcome"), bool(asked.get("failed"))
    found = queries.newest_runs(RUNS_A_PAGE, skipped, search=search, outcome=outcome, failed=failed)
    return {
        "store": queries.location,
        "marker": marker,
        "runs": [each.to_dict() for each in found],
        "skipped": skipped,
        "total": queries.count_runs(search=search, outcome=outcome, failed=failed),
        "now": time.time(),
    }


def run(queries: Queries, asked: Mapping[str, str]) -> Json:
    """A run's records, or with `since` those that changed after that marker.

    With `first`, only the start of the run; if there is more, the answer has no marker.
    """
    run_id, since = asked.get("id", ""), asked.get("since")
    marker = queries.marker(run_id)
    found = queries.run(run_id)
    if found is None:
        raise NotFound(f"The store {queries.location} has no run {run_id!r}. It may have been pruned.")
    if marker == since:
        return {"unchanged": True, "now": time.time()}
    limit = FIRST_RECORDS if asked.get("first") else MOST_RECORDS
    attempts = list(
        map(shapes.outline, islice(queries.outlines(run_id, since=since, newest=MOST_RECORDS), limit))
    )
    is_window = not since and found.totals.attempts > MOST_RECORDS
    # A step from before the attempts that are shown would look as if it had made no call.
    start = attempts[0]["started_at"] if attempts and is_window else 0.0
    all_steps = queries.steps(run_id, since=since, newest=MOST_RECORDS)
    steps = list(islice((step for step in all_steps if (step.ended_at or start) >= start), limit))
    all_events = queries.fallback_events(run_id, since=since, newest=MOST_RECORDS)
    events = list(islice((event for event in all_events if event.at >= start), limit))
    cut = limit in (len(attempts), len(steps), len(events))
    return shapes.timeline(found, attempts, steps, events) | {
        "marker": None if cut and asked.get("first") else marker,
        "cut": cut,
        "most": MOST_RECORDS,
    }


def attempt(queries: Queries, asked: Mapping[str, str]) -> Json:
    found = queries.attempt(asked.get("run", ""), asked.get("id", ""))
    if found is None:
        raise NotFound("The store no longer holds this attempt. Its run may have been pruned.")
    content = shapes.content(found)
    if found.encoded.messages is None:
        return content
    content["messages"] = list(map(shapes.as_text, found.encoded.messages))
    history = History()
    for earlier in reversed(queries.earlier(found, CALLS_COMPARED)):
        history.add(earlier)
    if previous := history.previous(found):
        content["previous"] = history.difference(found, previous)
    return content


ANSWERS: dict[str, Callable[[Queries, Mapping[str, str]], Json]] = {
    "runs": runs,
    "run": run,
    "attempt": attempt,
}
