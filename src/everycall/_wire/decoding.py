"""Typed JSON decoding in which a value of an unexpected type costs only the field or item that holds it.

A parser declares the fields that it reads, once, as structs whose fields all have defaults. Well-formed
JSON takes one msgspec call. Anything else is repaired and then fitted to the same structs piece by piece.
No struct may contain itself: fitting reads a value once for each level above it.

No `str` that comes out has a lone surrogate; a `Raw` keeps the escape as it was sent.
"""

import sys
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin

from msgspec import DecodeError, Meta, Raw, Struct, ValidationError, json, structs

from everycall._wire import repair

T = TypeVar("T")

Count = Annotated[int, Meta(ge=0, le=2**40)]
"""A token count. The ceiling keeps any sum of a reply's counts within 63 bits."""

MAX_VALUES = 2_000_000
"""The most values in one document: each can become an object some fifty times the size of its text."""

MAX_SLOW_OBJECTS = 600_000
"""The most objects of one body that are decoded one by one, at some microseconds each."""

_SAFE_DEPTH = 8192
_MISFIT: Any = object()
_FAULTS = (DecodeError, UnicodeError, RecursionError)


class TooManyValues(Exception):
    """Decoding this document could take far more memory or time than its size suggests."""


class WireObject(Struct, gc=False):
    """The base of every wire struct. Decoded JSON has no cycles, so the collector need not track it."""


class Schema(Generic[T]):
    """A decoder for one type. `flat` says that it leaves long lists undecoded, so they need no limit."""

    def __init__(self, kind: type[T], *, flat: bool = False) -> None:
        self.kind: Any = kind
        self._flat = flat
        decoder = json.Decoder(kind)
        self._decode = decoder.decode
        self._decode_lines = decoder.decode_lines

    def read(self, data: bytes | Raw) -> T | None:
        """The document, or `None` if it is not JSON of this kind. Raises only `TooManyValues`."""
        if len(data) > _SAFE_DEPTH:
            data = self._screen(bytes(data))
        try:
            return self._decode(data)
        except _FAULTS:
            return self._read_leniently(bytes(data))

    def read_lines(self, data: bytes) -> list[T] | None:
        """A run of well-formed documents in one call, or `None` if any of them needs `read`."""
        if len(data) > MAX_VALUES or _stack_at_risk(data):
            return None
        try:
            return self._decode_lines(data)
        except _FAULTS:
            return None

    def _screen(self, data: bytes) -> bytes:
        if len(data) > MAX_VALUES and not self._flat and data.count(b",") > MAX_VALUES:
            raise TooManyValues
        return repair.flatten(data) if _stack_at_risk(data) else data

    def _read_leniently(self, data: bytes) -> T | None:
        if len(data) > MAX_SLOW_OBJECTS and (
            data.count(b",") > MAX_VALUES or data.count(b"},") > MAX_SLOW_OBJECTS
        ):
            raise TooManyValues
        try:
            data = repair.repaired(data)
            marked = repair.SURROGATE_MARK in data
            try:
                value = _fit(self.kind, Raw(data), marked)
            except RecursionError:
                value = _fit(self.kind, Raw(repair.flatten(data)), marked)
        except _FAULTS:
            return None
        return None if value is _MISFIT else value


def is_cut(data: bytes) -> bool:
    """Whether this is sound JSON as far as it goes, and stops before its end."""
    try:
        if not _stack_at_risk(data):
            # msgspec takes half a number for a malformed one.
            _decoder(Raw)(data.rstrip(b"+-.eE"))
    except _FAULTS as error:
        return "truncated" in str(error)
    return False


def _stack_at_risk(data: bytes) -> bool:
    """Before 3.12 only the recursion limit keeps msgspec within the C stack, and programs raise it."""
    unguarded = sys.version_info < (3, 12) and sys.getrecursionlimit() > _SAFE_DEPTH
    return unguarded and data.count(b"[") + data.count(b"{") > _SAFE_DEPTH


@cache
def _decoder(kind: Any) -> Callable[[bytes | Raw], Any]:
    # Lax, for a count alone: some servers write 12.0 or "12".
    return json.Decoder(kind, strict=Count not in options_of(kind)).decode


@cache
def options_of(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


@cache
def members_of(kind: type[Struct]) -> tuple[structs.FieldInfo, ...]:
    return structs.fields(kind)


def _fit(kind: Any, data: Raw, marked: bool) -> Any:
    """As much of repaired JSON as fits `kind`, else `_MISFIT`. `marked` says it may have lone surrogates."""
    marked = marked and repair.SURROGATE_MARK in bytes(data)
    if kind is Raw:
        return Raw(repair.restore_surrogates(bytes(data))) if marked else data
    if not marked:
        try:
            return _decoder(kind)(data)
        except ValidationError:
            pass
    opener = bytes(memoryview(data)[:1])
    for option in options_of(kind):
        origin = get_origin(option)
        if opener == b'"' and option is str:
            return _decoder(str)(repair.forget_surrogates(bytes(data)))
        if opener == b"[" and origin is list:
            (item_kind,) = get_args(option)
            items = (_fit(item_kind, item, marked) for item in _decoder(list[Raw])(data))
            return [item for item in items if item is not _MISFIT]
        if opener == b"{" and origin is dict:
            members = _decoder(dict[str, Raw])(data).items()
            pairs = ((key, _fit(get_args(option)[1], raw, marked)) for key, raw in members)
            return {key: value for key, value in pairs if value is not _MISFIT}
        if opener == b"{" and origin is None and issubclass(option, Struct):
            raws = _decoder(dict[str, Raw])(data)
            found = (member for member in members_of(option) if member.encode_name in raws)
            pairs = ((each.name, _fit(each.type, raws[each.encode_name], marked)) for each in found)
            return option(**{name: value for name, value in pairs if value is not _MISFIT})
    return _MISFIT
