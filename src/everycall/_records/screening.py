"""Clears the texts that hold nothing to redact, which are nearly all, without decoding them.

Decoding escapes is the dearest step of detection. So keywords are looked for in the text as it is written,
and each one's own rule is run on a decoded excerpt around it. Where an escape could hide a keyword, or a rule
could read past the excerpt, the text is a suspect. A suspect then gets the full search.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain

from everycall._records import media
from everycall._records.detection import assignments, escapes, keywords, private_keys, shapes
from everycall._records.detection.dead_ends import DEAD_END
from everycall._records.detection.learnt import LearntCredentials
from everycall._records.words import Hit, Words

Check = Callable[[bytes, int, int], bool]
"""Given a text as it is written, and the start and end of a word in it: whether there is cause to look."""

_LOOK_BACK = 160
_TOGETHER_BYTES = 128 * 1024
_BACKSLASH = ord("\\")
_HIDING_SIGNS = (
    b"\\u00",
    b"\\x0",
    b"\\x1",
    b"\\033",
    b"\x1b",
    b"\\/",
    b"\\" * 16,
    b"%2",
    b"%3",
    b"%0a",
    b"%5f",
)
_HIDES_NOTHING = re.compile(rb"\\u00[89a-fA-F]|\\(?:x|u00)(?!0[1-4]|1[bB])[01]|%[23][^0-9a-fA-F]")


def _may_hide(text: bytes, start: int, end: int) -> bool:
    return not _HIDES_NOTHING.match(text, start)


def _rule_finds(rule: keywords.Rule, reach: int, text: bytes, start: int, end: int) -> bool:
    """Run a rule on its keyword's line and the `reach` bytes that follow."""
    before = escapes.decoded(text[max(start - _LOOK_BACK, 0) : start].rpartition(b"\\n")[2])
    excerpt = before + escapes.decoded(text[start : end + reach])
    return bool(rule(excerpt, len(before), len(before) + end - start))


def _may_be_assigned(text: bytes, start: int, end: int) -> bool:
    name_start, name_end, holds = assignments.name_around(text, start, end)
    # After a backslash, the name's first letters may belong to an escape.
    if holds is None and text[name_start - 1] != _BACKSLASH:
        return False
    return assignments.may_reach_far(text, name_end) or _rule_finds(
        assignments.find, assignments.REACH, text, start, end
    )


def _may_be_in_url(text: bytes, start: int, end: int) -> bool:
    is_possible = b"@" in text[end : end + shapes.REACH].partition(b" ")[0]
    return is_possible and _rule_finds(shapes.RULES[b"://"], shapes.REACH, text, start, end)


_CHECKS: dict[bytes, Check] = {
    **dict.fromkeys(assignments.KEYWORDS, _may_be_assigned),
    **{word: partial(_rule_finds, rule, shapes.REACH) for word, rule in shapes.RULES.items()},
    b"://": _may_be_in_url,
    **dict.fromkeys(private_keys.KEYWORDS, lambda *_: True),
    **dict.fromkeys(media.SIGNS, media.follows_sign),
    **dict.fromkeys(_HIDING_SIGNS, _may_hide),
}
_CHECK_BY_INDEX = list(_CHECKS.values())
_WORDS = Words(_CHECKS)
_ASSIGNMENT_WORDS = len(assignments.KEYWORDS)
"""They come first."""


def _causes(text: bytes, hits: list[Hit]) -> Iterator[int]:
    """The positions of those hits that give cause to look."""
    is_dead_end = DEAD_END.compiled.match
    for index, start, end in hits:
        if index < _ASSIGNMENT_WORDS and is_dead_end(text, end):
            continue
        if _CHECK_BY_INDEX[index](text, start, end):
            yield start


def is_clear(text: bytes, credentials: LearntCredentials) -> bool:
    """True only if the text holds no credential and no inline media."""
    if len(text) > _TOGETHER_BYTES or not credentials.are_anchors_plain or credentials.possible_places(text):
        return False
    hits = _WORDS.find(text.lower())
    return not hits or next(_causes(text, hits), None) is None


def suspects(values: Sequence[bytes], credentials: LearntCredentials) -> list[int]:
    """The indexes of the JSON values that are not clear. Many short ones are searched as one text."""
    if len(values) == 1:
        return [] if is_clear(values[0], credentials) else [0]
    found: set[int] = set()
    starts = [0, *accumulate([len(value) + 1 for value in values])]
    first = 0
    while first < len(values):
        stop = bisect_right(starts, starts[first] + _TOGETHER_BYTES, first + 2) - 1
        text, base = b"\n".join(values[first:stop]), starts[first]
        if len(text) > _TOGETHER_BYTES or not credentials.are_anchors_plain:
            found.update(range(first, stop))
        else:
            causes = chain(credentials.possible_places(text), _causes(text, _WORDS.find(text.lower())))
            found.update(bisect_right(starts, base + at) - 1 for at in causes)
        first = stop
    return sorted(found)
