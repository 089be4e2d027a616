"""What `Flow` knows of calls out of the project: those that load a file, or give back an argument."""

import ast
from typing import TYPE_CHECKING

from everycall._coverage.source import paths
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import (
    argument,
    last_name,
)
from everycall._coverage.source.values import Value

if TYPE_CHECKING:
    from everycall._coverage.source.flow import Flow

# Calls that give back their last argument, or the same data in another form.
_COPIES = {"list", "tuple", "set", "sorted", "reversed", "dict", "cast", "deepcopy", "copy"}
_PARSERS = {"load", "loads", "safe_load", "full_load", "model_validate", "model_validate_json", "parse_obj"}
_COPYING_METHODS = {"copy", "values", "read", "decode", "model_dump"}


def result(flow: "Flow", project: Project, call: ast.Call, at: Value) -> list[Value]:
    """Everything that the call may return. One that is not known stands for itself."""
    name = last_name(call.func)
    receiver = None
    if isinstance(call.func, ast.Attribute) and not project.outside_name(call.func, at.scope):
        receiver = call.func.value
    if loaded := paths.loaded_by(call, receiver):
        return flow.loaded(paths.patterns(flow.values, at.at(loaded)), at.scope)
    if name in ("Field", "field"):
        factory = argument(call, "default_factory")
        made = [value for each in flow.values_of(at, [factory]) for value in flow.returns(each)]
        return made + flow.values_of(at, [argument(call, "default", position=0)])
    match call.args:
        case [key, *default] if name in ("get", "pop", "setdefault", "getenv"):
            found = flow.containers.subscript(at.at(receiver), at.at(key)) if receiver else []
            return [*found, *flow.values_of(at, default)]
        case [owner, key, *default] if name == "getattr":
            owners, keys = flow.values(at.at(owner)), flow.strings(at.at(key))
            found = [value for each in owners for key in keys for value in flow.attribute(each, key)]
            return found + flow.values_of(at, default)
        case [*_, last] if name in _COPIES and not receiver:
            return flow.values(at.at(last))
        case [first, *_] if name in _PARSERS:
            return flow.values_of(at, [first, receiver])
        case [first] if name == "choice":
            return flow.elements(at.at(first))
        case _ if receiver and name in _COPYING_METHODS:
            return flow.values(at.at(receiver))
    return [at]
