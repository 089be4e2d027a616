"""Follows each place where text is given to a model back to the texts that the project writes for it.

A prompt is one piece of writing: a string with its placeholders, a value in a data file, or a file of text.
Much that reaches a model is not one, such as a label before a value, a tool's result or a sample question. So
the less directly a text is given, the more words it needs to count.
"""

import ast
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from everycall._coverage.source import wording
from everycall._coverage.source.documents import Documents
from everycall._coverage.source.flow import Flow
from everycall._coverage.source.project import Project
from everycall._coverage.source.sinks import MODEL_LIKE, Role, Sink, is_demo, message_of
from everycall._coverage.source.syntax import Function, entries, last_name, string_of
from everycall._coverage.source.texts import Texts, operands
from everycall._coverage.source.values import Value

_MAX_DEPTH = 12
_MAX_VISITS = 2000
_MIN_WORDS: dict[Role, int] = {"system": 2, "user": 3, "input": 3, "named": 8, "elsewhere": 0}
_SENTENCE_WORDS = 6
_PASSAGE_WORDS = 12
_LONG_ADDITION_WORDS = 20
_LONGEST_SAMPLE_WORDS = 60
# Fields of a block of content, or of a graph's input, that hold text or more messages.
_TEXT_FIELDS = ("text", "content", "parts", "messages", "input")
_BLOCKS = {"Part", "from_text", "TextContent", "TextBlock", "TextPart", "Content", "dict"}


class Position(IntEnum):
    """How a text stands in what the model is given."""

    WHOLE = 0
    JOINED = 1
    """It is one of several lengths that are put end to end."""
    FILLED = 2
    """It is put inside a prompt."""


class Written(NamedTuple):
    """A text that the project writes."""

    value: Value
    template: str
    name: str


class Tracer:
    def __init__(
        self, project: Project, flow: Flow, documents: Documents, tool_functions: set[ast.AST]
    ) -> None:
        self._project, self._flow, self._documents = project, flow, documents
        self._tool_functions = tool_functions
        self._seen: set[tuple[object, ...]] = set()
        self._visits = 0
        self._prompts: dict[ast.AST, Written] = {}
        self.reached: set[ast.AST] = set()
        """Every text that is seen to reach a model, whether or not it is a prompt of its own."""
        self.elsewhere: set[ast.AST] = set()
        """Every text that is seen to go to a person, a file, a shell or a tool's description."""

    def trace(self, sink: Sink) -> None:
        """Trace the sinks that only a name suggests last, when the other uses of each text are known."""
        self._visits = 0
        if sink.receiver is None or self._is_model(sink.receiver):
            self._follow(self._flow.values(sink.value), sink, Position.WHOLE, 0)

    def prompts(self) -> list[Written]:
        """The prompts traced so far, without any that is written inside another."""
        inner = {each for text in self._prompts.values() for each in self.written_inside(text.value)}
        return [text for node, text in self._prompts.items() if node not in inner]

    def written_inside(self, text: Value) -> Iterator[ast.AST]:
        """The expressions that make up a text, with the lines of a list that it joins."""
        for node in ast.walk(text.node):
            if node is not text.node:
                yield node
            if isinstance(node, ast.Call) and last_name(node.func) == "join" and node.args:
                lines = getattr(self._project.resolve(node.args[0], text.scope), "node", None)
                yield from ast.walk(lines) if isinstance(lines, ast.List | ast.Tuple) else ()

    def _is_model(self, receiver: Value) -> bool:
        """Whether the object's name, or that of what made it, is that of a model or an agent."""
        if _suggests_model(receiver.node):
            return True
        return any(_suggests_model(each.node) for each in self._flow.values(receiver))

    def _follow(self, values: list[Value], sink: Sink, position: Position, depth: int) -> None:
        if depth > _MAX_DEPTH:
            return
        texts = []
        for value in self._unpacked(values, sink, position, depth):
            parts = operands(self._project, value.node, value.scope)
            if parts is None:
                continue
            text = Written(value, Texts(self._project, None).of(value.node, value.scope) or "", "")
            counts = self._counts(text, sink, position)
            if counts:
                texts.append(text)
            has_wording = counts or wording.count_words(text.template) >= _SENTENCE_WORDS
            is_wrapper = sum(not part.fills for part in parts) == 1 and not wording.count_words(text.template)
            for part in parts:
                inner = Position.WHOLE if is_wrapper else Position.JOINED
                inner = max(position, Position.FILLED if part.fills or has_wording else inner)
                if inner < Position.FILLED or _may_be_passage(part.node):
                    start = value._replace(node=part.node) if inner < Position.FILLED else value.at(part.node)
                    self._follow(self._flow.values(start), sink, inner, depth + 1)
        for text in _without_small_additions(texts):
            self._prompts.setdefault(text.value.node, text._replace(name=_name(text.value, sink)))

    def _unpacked(self, values: list[Value], sink: Sink, position: Position, depth: int) -> Iterator[Value]:
        """The values that may be text, taken out of any lists, blocks of content and functions."""
        for value in values:
            key = (value.node, value.frame, position, sink.role, sink.in_demo)
            if key in self._seen or self._visits > _MAX_VISITS or depth > _MAX_DEPTH:
                continue
            self._seen.add(key)
            self._visits += 1
            is_result = value.returned_by in self._tool_functions
            inside = [] if is_result and sink.role != "elsewhere" else self._inside(value, sink)
            if inside is None:
                yield value
            else:
                yield from self._unpacked(inside, sink, position, depth + 1)

    def _inside(self, value: Value, sink: Sink) -> list[Value] | None:
        node, flow = value.node, self._flow
        if isinstance(node, Function | ast.Lambda):
            return list(flow.returns(value))
        if (message := message_of(node)) is not None:
            # A message in Python is a sink of its own. One in a document is found only from here.
            in_document = self._documents.holding(value.scope) is not None
            return [each for given in message if in_document for each in flow.values(value.at(given.node))]
        if isinstance(node, ast.List | ast.Tuple | ast.ListComp | ast.GeneratorExp):
            return flow.elements(value)
        if isinstance(node, ast.Dict) or (isinstance(node, ast.Call) and last_name(node.func) in _BLOCKS):
            given = entries(node)
            if sink.role == "named" and isinstance(node, ast.Dict):
                return [each for each in flow.elements(value) if not wording.names_other_text(each.name)]
            if string_of(given.get("type")) in ("tool_result", "function_call_output"):
                return []
            fields = [given[key] for key in _TEXT_FIELDS if key in given] or getattr(node, "args", [])
            return [each for field in fields for each in flow.values(value.at(field))]
        return None

    def _counts(self, text: Written, sink: Sink, position: Position) -> bool:
        value, template = text.value, text.template
        if sink.role == "elsewhere":
            if position < Position.FILLED:
                self.elsewhere.add(value.node)
            return False
        if sink.role != "named":
            self.reached.add(value.node)
        words = wording.count_words(template)
        if words < _MIN_WORDS[sink.role] or wording.is_id(template):
            return False
        is_called_so = any(map(wording.names_a_part, self._names(value)))
        is_direct = position is Position.WHOLE and (value.returned_by is None or sink.role == "system")
        if (sink.role == "named" or not is_direct) and _is_other_text(template):
            return False
        if sink.role == "named" and value.node in self.elsewhere:
            return False
        if position is Position.FILLED:
            is_shared = not isinstance(value.scope.owner, Function) and bool(value.name)
            is_passage = is_called_so or (sink.role == "system" and is_shared)
            is_local = isinstance(value.scope.owner, Function) and value.returned_by is None
            return is_passage and words >= (_LONG_ADDITION_WORDS if is_local else _SENTENCE_WORDS + 2)
        if not is_direct and words < (
            _SENTENCE_WORDS if is_called_so or not value.returned_by else _PASSAGE_WORDS
        ):
            return False
        return sink.role == "system" or not self._is_sample(text, sink, words)

    def _names(self, value: Value) -> list[str]:
        """The names of the text's variable or key, of the function that returns it, and of its file."""
        names = [value.name, value.returned_by.name if value.returned_by else ""]
        return [*names, value.scope.module.file.name] if self._documents.holding(value.scope) else names

    def _is_sample(self, text: Written, sink: Sink, words: int) -> bool:
        """Whether this is what a user might say, written to try the program out."""
        value, document = text.value, self._documents.holding(text.value.scope)
        if document is not None and not any(map(wording.names_a_part, self._names(value))):
            return not wording.has_placeholder(text.template)
        if wording.has_placeholder(text.template) or wording.addresses_a_model(text.template):
            return False
        if wording.names_a_question(value.name):
            return True
        if words > _LONGEST_SAMPLE_WORDS:
            return False
        is_constant = not isinstance(value.scope.owner, Function) and wording.names_a_part(value.name)
        if is_constant and value.name not in ("prompt", "prompts", "user_prompt"):
            return False
        in_script = value.scope.owner is None and document is None and not value.name.isupper()
        if sink.in_demo or is_demo(value.scope) or wording.is_question(text.template):
            return True
        if in_script and value.line and _is_under_main_guard(value):
            return True
        if value.scope.owner is None and document is None and (value.passed or _is_listed(value)):
            return True
        return sink.role != "user" and words < _PASSAGE_WORDS and not wording.names_a_part(value.name)


def _suggests_model(node: ast.AST) -> bool:
    """Whether any name along `a.b(...).c` or `a | b` is that of a model."""
    pending = [node]
    while pending:
        match pending.pop():
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.ClassDef(name=name) if MODEL_LIKE.search(
                name
            ):
                return True
            case ast.Call(func=ast.Attribute(value=inner) as func):
                pending += (func, inner)
            case ast.Call(func=inner) | ast.Subscript(value=inner) | ast.BinOp(right=inner):
                pending.append(inner)
    return False


def _may_be_passage(node: ast.expr) -> bool:
    """Most of what fills a prompt is data, so only a constant or a fitting name is followed."""
    if isinstance(node, ast.Tuple | ast.IfExp | ast.BinOp):
        return True
    name = string_of(getattr(node, "slice", None)) or last_name(
        node.func if isinstance(node, ast.Call) else node
    )
    return name.isupper() or wording.names_a_part(name) or name in ("format", "strip", "render")


def _is_other_text(template: str) -> bool:
    return (
        wording.is_code(template)
        or wording.is_failure_notice(template)
        or wording.is_for_a_terminal(template)
    )


def _is_listed(value: Value) -> bool:
    """Whether the text is one of several that a variable lists."""
    return any(
        isinstance(each.node, ast.List | ast.Tuple) for each in value.scope.bindings.get(value.name, ())
    )


def _is_under_main_guard(value: Value) -> bool:
    text = value.scope.module.text
    guard = text.find("if __name__")
    return guard >= 0 and value.line > text.count("\n", 0, guard)


def _without_small_additions(texts: list[Written]) -> list[Written]:
    """A prompt that is built line by line is one prompt. Only a long addition is one of its own."""

    def words(text: Written) -> int:
        return wording.count_words(text.template)

    kept = [text for text in texts if not text.value.added or words(text) >= _LONG_ADDITION_WORDS]
    writers = {text.value.scope for text in kept}
    for text in sorted(texts, key=words, reverse=True):
        if text.value.scope not in writers and words(text) >= _SENTENCE_WORDS:
            writers.add(text.value.scope)
            kept.append(text)
    return kept


def _name(value: Value, sink: Sink) -> str:
    owner = value.scope.owner
    if value.line:
        return f"{owner.name}.{value.name}" if owner and not value.name.isupper() else value.name
    if value.returned_by is not None:
        return value.returned_by.name
    return sink.name if value.scope is sink.value.scope or owner is None else f"{owner.name}.prompt"
