"""`explain`: where the money of a run went, and what would have saved it."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from everycall._analysis import bulk, cache_misses, conversations, repeats, unfinished
from everycall._analysis.charges import Charge, is_charged, set_rates
from everycall._analysis.prompts import PromptReader, size_of
from everycall._analysis.results import Explanation, InputSplit
from everycall._records.attempts import SPEND_SOURCES, Attempt
from everycall._records.conversation import ToolUse
from everycall._records.formats import counted
from everycall._records.totals import total


def explain(attempts: Iterable[Attempt]) -> Explanation:
    """`attempts` are those of one run, with their content, in start order."""
    attempts, reader = list(attempts), PromptReader()
    charges = [
        Charge(attempt, number, reader.read(attempt, with_inputs=False))
        for number, attempt in enumerate(attempts, 1)
        if is_charged(attempt)
    ]
    set_rates(charges)
    conversations.link(charges)

    findings = [*repeats.duplicates(charges), *repeats.loops(charges)]
    # All that a repeat cost is counted already, so its cache miss would count twice.
    repeated = {attempt_id for finding in findings for attempt_id in finding.attempt_ids}
    findings += cache_misses.find(each for each in charges if each.attempt.id not in repeated)
    findings += bulk.large_results(charges, reader.pieces)
    findings += bulk.unused_tools(charges, _tools_called(attempts, reader))
    findings += unfinished.find(charges)
    findings.sort(key=lambda finding: (finding.cost_usd is None, -(finding.cost_usd or 0)))

    context, unsplit_tokens = _context(charges)
    return Explanation(
        context=context,
        findings=tuple(findings),
        cost_usd=total(attempts).cost_usd,
        unsplit_tokens=unsplit_tokens,
        notes=tuple(_notes(attempts, charges)),
    )


def _tools_called(attempts: Sequence[Attempt], reader: PromptReader) -> set[str | None]:
    calls = [call for attempt in attempts for call in attempt.tool_calls]
    calls += [call for attempt in attempts for choice in attempt.other_choices for call in choice.tool_calls]
    parts = (part for piece in reader.pieces for part in piece.message.parts)
    return {part.name for part in parts if isinstance(part, ToolUse)} | {call.name for call in calls}


def _context(charges: Iterable[Charge]) -> tuple[InputSplit, int]:
    """The split, and the tokens that it leaves out. What a provider adds to a prompt counts as history."""
    system = tools = history = results = unsplit = 0
    for charge in charges:
        if charge.attempt.encoded.messages is None:
            unsplit += charge.input_tokens
            continue
        prompt, scale = charge.prompt, charge.scale
        in_system, in_tools = int(size_of(prompt.system) * scale), int(prompt.toolset.size * scale)
        in_results = int(sum(map(attrgetter("results_size"), prompt.history)) * scale)
        system, tools, results = system + in_system, tools + in_tools, results + in_results
        history += charge.input_tokens - in_system - in_tools - in_results
    return InputSplit(system, tools, history, results), unsplit


def _notes(attempts: Sequence[Attempt], charges: Sequence[Charge]) -> Iterator[str]:
    counted_ones = [each for each in charges if each.input_tokens]
    follow_ups = [each for each in counted_ones if each.previous]
    counts = {
        "Content was not kept for {}, so no split, cache miss, duplicate, loop or large result can be told "
        "there.": sum(each.attempt.encoded.messages is None for each in charges),
        "No input count was reported for {}, which the split and the dollars leave out.": (
            len(charges) - len(counted_ones)
        ),
        "No price is known for {}, which the dollars leave out.": sum(
            each.attempt.cost_usd is None for each in counted_ones
        ),
        "No cache count was reported for {}, so a cache miss cannot be told there.": sum(
            cache_misses.tokens_read(each) is None for each in follow_ups
        ),
        "The provider holds part of the prompt of {}. That counts as history, and hides any miss.": sum(
            bool(each.prompt.settings.continues) and not each.prompt.is_whole for each in counted_ones
        ),
        "Left out as replayed or injected, and so free: {}.": sum(
            each.source not in SPEND_SOURCES for each in attempts
        ),
        "Left out as refused by a budget, and so never sent: {}.": sum(
            each.outcome == "refused" for each in attempts
        ),
        "Left out as still running: {}.": sum(each.outcome == "running" for each in attempts),
    }
    return (note.format(counted(count, "attempt")) for note, count in counts.items() if count)
