"""Scoped patching.

- An attribute gets one layer of ours, which holds any number of wrappers, so scopes may end in any order.
  `patch_method` has a layer to itself, and trades wrapt's generality for a fifth of its cost.
- A wrapper is counted, and runs once however many scopes hold it.
- A layer with no wrappers is inert. It is removed only from the top: if another library has patched
  over it, it stays beneath their patch, and a later scope that finds it on top again clears it away.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from types import FunctionType, MemberDescriptorType
from typing import Any

import wrapt

from everycall._runtime.locks import fork_safe_lock

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]
Method = Callable[..., Any]
MethodMaker = Callable[[Method, Sized], Method]
"""Is given the method beneath, and a gate. Its own method must only pass calls on while the gate is empty."""

_ABSENT = object()
_LAYER = "_self_everycall_layer"  # With this prefix, wrapt keeps it off the wrapped object.
_lock = fork_safe_lock()
_live: list["_Layer"] = []


class _Layer:
    def __init__(self, owner: object, name: str, maker: MethodMaker | None) -> None:
        self.owner, self.name, self.maker = owner, name, maker
        self.original = _own_attribute(owner, name)
        self.installed: Any = None
        self.holds: list[Any] = []
        self.wrappers: tuple[Wrapper, ...] = ()

    def call(self, wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        wrappers = self.wrappers
        if len(wrappers) == 1:
            return wrappers[0](wrapped, instance, args, kwargs)
        for wrapper in wrappers:
            wrapped = functools.partial(_call_through, wrapper, wrapped, instance)
        return wrapped(*args, **kwargs)

    def refresh(self) -> None:
        self.wrappers = tuple(each for at, each in enumerate(self.holds) if each not in self.holds[:at])


class _Patched(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """Tells our wrappers from other libraries'."""


def _top_layer(owner: object, name: str) -> _Layer | None:
    top = _own_attribute(owner, name)
    layer = getattr(top, _LAYER, None) if type(top) in (_Patched, FunctionType) else None
    is_here = layer is not None and layer.installed is top and layer.owner is owner and layer.name == name
    return layer if is_here else None


def _call_through(wrapper: Wrapper, wrapped: Any, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
    return wrapper(wrapped, instance, args, kwargs)


def _own_attribute(owner: object, name: str) -> object:
    """The attribute as stored on `owner` itself, without inheritance or binding."""
    if isinstance(getattr(type(owner), name, None), MemberDescriptorType):
        return getattr(owner, name, _ABSENT)
    return getattr(owner, "__dict__", {}).get(name, _ABSENT)


def _add_layer(owner: object, name: str, maker: MethodMaker | None) -> _Layer:
    label = getattr(owner, "__name__", None) or f"this {type(owner).__name__}"
    if not hasattr(owner, name):
        raise AttributeError(
            f"Cannot patch {name!r}: {label} has no such attribute. "
            "Pass the module, class or object itself, and the name of one of its functions."
        )
    target = getattr(owner, name)
    if not callable(target):
        raise TypeError(
            f"Cannot patch {name!r} of {label}: it is not callable. Patch a function or a method."
        )
    if isinstance(owner, type):
        target = inspect.getattr_static(owner, name, target)
    layer = _Layer(owner, name, maker)
    if maker is None:
        layer.installed = _Patched(target, layer.call)
    else:
        beneath = target if type(target) is FunctionType else functools.partial(_call_bound, target)
        layer.installed = functools.update_wrapper(maker(beneath, layer.holds), target, updated=())
    setattr(layer.installed, _LAYER, layer)
    setattr(owner, name, layer.installed)
    return layer


def _call_bound(attribute: Any, instance: object, *args: Any) -> Any:
    """Call a class's attribute as a method. A mock, for one, is not given the instance."""
    bind = getattr(type(attribute), "__get__", None)
    return (bind(attribute, instance, type(instance)) if bind else attribute)(*args)


def _hold(owner: object, name: str, wrapper: object, maker: MethodMaker | None) -> _Layer:
    holding = (each for each in _live if each.owner is owner and each.name == name and wrapper in each.holds)
    layer = next(holding, None) or _top_layer(owner, name)
    if layer is None or layer.maker != maker:
        layer = _add_layer(owner, name, maker)
    if not layer.holds:
        _live.append(layer)
    layer.holds.append(wrapper)
    layer.refresh()
    return layer


def _release(layer: _Layer, wrapper: object) -> None:
    layer.holds.remove(wrapper)
    layer.refresh()
    if not layer.holds:
        _live.remove(layer)
    while (top := _top_layer(layer.owner, layer.name)) is not None and not top.holds:
        if top.original is _ABSENT:
            delattr(top.owner, top.name)
        else:
            setattr(top.owner, top.name, top.original)


@contextmanager
def patch(owner: object, name: str, wrapper: Wrapper) -> Iterator[None]:
    """Wrap `owner.name` for the whole process until the block ends.

    `wrapper(wrapped, instance, args, kwargs)` has wrapt's signature. Afterwards the attribute is the very
    object it was before, unless another library has patched over it; then theirs stays and ours is inert.
    """
    if not callable(wrapper):
        raise TypeError(
            f"patch() takes a function (wrapped, instance, args, kwargs) as its wrapper, not {wrapper!r}."
        )
    with _holding(owner, name, wrapper, None):
        yield


def patch_method(owner: type, name: str, maker: MethodMaker) -> AbstractContextManager[Method]:
    """Like `patch`, with the plain function that `maker` returns as the method. Yields that function."""
    return _holding(owner, name, maker, maker)


@contextmanager
def _holding(owner: object, name: str, wrapper: object, maker: MethodMaker | None) -> Iterator[Any]:
    with _lock:
        layer = _hold(owner, name, wrapper, maker)
    try:
        yield layer.installed
    finally:
        with _lock:
            _release(layer, wrapper)
