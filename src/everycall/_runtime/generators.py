"""Drivers that run an iterator's body inside a step, and its consumer outside.

- The step starts at the first resume and ends once: an iterator that never runs has no step.
- The body's context is swapped in for each resume and saved afterwards, so steps that the body opens
  itself survive its yields and never reach the consumer. No token is held across a yield.
- Every exception thrown in is thrown on, GeneratorExit included. The body's answer to it (raise, return
  or yield) then becomes ours, and the interpreter applies its own rules for `close` to that.
- It is thrown on outside any `except` block of ours, which the body would see in `sys.exception()`.
"""

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from types import AsyncGeneratorType
from typing import Any

from everycall._runtime.context import Context, context_var, restore
from everycall._runtime.endings import ABANDONED, OK, ending_of
from everycall._runtime.steps import ActiveStep

Start = Callable[[Context], ActiveStep]
Watch = Callable[[Any], None]
"""Is shown each item before the consumer gets it. It must not raise."""


def drive(
    body: Iterator[Any], context: Context, start: Start, watch: Watch | None = None
) -> Generator[Any, Any, Any]:
    step = start(context)
    context = context.with_step(step)
    sent: Any = None
    thrown: BaseException | None = None
    try:
        while True:
            token = context_var.set(context)
            try:
                items = [_resume(body, sent, thrown)]
            except StopIteration as stop:
                if stop is thrown:
                    raise
                step.end(ABANDONED if isinstance(thrown, GeneratorExit) else OK)
                return stop.value
            finally:
                context = context_var.get()
                restore(token)
                sent = thrown = None
            if watch is not None:
                watch(items[0])
            try:
                # Popped, so that a large item does not stay alive in this frame.
                sent = yield items.pop()
            except BaseException as error:
                thrown = error
    except BaseException as error:
        step.end(ending_of(error))
        raise


def _resume(body: Any, sent: Any, thrown: BaseException | None) -> Any:
    if thrown is None:
        return next(body) if sent is None else body.send(sent)
    if hasattr(body, "throw"):
        return body.throw(thrown)
    if hasattr(body, "close"):
        body.close()
    raise thrown


async def adrive(
    body: AsyncIterator[Any], context: Context, start: Start, watch: Watch | None = None
) -> AsyncGenerator[Any, Any]:
    step = start(context)
    context = context.with_step(step)
    resume: Callable[[Any, Any, BaseException | None], Awaitable[Any]] = adopt
    sent: Any = None
    thrown: BaseException | None = None
    try:
        while True:
            token = context_var.set(context)
            try:
                items = [await resume(body, sent, thrown)]
            except StopAsyncIteration:
                step.end(ABANDONED if isinstance(thrown, GeneratorExit) else OK)
                return
            finally:
                context = context_var.get()
                restore(token)
                resume, sent, thrown = _aresume, None, None
            if watch is not None:
                watch(items[0])
            try:
                sent = yield items.pop()
            except BaseException as error:
                thrown = error
    except BaseException as error:
        step.end(ending_of(error))
        raise


def adopt(body: Any, sent: Any, thrown: BaseException | None) -> Awaitable[Any]:
    """The first resume, hidden from the event loop.

    The loop closes every async generator that it knows of, all at once. It must close only the driver,
    which closes the body; two closers would collide.
    """
    if not isinstance(body, AsyncGeneratorType):
        return _aresume(body, sent, thrown)
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return _aresume(body, sent, thrown)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _aresume(body: Any, sent: Any, thrown: BaseException | None) -> Awaitable[Any]:
    pending: Awaitable[Any]
    if thrown is None:
        pending = anext(body) if sent is None else body.asend(sent)
    elif hasattr(body, "athrow"):
        pending = body.athrow(thrown)
    else:
        pending = _close_and_raise(body, thrown)
    return pending


async def _close_and_raise(body: Any, thrown: BaseException) -> None:
    close = getattr(body, "aclose", None) or getattr(body, "close", None)
    if close is not None and isinstance(closing := close(), Awaitable):
        await closing
    raise thrown
