"""Calls that could have read their conversation's previous prompt from the cache, and were billed for it.

A miss needs evidence from both sides: the prompts must show a prefix that was worth keeping, and the
reported counts must show that it was not read. Where either is in doubt, there is no finding.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from everycall._analysis.cache_rules import CacheRule, rule_for
from everycall._analysis.charges import Charge, ids_of, known_sum, where
from everycall._analysis.conversations import is_same_agent
from everycall._analysis.differences import common_text_length, first_difference, in_model, steady_words
from everycall._analysis.prompts import last_reply_at, size_of, text_of
from everycall._analysis.results import Difference, Finding, Reason, Section
from everycall._records.formats import format_seconds

_COMPACTED_BELOW = 0.8
"""A prompt or a history that shrinks to less than this share was compacted on purpose."""
_READ_ENOUGH = 0.9
"""Providers cache in blocks, so a hit reads a little less than the whole prefix."""
_UNCHANGED_READ_ENOUGH = 0.5
"""Where no edit is to blame, less is asked: providers drop old reasoning, and markers may lag on purpose."""
_CLOCK_SLACK_S = 0.05
_PLACE_WORDS = 8
_APIS_THAT_OMIT_ZERO = ("gemini.generate", "bedrock.converse")

_REASONS: dict[Section, Reason] = {
    "model": "model_changed",
    "tools": "tools_changed",
    "system": "system_changed",
    "messages": "messages_changed",
}
_CURES: dict[Reason, str] = {
    "model_changed": "Each model has a cache of its own, so keep a conversation on one.",
    "tools_changed": "Send the same tools in the same order, and narrow the choice with tool_choice.",
    "system_changed": "Keep it the same, and put what varies in the newest message.",
    "messages_changed": "Only append to the history, or trim it seldom and by a lot.",
    "unknown": "Check that the other settings, such as tool_choice, reasoning, the output format and "
    "prompt_cache_key, stay the same. A provider may also miss by chance.",
}


class _Miss(NamedTuple):
    charge: Charge
    previous: Charge
    rule: CacheRule
    reason: Reason
    difference: Difference | None
    tokens: float
    cost_usd: float | None


def find(charges: Iterable[Charge]) -> Iterator[Finding]:
    by_place: defaultdict[Hashable, list[_Miss]] = defaultdict(list)
    for charge in charges:
        if charge.previous and (miss := _miss(charge.previous, charge)):
            by_place[miss.reason, _place(miss)].append(miss)
    return map(_finding, by_place.values())


def tokens_read(charge: Charge) -> int | None:
    """From the cache. `None` where the provider does not say."""
    read = charge.usage.cache_read_tokens
    return 0 if read is None and charge.input_tokens and charge.attempt.api in _APIS_THAT_OMIT_ZERO else read


def _miss(previous: Charge, charge: Charge) -> _Miss | None:
    read = tokens_read(charge)
    if read is None or read >= _READ_ENOUGH * previous.input_tokens or not _could_reuse(previous, charge):
        return None
    rule = rule_for(charge.attempt.response_model or charge.attempt.model or "", previous.prompt)
    difference = _difference(previous, charge)
    reusable = _surviving_tokens(previous, charge)
    cached = _cached_tokens(previous, rule)
    has_expired = _pause_s(previous, charge) > rule.lifetime_s
    is_unmarked = rule.needs_markers and not (_is_marked(previous) and _is_marked(charge))

    if has_expired and rule.needs_markers and (difference or is_unmarked):
        return None  # It would have expired all the same, so no one cure saves it.

    reason: Reason
    if difference:
        reason, reusable = _REASONS[difference.section], min(reusable, cached or reusable)
    elif not rule.is_documented:
        return None
    elif is_unmarked or (rule.needs_markers and not has_expired and read >= _READ_ENOUGH * cached):
        reason = "not_requested"
    else:
        reason, reusable = "expired" if has_expired else "unknown", min(reusable, cached)

    tokens = reusable - read
    enough = _READ_ENOUGH if difference else _UNCHANGED_READ_ENOUGH
    if tokens < rule.min_tokens or read >= enough * reusable:
        return None
    cost = _cost(charge, read, tokens)
    if cost is not None and reason == "not_requested":
        cost -= _cost_of_writing(previous, cached)
    # With no discount for a cache read, nothing was lost. Of an unknown model, nothing else shows a cache.
    is_waste = rule.is_documented if cost is None else cost > 0
    return _Miss(charge, previous, rule, reason, difference, tokens, cost) if is_waste else None


def _could_reuse(previous: Charge, charge: Charge) -> bool:
    """False for the misses that are the price of something useful, and for counts that cannot be compared."""
    before, now = previous.attempt, charge.attempt
    cached_at = before.started_at + (before.first_chunk_s or before.duration_s or 0)
    is_fallback = before.leg != now.leg or (now.retry_count > 0 and before.model != now.model)
    is_compacted = (
        charge.input_tokens < _COMPACTED_BELOW * previous.input_tokens
        or charge.history_size < _COMPACTED_BELOW * previous.history_size
    )
    return (
        previous.counts_its_prompt
        and charge.prompt.is_whole
        and cached_at <= now.started_at + _CLOCK_SLACK_S
        and not (charge.is_branch or is_fallback or is_compacted)
        and is_same_agent(previous, charge)
    )


def _difference(previous: Charge, charge: Charge) -> Difference | None:
    before, now = previous.attempt, charge.attempt
    is_alias = before.response_model is not None and before.response_model == now.response_model
    if before.model != now.model and not is_alias:
        return in_model(before.model, now.model)
    return first_difference(previous.prompt, charge.prompt, as_cache=True)


def _surviving_tokens(previous: Charge, charge: Charge) -> float:
    """The tokens of the previous prompt that this one sent again, as they were or edited."""
    old, new = previous.prompt.history, charge.prompt.history
    if new[: len(old)] == old:
        history = previous.history_size
    elif last_reply_at(new) == len(old):
        history = sum(min(was.size, now.size) for was, now in zip(old, new, strict=False))
    else:
        history = size_of(filter(set(new).__contains__, old))
    size = min(previous.preamble_size, charge.preamble_size) + history
    return min(round(size * previous.scale), charge.input_tokens)


def _is_marked(charge: Charge) -> bool:
    """The counts show the markers that a gateway adds, or that a store of format 1 did not keep."""
    return bool(charge.prompt.markers or charge.usage.cache_read_tokens or charge.usage.cache_write_tokens)


def _cached_tokens(charge: Charge, rule: CacheRule) -> float:
    """How much of its prompt a call left in the cache."""
    if not rule.needs_markers:
        return charge.input_tokens
    if reported := (charge.usage.cache_read_tokens or 0) + (charge.usage.cache_write_tokens or 0):
        return reported
    if charge.prompt.history_markers:
        return charge.input_tokens
    marked = charge.preamble_size * charge.scale if charge.prompt.markers else 0
    return marked if marked >= rule.min_tokens else 0


def _pause_s(previous: Charge, charge: Charge) -> float:
    return charge.attempt.started_at - previous.attempt.started_at


def _cost(charge: Charge, read: int, tokens: float) -> float | None:
    """What the tokens that follow the cache's reads cost, beyond what reading them would have."""
    if charge.pricing is None or charge.pricing.discount == "unknown":
        return None
    return (charge.cost_of(read, tokens) or 0) - tokens * charge.pricing.rates.cache_read


def _cost_of_writing(charge: Charge, cached: float) -> float:
    """What a call would have paid on top, to put the new part of its prompt in the cache."""
    if charge.pricing is None:
        return 0.0
    rates, earlier = charge.pricing.rates, charge.previous.input_tokens if charge.previous else 0
    return max(charge.input_tokens - max(earlier, cached), 0) * (rates.cache_write - rates.uncached)


def _place(miss: _Miss) -> Hashable:
    """Misses are merged by the cure that they need. A system prompt is known by its steady opening."""
    if miss.reason != "system_changed":
        return None if miss.difference else miss.rule.to_keep_longer
    old, new = text_of(miss.previous.prompt.system), text_of(miss.charge.prompt.system)
    opening = old[: min(common_text_length(old, new), 200)]
    # The last word may be the start of what varies.
    return tuple(steady_words(opening + "0")[:_PLACE_WORDS])


def _finding(misses: Sequence[_Miss]) -> Finding:
    first, charges = misses[0], [miss.charge for miss in misses]
    tokens = round(sum(miss.tokens for miss in misses))
    cause, cure = _cause_and_cure(first)
    if any(each.pricing and each.pricing.discount == "assumed" for each in charges):
        cure += " The dollars assume that your own rates discount a cache read as the list prices do."
    return Finding(
        kind="cache_miss",
        attempt_ids=ids_of(charges),
        cost_usd=known_sum(miss.cost_usd for miss in misses),
        message=f"{cause}, so {tokens:,} tokens were not read from the cache ({where(charges)}). {cure}",
        reason=first.reason,
        before=first.difference.before if first.difference else None,
        after=first.difference.after if first.difference else None,
    )


def _cause_and_cure(miss: _Miss) -> tuple[str, str]:
    rule, is_marked = miss.rule, _is_marked(miss.previous) and _is_marked(miss.charge)
    if miss.difference:
        place = miss.difference.place
        also = f" {rule.to_request}" if rule.needs_markers and not is_marked else ""
        return f"{place[0].upper()}{place[1:]} changed between calls", _CURES[miss.reason] + also
    if miss.reason == "not_requested":
        cause = "No cache marker covers the history" if is_marked else "The request has no cache marker"
        return cause, rule.to_request
    if miss.reason == "expired":
        pause = format_seconds(_pause_s(miss.previous, miss.charge))
        lifetime = format_seconds(rule.lifetime_s)
        return f"{pause} passed between calls, and the cache may expire after {lifetime}", rule.to_keep_longer
    return "The prompt's start was unchanged and recent, but the provider did not find it", _CURES["unknown"]
