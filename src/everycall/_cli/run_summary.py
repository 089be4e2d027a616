"""What `run` and `proxy` say when their run has ended."""

from collections.abc import Iterator

from everycall._cli import figures, terminal
from everycall._cli.options import store_words
from everycall._records.attempts import Attempt
from everycall._records.formats import counted, format_cost
from everycall._records.runs import Run
from everycall._runtime.guard import fault
from everycall._store.errors import StoreError
from everycall._store.queries import Queries, open_queries

_MATERIAL_USD = 0.01
_MATERIAL_SHARE = 0.1
# The program's exit waits for the summary, so only the start of a large run is looked at.
_MAX_ATTEMPTS = 500
_MAX_REQUEST_BYTES = 64 << 20


def report(store: str, run_id: str, unreported: int) -> str:
    try:
        with open_queries(store) as queries:
            run = queries.run(run_id)
            if run is None or run.ended_at is None:
                raise StoreError(f"The store {queries.location} could not be written.")
            hint = terminal.paint(f"everycall show {run_id}{store_words(queries.location)}", "strong")
            lines = [figures.summary(queries, run), *_waste(queries, run), f"See each call: {hint}"]
            return "\n".join(["", *lines])
    except StoreError as error:
        return apology(run_id, unreported, error)


def apology(run_id: str, unreported: int, error: StoreError) -> str:
    reason = terminal.paint(" ".join(str(error).split()))
    fate = f"lost {counted(unreported, 'record')}" if unreported else "may be lost in whole or in part"
    return f"\neverycall: there is no summary, and run {run_id} {fate}. {reason}"


def _waste(queries: Queries, run: Run) -> Iterator[str]:
    """A line that points to `explain`, if the dearest finding is worth the reader's time."""
    if (run.totals.cost_usd or 0) < _MATERIAL_USD:
        return
    from everycall._analysis import explain

    attempts = list(_first_attempts(queries, run))
    try:
        explanation = explain(attempts)
    except Exception:  # The exit status is the program's, whatever goes wrong here.
        fault("looking for waste")
        return
    is_partial = len(attempts) < run.totals.attempts
    # A tool may well be called in the part that was not read.
    findings = [each for each in explanation.findings if not (is_partial and each.kind == "unused_tools")]
    wasted = (findings[0].cost_usd or 0) if findings else 0
    if wasted >= max(_MATERIAL_USD, _MATERIAL_SHARE * (explanation.cost_usd or 0)):
        scope = f" in the first {counted(len(attempts), 'attempt')}" if is_partial else ""
        hint = terminal.paint(f"everycall explain {run.id}{store_words(queries.location)}", "strong")
        yield f"About {format_cost(wasted)} was wasted{scope} ({findings[0].kind}). See why: {hint}"


def _first_attempts(queries: Queries, run: Run) -> Iterator[Attempt]:
    size = 0
    for count, attempt in enumerate(queries.attempts(run.id), 1):
        yield attempt
        size += attempt.request_bytes or 0
        if count == _MAX_ATTEMPTS or size > _MAX_REQUEST_BYTES:
            return
