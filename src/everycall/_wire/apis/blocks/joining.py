"""Puts together what a stream sends in pieces."""

from collections.abc import Collection
from typing import Any

from everycall._wire.apis.reading import Object


class Pieces:
    """One object of a reply. Its fields named in `growing` are texts or lists that each piece adds to."""

    def __init__(self, growing: Collection[str]) -> None:
        self._growing = growing
        self._fields: Object = {}
        self._texts: dict[str, list[str]] = {}
        self._lists: dict[str, list[Any]] = {}

    def add(self, piece: Object) -> None:
        for name, value in piece.items():
            if name in self._growing and isinstance(value, str):
                self._texts.setdefault(name, []).append(value)
            elif name in self._growing and isinstance(value, list):
                self._lists.setdefault(name, []).extend(value)
            elif value is not None:
                self._fields[name] = value

    def whole(self) -> Object:
        return self._fields | self._lists | {name: "".join(texts) for name, texts in self._texts.items()}


def index_in(event: Object, name: str = "index") -> int | None:
    return index if type(index := event.get(name)) is int else None
