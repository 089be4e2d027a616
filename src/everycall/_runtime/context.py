"""Where the running code is: in which recordings, step and fallback call, and under which interceptors.

All of it is one immutable `Context` in one ContextVar, so it is captured, carried to a thread or swapped
around a generator's body in one move.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from everycall._runtime.locks import fork_safe_lock

if TYPE_CHECKING:
    from everycall._runtime.interceptors import InterceptorScope
    from everycall._runtime.pending import FallbackCall
    from everycall._runtime.steps import ActiveStep

T = TypeVar("T")


class SpanContext(NamedTuple):
    trace_id: int
    span_id: int
    sampled: bool


class PrivacyRules(NamedTuple):
    """What a recording was told to keep out of its records, besides credentials."""

    content: bool = True
    redact: tuple[Callable[[str], str], ...] = ()


class Listener(Protocol):
    """An open recording, as the calling thread sees it. No method blocks, and finalisers may call them."""

    run_id: str
    rules: PrivacyRules
    is_open: bool

    def start(self, work: Any, size: int, among: "tuple[Listener, ...]") -> bool:
        """Take a step, an attempt or a fallback event. False means that it was dropped, and counted.

        `among` are all the recordings that are told of it.
        """

    def update(self, work: Any, size: int = 0) -> None:
        """Take news of work whose start was accepted: its request is now whole, or it has ended.

        A `Sighting` or a `Clue` comes this way too, since it has no start and is never counted as lost.
        """

    def observes(self, observer: object) -> bool:
        """Whether this very object is one of the recording's observers."""

    def flush(self) -> None:
        """Wait, boundedly, for the store and observers. This alone blocks."""


class Context(NamedTuple):
    """It is no msgspec struct, since a program that only uses steps should not have to load that."""

    recordings: tuple[Listener, ...] = ()
    step: "ActiveStep | None" = None
    call: "FallbackCall | None" = None
    interceptors: "tuple[InterceptorScope, ...]" = ()
    muted: bool = False

    def with_step(self, step: "ActiveStep | None") -> "Context":
        return Context(self.recordings, step, self.call, self.interceptors, self.muted)

    def with_call(self, call: "FallbackCall | None") -> "Context":
        return Context(self.recordings, self.step, call, self.interceptors, self.muted)

    def with_recordings(self, recordings: tuple[Listener, ...]) -> "Context":
        return self._replace(recordings=recordings)

    def with_interceptors(self, interceptors: "tuple[InterceptorScope, ...]") -> "Context":
        return self._replace(interceptors=interceptors)

    def listeners(self) -> tuple[Listener, ...]:
        """The recordings that see work started here, outermost first. Some may have closed."""
        if self.muted:
            return ()
        return _process_wide + self.recordings

    def active_step(self) -> "ActiveStep | None":
        step = self.step
        while step is not None and step.stray:
            step = step.outer
        return step


EMPTY = Context()
MUTED = Context(muted=True)
"""For our own threads and for observers, whose calls would otherwise be told to them without end."""

context_var: ContextVar[Context] = ContextVar("everycall.context", default=EMPTY)
current_context = context_var.get

_process_wide: tuple[Listener, ...] = ()
_lock = fork_safe_lock()


def restore(token: Token[T]) -> bool:
    """Undo a ContextVar's `set`. Returns False in another task or thread, where a finaliser may run."""
    try:
        token.var.reset(token)
    except ValueError:
        return False
    return True


class InContext:
    """Run a block in `context`. The block may await, but must not yield."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __enter__(self) -> None:
        self._token = context_var.set(self._context)

    def __exit__(self, *_: object) -> None:
        restore(self._token)


@contextmanager
def process_wide(listener: Listener) -> Iterator[None]:
    global _process_wide
    with _lock:
        _process_wide = (*_process_wide, listener)
    try:
        yield
    finally:
        with _lock:
            _process_wide = tuple(other for other in _process_wide if other is not listener)


def application_span() -> SpanContext | None:
    """The application's current OpenTelemetry span, if it has one."""
    current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    # An empty context is the usual case, and is told far more cheaply than by asking for its span.
    if current_span is None or not sys.modules["opentelemetry.context"].get_current():
        return None
    span = current_span().get_span_context()
    return SpanContext(span.trace_id, span.span_id, span.trace_flags.sampled) if span.is_valid else None
