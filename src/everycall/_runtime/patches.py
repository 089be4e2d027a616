"""Scoped patching.

- An attribute gets one layer of ours, which holds any number of wrappers, so scopes may end in any order.
  `patch_method` has a layer to itself, and trades wrapt's generality for a fifth of its cost.
- A wrapper is counted, and runs once however many scopes hold it.
- A layer with no wrappers is inert. It is taken out if it is on top, or beneath nothing but wrapt's
  wrappers. Beneath any other patch it stays, and a later scope that can reach it again clears it away.
- Our own hooks go beneath the wrapt wrappers that are already there. OpenTelemetry and ddtrace undo
  theirs by peeling off the top wrapper, whoever made it, so that must not be ours.
"""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import wrapt

from everycall._runtime.locks import fork_safe_lock

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Wrapper = Callable[[Any, Any, Args, Kwargs], Any]
Method = Callable[..., Any]
MethodMaker = Callable[[Method, Sized], Method]
"""Is given the method beneath, and a gate. Its own method must only pass calls on while the gate is empty."""

_ABSENT = object()
_LAYER = "_self_everycall_layer"  # With this prefix, wrapt keeps it off the wrapped object.
_lock = fork_safe_lock()
_live: list["_Layer"] = []


class _Layer:
    def __init__(self, owner: object, name: str, maker: MethodMaker | None, original: object) -> None:
        self.owner, self.name, self.maker, self.original = owner, name, maker, original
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
    """Tells our wrappers from other libraries', and is copied and pickled by reference, as a function is."""

    def __copy__(self) -> "_Patched":
        return self

    def __deepcopy__(self, memo: object) -> "_Patched":
        return self

    def __reduce_ex__(self, protocol: object) -> Any:
        # `Pool(initializer=signal.signal)` sends one to another process.
        layer: _Layer = getattr(self, _LAYER)
        if isinstance(layer.owner, ModuleType):
            return pkgutil.resolve_name, (f"{layer.owner.__name__}:{layer.name}",)
        return getattr, (layer.owner, layer.name)


class _Slot(NamedTuple):
    """Where a function is kept: in the patched attribute itself, or inside another library's wrapper."""

    holder: object
    name: str
    value: Any


def _slots(owner: object, name: str) -> list[_Slot]:
    """The attribute, then what each of other libraries' wrapt wrappers wraps, as far as a layer of ours."""
    slots = [_Slot(owner, name, _own_attribute(owner, name))]
    while type(value := slots[-1].value) is wrapt.FunctionWrapper:
        slots.append(_Slot(value, "__wrapped__", value.__wrapped__))
    return slots


def _layer_in(slot: _Slot, owner: object, name: str) -> _Layer | None:
    value = slot.value
    if type(value) is wrapt.BoundFunctionWrapper:
        # A library that undoes its patch through `getattr` puts ours back in this form.
        value = value._self_parent  # noqa: SLF001
    layer = getattr(value, _LAYER, None) if type(value) in (_Patched, FunctionType) else None
    is_here = layer is not None and layer.installed is value and layer.owner is owner and layer.name == name
    return layer if is_here else None


def _call_through(wrapper: Wrapper, wrapped: Any, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
    return wrapper(wrapped, instance, args, kwargs)


def _own_attribute(owner: object, name: str) -> object:
    """The attribute as stored on `owner` itself, without inheritance or binding."""
    if isinstance(getattr(type(owner), name, None), MemberDescriptorType):
        return getattr(owner, name, _ABSENT)
    return getattr(owner, "__dict__", {}).get(name, _ABSENT)


def _add_layer(owner: object, name: str, slot: _Slot, maker: MethodMaker | None) -> _Layer:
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
    if slot.holder is not owner:
        target = slot.value
    elif isinstance(owner, type):
        target = inspect.getattr_static(owner, name, target)
    layer = _Layer(owner, name, maker, slot.value)
    if maker is None:
        layer.installed = _Patched(target, layer.call)
    else:
        beneath = target if type(target) is FunctionType else functools.partial(_call_bound, target)
        layer.installed = functools.update_wrapper(maker(beneath, layer.holds), target, updated=())
    setattr(layer.installed, _LAYER, layer)
    setattr(slot.holder, slot.name, layer.installed)
    return layer


def _call_bound(attribute: Any, instance: object, /, *args: Any, **kwargs: Any) -> Any:
    """Call a class's attribute as a method. A mock, for one, is not given the instance."""
    bind = getattr(type(attribute), "__get__", None)
    return (bind(attribute, instance, type(instance)) if bind else attribute)(*args, **kwargs)


def _hold(owner: object, name: str, wrapper: object, maker: MethodMaker | None, on_top: bool) -> _Layer:
    holding = (each for each in _live if each.owner is owner and each.name == name and wrapper in each.holds)
    slot = _slots(owner, name)[0 if on_top else -1]
    layer = next(holding, None) or _layer_in(slot, owner, name)
    if layer is None or layer.maker != maker:
        layer = _add_layer(owner, name, slot, maker)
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
    while True:
        slot = _slots(layer.owner, layer.name)[-1]
        reached = _layer_in(slot, layer.owner, layer.name)
        if reached is None or reached.holds:
            return
        if reached.original is not _ABSENT:
            setattr(slot.holder, slot.name, reached.original)
        elif slot.holder is layer.owner:
            delattr(slot.holder, slot.name)
        else:
            return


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
    with _holding(owner, name, wrapper, None, on_top=True):
        yield


def hook(owner: object, name: str, wrapper: Wrapper) -> AbstractContextManager[object]:
    """Like `patch`, for our own wrappers, which leave other libraries' on top."""
    return _holding(owner, name, wrapper, None, on_top=False)


@contextmanager
def hook_existing(owner: object, wrappers: Mapping[str, Wrapper]) -> Iterator[None]:
    """`hook` each of these names that this version of a library has. With no `owner`, it has none."""
    with ExitStack() as hooks:
        for name, wrapper in wrappers.items():
            if owner is not None and hasattr(owner, name):
                hooks.enter_context(hook(owner, name, wrapper))
        yield


def patch_method(owner: type, name: str, maker: MethodMaker) -> AbstractContextManager[Method]:
    """Like `hook`, with the plain function that `maker` returns as the method. Yields that function."""
    return _holding(owner, name, maker, maker, on_top=False)


@contextmanager
def _holding(
    owner: object, name: str, wrapper: object, maker: MethodMaker | None, on_top: bool
) -> Iterator[Any]:
    with _lock:
        layer = _hold(owner, name, wrapper, maker, on_top)
    try:
        yield layer.installed
    finally:
        with _lock:
            _release(layer, wrapper)
