"""Follows each place where text is given to a model back to the texts that the project writes for it.

A prompt is one piece of writing: a string with its placeholders, a value in a data file, or a file of text.
The way back leads through whatever only wraps or joins texts, and from a prompt on to the passages in it.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator

from everycall._coverage import templates
from everycall._coverage.source import judging, wording
from everycall._coverage.source.documents import Documents
from everycall._coverage.source.flow import Flow
from everycall._coverage.source.judging import Position, WrittenText
from everycall._coverage.source.modules import Module, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.sinks import MODEL_LIKE, Sink, message_of
from everycall._coverage.source.syntax import Function, entries, holds, last_name, string_of
from everycall._coverage.source.texts import Operand, Texts, operands
from everycall._coverage.source.values import Value

_MAX_DEPTH = 12
_STEPS = 2500
_STEPS_ON_A_HINT = 300
# Fields of a block of content, or of a graph's input, that hold text or more messages.
_TEXT_FIELDS = ("text", "content", "parts", "messages", "input")
_OTHER_USES = ("elsewhere", "output")
_WRITERS = ("write", "write_text", "HTMLResponse", "render_template_string", "sendmail", "set_content")
_BLOCKS = {"Part", "from_text", "TextContent", "TextBlock", "TextPart", "Content", "dict"}


class Tracer:
    def __init__(
        self, project: Project, flow: Flow, documents: Documents, tool_functions: set[ast.AST]
    ) -> None:
        self._project, self._flow, self._documents = project, flow, documents
        self._tool_functions = tool_functions
        self._seen: set[tuple[object, ...]] = set()
        self._prompts: dict[ast.AST, WrittenText] = {}
        self.reached: set[ast.AST] = set()
        """Every text that is seen to reach a model, whether or not it is a prompt of its own."""
        self.parts: set[ast.AST] = set()
        """The short lines that are added to a prompt."""
        self.elsewhere: set[ast.AST] = set()
        """Every text that is seen to go to a person, a file, a shell or a tool's description."""

    def trace(self, sink: Sink) -> None:
        """Trace the sinks that only a name suggests last, when the other uses of each text are known."""
        if sink.role in _OTHER_USES and not _may_be_named_text(sink.value.node):
            return
        steps = _STEPS_ON_A_HINT if sink.role in ("named", "anyone", *_OTHER_USES) else _STEPS
        with self._flow.inquiry(sink.value.scope.module, steps):
            if sink.receiver is None or self._is_model(sink.receiver):
                self._follow(self._flow.values(sink.value), sink, Position.WHOLE, 0)

    def trace_other_uses(self, module: Module) -> None:
        """Note the texts that one file writes out, or returns from a tool."""
        written = (
            Value(call.args[0], scope) for name in _WRITERS for call, scope in module.calls(name) if call.args
        )
        tools = (Value.of(each) for each in module.definitions() if each.node in self._tool_functions)
        for sink in (
            *(Sink(each, "output", "") for each in written),
            *(Sink(each, "elsewhere", "") for each in tools),
        ):
            self.trace(sink)

    def prompts(self) -> list[WrittenText]:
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
        prompts, additions = [], []
        for value in self._unpacked(values, sink, position, depth):
            parts = operands(self._project, value.node, value.scope)
            if parts is None:
                continue
            template = Texts(self._project, None).of(value.node, value.scope) or ""
            text = WrittenText(
                value, template, _name(value, sink), self._documents.holding(value.scope) is not None
            )
            self._note_use(value, sink, position)
            counts = self._may_count(text, sink) and judging.is_prompt(text, sink, position)
            if value.added and not (counts and judging.is_long(text)):
                additions.append(text)
            elif counts:
                prompts.append(text)
            has_wording = counts or judging.is_sentence(text)
            self._follow_parts(text, parts, sink, Position.FILLED if has_wording else position, depth)
        for text in (*prompts, *self._assembled(additions, prompts, sink, position)):
            self._prompts.setdefault(text.value.node, text)

    def _follow_parts(
        self, text: WrittenText, parts: list[Operand], sink: Sink, position: Position, depth: int
    ) -> None:
        is_wrapper = sum(not part.fills for part in parts) == 1 and not wording.count_words(text.template)
        for part in parts:
            if position < Position.FILLED and not part.fills:
                values = self._flow.values(text.value._replace(node=part.node))
                self._follow(values, sink, position if is_wrapper else Position.JOINED, depth + 1)
            elif _may_be_passage(part.node):
                self._follow(self._flow.values(text.value.at(part.node)), sink, Position.FILLED, depth + 1)

    def _note_use(self, value: Value, sink: Sink, position: Position) -> None:
        if sink.role in _OTHER_USES:
            is_logged_prompt = sink.role == "output" and "prompt" in value.name.lower()
            if position < Position.FILLED and not is_logged_prompt:
                self.elsewhere.add(value.node)
        elif sink.role != "named":
            self.reached.add(value.node)

    def _may_count(self, text: WrittenText, sink: Sink) -> bool:
        """A name alone makes no prompt of a text that is seen to go elsewhere."""
        return sink.role not in _OTHER_USES and not (
            sink.role == "named" and text.value.node in self.elsewhere
        )

    def _assembled(
        self, additions: list[WrittenText], prompts: list[WrittenText], sink: Sink, position: Position
    ) -> Iterator[WrittenText]:
        """A prompt that a function builds line by line is one prompt, whichever of the lines are sent."""
        by_scope: dict[Scope, list[WrittenText]] = defaultdict(list)
        for text in additions:
            if self._may_count(text, sink):
                by_scope[text.value.scope].append(text)
        for scope, lines in by_scope.items():
            if any(text.value.scope is scope for text in prompts):
                self.parts.update(text.value.node for text in lines)
            elif sentences := list(filter(judging.is_sentence, lines)):
                choices = [text.template for text in sentences]
                whole = sentences[0]._replace(
                    template=templates.choice(*choices) if choices[1:] else choices[0]
                )
                if judging.is_prompt(whole, sink, position):
                    self.parts.update(text.value.node for text in lines)
                    yield whole

    def _unpacked(self, values: list[Value], sink: Sink, position: Position, depth: int) -> Iterator[Value]:
        """The values that may be text, taken out of any lists, blocks of content and functions."""
        for value in values:
            key = (value.node, value.frame, position, sink.role, sink.in_demo)
            if key in self._seen or depth > _MAX_DEPTH:
                continue
            self._seen.add(key)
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


def _may_be_named_text(node: ast.AST) -> bool:
    """Another use matters only for a text that has a name, so what is written on the spot is not followed."""
    return not isinstance(node, ast.Constant | ast.JoinedStr)


def _may_be_passage(node: ast.expr) -> bool:
    """Most of what fills a prompt is data, so only a constant or a fitting name is followed."""
    if isinstance(node, ast.Tuple | ast.IfExp | ast.BinOp):
        return True
    name = string_of(getattr(node, "slice", None)) or last_name(
        node.func if isinstance(node, ast.Call) else node
    )
    return name.isupper() or wording.names_a_part(name) or name in ("format", "strip", "render")


def _name(value: Value, sink: Sink) -> str:
    owner, name = value.scope.owner, value.name if value.line else ""
    if not name and not isinstance(owner, Function) and value.node is not sink.value.node:
        bindings = (each for bound in value.scope.bindings.values() for each in bound)
        name = next(
            (each.name for each in bindings if each.name.isupper() and holds(each.node, value.node)), ""
        )
    if name:
        return f"{value.scope.label}.{name}" if owner and not name.isupper() else name
    if value.returned_by is not None:
        return value.returned_by.name
    if value.scope is not sink.value.scope and owner is None:
        return f"{value.scope.module.file.path.stem}.prompt"
    return sink.name if value.scope is sink.value.scope else f"{value.scope.label}.prompt"
