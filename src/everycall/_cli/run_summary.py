"""What `run` and `proxy` say when their run has ended."""

from everycall._cli import figures, terminal
from everycall._cli.options import store_words
from everycall._records.formats import counted
from everycall._store.errors import StoreError
from everycall._store.queries import open_queries


def report(store: str, run_id: str, unreported: int) -> str:
    try:
        with open_queries(store) as queries:
            run = queries.run(run_id)
            if run is None or run.ended_at is None:
                raise StoreError(f"The store {queries.location} could not be written.")
            hint = terminal.paint(f"everycall show {run_id}{store_words(queries.location)}", "strong")
            return f"\n{figures.summary(queries, run)}\nSee each call: {hint}"
    except StoreError as error:
        reason = terminal.paint(" ".join(str(error).split()))
        fate = f"lost {counted(unreported, 'record')}" if unreported else "may be lost in whole or in part"
        return f"\neverycall: there is no summary, and run {run_id} {fate}. {reason}"
