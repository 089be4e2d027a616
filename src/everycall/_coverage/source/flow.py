"""Follows an expression back to the places where its value may have been written.

The way back leads through variables, attributes, items, imports, returns, parameters and loaded files. It
ends at a literal, a text that is being built, a definition, an instance, or a call out of the project.

- The answer may hold too much (both sides of an `if`) or too little (whatever is computed).
- A function that is entered through a call sees that call's arguments. Otherwise it sees every caller's.
- Each inquiry has a fixed allowance of steps, so no source makes it slow.
"""

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from everycall._coverage.source import library_calls
from everycall._coverage.source.containers import Containers
from everycall._coverage.source.documents import Documents
from everycall._coverage.source.modules import Binding, Module, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import (
    Function,
    argument,
    decorator_names,
    field_names,
    is_none,
    last_name,
    parameters,
    string_of,
)
from everycall._coverage.source.values import Callee, Frame, Value, reached_from
from everycall._coverage.source.writes import Write, Writes, setters

_STEPS = 3000
_MAX_NESTING = 40
_MAX_CALL_DEPTH = 6
_MAX_VALUES = 500
_MAX_OWNERS = 30
_MAX_CALLING_FILES = 60
_MAX_NAMESAKES = 4

# CrewAI's class decorator replaces these attributes with the files that they name.
_CREW_FILES = {"agents_config": "config/agents.yaml", "tasks_config": "config/tasks.yaml"}
_BUILT_IN_METHODS = {name for cls in (str, list, dict, set) for name in dir(cls)}


class Flow:
    def __init__(self, project: Project, documents: Documents) -> None:
        self._project, self._documents = project, documents
        self._known: dict[tuple[ast.AST, Frame | None], list[Value]] = {}
        self._frames: dict[tuple[ast.AST, Frame | None, Function, Value | None], Frame] = {}
        self._writes, self._subclasses = cache(Writes), cache(project.subclasses)
        self._callers, self._methods = cache(self._find_callers), cache(self._find_methods)
        self._setters, self._lineage = cache(setters), cache(project.lineage)
        self.containers = Containers(self.values)
        self._steps_left, self._nesting = _STEPS, 0

    @contextmanager
    def inquiry(self, module: Module, steps: int = _STEPS) -> Iterator[None]:
        """Begin work on one place in a file, with a fresh allowance of steps."""
        self._steps_left = steps
        with self._project.reading(module):
            yield

    def values(self, start: Value) -> list[Value]:
        """Everything that the expression may be."""
        key = (start.node, start.frame)
        known = self._known.get(key)
        if known is None:
            if self._steps_left <= 0 or self._nesting > _MAX_NESTING:
                return []
            self._known[key] = []  # Ends a cycle.
            self._steps_left -= 1
            self._nesting += 1
            try:
                known = list(dict.fromkeys(self._follow(start.at(start.node))))[:_MAX_VALUES]
            finally:
                self._nesting -= 1
                del self._known[key]
            if self._steps_left > 0:  # An answer that was cut short is not kept for the next inquiry.
                self._known[key] = known
        says_more = start.name or start.added or start.returned_by or start.passed
        return [reached_from(start, each) for each in known] if says_more else known

    def strings(self, start: Value) -> list[str]:
        """The plain strings that the expression may be."""
        return list(dict.fromkeys(filter(None, (string_of(each.node) for each in self.values(start)))))

    def elements(self, container: Value) -> list[Value]:
        """Everything that a list or dictionary may hold."""
        assert isinstance(container.node, ast.expr)
        return self.values(container._replace(node=self.containers.item_of(container.node)))

    def returns(self, function: Value, frame: Frame | None = None) -> Iterator[Value]:
        if isinstance(function.node, ast.Lambda):
            yield from self.values(function._replace(node=function.node.body))
        elif isinstance(function.node, Function):
            inner = function.scope.module.inner[function.node]
            for node in self._writes(inner).returns:
                yield from self.values(Value(node, inner, frame, returned_by=function.node))

    def attribute(self, owner: Value, name: str) -> Iterator[Value]:
        """The values of `owner.name`. That of an instance may be a keyword of the call that made it."""
        if isinstance(owner.node, ast.ClassDef):
            yield from self._class_attribute(owner, name, None)
        elif isinstance(owner.node, ast.Call):
            classes = self._classes(owner)
            given = [value for each in self._field(owner, name, classes) for value in self.values(each)]
            yield from given
            for cls in () if given else classes:
                yield from self._class_attribute(cls, name, owner)
        elif isinstance(owner.node, ast.Dict):
            yield from self.containers.items(owner, [name])
        elif name == "value":  # Of an enum's member.
            yield owner

    def _follow(self, at: Value) -> Iterable[Value]:
        match at.node:
            case ast.Name() as name:
                return self._variable(name, at)
            case ast.Attribute() as node:
                return self._dotted(node, at)
            case ast.Subscript(value=container, slice=ast.Slice()):
                return self.values(at.at(container))
            case ast.Subscript(value=container, slice=key):
                return self.containers.subscript(at.at(container), at.at(key))
            case ast.IfExp(body=first, orelse=second):
                return self.values_of(at, [first, second])
            case ast.BoolOp(values=choices):
                return self.values_of(at, choices)
            case ast.Await(value=inner) | ast.NamedExpr(value=inner):
                return self.values(at.at(inner))
            case ast.Call() as call:
                return self._call(call, at)
            case ast.arg() as parameter:
                return self._parameter(parameter, at)
        return [at]

    def values_of(self, at: Value, nodes: Iterable[ast.AST | None]) -> list[Value]:
        """Everything that any of these expressions, in the place of `at`, may be."""
        return [value for node in nodes if node is not None for value in self.values(at.at(node))]

    # Variables and attributes

    def _variable(self, name: ast.Name, at: Value) -> Iterable[Value]:
        if name in self.containers.loop_values:
            return self.values(at.at(self.containers.loop_values[name]))
        scope: Scope | None = at.scope
        while scope is not None:
            if scope is at.scope or not isinstance(scope.owner, ast.ClassDef):
                writes = self._writes(scope).reaching(name.id, name if scope is at.scope else None)
                if writes:
                    found = self._written(name.id, writes, scope, at.frame if scope.owner else None)
                    is_imported = any(isinstance(write.node, ast.alias) for write in writes)
                    return [*self._imported(name, at), *found] if is_imported else found
            scope = scope.parent
        return self._imported(name, at)

    def _written(self, name: str, writes: list[Write], scope: Scope, frame: Frame | None) -> Iterator[Value]:
        for write in writes:
            if isinstance(write.node, ast.arg):
                yield from self.values(Value(write.node, scope, frame))
            elif not isinstance(write.node, ast.alias):
                yield from self.values(Value(write.node, scope, frame, name, write.line, write.adds))

    def _imported(self, node: ast.expr, at: Value) -> Iterable[Value]:
        found = self._project.resolve(node, at.scope)
        if not isinstance(found, Binding):
            return []
        writes = self._writes(found.scope).reaching(found.name)
        return (
            self._written(found.name, writes, found.scope, None) if writes else self.values(Value.of(found))
        )

    def _dotted(self, node: ast.Attribute, at: Value) -> Iterable[Value]:
        if self._is_module(at.at(node.value)):
            return self._imported(node, at)
        return [
            each for owner in self._owners(at.at(node.value)) for each in self.attribute(owner, node.attr)
        ]

    def _is_module(self, at: Value) -> bool:
        """Whether the expression names a module, or something that is imported from outside the project."""
        return not isinstance(self._project.resolve(at.node, at.scope), Binding | None)

    def _owners(self, expression: Value) -> list[Value]:
        """The objects whose attribute is read. An expression that may be very many is mere plumbing."""
        found = [each for each in self.values(expression) if not is_none(each.node)]
        return list({each.node: each for each in found}.values())[:_MAX_OWNERS]

    def _class_attribute(self, cls: Value, name: str, instance: Value | None) -> Iterator[Value]:
        """With no instance at hand, `self` may be any instance of the class or of a subclass."""
        lineage = [each for each in self._lineage(cls.binding()) if isinstance(each, Binding)]
        if name in _CREW_FILES and "CrewBase" in decorator_names(cls.node):
            declared = (string_of(each.node) for each in self._own_attribute(lineage[0], name, None))
            yield from self.loaded([next(declared, None) or _CREW_FILES[name]], cls.scope)
            return
        for each in lineage:
            if found := list(self._own_attribute(each, name, instance)):
                yield from found
                break
        if instance is None and cls.name == "self":
            for each in self._subclasses(cls.binding()):
                yield from self._own_attribute(each, name, None)
            if any(name in field_names(each.node) for each in lineage):
                for call in self._callers(cls.binding()):
                    for given in self._field(call, name, [cls]):
                        yield from self.values(given)

    def _own_attribute(self, cls: Binding, name: str, instance: Value | None) -> Iterator[Value]:
        if not isinstance(cls.node, ast.ClassDef):
            return
        module = cls.scope.module
        body = module.inner[cls.node]
        for value in self._written(name, self._writes(body).reaching(name), body, None):
            if decorator_names(value.node) & {"property", "cached_property"}:
                yield from self.returns(value)
            else:
                yield value
        for method in self._setters(body, name):
            made_here = instance and method.name == "__init__" and self._is_instance(instance, cls)
            frame = self._frame(instance, method, instance) if instance and made_here else None
            inner = module.inner[method]
            yield from self._written(name, self._writes(inner).by_name.get(f".{name}", []), inner, frame)

    def _classes(self, call: Value) -> list[Value]:
        """The classes of the project of which this call may make an instance."""
        assert isinstance(call.node, ast.Call)
        return [each for each in self.values(call.at(call.node.func)) if isinstance(each.node, ast.ClassDef)]

    def _is_instance(self, call: Value, cls: Binding) -> bool:
        return any(each.node is cls.node for each in self._classes(call))

    def _field(self, call: Value, name: str, classes: list[Value]) -> list[Value]:
        """The argument that sets a field of a dataclass or a model."""
        assert isinstance(call.node, ast.Call)
        fields = field_names(classes[0].node) if classes else []
        if name in fields or argument(call.node, name):
            return self._arguments(call, name, fields.index(name) if name in fields else None)
        return []

    # Calls

    def _call(self, call: ast.Call, at: Value) -> Iterable[Value]:
        callees = self._callees(at)
        if functions := [each for each in callees if not isinstance(each.value.node, ast.ClassDef)]:
            return [value for each in functions for value in self._result(at, *each)]
        return [at] if callees else library_calls.result(self, self._project, call, at)

    def loaded(self, patterns: list[str], loader: Scope) -> list[Value]:
        """The content of each file that these paths may name."""
        path = loader.module.file.path
        documents = (each for pattern in patterns for each in self._documents.matching(pattern, path))
        return [Value(each.root, each.scope) for each in documents]

    def _callees(self, call: Value) -> list[Callee]:
        """The project's functions and classes that a call may reach."""
        assert isinstance(call.node, ast.Call)
        func = call.node.func
        if not isinstance(func, ast.Attribute) or self._is_module(call.at(func.value)):
            found = [Callee(each) for each in self.values(call.at(func))]
        elif isinstance(func.value, ast.Call) and last_name(func.value.func) == "super":
            found = [Callee(each) for each in self._inherited(call.scope, func.attr)]
        elif owners := self._owners(call.at(func.value)):
            found = [Callee(each, owner) for owner in owners for each in self.attribute(owner, func.attr)]
        else:
            found = [Callee(each) for each in self._methods(func.attr)]
        return [each for each in found if isinstance(each.value.node, Function | ast.Lambda | ast.ClassDef)]

    def _inherited(self, method: Scope, name: str) -> Iterator[Value]:
        body = method.parent
        if body and body.parent and isinstance(body.owner, ast.ClassDef):
            for each in self._project.lineage(Value(body.owner, body.parent).binding())[1:]:
                if isinstance(each, Binding) and (found := list(self._own_attribute(each, name, None))):
                    yield from found
                    return

    def _find_methods(self, name: str) -> list[Value]:
        """A guess for a call on an unknown object: the project's methods of that name, if there are few."""
        if name in _BUILT_IN_METHODS or self._project.count_definers(name) > _MAX_NAMESAKES:
            return []
        found = self._project.definitions(name)
        return [Value.of(each) for each in found if isinstance(each.scope.owner, ast.ClassDef)]

    def _result(self, call: Value, function: Value, receiver: Value | None) -> Iterable[Value]:
        if not isinstance(function.node, Function):
            return self.returns(function)
        frame = self._frame(call, function.node, receiver)
        return self.returns(function, frame) if frame.depth <= _MAX_CALL_DEPTH else []

    def _frame(self, call: Value, function: Function, receiver: Value | None) -> Frame:
        frame = Frame(call, function, receiver, call.frame.depth + 1 if call.frame else 1)
        return self._frames.setdefault((call.node, call.frame, function, receiver), frame)

    def _parameter(self, parameter: ast.arg, at: Value) -> list[Value]:
        function, outer = at.scope.owner, at.scope.parent
        assert isinstance(function, Function) and outer is not None
        frame = at.frame if at.frame and at.frame.function is function else None
        positional = function.args.posonlyargs + function.args.args
        if (
            isinstance(outer.owner, ast.ClassDef)
            and outer.parent
            and "staticmethod" not in decorator_names(function)
        ):
            if parameter in positional[:1]:
                cls = Value(outer.owner, outer.parent, name="self")
                return [frame.receiver if frame and frame.receiver and parameter.arg == "self" else cls]
            positional = positional[1:]
        position = positional.index(parameter) if parameter in positional else None
        calls = [frame.call] if frame else self._callers(Value(function, outer).binding())
        given = [each for call in calls for each in self._arguments(call, parameter.arg, position)]
        found = [value for each in given for value in self.values(each._replace(passed=frame is None))]
        if not (frame and found) and (default := dict(parameters(function))[parameter]):
            found += self.values(Value(default, outer, None, parameter.arg, parameter.lineno))
        if parameter.annotation and all(is_none(each.node) for each in found):
            names = (each for each in ast.walk(parameter.annotation) if isinstance(each, ast.Name))
            types = self.values_of(Value(function, outer), names)
            found += [each._replace(name="self") for each in types if isinstance(each.node, ast.ClassDef)]
        return found

    def _arguments(self, call: Value, name: str, position: int | None) -> list[Value]:
        """The expressions that a call may give for one parameter."""
        assert isinstance(call.node, ast.Call)
        if given := argument(call.node, name, position=position):
            return [] if isinstance(given, ast.Starred) else [call.at(given)]
        return [
            call.at(self.containers.item_of(each.value, name))
            for each in call.node.keywords
            if each.arg is None
        ]

    def _find_callers(self, callee: Binding) -> list[Value]:
        """The calls of a function or class. Those of an `__init__` are written with the name of a class."""
        body = callee.scope
        if callee.name == "__init__" and isinstance(body.owner, ast.ClassDef) and body.parent:
            cls = Value(body.owner, body.parent).binding()
            heirs = self._subclasses(cls)
            plain = [each for each in heirs if self._project.member(each, "__init__") == callee]
            modules = dict.fromkeys(each.scope.module for each in heirs)
            chained = [Value(*each) for module in modules for each in module.calls("__init__")]
            made = [call for each in (cls, *plain) for call in self._callers(each)]
            return made + [call for call in chained if self._reaches(call, callee)]
        modules = dict.fromkeys(
            [body.module, *self._project.modules_calling(callee.name, _MAX_CALLING_FILES)]
        )
        calls = [Value(*each) for module in modules for each in module.calls(callee.name)]
        return [call for call in calls if self._reaches(call, callee)]

    def _reaches(self, call: Value, callee: Binding) -> bool:
        return any(each.node is callee.node for each, _ in self._callees(call))
