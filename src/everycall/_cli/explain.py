"""`everycall explain`."""

import json
import textwrap
from collections.abc import Iterator

import click

from everycall._analysis import Explanation, Finding, explain
from everycall._cli import figures, terminal
from everycall._cli.options import store_option, store_words
from everycall._cli.terminal import paint
from everycall._records import gaps
from everycall._records.formats import counted, format_cost
from everycall._records.runs import Run
from everycall._records.tables import Cell
from everycall._store.queries import open_queries

_MAX_WIDTH = 110


@click.command("explain")
@click.argument("reference", metavar="[RUN]", required=False)
@store_option
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object.")
def command(reference: str | None, store: str, as_json: bool) -> None:
    """Say where the money of a RUN (an id, or its start; by default the newest) went, and what was waste."""
    with open_queries(store) as queries:
        run = queries.resolve(reference)
        explanation = explain(queries.attempts(run.id))
    notes = [*explanation.notes, *gaps.warnings(run.unrecorded_by)]
    if run.dropped:
        notes.append(f"The run lost {counted(run.dropped, 'record')}.")
    if as_json:
        click.echo(json.dumps(explanation.to_dict() | {"run_id": run.id, "notes": notes}, indent=2))
        return
    lines = [*_report(run, explanation), *(paint(note, "odd") for note in notes)]
    if explanation.findings:
        hint = f"everycall show {run.id} --attempt N{store_words(queries.location)}"
        lines.append(paint(f"Read attempt #N: {hint}", "faint"))
    terminal.write(lines)


def _report(run: Run, explanation: Explanation) -> Iterator[str]:
    yield terminal.run_heading("Run", run.id, run.name)
    if not run.totals.attempts:
        yield "No model calls were recorded in this run."
        return
    yield f"{counted(run.totals.calls, 'call')}, cost {figures.cost(run.totals).text}\n"
    yield from _context(explanation)
    for finding in explanation.findings:
        yield from _finding(finding, explanation.cost_usd)
    if not explanation.findings:
        yield "No waste was found."


def _context(explanation: Explanation) -> Iterator[str]:
    context = explanation.context
    parts = {
        "system prompt": context.system,
        "tool definitions": context.tools,
        "history": context.history,
        "tool results": context.tool_results,
    }
    if not any(parts.values()):
        return
    if explanation.unsplit_tokens:
        parts["content not kept"] = explanation.unsplit_tokens
    whole = sum(parts.values())
    rows = [[Cell(name), Cell(f"{count:,}"), Cell(f"{count / whole:.0%}")] for name, count in parts.items()]
    yield from terminal.table(("input", "~tokens", "share"), rows, left=[0])
    yield ""


def _finding(finding: Finding, bill_usd: float | None) -> Iterator[str]:
    cost = "unknown cost" if finding.cost_usd is None else format_cost(finding.cost_usd)
    share = f" ({finding.cost_usd / bill_usd:.0%})" if finding.cost_usd and bill_usd else ""
    yield paint(f"{cost}{share}  {finding.kind}{f': {finding.reason}' if finding.reason else ''}", "strong")
    width = max(min(terminal.columns(), _MAX_WIDTH) - 2, 20)
    for line in textwrap.wrap(finding.message, width, break_long_words=False, break_on_hyphens=False):
        yield f"  {paint(line)}"
    if finding.before is not None and finding.after is not None:
        yield from terminal.contrast(finding.before, finding.after)
    yield ""
