"""Interceptors, which are asked about each model call before its request leaves.

- They are asked in turn, on the caller's thread, and share one `Interception`. Within a `Stage`, the one that
  was opened last is asked first.
- Each that was asked is told once how the request ended, whatever it or a later one decided.
- An exception from `intercept` is not swallowed, since a broken replay must not let a paid request through.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple, Protocol

from everycall._records.attempts import Source
from everycall._runtime import loops, native
from everycall._runtime.context import context_var, current_context, restore
from everycall._runtime.endings import Ending
from everycall._runtime.endings import Refusal as Refusal
from everycall._runtime.guard import fault
from everycall._runtime.locks import fork_safe_lock
from everycall._wire.parsed import Reply, Request
from everycall._wire.routes import Route

NetworkFault = Literal["refused", "disconnect", "timeout"]

MANUAL = Route("other", "")
"""The route of a manual attempt, which has no URL, headers or body. Only limits are asked about it."""


class Stage(IntEnum):
    """The order in which interceptors are asked. A request that one stage answers never reaches the next."""

    FAULTS = 0
    REPLIES = 1
    LIMITS = 2


class FakeReply(NamedTuple):
    """A reply that is given instead of the provider's. The HTTP library treats it as a real one."""

    source: Source
    status: int | None = None
    """`None` if `failure` comes before any reply."""
    headers: Sequence[tuple[str, str]] = ()
    chunks: Sequence[bytes] = ()
    failure: NetworkFault | Callable[[], Exception] | None = None
    """What a reader meets after the last chunk. With `None`, the body ends properly."""
    stall_s: float = 0.0
    """How long an async reader waits for `failure`, so that it can be cancelled."""


class Wait:
    """Holds one request until `wake` is called or `seconds` pass. Its interceptor is then asked again."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._woken: Future[None] = Future()

    def wake(self) -> None:
        """End the wait. Any thread may call this, any number of times, even before the wait begins."""
        with suppress(InvalidStateError):
            self._woken.set_result(None)

    def block(self) -> None:
        latch = native.Latch()
        self._woken.add_done_callback(lambda _: latch.open())
        latch.wait(self._seconds)

    async def suspend(self) -> None:
        with suppress(TimeoutError):
            await loops.within(self._seconds, lambda: loops.result_of(self._woken), TimeoutError)


class Interceptor(Protocol):
    stage: Stage

    def intercept(self, request: "Interception") -> FakeReply | Wait | None:
        """Return `None` to pass, a `FakeReply` to answer or a `Wait` to wait, or raise a `Refusal`.

        To listen, call `request.listen()` and pass. This may run on an event loop, so it must not block.
        """

    def ended(self, request: "Interception", ending: Ending, error: BaseException | None) -> None:
        """Learn how the request ended. Any thread or finaliser may call this, so it must not block."""


@dataclass
class HeardReply:
    """As much of a reply as the caller has read. The chunks are encoded as the headers say."""

    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)


# It has no repr, because error trackers print the locals of our frames and it holds credentials.
@dataclass(eq=False, repr=False)
class Interception:
    """One model call, as all of its interceptors see it. Header names are in lower case."""

    route: Route
    url: str
    headers: dict[str, str]
    body: bytes
    parsed: Request
    is_async: bool
    """Whether a wait lets the other tasks of the caller's thread run."""
    is_on_socket: bool = False
    """It is a response on a websocket, which no fake reply can answer. Only limits are asked about it."""
    is_under_way: bool = False
    """The server has started it unasked. A limit can count it, and can neither hold nor refuse it."""
    asked: list[Interceptor] = field(default_factory=list)
    is_sent: bool = False
    """Whether every interceptor has let it pass."""
    fake_reply: FakeReply | None = None
    reply: HeardReply | None = None
    """`None` unless an interceptor listens."""
    reported: Reply | None = None
    reported_usd: float | None = None
    """What a manual attempt said of its reply and its cost."""

    def listen(self) -> HeardReply:
        """Have the reply, real or fake, kept as the caller reads it. All listeners share one copy."""
        self.reply = self.reply or HeardReply()
        return self.reply

    def consult(self) -> Iterator[Wait]:
        """Ask the interceptors of the current context. The tap must sit out each wait that this yields."""
        only_limits = self.route is MANUAL or self.is_on_socket
        for scope in sorted(_process_wide + current_context().interceptors, key=lambda each: each.order):
            if scope.is_open and (not only_limits or scope.interceptor.stage is Stage.LIMITS):
                self.asked.append(scope.interceptor)
                while isinstance(decision := scope.interceptor.intercept(self), Wait):
                    yield decision
                if decision is not None:
                    self.fake_reply = decision
                    return
        self.is_sent = True

    def end(self, ending: Ending, error: BaseException | None) -> None:
        for interceptor in self.asked:
            try:
                interceptor.ended(self, ending, error)
            except Exception:
                fault("telling an interceptor how a request ended")


class InterceptorScope:
    """One opening of an interceptor. Threads and tasks that outlive the block still hold it, closed."""

    def __init__(self, interceptor: Interceptor) -> None:
        self.interceptor, self.is_open = interceptor, True
        self.order = interceptor.stage, -next(_openings)


_openings = itertools.count()
_process_wide: tuple[InterceptorScope, ...] = ()
_lock = fork_safe_lock()


def has_interceptors() -> bool:
    """Whether a request that is made here may be intercepted, so that a tap must read its whole body."""
    scopes = _process_wide + current_context().interceptors
    return bool(scopes) and any(scope.is_open for scope in scopes)


@contextmanager
def for_process(interceptor: Interceptor) -> Iterator[None]:
    global _process_wide
    scope = InterceptorScope(interceptor)
    with _lock:
        _process_wide += (scope,)
    try:
        yield
    finally:
        with _lock:
            scope.is_open = False
            _process_wide = _still_open(_process_wide)


@contextmanager
def for_context(interceptor: Interceptor) -> Iterator[None]:
    scope, outer = InterceptorScope(interceptor), current_context()
    token = context_var.set(inner := outer.with_interceptors((*_still_open(outer.interceptors), scope)))
    try:
        yield
    finally:
        scope.is_open = False
        # If blocks end out of order, the closed scope stays in the context, where it is passed over.
        if current_context() is inner:
            restore(token)


def _still_open(scopes: tuple[InterceptorScope, ...]) -> tuple[InterceptorScope, ...]:
    return tuple(scope for scope in scopes if scope.is_open)
