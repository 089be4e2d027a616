"""Where two prompts first differ, and how alike two texts are."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, count, zip_longest
from operator import ne

import msgspec

from everycall._analysis.prompts import Piece, Prompt, text_of, tool_text
from everycall._analysis.results import Difference, Section
from everycall._records.conversation import Tool

_EXCERPT_CHARS = 40
"""On each side of a difference."""
_BLOCK_CHARS = 256
_ALIKE_SHARE = 0.7
_has_digit = re.compile(r"\d").search


def first_difference(before: Prompt, after: Prompt, *, as_cache: bool) -> Difference | None:
    """Looks in the order in which providers cache a prompt: its tools, its system prompt, its messages.

    With `as_cache`, ids and block boundaries count too, and messages that `after` only adds do not.
    """
    if before.toolset.tools != after.toolset.tools:
        return _in_tools(before.toolset.tools, after.toolset.tools)
    if found := _in_pieces("system", "the system prompt", before.system, after.system, as_cache):
        return found
    old, new = before.history, after.history
    end = len(old) if as_cache else max(len(old), len(new))
    for at in range(_common_length(old, new), end):
        was, now = old[at : at + 1], new[at : at + 1]
        place = f"message {at + 1} ({(was or now)[0].message.role})"
        if found := _in_pieces("messages", place, was, now, as_cache):
            return found
    return None


def in_model(before: str | None, after: str | None) -> Difference:
    return Difference(section="model", place="the model", before=before or "", after=after or "")


def are_alike(first: str, second: str) -> bool:
    """Whether one text is an edit of the other: most of their words are the same, numbers and ids apart."""
    if first == second:
        return True
    start = common_text_length(first, second)
    end = common_text_length(first[start:][::-1], second[start:][::-1])
    if start + end >= _ALIKE_SHARE * max(len(first), len(second)):
        return True
    one, other = Counter(steady_words(first)), Counter(steady_words(second))
    return (one & other).total() >= _ALIKE_SHARE * max(one.total(), other.total())


def steady_words(text: str) -> list[str]:
    """The words that hold no digit, and so are no time, count or id."""
    return [word for word in text.split() if not _has_digit(word)]


def common_text_length(first: str, second: str) -> int:
    """The length of the start that two texts share. Whole blocks are compared first, for speed."""
    at = 0
    while at < len(first) and first[at : at + _BLOCK_CHARS] == second[at : at + _BLOCK_CHARS]:
        at += _BLOCK_CHARS
    at = min(at, len(first))
    return at + _common_length(first[at : at + _BLOCK_CHARS], second[at : at + _BLOCK_CHARS])


def _common_length(first: Sequence[object], second: Sequence[object]) -> int:
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))


def _in_pieces(
    section: Section, place: str, before: Sequence[Piece], after: Sequence[Piece], exactly: bool
) -> Difference | None:
    if before == after:
        return None
    old, new = text_of(before), text_of(after)
    if old == new:
        same_roles = [each.message.role for each in before] == [each.message.role for each in after]
        if not exactly and (same_roles or section == "system"):
            return None
        old, new = (repr(msgspec.to_builtins([each.message for each in side])) for side in (before, after))
    return _around(section, place, old, new)


def _in_tools(before: Sequence[Tool], after: Sequence[Tool]) -> Difference:
    old, new = next(pair for pair in zip_longest(before, after) if pair[0] != pair[1])
    if old and new and old.name == new.name:
        place = f"the definition of the tool {old.name}"
    else:
        place = "the order of the tools" if set(before) == set(after) else "the list of tools"
    return _around("tools", place, tool_text(old) if old else "", tool_text(new) if new else "")


def _around(section: Section, place: str, before: str, after: str) -> Difference:
    at = common_text_length(before, after)
    return Difference(section=section, place=place, before=_excerpt(before, at), after=_excerpt(after, at))


def _excerpt(text: str, at: int) -> str:
    start, end = max(at - _EXCERPT_CHARS, 0), at + _EXCERPT_CHARS
    return ("..." if start else "") + text[start:end] + ("..." if end < len(text) else "")
