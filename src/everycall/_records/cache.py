"""A bounded cache, for where `functools.lru_cache` does not fit.

It can bound bytes as well as entries, and it has no cliff. Sessions that take turns use their entries in a
loop, and once the loop is longer than the cache, dropping the oldest entry drops the one needed next, every
time. So the entries to drop are picked at random, and hits fall off gradually as the loop grows. The newest
quarter is spared, so that an entry is sure to outlive about a quarter of a cache's worth of newer ones.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from math import inf
from random import Random
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# A generator of our own, so that the program's seeded random numbers stay as they are.
_random_below = Random(0).randrange
_ONE_IN = 16
"""A full cache drops this share of its older entries at once, since listing them takes time."""


class Cache(Generic[K, V]):
    """Threads may share a cache whose entries are given no size."""

    def __init__(self, max_entries: int, max_bytes: float = inf) -> None:
        self._max_entries, self._max_bytes = max_entries, max_bytes
        self._values: dict[K, V] = {}
        self._sizes: dict[K, int] = {}
        self._bytes = 0
        self.get: Callable[[K], V | None] = self._values.get

    def __len__(self) -> int:
        return len(self._values)

    def among(self, keys: Iterable[K]) -> dict[K, V]:
        """The entries that it has of these."""
        return {key: self._values[key] for key in filter(self._values.__contains__, keys)}

    def put(self, key: K, value: V, size: int = 0) -> V:
        """Keep `value`, unless its `size` in bytes is more than the whole cache may hold, and return it."""
        if key in self._values:
            self.pop(key)
        if size <= self._max_bytes:
            self._values[key] = value
            if size:
                self._sizes[key] = size
                self._bytes += size
            if len(self._values) > self._max_entries or self._bytes > self._max_bytes:
                self._trim()
        return value

    def update(self, entries: Mapping[K, V]) -> None:
        """Keep values of no size. A key that is there already keeps its age."""
        self._values.update(entries)
        self._trim()

    def setdefault(self, key: K, value: V) -> V:
        """Return the key's value, which is `value` if it had none. Threads that race get the same one."""
        value = self._values.setdefault(key, value)
        self._trim()
        return value

    def pop(self, key: K) -> V | None:
        self._bytes -= self._sizes.pop(key, 0)
        return self._values.pop(key, None)

    def clear(self) -> None:
        self._values.clear()
        self._sizes.clear()
        self._bytes = 0

    def _trim(self) -> None:
        while len(self._values) > self._max_entries or self._bytes > self._max_bytes:
            keys = list(self._values)  # In one step, since another thread may be adding to it.
            older = len(keys) * 3 // 4 or 1
            for key in keys[_random_below(min(older, _ONE_IN)) : older : _ONE_IN]:
                self._bytes -= self._sizes.pop(key, 0)
                self._values.pop(key, None)
