"""Work that was paid for again: duplicate requests, and tool calls that go round in a loop."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from everycall._analysis.charges import Charge, ids_of, known_sum, where
from everycall._analysis.prompts import last_reply_at
from everycall._analysis.results import Finding
from everycall._records.conversation import Part, ToolResult, ToolUse
from everycall._wire.apis.registry import api_named

_MIN_LOOP = 3


def duplicates(charges: Iterable[Charge]) -> Iterator[Finding]:
    seen: dict[Hashable, Charge] = {}
    by_model: defaultdict[str | None, list[Charge]] = defaultdict(list)
    for charge in filter(_has_one_answer, charges):
        if seen.setdefault(_request(charge), charge) is not charge:
            by_model[charge.attempt.model].append(charge)
    for model, repeats in by_model.items():
        why = "An embedding" if _is_embedding(repeats[0]) else "A request at temperature 0"
        yield Finding(
            kind="duplicate",
            attempt_ids=ids_of(repeats),
            cost_usd=known_sum(each.attempt.cost_usd for each in repeats),
            message=f"{why} that {model or 'the model'} had answered in #{seen[_request(repeats[0])].number} "
            f"was paid for again ({where(repeats)}). Keep each answer, and reuse it.",
        )


def _is_embedding(charge: Charge) -> bool:
    return api_named(charge.attempt.api).operation == "embeddings" or "embed" in (charge.attempt.model or "")


def _has_one_answer(charge: Charge) -> bool:
    attempt = charge.attempt
    if attempt.outcome != "ok" or attempt.incomplete or not attempt.encoded.messages or attempt.cost_usd == 0:
        return False
    return _is_embedding(charge) or (
        charge.prompt.settings.sampling.temperature == 0 and charge.counts_its_prompt
    )


def _request(charge: Charge) -> Hashable:
    """The sizes tell most requests apart that only redaction has made the same."""
    attempt, sent = charge.attempt, charge.attempt.encoded
    target = attempt.api, attempt.base_url, attempt.model
    sizes = attempt.request_bytes, charge.input_tokens
    return target, sizes, attempt.system_prompt, sent.system, sent.messages, sent.tools, sent.params


class _ToolRound(NamedTuple):
    """The tool calls of one reply and their results, without the ids that are new each time."""

    names: tuple[str, ...]
    arguments: tuple[str | bytes | None, ...]
    results: tuple[tuple[Part, ...], ...]


def loops(charges: Iterable[Charge]) -> Iterator[Finding]:
    """The wasted attempts are those that had a tool's result, and asked for the same again."""
    rounds: dict[Charge, _ToolRound] = {}
    times: dict[Charge, int] = {}
    wasted: defaultdict[str, dict[Charge, None]] = defaultdict(dict)
    longest: defaultdict[str, int] = defaultdict(int)
    for charge in charges:
        asker = charge.previous
        if asker is None or (latest := _latest_round(charge)) is None:
            continue
        rounds[charge] = latest
        is_repeat = rounds.get(asker) == latest and _has_new_reply(asker, charge)
        times[charge] = times[asker] + 1 if is_repeat else 1
        if times[charge] >= _MIN_LOOP:
            tool = latest.names[0]
            wasted[tool] |= dict.fromkeys(filter(None, (asker.previous, asker)))
            longest[tool] = max(longest[tool], times[charge])
    for tool, askers in wasted.items():
        yield Finding(
            kind="loop",
            attempt_ids=ids_of(askers),
            cost_usd=known_sum(each.attempt.cost_usd for each in askers),
            message=f"The tool {tool} was called {longest[tool]:,} times in a row with the same arguments "
            f"and result (repeated by {where(list(askers))}). Stop at a repeat, or have the result say what "
            "to try instead. If the model is waiting for something, wait inside the tool.",
            tool=tool,
        )


def _has_new_reply(previous: Charge, charge: Charge) -> bool:
    """False where a call only adds to the previous prompt, so that both end in the very same round."""
    old, new = previous.prompt.history, charge.prompt.history
    return last_reply_at(new) >= len(old) or new[: len(old)] != old


def _latest_round(charge: Charge) -> _ToolRound | None:
    history = charge.prompt.history
    parts = [part for piece in history[last_reply_at(history) :] for part in piece.message.parts]
    calls = [part for part in parts if isinstance(part, ToolUse) and not part.by_provider]
    results = tuple(part.parts for part in parts if isinstance(part, ToolResult))
    if not calls or not results:
        return None
    names = tuple(call.name or "" for call in calls)
    return _ToolRound(names, tuple(_in_one_form(call.arguments) for call in calls), results)


def _in_one_form(arguments: str | None) -> str | bytes | None:
    """JSON without its spacing and the order of its keys. Other text stays as it is."""
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        return msgspec.json.encode(msgspec.json.decode(arguments or ""), order="sorted")
    return arguments
