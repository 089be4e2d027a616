"""Waiting inside the program's event loop, whether that is asyncio's or trio's.

Neither library is imported here: one whose loop is running has been imported by the program.
"""

import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from everycall._runtime.tasks import running_trio
from everycall._runtime.threads import spawn

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


async def sleep(seconds: float) -> None:
    await (running_trio() or sys.modules["asyncio"]).sleep(seconds)


async def result_of(future: "Future[T]") -> T:
    """Wait for a future that another thread completes."""
    trio = running_trio()
    if trio is None:
        result: T = await sys.modules["asyncio"].wrap_future(future)
        return result
    done, token = trio.Event(), trio.lowlevel.current_trio_token()

    def wake(_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    future.add_done_callback(wake)
    await done.wait()
    return future.result()


async def in_thread(job: Callable[[], T]) -> T:
    """Run `job` on a thread of ours, which goes on if the wait is cancelled."""
    return await result_of(started(job))


def started(job: Callable[[], T]) -> "Future[T]":
    """Not on the loop's executor, which may be busy and whose threads would outlive the scope."""
    from concurrent.futures import Future

    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    spawn("scope", run)
    return future


async def within(seconds: float | None, work: Callable[[], Awaitable[T]], late: Callable[[], Exception]) -> T:
    """Await `work()`. After `seconds` it is cancelled, and `late()` is raised in its place."""
    if (trio := running_trio()) is not None:
        with trio.move_on_after(float("inf") if seconds is None else seconds):
            return await work()
        raise late()
    limit = sys.modules["asyncio"].timeout(seconds)
    try:
        async with limit:
            return await work()
    except Exception:
        if limit.expired():
            raise late() from None
        raise
