"""Finds observers by name, and checks at the start that each would really be called."""

import difflib
import functools
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any

RECORD_METHODS = (
    "pre_api_request",
    "post_api_request",
    "pre_auxiliary_call",
    "post_auxiliary_call",
    "pre_attempt",
    "post_attempt",
    "pre_step",
    "post_step",
    "on_fallback",
)
ENTRY_POINT_GROUP = "everycall.observers"

Methods = dict[str, Callable[..., Any]]


def resolve(observers: Iterable[object]) -> list[tuple[object, Methods]]:
    """Each observer with its methods. Raises `TypeError` or `ValueError` for one that cannot work."""
    loaded = (_load(each) if isinstance(each, str) else each for each in distinct(observers))
    return [(observer, _methods(observer)) for observer in loaded]


def distinct(observers: Iterable[object]) -> list[object]:
    """Each name or object of an `observers` argument, once."""
    if isinstance(observers, str | Mapping) or not isinstance(observers, Iterable):
        raise TypeError(
            f"`observers` takes a list, not a {type(observers).__name__}. Write `observers=[observer]`."
        )
    return list({each if isinstance(each, str) else id(each): each for each in observers}.values())


def label_of(observer: object) -> str:
    return str(observer.__name__ if inspect.ismodule(observer) else type(observer).__name__)


def _load(name: str) -> object:
    load: Callable[[], Any]
    if ":" in name:
        load = functools.partial(pkgutil.resolve_name, name)
    else:
        from importlib.metadata import entry_points

        offered = entry_points(group=ENTRY_POINT_GROUP)
        if name not in offered.names:
            raise ValueError(
                f"No installed package offers an observer named {name!r}. Installed: "
                f"{', '.join(sorted(offered.names)) or 'none'}. For your own, write 'module:attribute'."
            )
        load = offered[name].load
    try:
        found = load()
        return found() if inspect.isclass(found) or inspect.isfunction(found) else found
    except Exception as error:
        raise ValueError(f"The observer {name!r} could not be loaded: {error}") from error


def _methods(observer: object) -> Methods:
    label = label_of(observer)
    if inspect.isclass(observer):
        raise TypeError(
            f"The observer {observer.__name__} is a class. Pass an instance: {observer.__name__}()."
        )
    methods = {name: getattr(observer, name, None) for name in (*RECORD_METHODS, "close")}
    found = {name: method for name, method in methods.items() if method is not None}
    missing = [name for name in RECORD_METHODS if name not in found]
    for name in dir(observer):
        if name.startswith("_") or name in methods:
            continue
        meant = _meant_by(name.lower())
        if meant in missing and inspect.isroutine(inspect.getattr_static(observer, name, None)):
            raise TypeError(
                f"{label}.{name} would never be called. Did you mean {meant}? "
                "If it is not meant as an observer method, start its name with an underscore."
            )
    if len(missing) == len(RECORD_METHODS):
        raise TypeError(
            f"This {label} has no observer method. Pass an object with one of: {', '.join(RECORD_METHODS)}."
        )
    for name, method in found.items():
        _check_signature(f"{label}.{name}", method, 0 if name == "close" else 1)
    return found


def _meant_by(name: str) -> str | None:
    """The method whose name is nearly this one, or the long one that starts like it: `post_api_call`."""
    for method in RECORD_METHODS:
        if method.count("_") > 1 and name.startswith(method[: method.index("_") + 4]):
            return method
    return next(iter(difflib.get_close_matches(name, RECORD_METHODS, n=1, cutoff=0.78)), None)


def _check_signature(label: str, method: Any, arguments: int) -> None:
    try:
        inspect.signature(method).bind(*[None] * arguments)
    except ValueError:
        return  # Some built-in methods have no signature to check.
    except TypeError:
        takes = "one argument, the record" if arguments else "no argument"
        raise TypeError(f"{label} must be a method that takes {takes}.") from None
