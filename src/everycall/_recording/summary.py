"""A run's summary as plain text."""

from collections.abc import Iterable, Iterator, Mapping

from everycall._records import gaps
from everycall._records.formats import counted, format_cost, format_count, format_seconds, with_estimate
from everycall._records.runs import Run
from everycall._records.tables import Cell, align
from everycall._records.totals import GroupTotals, Totals, dearest_first

_NOTABLE_EVENTS = ("retry", "abandon_stream_retry", "reject", "degrade", "recover")
_HEADINGS = ("model", "calls", "attempts", "failed", "input", "cached", "output", "cost")
_ESTIMATED = (
    '~ is a guess from sizes. A Chat stream reports usage with stream_options={"include_usage": True}.'
)


def summarize(
    run: Run, by_model: Iterable[tuple[str | None, Totals]], event_counts: Mapping[str, int], dash: str = "-"
) -> str:
    """`dash` stands for the tokens and cost of a model whose attempts were all turned away."""
    totals, dropped = run.totals, run.dropped
    if totals.attempts:
        head = f"{counted(totals.calls, 'call')}, {counted(totals.attempts, 'attempt')}"
        head += f", {totals.failed:,} failed"
        lines = [
            f"everycall: {head}, {format_seconds(totals.lost_s)} lost to retries",
            *_table(by_model, totals, dash),
        ]
    else:
        lines = [f"everycall: no model calls were {'kept' if dropped else 'seen'}."]
        if run.likely_cause and not (dropped or run.unrecorded_by):
            lines.append(f"  {run.likely_cause}")
    if events := [f"{event_counts[name]:,} {name}" for name in _NOTABLE_EVENTS if event_counts.get(name)]:
        lines.append(f"  Fallback events: {', '.join(events)}.")
    lines += [f"  {line}" for line in (*caveats(totals), *gaps.warnings(run.unrecorded_by))]
    if dropped:
        lines.append(f"  Lost: {counted(dropped, 'record')} dropped. The `everycall` logger says why.")
    return "\n".join(lines)


def caveats(totals: Totals) -> Iterator[str]:
    """A sentence for each kind of thing that the totals leave out."""
    if totals.refused:
        yield f"Refused by a budget, and not sent: {counted(totals.refused, 'attempt')}."
    if totals.unknown_usage:
        yield f"Not in tokens or cost: {counted(totals.unknown_usage, 'attempt')} with unknown usage."
    if totals.estimated_cost_usd:
        yield _ESTIMATED
    if wholly_unpriced := totals.unpriced - totals.unpriced_fees:
        yield f"Not in cost: {counted(wholly_unpriced, 'attempt')} unpriced."
    if totals.unpriced_fees:
        yield f"Not in cost: fees of unknown price on {counted(totals.unpriced_fees, 'attempt')}."


def _table(by_model: Iterable[tuple[str | None, Totals]], totals: Totals, dash: str) -> list[str]:
    models = dearest_first(by_model)
    if len(models) > 1:
        models.append(GroupTotals("total", totals))
    rows = [_HEADINGS, *(_row(model, sums, dash) for model, sums in models)]
    return [f"  {line}" for line in align([list(map(Cell, row)) for row in rows], left=[0])]


def _row(model: str | None, totals: Totals, dash: str) -> tuple[str, ...]:
    usage = totals.usage
    counts = (totals.calls, totals.attempts, totals.failed)
    tokens = (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens)
    cost = with_estimate(format_cost(totals.cost_usd), totals.estimated_cost_usd)
    is_free = usage == Totals().usage and totals.cost_usd == 0
    spend = [dash] * 4 if is_free else [*map(format_count, tokens), cost]
    return (model or "(unknown model)", *map(format_count, counts), *spend)
