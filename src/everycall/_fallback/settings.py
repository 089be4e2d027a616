"""Checks of the arguments that users give, each with a message that names the cure."""

import inspect
import math
from numbers import Real


def count(name: str, value: object) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"`{name}` must be a whole number, such as 2, not {value!r}.")
    if value < 1:
        raise ValueError(f"`{name}` must be at least 1, not {value}: it counts the first request too.")
    return value


def seconds(name: str, value: object) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"`{name}` must be a number of seconds, such as 1.5, not {value!r}.")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"`{name}` must be a finite number of seconds, 0 or more, not {value!r}.")
    return float(value)


def deadline(name: str, value: object) -> float | None:
    if value is None:
        return None
    if (limit := seconds(name, value)) == 0:
        raise ValueError(f"`{name}` must be more than 0, or every stream would fail. Use None for no limit.")
    return limit


def text(name: str, value: object) -> None:
    """`value` may be a credential, so it is never shown."""
    if value is None:
        return
    if not isinstance(value, str):
        raise TypeError(f"`{name}` must be a string or None, not {type(value).__name__}.")
    if not value.strip():
        raise ValueError(f"`{name}` is empty. Give it a value, or leave it out.")


def function(name: str, value: object) -> None:
    if value is not None and (not callable(value) or inspect.iscoroutinefunction(value)):
        raise TypeError(f"`{name}` must be a plain function of one argument, not async, or None.")
