"""Reads an SDK's objects into the structs that a parser declares for the JSON that they came from."""

from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from typing import Any, get_args, get_origin

from msgspec import Raw

from everycall._records.jsontext import dumps, plain
from everycall._wire.decoding import Count, WireObject, members_of, options_of

_SCALARS = (str, int, float, bool)
_WITHOUT_FIELDS = frozenset({*_SCALARS, bytes, list, tuple, type(None)})


def fields_of(value: object) -> Mapping[Any, Any]:
    """The items of a mapping or the attributes of an object. Any other value has none."""
    if isinstance(value, dict):
        return value
    if type(value) in _WITHOUT_FIELDS:
        return {}
    # Pydantic keeps apart the fields that its model does not declare.
    extra = getattr(value, "__pydantic_extra__", None)
    if isinstance(extra, dict):
        return vars(value) | extra if extra else vars(value)
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


@cache
def converter(kind: Any) -> Callable[[object], Any]:
    """A function that gives as much of a value as fits `kind`, or `None`.

    A struct's field is found under its name in JSON or in Python, since some SDKs rename to snake case.
    """
    if kind is Raw:
        return lambda value: Raw(dumps(plain(value)))
    options = [int if option is Count else option for option in options_of(kind)]
    scalars = tuple(option for option in options if option in _SCALARS)
    items = {get_origin(option): converter(get_args(option)[-1]) for option in options if get_origin(option)}
    struct = next((each for each in options if isinstance(each, type) and issubclass(each, WireObject)), None)
    members = {
        key: (member.name, converter(member.type))
        for member in (members_of(struct) if struct else ())
        for key in (member.name, member.encode_name)
    }

    def convert(value: Any) -> Any:
        if type(value) in scalars:
            return value
        if isinstance(value, list):
            return [each for each in map(items[list], value) if each is not None] if list in items else None
        if isinstance(value, _SCALARS):
            return (value.value if isinstance(value, Enum) else value) if isinstance(value, scalars) else None
        if struct is None or value is None:
            return (
                {str(key): items[dict](each) for key, each in fields_of(value).items()}
                if dict in items
                else None
            )
        found = {}
        for key, each in fields_of(value).items():
            if each is not None and key in members:
                name, convert_member = members[key]
                if (each := convert_member(each)) is not None:
                    found[name] = each
        return struct(**found)

    return convert
