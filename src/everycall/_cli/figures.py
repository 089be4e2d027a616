"""Totals as table cells, and the summary of a stored run."""

from everycall._cli import terminal
from everycall._recording.summary import summarize
from everycall._records.formats import UNKNOWN, format_cost, format_count, with_estimate
from everycall._records.runs import Run
from everycall._records.tables import Cell
from everycall._records.totals import Totals
from everycall._store.queries import Queries

COUNT_HEADINGS = ("calls", "attempts", "failed")
SPEND_HEADINGS = ("input", "output", "cost")
NOTHING = "-"
_NO_USAGE = Totals().usage


def dash() -> str:
    """What a drawn run has for `NOTHING`: the viewer's dash, if the output's encoding has it."""
    return "\N{EN DASH}" if terminal.can_show("\N{EN DASH}") else NOTHING


def counts(totals: Totals) -> list[Cell]:
    failed = Cell(f"{totals.failed:,}", "bad" if totals.failed else "")
    return [Cell(f"{totals.calls:,}"), Cell(f"{totals.attempts:,}"), failed]


def tokens(count: int | None, totals: Totals, nothing: str = NOTHING) -> Cell:
    """`?` is unknown, `-` is none reported, and a closing `+` marks a sum that lacks some parts."""
    if count is None:
        return Cell(UNKNOWN, "odd") if totals.unknown_usage else Cell(nothing, "faint")
    return Cell(format_count(count) + ("+" if totals.unknown_usage else ""))


def cost(totals: Totals, nothing: str = NOTHING) -> Cell:
    """Marked as `tokens` are, and with `~` before an estimate."""
    if totals.cost_usd is None:
        return Cell(with_estimate(UNKNOWN, totals.estimated_cost_usd), "odd")
    if not totals.cost_usd and totals.usage == _NO_USAGE:
        return Cell(nothing, "faint")
    known = format_cost(totals.cost_usd) + ("+" if totals.unknown_usage or totals.unpriced else "")
    return Cell(with_estimate(known, totals.estimated_cost_usd))


def spend(totals: Totals, nothing: str = NOTHING) -> list[Cell]:
    counts = totals.usage.input_tokens, totals.usage.output_tokens
    return [*(tokens(count, totals, nothing) for count in counts), cost(totals, nothing)]


def summary(queries: Queries, run: Run) -> str:
    return summarize(run, queries.costs("model", run.id), queries.count_events(run.id), dash())
