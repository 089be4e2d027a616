"""`everycall diff`."""

import json
import math
from collections.abc import Callable, Iterator

import click

from everycall._analysis import Comparison, Recorded, compare
from everycall._analysis.results import Figures, StepPair
from everycall._cli import terminal
from everycall._cli.options import store_option
from everycall._cli.terminal import paint
from everycall._records.formats import UNKNOWN, counted, format_cost, format_seconds
from everycall._records.runs import Run
from everycall._records.tables import Cell
from everycall._store.queries import open_queries

_MAX_ROWS = 20
_ROUNDING = 1e-9
"""Sums of the same costs in another order may differ by this share."""


def _percent(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if 0 <= (percent := float(text.strip().removesuffix("%"))) < math.inf:
            return percent
    except ValueError:
        pass
    raise click.BadParameter(f"{text!r} is not a percentage of 0 or more, such as 10 or 2.5.")


@click.command("diff")
@click.argument("first", metavar="RUN_A")
@click.argument("second", metavar="RUN_B")
@store_option
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object.")
@click.option(
    "--fail-over",
    metavar="PERCENT",
    callback=_percent,
    help="Exit with status 1 if B costs over this much more than A, or if a cost is unknown.",
)
def command(first: str, second: str, store: str, as_json: bool, fail_over: float | None) -> None:
    """Show what changed from RUN_A to RUN_B (each an id, or its start)."""
    if not (first and second):
        raise click.UsageError("A run's id is empty. `everycall runs` lists them.")
    with open_queries(store) as queries:
        a, b = queries.resolve(first), queries.resolve(second)
        comparison = compare(*(Recorded(queries.attempts(run.id), queries.steps(run.id)) for run in (a, b)))
    gaps = [*_gaps("A", a, comparison.a), *_gaps("B", b, comparison.b)]
    notes = [*comparison.notes, *gaps]
    if as_json:
        click.echo(
            json.dumps(comparison.to_dict() | {"run_a": a.id, "run_b": b.id, "notes": notes}, indent=2)
        )
    else:
        terminal.write([*_report(a, b, comparison), *(paint(note, "odd") for note in notes)])
    if fail_over is None:
        return
    if gaps:
        raise click.ClickException(f"The costs cannot be compared. {' '.join(gaps)}")
    old, new = comparison.a.cost_usd or 0.0, comparison.b.cost_usd or 0.0
    if new > old * (1 + fail_over / 100 + _ROUNDING):
        raise click.ClickException(
            f"Run B costs {format_cost(new)} and run A {format_cost(old)}: over {fail_over:g}% more."
        )


def _gaps(label: str, run: Run, figures: Figures) -> Iterator[str]:
    """A sentence for each reason why the run's cost is not wholly known."""
    if figures.unknown_costs:
        yield (
            f"Run {label} has {counted(figures.unknown_costs, 'attempt')} of unknown cost; "
            f"`everycall costs {run.id}` says why."
        )
    if run.dropped:
        yield f"Run {label} lost {counted(run.dropped, 'record')}, so part of its cost is unknown."
    if run.unrecorded:
        yield f"Run {label} made unrecorded connections to {', '.join(run.unrecorded)}, of unknown cost."


def _report(a: Run, b: Run, comparison: Comparison) -> Iterator[str]:
    yield terminal.run_heading("A ", a.id, a.name)
    yield terminal.run_heading("B ", b.id, b.name)
    yield ""
    yield from _totals(comparison.a, comparison.b)
    if len(comparison.steps) > 1:
        steps = sorted(
            comparison.steps, key=lambda each: -abs((each.b.cost_usd or 0) - (each.a.cost_usd or 0))
        )
        yield from _table(
            ("step", "calls A", "calls B", "cost A", "cost B", "change"), list(map(_step, steps))
        )
    if comparison.tools:
        tools = sorted(comparison.tools, key=lambda each: -abs(each.b - each.a))
        yield from _table(
            ("tool called", "A", "B", "change"), [_row(t.name, t.a, t.b, _count) for t in tools]
        )
    if (pair := comparison.first_difference) and pair.difference:
        step = f" of the step {terminal.shorten(pair.step, 80)}" if pair.step else ""
        yield paint(f"The prompts first differ in call {pair.number}{step}, in {pair.difference.place}:")
        yield from terminal.contrast(pair.difference.before, pair.difference.after)
    else:
        yield "No difference was found between the prompts of paired calls."


def _totals(a: Figures, b: Figures) -> Iterator[str]:
    rows = [
        _row("calls", a.calls, b.calls, _count),
        _row("attempts", a.attempts, b.attempts, _count),
        _row("input tokens", a.input_tokens, b.input_tokens, _count),
        _row("cached tokens", a.cache_read_tokens, b.cache_read_tokens, _count),
        _row("output tokens", a.output_tokens, b.output_tokens, _count),
        [Cell("cost"), *_costs(a, b)],
        _row("time in calls", a.duration_s, b.duration_s, format_seconds),
    ]
    return _table(("", "A", "B", "change"), rows)


def _step(pair: StepPair) -> list[Cell]:
    name = Cell(terminal.shorten(pair.step, 60)) if pair.step else Cell("(no step)", "faint")
    return [name, Cell(_count(pair.a.calls)), Cell(_count(pair.b.calls)), *_costs(pair.a, pair.b)]


def _costs(a: Figures, b: Figures) -> list[Cell]:
    """A closing `+` marks a sum that leaves something out, and then the change is unknown."""
    sums = [
        Cell(format_cost(each.cost_usd) + ("+" if each.cost_usd and each.unknown_costs else ""))
        for each in (a, b)
    ]
    if a.unknown_costs or b.unknown_costs:
        return [*sums, Cell(UNKNOWN, "odd")]
    return [*sums, _change(a.cost_usd, b.cost_usd, format_cost)]


def _table(headings: tuple[str, ...], rows: list[list[Cell]]) -> Iterator[str]:
    yield from terminal.table(headings, rows[:_MAX_ROWS], left=[0])
    if len(rows) > _MAX_ROWS:
        yield paint(f"({len(rows) - _MAX_ROWS:,} more that changed less; --json has all)", "faint")
    yield ""


def _row(name: str, a: float | None, b: float | None, written: Callable[[float], str]) -> list[Cell]:
    values = [Cell(UNKNOWN if each is None else written(each)) for each in (a, b)]
    return [Cell(terminal.shorten(name, 60)), *values, _change(a, b, written)]


def _change(a: float | None, b: float | None, written: Callable[[float], str]) -> Cell:
    if a is None or b is None or math.isclose(a, b, rel_tol=_ROUNDING):
        return Cell("")
    share = f" ({(b - a) / a:+.1%})" if a else ""
    return Cell(f"{'+' if b > a else '-'}{written(abs(b - a))}{share}")


def _count(count: float) -> str:
    return f"{count:,}"
