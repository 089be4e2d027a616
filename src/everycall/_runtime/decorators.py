"""Runs each call of a function, coroutine or generator function in a step of its own."""

import functools
import inspect
import weakref
from collections.abc import Callable
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType, MethodType
from typing import Any

from everycall._runtime.context import Context, context_var, current_context, restore
from everycall._runtime.endings import ABANDONED, OK, ending_of
from everycall._runtime.generators import Start, adrive, drive
from everycall._runtime.steps import ActiveStep

_LAZY = (
    (inspect.iscoroutinefunction, CoroutineType),
    (inspect.isgeneratorfunction, GeneratorType),
    (inspect.isasyncgenfunction, AsyncGeneratorType),
)


def decorate(function: Any, start: Start) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__, start))
    if isinstance(function, type) or not callable(function):
        raise TypeError(
            f"A step decorates a function, not {function!r}. Put it directly above `def`, below any "
            "decorator that makes another kind of object; for an iterable, use `.wrap(iterable)`."
        )
    # An object's nature is that of its __call__.
    probe = function if inspect.isroutine(function) or isinstance(function, functools.partial) else None
    probe = probe or function.__call__
    if inspect.isasyncgenfunction(probe):
        return GeneratorFunction(function, probe, adrive, start)
    if inspect.isgeneratorfunction(probe):
        return GeneratorFunction(function, probe, drive, start)
    wrap = _coroutine_function if inspect.iscoroutinefunction(probe) else _plain_function
    return functools.update_wrapper(wrap(function, start), function)


def _plain_function(function: Callable[..., Any], start: Start) -> Callable[..., Any]:
    # A decorator beneath ours may hide a coroutine or generator function behind a plain one.
    inner = inspect.unwrap(function)
    lazy = next((kind for is_its_maker, kind in _LAZY if is_its_maker(inner)), None)

    def stepped(*args: Any, **kwargs: Any) -> Any:
        context = current_context()
        step = start(context)
        token = context_var.set(context.with_step(step))
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            step.end(ending_of(error))
            raise
        finally:
            restore(token)
        if type(result) is lazy:
            return _continued(result, context, step)
        step.end(OK)
        return result

    return stepped


def _continued(body: Any, context: Context, step: ActiveStep) -> Any:
    """Carry on `step` for as long as the coroutine or generator `body` runs."""

    def resume(_: Context) -> ActiveStep:
        unstarted.detach()
        return step

    def drop() -> None:
        step.end(ABANDONED)
        if type(body) is CoroutineType:
            body.close()  # Or it would warn that it was never awaited, even if ours was closed.

    ours: Any
    if type(body) is CoroutineType:
        ours = _coroutine_function(lambda: body, resume)()
    else:
        ours = (drive if type(body) is GeneratorType else adrive)(body, context, resume)
    ours.__name__, ours.__qualname__ = body.__name__, body.__qualname__
    unstarted = weakref.finalize(ours, drop)
    return ours


def _coroutine_function(function: Callable[..., Any], start: Start) -> Callable[..., Any]:
    async def stepped(*args: Any, **kwargs: Any) -> Any:
        context = current_context()
        step = start(context)
        token = context_var.set(context.with_step(step))
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            step.end(ending_of(error))
            raise
        finally:
            restore(token)
        step.end(OK)
        return result

    return stepped


class GeneratorFunction:
    """Stands in for a generator function, and notes the caller's context when it is called.

    A real generator function runs no code until its first resume, which may be in another task and
    another step. This is an ordinary callable that `inspect`, `pickle` and `copy` take for the function.
    """

    __slots__ = ("__dict__", "__weakref__", "_driver", "_probe", "_start")
    __wrapped__: Callable[..., Any]
    __qualname__: str

    def __init__(self, function: Any, probe: Any, driver: Callable[..., Any], start: Start) -> None:
        while isinstance(probe, functools.partial):
            probe = probe.func
        self._probe, self._driver, self._start = probe, driver, start
        functools.update_wrapper(self, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        body = self.__wrapped__(*args, **kwargs)
        driver = self._driver(body, current_context(), self._start)
        driver.__name__, driver.__qualname__ = body.__name__, body.__qualname__
        return driver

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._probe, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType

    def __reduce_ex__(self, protocol: object) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
