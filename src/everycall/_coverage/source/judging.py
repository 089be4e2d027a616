"""Decides whether a text that reaches a model is a prompt.

Much that reaches one is not: a label before a value, a notice of failure, data, a sample question. So the
less directly a text is given, the more words it needs.
"""

import ast
from enum import IntEnum
from typing import NamedTuple

from everycall._coverage.source import wording
from everycall._coverage.source.sinks import Role, Sink, is_demo
from everycall._coverage.source.syntax import Function
from everycall._coverage.source.values import Value

_MIN_WORDS: dict[Role, int] = {"system": 2, "user": 3, "anyone": 3, "input": 3, "named": 8}
_SENTENCE_WORDS = 6
_PASSAGE_WORDS = 8
_PARAGRAPH_WORDS = 12
_LONG_WORDS = 20
_LONGEST_SAMPLE_WORDS = 60


class Position(IntEnum):
    """How a text stands in what the model is given."""

    WHOLE = 0
    JOINED = 1
    """It is one of several lengths that are put end to end."""
    FILLED = 2
    """It is put inside a prompt."""


class WrittenText(NamedTuple):
    """A text that the project writes."""

    value: Value
    template: str
    name: str
    """What it is called as an item."""
    in_document: bool

    @property
    def words(self) -> int:
        return wording.count_words(self.template)

    @property
    def is_called_a_prompt(self) -> bool:
        """By its variable or key, by the function that returns it, or by its document's path."""
        function = self.value.returned_by.name if self.value.returned_by else ""
        file = self.value.scope.module.file.name if self.in_document else ""
        return any(map(wording.names_a_part, (self.value.name, function, file)))

    @property
    def is_local(self) -> bool:
        return isinstance(self.value.scope.owner, Function)


def is_sentence(text: WrittenText) -> bool:
    return text.words >= _SENTENCE_WORDS


def is_long(text: WrittenText) -> bool:
    """Long enough to be a prompt of its own, though its function writes a prompt around it."""
    return text.words >= _LONG_WORDS


def is_prompt(text: WrittenText, sink: Sink, position: Position) -> bool:
    if text.words < _MIN_WORDS[sink.role] or wording.is_id(text.template):
        return False
    # A function that is called for a user's message may be any that fetches or formats data.
    is_fetched = sink.role != "system" and text.value.returned_by not in (None, sink.value.node)
    is_direct = position is Position.WHOLE and not is_fetched
    if (sink.role in ("named", "anyone") or text.value.passed or not is_direct) and wording.is_other_text(
        text.template
    ):
        return False
    # The further a text has come, or the less is known of its speaker, the likelier it is something else.
    is_doubtful = sink.role == "anyone" or (is_fetched and text.value.passed)
    if is_doubtful and not (text.is_called_a_prompt or is_long(text)):
        return False
    if position is Position.FILLED:
        return _is_passage(text, sink)
    needed = _PARAGRAPH_WORDS if text.value.returned_by and not text.is_called_a_prompt else _SENTENCE_WORDS
    if not is_direct and text.words < needed:
        return False
    return sink.role == "system" or not _is_sample(text, sink)


def _is_passage(text: WrittenText, sink: Sink) -> bool:
    """Whether what fills a prompt is written for the model too, and is not data."""
    is_shared_instruction = sink.role == "system" and bool(text.value.name) and not text.is_local
    if not (text.is_called_a_prompt or is_shared_instruction):
        return False
    return is_long(text) if text.is_local and not text.value.returned_by else text.words >= _PASSAGE_WORDS


def _is_sample(text: WrittenText, sink: Sink) -> bool:
    """Whether this is what a user might say, written to try the program out."""
    value = text.value
    if wording.addresses_a_model(text.template):
        return False
    if wording.has_placeholder(text.template):
        return sink.in_demo and wording.is_question(text.template) and text.words < _PARAGRAPH_WORDS
    if wording.names_a_question(value.name) or (text.in_document and not text.is_called_a_prompt):
        return True
    is_constant = not text.is_local and value.name not in ("prompt", "prompts", "user_prompt")
    if text.words > _LONGEST_SAMPLE_WORDS or (is_constant and text.is_called_a_prompt):
        return False
    if sink.in_demo or is_demo(value.scope) or wording.is_question(text.template):
        return True
    if value.scope.owner is None and (value.passed or _is_listed(value) or _is_under_main_guard(value)):
        return True
    return sink.role == "input" and text.words < _PARAGRAPH_WORDS and not text.is_called_a_prompt


def _is_listed(value: Value) -> bool:
    """Whether the text is one of several that a variable lists."""
    bound = value.scope.bindings.get(value.name, ())
    return any(isinstance(each.node, ast.List | ast.Tuple) for each in bound)


def _is_under_main_guard(value: Value) -> bool:
    source = value.scope.module.text
    guard = source.find("if __name__")
    return guard >= 0 and value.line > source.count("\n", 0, guard)
