"""`compare`: what changed between two runs. Calls are paired by the names of their steps, and by order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from everycall._analysis.differences import first_difference, in_model
from everycall._analysis.prompts import PromptReader
from everycall._analysis.results import Call, CallPair, Comparison, Difference, Figures, StepPair, ToolCount
from everycall._records.attempts import SPEND_SOURCES, Attempt
from everycall._records.formats import counted
from everycall._records.steps import Step
from everycall._records.totals import total

_MAX_DEPTH = 50
"""Of a step's path, only this many of the innermost names are kept."""


class Recorded(NamedTuple):
    """One run's records, in start order. The attempts have their content."""

    attempts: Iterable[Attempt]
    steps: Iterable[Step] = ()


class _Place(NamedTuple):
    step: str
    number: int


Attempts = Sequence[Attempt]
"""The attempts of one call."""


def compare(a: Recorded, b: Recorded) -> Comparison:
    old, new, reader = _calls(a), _calls(b), PromptReader()
    pairs = tuple(
        CallPair(
            step=place.step,
            number=place.number,
            a=_call(old[place]) if place in old else None,
            b=_call(new[place]) if place in new else None,
            difference=_difference(reader, old[place], new[place]) if place in old and place in new else None,
        )
        for place in new | old
    )
    old_steps, new_steps = _by_step(old), _by_step(new)
    old_tools, new_tools = (
        Counter(call.name for attempts in calls.values() for call in attempts[-1].tool_calls)
        for calls in (old, new)
    )
    return Comparison(
        a=_figures(list(old.values())),
        b=_figures(list(new.values())),
        steps=tuple(
            StepPair(step=step, a=_figures(old_steps.get(step, ())), b=_figures(new_steps.get(step, ())))
            for step in new_steps | old_steps
        ),
        tools=tuple(ToolCount(name, old_tools[name], new_tools[name]) for name in new_tools | old_tools),
        calls=pairs,
        first_difference=next((pair for pair in pairs if pair.difference), None),
        notes=(*_notes("A", old.values()), *_notes("B", new.values())),
    )


def _calls(run: Recorded) -> dict[_Place, Attempts]:
    steps = {step.id: step for step in run.steps}
    by_call: defaultdict[str, list[Attempt]] = defaultdict(list)
    for attempt in run.attempts:
        by_call[attempt.call_id].append(attempt)
    so_far: Counter[str] = Counter()
    calls: dict[_Place, Attempts] = {}
    for attempts in by_call.values():
        path = _path(attempts[0].step_id, steps)
        so_far[path] += 1
        calls[_Place(path, so_far[path])] = attempts
    return calls


def _path(step_id: str | None, steps: Mapping[str, Step]) -> str:
    names: list[str] = []
    while step_id and (step := steps.get(step_id)) and len(names) < _MAX_DEPTH:
        names.append(step.name)
        step_id = step.parent_id
    return " > ".join(reversed(names))


def _by_step(calls: Mapping[_Place, Attempts]) -> dict[str, list[Attempts]]:
    found: dict[str, list[Attempts]] = {}
    for place, attempts in calls.items():
        found.setdefault(place.step, []).append(attempts)
    return found


def _call(attempts: Attempts) -> Call:
    last = attempts[-1]
    return Call(
        attempt_id=last.id,
        model=last.model,
        outcome=last.outcome,
        tools_called=tuple(call.name for call in last.tool_calls),
        figures=_figures([attempts]),
    )


def _figures(calls: Sequence[Attempts]) -> Figures:
    totals = total(attempt for attempts in calls for attempt in attempts)
    return Figures(
        calls=len(calls),
        attempts=totals.attempts,
        input_tokens=totals.usage.input_tokens,
        cache_read_tokens=totals.usage.cache_read_tokens,
        output_tokens=totals.usage.output_tokens,
        cost_usd=totals.cost_usd,
        unknown_costs=totals.unknown_usage + totals.unpriced,
        duration_s=sum((each[-1].ended_at or each[-1].started_at) - each[0].started_at for each in calls),
    )


def _difference(reader: PromptReader, old: Attempts, new: Attempts) -> Difference | None:
    """Between the first attempts, which are what the program asked for before any fallback."""
    was, now = old[0], new[0]
    before, after = reader.read(was), reader.read(now)
    if was.model != now.model:
        return in_model(was.model, now.model)
    found = first_difference(before, after, as_cache=False)
    has_content = was.encoded.messages is not None and now.encoded.messages is not None
    return found if found and (has_content or found.section == "tools") else None


def _notes(run: str, calls: Iterable[Attempts]) -> Iterator[str]:
    attempts = [attempt for each in calls for attempt in each]
    if bare := sum(each.encoded.messages is None for each in attempts):
        yield f"Run {run} kept no content for {counted(bare, 'attempt')}, whose prompts cannot be compared."
    if free := sum(each.source not in SPEND_SOURCES for each in attempts):
        yield f"Run {run} has {counted(free, 'replayed or injected attempt')}, with no tokens and no cost."
