"""Tells `replay` that a fault sweep is repeating a test, so that it records nothing over a good file."""

from collections.abc import Iterator
from contextlib import contextmanager

_depth = 0


def is_rerunning() -> bool:
    return _depth > 0


@contextmanager
def rerunning() -> Iterator[None]:
    global _depth
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
