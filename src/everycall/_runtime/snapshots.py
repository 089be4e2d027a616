"""Bounded copies of a tool's arguments and result, taken on the calling thread.

- A copy holds only JSON's own types, so the tool may change or drop its objects afterwards.
- No method of the user's is called and no iterator is advanced. What cannot be read so is named by its type.
- The work is bounded by `MAX_CHARS`, however large the value.
- Half a credential would not be recognised, so a long text is cut with a margin. `trimmed` takes the margin
  off once the text has been redacted.
"""

import math
import re
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, NamedTuple

MAX_CHARS = 16_000
_CHARS_A_VALUE = 16
_SHORT_CHARS = 100
_MARGIN_CHARS = 1000
_MAX_DEPTH = 16
_MAX_INT_BITS = 1024
_CUT = "\uffff"  # Unicode reserves it for a program's own use.
_MORE = "…"

_PRINTABLE_PACKAGES = ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid")
_MEDIA = re.compile(r"data:[^,]{0,200};base64,|(?=[^A-Z]*[A-Z])(?=[^a-z]*[a-z])[A-Za-z0-9+/]{500}")


class Snapshot(NamedTuple):
    value: Any
    size: int
    """About how many characters it holds."""


def snapshot(value: object) -> Snapshot:
    copier = _Copier()
    try:
        copy = copier.copy(value, 0)
    except Exception:  # Another thread has changed a container, say, or a number is too long to print.
        copy = _type_of(value)
    return Snapshot(copy, MAX_CHARS - copier.room)


def trimmed(value: Any) -> Any:
    """A snapshot's value, without the margins of the texts that were cut."""
    if isinstance(value, str):
        return value[: -_MARGIN_CHARS - 1] + _MORE if value.endswith(_CUT) else value
    if isinstance(value, dict):
        return {trimmed(key): trimmed(item) for key, item in value.items()}
    return list(map(trimmed, value)) if isinstance(value, list) else value


class _Copier:
    def __init__(self) -> None:
        self.room = MAX_CHARS

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)  # Unlike `isinstance`, this wakes no lazy proxy.
        self.room -= _CHARS_A_VALUE
        if issubclass(kind, Enum):
            return self.copy(value.value, depth)
        if issubclass(kind, str):
            # A text in a container leaves room for those after it.
            return self._text(value, self.room // 2 if depth else self.room)
        if value is None or kind is bool:
            return value
        if issubclass(kind, int) and int.bit_length(value) < _MAX_INT_BITS:
            return int.__int__(value)
        if issubclass(kind, float):
            number = float.__float__(value)
            return number if math.isfinite(number) else str(number)
        if kind in (bytes, bytearray):
            return f"<{len(value):,} bytes>"
        if depth >= _MAX_DEPTH:
            return _MORE
        if issubclass(kind, dict):
            return self._object(dict.items(value), depth + 1)
        for container in (list, tuple, set, frozenset):
            if issubclass(kind, container):
                return self._array(container.__iter__(value), depth + 1)
        if str(kind.__module__).partition(".")[0] in _PRINTABLE_PACKAGES:
            return self._text(str(value), self.room // 2)
        fields = _fields(value)
        return _type_of(value) if fields is None else self._object(fields, depth + 1)

    def _text(self, text: str, limit: int) -> str:
        limit, length = max(limit, _SHORT_CHARS), str.__len__(text)
        kept = str.__getitem__(text, slice(limit + _MARGIN_CHARS))
        if length > len(kept):
            kept = f"<{length:,} characters of base64>" if _MEDIA.match(kept) else kept + _CUT
        self.room -= len(kept)
        return kept

    def _array(self, items: Iterable[object], depth: int) -> list[Any]:
        copies: list[Any] = []
        for item in items:
            if self.room <= 0:
                return [*copies, _MORE]
            copies.append(self.copy(item, depth))
        return copies

    def _object(self, items: Iterable[tuple[object, object]], depth: int) -> dict[str, Any]:
        copies: dict[str, Any] = {}
        for key, item in items:
            if self.room <= 0:
                return copies | {_MORE: _MORE}
            name = str(self.copy(key, depth))
            copies[name] = self.copy(item, depth)
        return copies


def _fields(value: object) -> Iterator[tuple[str, object]] | None:
    """Those of a Pydantic model or a dataclass, less any that its class keeps out of dumps or of `repr`."""
    kind = type(value)
    declared = getattr(kind, "__pydantic_fields__", None) or getattr(kind, "__dataclass_fields__", None)
    if not isinstance(declared, dict):
        return None
    return (
        (name, _stored(value, name))
        for name, field in declared.items()
        if field.repr and not getattr(field, "exclude", False)
    )


def _stored(value: object, name: str) -> object:
    try:
        return object.__getattribute__(value, name)
    except Exception:
        return None  # A field need not have been set.


def _type_of(value: object) -> str:
    return f"<{type(value).__name__}>"
