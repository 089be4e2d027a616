"""The public face: checks the settings, and hands each call to its driver."""

import dataclasses
import inspect
import os
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar

from everycall._fallback import calls, settings, streams
from everycall._fallback.active_call import ActiveCall
from everycall._fallback.chain import Chain, lock
from everycall._fallback.clients import without_retries
from everycall._fallback.clock import monotonic
from everycall._fallback.legs import ClientT, Leg, default_name, model_label
from everycall._fallback.machine import Machine, Verdict
from everycall._fallback.own_observers import OwnObservers
from everycall._fallback.reports import keeps_content
from everycall._runtime import native
from everycall._runtime.context import current_context

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")


class LegStatus(TypedDict):
    model: str
    health: str
    cooldown_remaining_s: float
    last_error: str | None


class Fallback(Generic[ClientT]):
    """Sends each call to the first leg that is well, and retries, cools and moves on when one fails.

    One instance may serve any number of threads and event loops. All times are in seconds.

    Args:
        legs: Two or more, in order of preference.
        max_attempts: Requests a call may send to one leg, the first included.
        cooldown_seconds: How long calls keep off a leg that has failed.
        backoff_seconds: The wait before the first retry. It doubles, with jitter.
        max_wait_seconds: The longest wait before a retry. A longer Retry-After cools the leg instead.
        first_chunk_seconds: How long a stream may take to give content.
        idle_seconds: How long a stream may be silent.
        on_partial: What follows when a stream fails after content has reached the caller.
        name: Labels events and log lines. By default the file and line that made the instance.
        observers: Objects whose `on_fallback` gets each event, with or without a recording.
        classify: Gets each error, and returns a `Verdict`, or `None` for the built-in table.
        is_content: Gets each chunk until it returns true; those before are held back.
        accept: Gets each whole answer of a plain call. If it returns false, the call moves to the next leg.
        share: A SQLite path or a `postgresql://` URL, through which instances of one `name` share cooldowns.
    """

    def __init__(
        self,
        *legs: Leg[ClientT],
        max_attempts: int = 2,
        cooldown_seconds: float = 60,
        backoff_seconds: float = 0.5,
        max_wait_seconds: float = 8,
        first_chunk_seconds: float | None = None,
        idle_seconds: float | None = None,
        on_partial: Literal["raise", "restart"] = "raise",
        name: str | None = None,
        observers: Iterable[object] = (),
        classify: Callable[[Exception], Verdict | None] | None = None,
        is_content: Callable[[Any], object] | None = None,
        accept: Callable[[Any], object] | None = None,
        share: "str | os.PathLike[str] | None" = None,
    ) -> None:
        names = _names(legs)
        settings.count("max_attempts", max_attempts)
        settings.text("name", name)
        settings.function("classify", classify)
        settings.function("is_content", is_content)
        settings.function("accept", accept)
        if on_partial not in ("raise", "restart"):
            raise ValueError(f'`on_partial` must be "raise" or "restart", not {on_partial!r}.')
        machine = Machine(
            names,
            [leg.max_attempts or max_attempts for leg in legs],
            cooldown_s=settings.seconds("cooldown_seconds", cooldown_seconds),
            backoff_s=settings.seconds("backoff_seconds", backoff_seconds),
            max_wait_s=settings.seconds("max_wait_seconds", max_wait_seconds),
        )
        self._chain = Chain(
            name or _site(self),
            [
                dataclasses.replace(leg, client=without_retries(leg), name=label)
                for leg, label in zip(legs, names, strict=True)
            ],
            machine,
            first_chunk_s=settings.deadline("first_chunk_seconds", first_chunk_seconds),
            idle_s=settings.deadline("idle_seconds", idle_seconds),
            restarts=on_partial == "restart",
            observers=OwnObservers(observers),
            classify=classify,
            is_content=is_content,
            accept=accept,
        )
        if share is not None:
            from everycall._fallback.sharing import Sharing

            self._chain.sharing = sharing = Sharing(share, self.name, names, machine)
            weakref.finalize(self._chain, sharing.close).atexit = False

    def __repr__(self) -> str:
        return f"Fallback({', '.join(map(repr, self._chain.legs))}, name={self.name!r})"

    @property
    def name(self) -> str:
        """The `fallback` field of this instance's events."""
        return self._chain.name

    def call(self, ask: Callable[[Leg[ClientT]], T]) -> T:
        """Return what `ask(leg)` returns for the first leg that answers, or raise the last leg's error."""
        _check_function(ask)
        return calls.call(ActiveCall(self._chain, current_context(), False), ask)

    async def acall(self, ask: Callable[[Leg[ClientT]], Awaitable[T]]) -> T:
        """As `call`, for a function that returns an awaitable."""
        _check_function(ask)
        reply: T = await calls.acall(ActiveCall(self._chain, current_context(), False), ask)
        return reply

    def stream(self, ask: Callable[[Leg[ClientT]], object]) -> Generator[Any, None, None]:
        """Yield the chunks of one leg's answer. Nothing is sent until the first is asked for.

        `ask(leg)` returns an iterable, a context manager that gives one, or boto3's reply.
        """
        _check_function(ask)
        return streams.stream(partial(ActiveCall, self._chain, current_context(), True), ask)

    def astream(self, ask: Callable[[Leg[ClientT]], object]) -> AsyncGenerator[Any, None]:
        """As `stream`, for a function that returns the async kind of those, or an awaitable of either."""
        _check_function(ask)
        return streams.astream(partial(ActiveCall, self._chain, current_context(), True), ask)

    def http_client(self, **options: Any) -> "httpx2.Client":
        """A client that gives fallback to the SDK or framework that uses it. `options` are httpx's own."""
        from everycall._fallback.http.transports import make_client

        return make_client(self._chain, options)

    def async_http_client(self, **options: Any) -> "httpx2.AsyncClient":
        """As `http_client`, for async SDKs."""
        from everycall._fallback.http.transports import make_async_client

        return make_async_client(self._chain, options)

    def state(self) -> dict[str, LegStatus]:
        """Each leg's `model`, `health`, `cooldown_remaining_s` and `last_error`, by name."""
        chain, content = self._chain, keeps_content(current_context().listeners())
        with lock:
            now = monotonic()
            healths = [(leg.health, leg.remaining(now)) for leg in chain.machine.legs]
            errors = list(chain.last_errors)
        return {
            leg.name: {
                "model": model_label(leg) or asked,
                "health": health,
                "cooldown_remaining_s": remaining,
                "last_error": None if error is None else str(error) if content else error.kind,
            }
            for leg, asked, (health, remaining), error in zip(
                chain.legs, chain.models_asked, healths, errors, strict=True
            )
        }

    def flush(self, timeout: float = 2.0) -> bool:
        """Wait until this instance's observers have its events, and its shared cooldowns are in step.

        Returns False if time ran out.
        """
        chain, deadline = self._chain, native.monotonic() + settings.seconds("timeout", timeout)
        is_in_step = chain.sharing is None or chain.sharing.flush(timeout)
        return chain.observers.flush(max(deadline - native.monotonic(), 0.0)) and is_in_step


def _names(legs: tuple[Leg[Any], ...]) -> list[str]:
    for leg in legs:
        if not isinstance(leg, Leg):
            cure = "Fallback(*legs)" if isinstance(leg, list | tuple) else "Leg(client, model=...)"
            raise TypeError(f"Fallback takes legs, not a {type(leg).__name__}. Write `{cure}`.")
    if len(legs) < 2:
        raise ValueError(f"Fallback needs at least two legs, one to fall back to, but got {len(legs)}.")
    names = [leg.name or default_name(position) for position, leg in enumerate(legs)]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"Two legs are named {name!r}. Give each a `name` of its own.")
    return names


def _check_function(ask: object) -> None:
    if not callable(ask):
        raise TypeError(
            f"Pass a function that takes a leg and makes the request, not a {type(ask).__name__}: "
            "`lambda leg: leg.client...`."
        )


def _site(instance: object) -> str:
    """Where the instance is being made, looking past its own `__init__` and those of subclasses."""
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame and frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is instance:
        frame = frame.f_back
    while frame and frame.f_globals.get("__name__") == "typing":
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else "fallback"
