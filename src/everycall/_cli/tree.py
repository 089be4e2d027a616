"""A run's records as a tree of steps, calls, attempts and fallback events, drawn a line each.

Any set of records is valid: what has lost its parent becomes a root. Nothing recurses, since a run may be
deeper than Python's stack.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import click

from everycall._cli import figures, notes, terminal
from everycall._cli.terminal import paint
from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent
from everycall._records.formats import counted, format_seconds
from everycall._records.steps import Step
from everycall._records.tables import Cell, Style, align, width_of
from everycall._records.totals import Totals, total

MAX_INDENT = 12
_LONGEST_NAME = 60
_HEADINGS = ("at", "time", *figures.SPEND_HEADINGS)
_BOX = ("├─ ", "└─ ", "│  ")
_ASCII = ("|- ", "`- ", "|  ")


class _Numbered(NamedTuple):
    number: int
    attempt: Attempt


@dataclass(slots=True)
class _Node:
    label: Cell
    at: float
    took: float | None = None
    totals: Totals | None = None
    notes: list[Cell] = field(default_factory=list)
    error: str | None = None
    content: list[str] = field(default_factory=list)
    """A tool's arguments and result, a line each."""
    children: list["_Node"] = field(default_factory=list)
    is_event: bool = False
    guide: str = ""
    """The lines to the left of the label."""
    under: str = ""
    """The lines to the left of what hangs under the label."""


def draw(
    origin: float, steps: Sequence[Step], attempts: Sequence[Attempt], events: Sequence[FallbackEvent]
) -> Iterator[str]:
    """Attempts are numbered from 1 in the order given. `origin` is the time that `at` counts from."""
    nodes = _laid_out(_roots(steps, attempts, events))
    for node in reversed(nodes):
        if parts := [child.totals for child in node.children if child.totals]:
            node.totals = sum(parts[1:], parts[0])
    rows = [[Cell(name, "faint") for name in _HEADINGS], *(_figures(node, origin) for node in nodes)]
    heading, *lines_of_figures = align(rows, paint=paint)
    figures_width = len(click.unstyle(heading)) + 2
    columns = terminal.columns()
    longest = max((_label_width(node) for node in nodes if not node.is_event), default=0)
    room = min(longest, max(columns - figures_width, 20))

    yield f"{' ' * room}  {heading}"
    for node, its_figures in zip(nodes, lines_of_figures, strict=True):
        label = paint(node.guide, "faint") + paint(*node.label) + " " * (room - _label_width(node))
        line = [label, its_figures]
        used = max(room, _label_width(node)) + figures_width + 2
        said = ", ".join(paint(*note) for note in node.notes)
        if used + sum(width_of(note.text) + 2 for note in node.notes) - 2 <= columns or not said:
            yield "  ".join([*line, said]).rstrip()
        else:
            yield "  ".join(line).rstrip()
            yield paint(node.under, "faint") + said
        for detail in filter(None, [*node.content, node.error]):
            text = terminal.shorten(" ".join(detail[:2000].split()), max(columns - len(node.under), 20))
            yield paint(node.under + text, "faint")


def _label_width(node: _Node) -> int:
    return len(node.guide) + width_of(node.label.text)


def _figures(node: _Node, origin: float) -> list[Cell]:
    if node.is_event:
        return [Cell("")] * len(_HEADINGS)
    spend = (
        figures.spend(node.totals, figures.dash())
        if node.totals
        else [Cell("")] * len(figures.SPEND_HEADINGS)
    )
    at = Cell(format_seconds(max(node.at - origin, 0.0)), "faint")
    return [at, Cell(format_seconds(node.took)), *spend]


def _laid_out(roots: list[_Node]) -> list[_Node]:
    """Every node in drawing order, with its guide lines set."""
    branch, last_branch, trunk = _BOX if terminal.can_show("".join(_BOX)) else _ASCII
    ordered = []
    roots.sort(key=attrgetter("at"))
    waiting = [(node, 0, "") for node in reversed(roots)]
    while waiting:
        node, depth, indent = waiting.pop()
        ordered.append(node)
        node.under = indent + (trunk if node.children else "   ")
        node.children.sort(key=attrgetter("at"))
        for child in reversed(node.children):
            last = child is node.children[-1]
            child.guide = indent + (last_branch if last else branch)
            if depth < MAX_INDENT:
                waiting.append((child, depth + 1, indent + ("   " if last else trunk)))
            else:
                child.guide += f"[depth {depth + 1}] "
                waiting.append((child, depth + 1, indent))
    return ordered


def _roots(
    steps: Sequence[Step], attempts: Sequence[Attempt], events: Sequence[FallbackEvent]
) -> list[_Node]:
    by_id = {step.id: _step(step) for step in steps}
    numbered_by_call, events_by_call = defaultdict(list), defaultdict(list)
    for number, attempt in enumerate(attempts, 1):
        numbered_by_call[attempt.call_id].append(_Numbered(number, attempt))
    for event in events:
        events_by_call[event.call_id].append(event)

    placed = [(by_id[step.id], step.parent_id) for step in steps]
    for call_id in dict.fromkeys([*numbered_by_call, *events_by_call]):
        numbered, its_events = numbered_by_call[call_id], events_by_call[call_id]
        step_id = numbered[0].attempt.step_id if numbered else its_events[0].step_id
        placed.append((_call(numbered, its_events), step_id))
    roots = []
    for node, parent_id in placed:
        if parent_id in by_id:
            by_id[parent_id].children.append(node)
            continue
        roots.append(node)
        if parent_id is not None:
            node.notes.append(Cell("its step is not in this run", "faint"))
    return roots


def _name(text: str | None) -> str:
    return terminal.shorten(text or "(unknown model)", _LONGEST_NAME)


def _step(step: Step) -> _Node:
    label = _name(step.name if step.kind in ("step", step.name) else f"{step.kind} {step.name}")
    took = None if step.ended_at is None else step.ended_at - step.started_at
    style: Style = "side" if step.kind == "aux" else "strong"
    node = _Node(Cell(label, style), step.started_at, took, notes=notes.of_step(step), error=step.error)
    if step.arguments not in (None, "", "{}"):
        node.content.append(f"arguments: {step.arguments}")
    if step.result and step.result != step.error:
        node.content.append(f"result: {step.result}")
    return node


def _call(numbered: list[_Numbered], events: list[FallbackEvent]) -> _Node:
    attempts = [attempt for _, attempt in numbered]
    children = [
        _Node(
            Cell(f"#{number} {_name(attempt.model or attempt.response_model)}", notes.attempt_style(attempt)),
            attempt.started_at,
            attempt.duration_s,
            total([attempt]),
            [*notes.of_attempt(attempt, previous), *notes.of_caller(attempt, previous)],
            attempt.error,
        )
        for (number, attempt), previous in zip(numbered, [None, *attempts], strict=False)
    ]
    children += [
        _Node(note.sentence, note.at, error=note.error, is_event=True)
        for note in notes.of_events(events, attempts)
    ]
    if len(children) == 1 and attempts:
        return children[0]
    ends = [event.at for event in events] + [attempt.ended_at for attempt in attempts if attempt.ended_at]
    at = min([event.at for event in events] + [attempt.started_at for attempt in attempts])
    unfinished = any(attempt.ended_at is None for attempt in attempts)
    label = f"call through {_name(events[0].fallback)}" if events else "call"
    node = _Node(Cell(label), at, None if unfinished else max(ends) - at, children=children)
    if len(attempts) > 1:
        lost = format_seconds(total(attempts).lost_s)
        node.notes.append(Cell(f"{counted(len(attempts), 'attempt')}, {lost} lost", "odd"))
    return node
