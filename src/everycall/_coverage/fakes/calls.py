"""Follows a call of a model's method from its request to its reply.

- A call during which an attempt starts is dropped, because the attempt's record speaks for it.
- The request is read before the method runs, since agents go on changing the lists that they pass.
- The caller gets the method's own result, or a transparent proxy if that is a coroutine or a generator.
- Nothing that goes wrong in reading reaches the test, not even as a log line. The report tells of it.
"""

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import wrapt
from msgspec import structs

from everycall._coverage.evidence import AGENT_STEPS, FakeCall, Note, UnreadCall
from everycall._records.conversation import Conversation, Message, Part
from everycall._runtime.context import current_context

ReadReply = Callable[[list[Any]], Sequence[Part]]
"""Reads what a method gave: a list of its one result, or of the chunks of its stream."""

_running: ContextVar["tuple[OpenCall, ...]"] = ContextVar("everycall.model_calls", default=())


def attempt_started() -> None:
    """Drop the calls that the running code is inside: they have led to a real attempt."""
    for call in _running.get():
        call.drop()


def is_inside(model: object) -> bool:
    """Whether the running code is inside a call of this model, as when its `stream` calls its `generate`."""
    return any(call.model is model and call.is_open for call in _running.get())


class OpenCalls:
    """The calls that have begun and are not yet written down."""

    def __init__(self, note: Note) -> None:
        self.note = note
        self.numbers = itertools.count()
        self.calls: dict[OpenCall, None] = {}

    def finish_all(self) -> None:
        """Write down the streams that their readers have left unfinished."""
        for call in list(self.calls):
            call.finish()


class OpenCall:
    """One call that is being followed. As a context manager, it marks the model's own code as running."""

    def __init__(self, calls: OpenCalls, model: object, read_reply: ReadReply, *, is_fake: bool) -> None:
        """With `is_fake`, a call that raises still counts. A real model may raise before it sends."""
        self.model = model
        self.results: list[Any] = []
        self.known_result: object = None
        """A result that the test holds and may compare by identity, so that it must get no proxy."""
        self._calls, self._read_reply, self._is_fake = calls, read_reply, is_fake
        self._request: Conversation | None = None
        self._number = next(calls.numbers)
        self._failed = False
        self._agents = tuple(_running_agents())

    @property
    def is_open(self) -> bool:
        return self in self._calls.calls

    def begin(self, read_request: Callable[[], Conversation | None]) -> bool:
        """False if the call is not to be followed."""
        with self.reading():
            self._request = read_request()
        if self._request is not None:
            self._calls.calls[self] = None
        return self._request is not None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Guard a look at the test's objects, which may be of any form."""
        try:
            yield
        except Exception as error:
            self._calls.note(UnreadCall(type(self.model).__name__, type(error).__name__))

    def run(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run a stretch of the model's own code, so that any attempt that it starts drops this call."""
        __tracebackhide__ = True
        with self:
            return method(*args, **kwargs)

    def __enter__(self) -> None:
        _running.set((*_running.get(), self))

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        _running.set(tuple(call for call in _running.get() if call is not self))
        if error is not None and not isinstance(error, StopIteration | StopAsyncIteration):
            self._failed = True
            self.finish()

    def follow(self, result: Any) -> Any:
        """Take what the method returned, and give what its caller is to get."""
        if result is not self.known_result:
            if inspect.iscoroutine(result):
                return Awaited(result, self, self.follow)
            if inspect.isgenerator(result):
                return _Stream(result, self)
            if inspect.isasyncgen(result):
                return _AsyncStream(result, self)
        self.add(result)
        self.finish()
        return result

    def add(self, result: Any) -> Any:
        """Keep the result, or one chunk of a stream, and hand it back."""
        self.results.append(result)
        return result

    def drop(self) -> None:
        self._calls.calls.pop(self, None)

    def finish(self) -> None:
        """Write the call down with the reply so far, unless it has been dropped or written already."""
        if not self.is_open or self._request is None:
            return
        self.drop()
        # With no result and no error, this is a coroutine or a stream that never got going.
        if self.results or (self._failed and self._is_fake):
            parts: Sequence[Part] = ()
            with self.reading():
                parts = self._read_reply(self.results) if self.results else ()
            with self.reading():
                replies = (Message("assistant", tuple(parts)),) if parts else ()
                conversation = structs.replace(self._request, replies=replies)
                self._calls.note(FakeCall(self._number, conversation, self._agents))


def _running_agents() -> Iterator[str]:
    step = current_context().active_step()
    while step is not None:
        if step.kind in AGENT_STEPS:
            yield step.name
        step = step.parent


class Proxy(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Passes for what a call returned. wrapt keeps names that start with `_self_` off the wrapped object."""

    def __init__(self, wrapped: Any, call: OpenCall) -> None:
        super().__init__(wrapped)
        self._self_call = call


class Awaited(Proxy):
    """A coroutine whose result goes through `then`.

    A coroutine of our own around it would add a warning about the inner one, if neither were ever awaited.
    """

    def __init__(self, wrapped: Any, call: OpenCall, then: Callable[[Any], Any]) -> None:
        super().__init__(wrapped, call)
        self._self_then = then

    def __await__(self) -> Any:
        return self

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def send(self, value: Any) -> Any:
        return self._self_resume(self.__wrapped__.send, value)

    def throw(self, *error: Any) -> Any:
        # Python deprecates the form with three arguments, yet asyncio and Cython still pass it on.
        return self._self_resume(self.__wrapped__.throw, error[1] if error[1:] and error[1] else error[0])

    def close(self) -> None:
        self.__wrapped__.close()

    def _self_resume(self, method: Callable[[Any], Any], value: Any) -> Any:
        __tracebackhide__ = True
        try:
            return self._self_call.run(method, value)
        except StopIteration as done:
            raise StopIteration(self._self_then(done.value)) from None
        except StopAsyncIteration:
            self._self_call.finish()
            raise


class _Stream(Proxy):
    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        try:
            return self._self_call.add(self._self_call.run(next, self.__wrapped__))
        except StopIteration:
            self._self_call.finish()
            raise


class _AsyncStream(Proxy):
    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        return Awaited(self.__wrapped__.__anext__(), self._self_call, self._self_call.add)
