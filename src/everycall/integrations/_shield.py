"""Awaits half of a hook in the current task, within a time limit and shielded from outside cancellation.

`asyncio.shield` would move the work to another task, where its ContextVars are not the handler's. So this
drives the coroutine by hand, and the task waits on a `_Waiter` for each future that the coroutine awaits.

- Cancelling a task cancels the future that it waits on, in the canceller's context. The hook's own timeouts
  and task groups run in contexts copied from the hook's, which is how the waiter tells them from outside
  cancellation. The first kind is passed on; the second is held, for the caller to raise afterwards.
- Work that passes the limit is cancelled, and again after `GRACE` seconds. After as many more, it is dropped.
"""

import asyncio
import math
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from everycall._runtime.context import restore

GRACE = 1.0
_EXPIRIES_BEFORE_DROPPING = 3

_shielded: ContextVar[tuple["Shield", ...]] = ContextVar("everycall.shielded", default=())


class Shield:
    """Runs one coroutine. If `impatient`, that gets only `GRACE` more seconds once a cancellation is held."""

    def __init__(self, timeout: float | None, impatient: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._task = asyncio.current_task()
        self._timeout = math.inf if timeout is None else timeout
        self._deadline = self._loop.time() + self._timeout
        self._impatient = impatient
        self._expiries = 0
        self._held: asyncio.CancelledError | None = None
        self._cancelling = 0

    @property
    def cancellation(self) -> asyncio.CancelledError | None:
        """The cancellation that was held back, unless its sender has withdrawn it."""
        withdrawn = self._task is not None and self._task.cancelling() < self._cancelling
        return None if withdrawn else self._held

    @property
    def expired(self) -> bool:
        return self._expiries > 0

    async def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Raises what `work` raises: once it has `expired`, that is usually our own CancelledError."""
        token = _shielded.set((*_shielded.get(), self))
        try:
            await self._drive(work)
        finally:
            restore(token)

    def _hold(self, cancellation: asyncio.CancelledError) -> None:
        if self.cancellation is None:
            self._held = cancellation
            self._cancelling = self._task.cancelling() if self._task is not None else 0
        if self._impatient:
            self._deadline = min(self._deadline, self._loop.time() + GRACE)

    async def _drive(self, work: Coroutine[Any, Any, None]) -> None:
        thrown: BaseException | None = None
        try:
            while self._expiries < _EXPIRIES_BEFORE_DROPPING:
                try:
                    awaited = work.send(None) if thrown is None else work.throw(thrown)
                except StopIteration:
                    return
                thrown = await self._wait(awaited)
        finally:
            with suppress(RuntimeError):  # It ignores this too.
                work.close()
        raise asyncio.CancelledError

    async def _wait(self, awaited: "asyncio.Future[Any] | None") -> BaseException | None:
        """Wait for what the work awaits (`None` is one turn of the loop). Returns what to throw into it."""
        if awaited is not None:
            # A task clears this when it takes a future; until then nothing else may await it.
            awaited._asyncio_future_blocking = False  # noqa: SLF001
        while self._expiries < _EXPIRIES_BEFORE_DROPPING:
            try:
                await (asyncio.sleep(0) if awaited is None else _Waiter(self, awaited).until(self._deadline))
            except asyncio.CancelledError as cancellation:
                self._hold(cancellation)
            if self._loop.time() >= self._deadline and not (awaited is not None and awaited.done()):
                self._expiries += 1
                self._deadline = self._loop.time() + min(self._timeout, GRACE)
                if awaited is None:
                    return asyncio.CancelledError()
                awaited.cancel()
            if awaited is None or awaited.done():
                break
        return None


class _Waiter(asyncio.Future[None]):
    """Done when `awaited` is, or when there is a reason to look at the clock."""

    def __init__(self, shield: Shield, awaited: "asyncio.Future[Any]") -> None:
        super().__init__()
        self._shield, self._awaited = shield, awaited

    async def until(self, deadline: float) -> None:
        timer = self.get_loop().call_at(deadline, self._wake) if deadline < math.inf else None
        self._awaited.add_done_callback(self._wake)
        try:
            await self
        finally:
            self._awaited.remove_done_callback(self._wake)
            if timer is not None:
                timer.cancel()

    def _wake(self, _: object = None) -> None:
        if not self.done():
            self.set_result(None)

    def cancel(self, msg: Any = None) -> bool:
        if self._shield in _shielded.get():
            return self._awaited.cancel(msg)
        return super().cancel(msg)
