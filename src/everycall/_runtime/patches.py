"""Scoped patching.

- An attribute gets one layer of ours, which holds any number of wrappers, so scopes may end in any order.
  `patch_method` has a layer to itself, and trades wrapt's generality for a fifth of its cost.
- A wrapper is counted, and runs once however many scopes hold it.
- A layer with no wrappers is inert. It is taken out if it is on top, or beneath nothing but wrapt's
  wrappers. Beneath any other patch it stays, and a later scope that can reach it again clears it away.
- Our own hooks go beneath the wrapt wrappers that are already there. OpenTelemetry and ddtrace undo
  theirs by peeling off the top wrapper, whoever made it, so that must not be ours.
- Our own hooks on the standard library's functions do without wrapt. It imports asyncio and much else, which
  would slow every start, and may be only half imported when one of those modules is hooked.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodDescriptorType, ModuleType
from typing import Any, NamedTuple

from everycall._loading import Loading
from everycall._runtime.locks import fork_safe_lock

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Wrapper = Callable[[Any, Any, Args, Kwargs], Any]
Method = Callable[..., Any]
MethodMaker = Callable[[Method, Sized], Method]
"""Is given the method beneath, and a gate. Its own method must only pass calls on while the gate is empty."""
_StandIn = Callable[["_Layer", Any], object]
"""Makes the object that takes the place of a layer's target."""

_ABSENT = object()
_LAYER = "_self_everycall_layer"  # With this prefix, wrapt keeps it off the wrapped object.
_COROUTINE_FLAG = 0x80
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


class _Builtin:
    """Takes a built-in function's place. Like that, it is never bound, and is pickled by reference."""

    def __init__(self, layer: _Layer, target: Method) -> None:
        self._layer, self._target = layer, target
        functools.update_wrapper(self, target)
        self.__module__ = getattr(layer.owner, "__name__", "")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._layer.call(self._target, None, args, kwargs)

    def __reduce__(self) -> str:
        return self._layer.name


_layer_types: set[type] = {FunctionType, _Builtin}


class _Slot(NamedTuple):
    """Where a function is kept: in the patched attribute itself, or inside another library's wrapper."""

    holder: object
    name: str
    value: Any


def _wrapt_type(name: str) -> object:
    """`None` until wrapt is imported, before which nobody has wrapped anything with it."""
    return getattr(sys.modules.get("wrapt"), name, None)


def _slots(owner: object, name: str) -> list[_Slot]:
    """The attribute, then what each of other libraries' wrapt wrappers wraps, as far as a layer of ours."""
    slots = [_Slot(owner, name, _own_attribute(owner, name))]
    while type(value := slots[-1].value) is _wrapt_type("FunctionWrapper"):
        slots.append(_Slot(value, "__wrapped__", value.__wrapped__))
    return slots


def _layer_in(slot: _Slot, owner: object, name: str) -> _Layer | None:
    value = slot.value
    if type(value) is _wrapt_type("BoundFunctionWrapper"):
        # A library that undoes its patch through `getattr` puts ours back in this form.
        value = value._self_parent  # noqa: SLF001
    layer = getattr(value, _LAYER, None) if type(value) in _layer_types else None
    is_here = layer is not None and layer.installed is value and layer.owner is owner and layer.name == name
    return layer if is_here else None


def _call_through(wrapper: Wrapper, wrapped: Any, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
    return wrapper(wrapped, instance, args, kwargs)


def _own_attribute(owner: object, name: str) -> object:
    """The attribute as stored on `owner` itself, without inheritance or binding."""
    if isinstance(getattr(type(owner), name, None), MemberDescriptorType):
        return getattr(owner, name, _ABSENT)
    return getattr(owner, "__dict__", {}).get(name, _ABSENT)


def _class_attribute(owner: type, name: str, default: object) -> Any:
    """The attribute as stored on the class or a base, without binding."""
    return next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), default)


def _is_standard_function(owner: object, name: str) -> bool:
    """Whether this is an ordinary function or method, of a module or class of the standard library."""
    kinds: tuple[type, ...]
    if isinstance(owner, type):
        home, kinds = owner.__module__, (FunctionType, MethodDescriptorType)
    elif isinstance(owner, ModuleType):
        home, kinds = owner.__name__, (FunctionType, BuiltinFunctionType, _Builtin)
    else:
        return False
    if str(home).partition(".")[0] not in sys.stdlib_module_names:
        return False
    return (
        type(_class_attribute(owner, name, None) if isinstance(owner, type) else vars(owner).get(name))
        in kinds
    )


def _plain_function(layer: _Layer, target: Any) -> object:
    """What wrapt would make of one of the standard library's functions."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return layer.call(target, None, args, kwargs)

    def method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        # This spares `layer.call` its frame, since each request through http.client comes here.
        if len(wrappers := layer.wrappers) == 1:
            return wrappers[0](target.__get__(self, type(self)), self, args, kwargs)
        return layer.call(target.__get__(self, type(self)), self, args, kwargs)

    async def coroutine_method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return await method(self, *args, **kwargs)

    if not isinstance(layer.owner, type):
        return functools.wraps(target)(function) if type(target) is FunctionType else _Builtin(layer, target)
    is_coroutine = type(target) is FunctionType and target.__code__.co_flags & _COROUTINE_FLAG
    return functools.wraps(target)(coroutine_method if is_coroutine else method)


@functools.cache
def _wrapt_function() -> _StandIn:
    with Loading():
        from everycall._runtime.wrapt_function import WraptFunction

    _layer_types.add(WraptFunction)
    return lambda layer, target: WraptFunction(target, layer.call)


def _made_method(layer: _Layer, target: Any) -> object:
    assert layer.maker is not None
    beneath = target if type(target) is FunctionType else functools.partial(_call_bound, target)
    return functools.update_wrapper(layer.maker(beneath, layer.holds), target, updated=())


def _add_layer(
    owner: object, name: str, slot: _Slot, maker: MethodMaker | None, stand_in: _StandIn
) -> _Layer:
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
        target = _class_attribute(owner, name, target)
    layer = _Layer(owner, name, maker, slot.value)
    layer.installed = stand_in(layer, target)
    setattr(layer.installed, _LAYER, layer)
    setattr(slot.holder, slot.name, layer.installed)
    return layer


def _call_bound(attribute: Any, instance: object, /, *args: Any, **kwargs: Any) -> Any:
    """Call a class's attribute as a method. A mock, for one, is not given the instance."""
    bind = getattr(type(attribute), "__get__", None)
    return (bind(attribute, instance, type(instance)) if bind else attribute)(*args, **kwargs)


def _hold(
    owner: object, name: str, wrapper: object, maker: MethodMaker | None, on_top: bool, stand_in: _StandIn
) -> _Layer:
    holding = (each for each in _live if each.owner is owner and each.name == name and wrapper in each.holds)
    slot = _slots(owner, name)[0 if on_top else -1]
    layer = next(holding, None) or _layer_in(slot, owner, name)
    if layer is None or layer.maker != maker:
        layer = _add_layer(owner, name, slot, maker, stand_in)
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
    # wrapt is imported before the lock is taken, which a thread that is importing asyncio may need.
    is_plain = not (maker or on_top) and _is_standard_function(owner, name)
    stand_in = _made_method if maker else _plain_function if is_plain else _wrapt_function()
    with _lock:
        layer = _hold(owner, name, wrapper, maker, on_top, stand_in)
    try:
        yield layer.installed
    finally:
        with _lock:
            _release(layer, wrapper)
