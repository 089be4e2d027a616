"""Finds every telling word of a text in one pass, and runs each word's rule only where the word stands."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from everycall._records.detection import assignments, private_keys, shapes
from everycall._records.detection.escapes import Span
from everycall._records.words import Words

Rule: TypeAlias = Callable[[bytes, int, int], Sequence[Span]]
"""Given decoded text and the start and end of a keyword in it, gives the secrets there, in order."""

_RULES: dict[bytes, Rule] = {
    **dict.fromkeys(assignments.KEYWORDS, assignments.find),
    **dict.fromkeys(private_keys.KEYWORDS, private_keys.find),
    **shapes.RULES,
}
_RULE_BY_INDEX = list(_RULES.values())
_KEYWORDS = Words(_RULES)


def find(text: bytes) -> list[Span]:
    """The secrets in decoded text that their shape or their name gives away."""
    spans: list[Span] = []
    claimed_from = claimed_to = 0
    for index, start, end in _KEYWORDS.find(text.lower()):
        if not claimed_from <= start < claimed_to and (found := _RULE_BY_INDEX[index](text, start, end)):
            spans += found
            claimed_from, claimed_to = found[-1]
    return spans
