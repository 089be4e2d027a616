"""Finds the user's own code that the command line names, in the command's process and in the program's."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def load_redact(name: str) -> Callable[[str], str]:
    """Import `module:function`. Raises `ValueError` if that is not a function from text to text."""
    import pkgutil

    if ":" not in name:
        raise ValueError(f"{name!r} names no function. Write module:function, as in privacy:scrub.")
    try:
        redact: Callable[[str], str] = pkgutil.resolve_name(name.strip())
        result = redact("everycall")
    except Exception as error:
        raise ValueError(f"{name!r} could not be used: {type(error).__name__}: {error}") from error
    if not isinstance(result, str):
        raise ValueError(f"{name!r} must return the redacted text, not a {type(result).__name__}.")
    return redact


@contextmanager
def importable(*folders: str) -> Iterator[None]:
    sys.path[:0] = folders
    try:
        yield
    finally:
        for folder in folders:
            sys.path.remove(folder)
