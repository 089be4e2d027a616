"""Await your own code around every handler of a Microsoft Agent Framework workflow."""

import asyncio
import importlib
import inspect
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, ExitStack
from typing import Any

from everycall._records.redaction import Redactor
from everycall._runtime.guard import log
from everycall.integrations import _handlers
from everycall.integrations._handlers import AGENT_FRAMEWORK, HANDLER_HOOK_POINTS, HandlerCall, settle
from everycall.integrations._shield import Shield

__all__ = ["HandlerCall", "around_handlers"]

_Function = Callable[[HandlerCall], AbstractAsyncContextManager[object]]


def around_handlers(
    hook: _Function, required: bool = False, timeout: float | None = 5.0, process: bool = False
) -> "_Scope":
    """Until the block ends, run each handler and response handler inside `async with hook(call)`.

    The hook runs in the handler's own task. It cannot swallow or replace the handler's error, and its
    closing half finishes even when the handler is cancelled. Use `with` or `async with`.

    `timeout` is in seconds, for each half; `None` is no limit. A hook that raises or passes it is logged
    and skipped, or, if `required`, fails the handler. `process=True` hooks every workflow in the process,
    and not only those run from this context.
    """
    if (
        not callable(hook)
        or inspect.isasyncgenfunction(hook)
        or inspect.iscoroutinefunction(hook)
        or inspect.isgeneratorfunction(inspect.unwrap(hook))
    ):
        raise TypeError(
            f"around_handlers() takes a function that returns an async context manager, not {hook!r}. "
            "Write `async def hook(call)` with one `yield`, under `@contextlib.asynccontextmanager`."
        )
    if timeout is not None and (isinstance(timeout, bool) or not isinstance(timeout, int | float)):
        raise TypeError(f"timeout is a number of seconds, or None for no limit, not {timeout!r}.")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be more than 0 seconds, or None for no limit, not {timeout!r}.")
    return _Scope(_Hook(hook, required, timeout, process))


class _Scope:
    def __init__(self, hook: "_Hook") -> None:
        self._hook = hook
        self._entered: ExitStack | None = None

    def __enter__(self) -> None:
        if self._entered is not None:
            raise RuntimeError("This scope is already open. Call around_handlers() again for another.")
        module = _executor_module()
        with ExitStack() as stack:
            stack.enter_context(AGENT_FRAMEWORK.hooked(HANDLER_HOOK_POINTS, module))
            stack.enter_context(_handlers.registered(self._hook))
            self._entered = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        entered, self._entered = self._entered, None
        if entered is not None:
            entered.close()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


def _executor_module() -> object:
    try:
        module = importlib.import_module(_handlers.EXECUTOR_MODULE)
    except ModuleNotFoundError as error:
        if error.name == "agent_framework":
            raise ModuleNotFoundError(
                "around_handlers() needs Microsoft Agent Framework: pip install agent-framework-core",
                name=error.name,
            ) from None
        raise RuntimeError(AGENT_FRAMEWORK.unsupported(f"{error.name} is missing")) from error
    for point in HANDLER_HOOK_POINTS:
        if problem := point.problem(module):
            raise RuntimeError(AGENT_FRAMEWORK.unsupported(problem))
    return module


class _Hook:
    """Raises the handler's error if there is one, else a held cancellation, else a required hook's error."""

    def __init__(self, function: _Function, required: bool, timeout: float | None, process: bool) -> None:
        self.function: object = function
        self.required, self.process = required, process
        self._make, self._timeout = function, timeout

    async def around(self, call: HandlerCall, proceed: Callable[[], Awaitable[None]]) -> None:
        entered: list[AbstractAsyncContextManager[object]] = []

        async def enter() -> None:
            manager = self._make(call)
            if not isinstance(manager, AbstractAsyncContextManager):
                raise TypeError(
                    f"The hook returned a {type(manager).__name__}, not an async context manager."
                )
            await manager.__aenter__()
            entered.append(manager)

        async def leave(error: BaseException | None) -> None:
            for manager in entered:
                if error is None:
                    await manager.__aexit__(None, None, None)
                else:
                    await manager.__aexit__(type(error), error, error.__traceback__)

        try:
            if stop := await self._half(call, enter(), opening=True):
                raise stop
            await proceed()
        except GeneratorExit:
            raise  # The collector is closing the task, and nothing can be awaited.
        except BaseException as error:
            settle(call, error)
            await self._half(call, leave(error), opening=False, raised=error)
            raise
        if stop := await self._half(call, leave(None), opening=False):
            if isinstance(stop, Exception):
                settle(call, stop)
            raise stop

    async def _half(
        self,
        call: HandlerCall,
        work: Coroutine[Any, Any, None],
        opening: bool,
        raised: BaseException | None = None,
    ) -> BaseException | None:
        """Run one half of the hook. Returns what stops the handler, if nothing else has been `raised`."""
        shield = Shield(self._timeout, impatient=opening)
        try:
            await shield.run(work)
        except (Exception, asyncio.CancelledError) as error:
            if error is not raised:
                where = f"{'before' if opening else 'after'} executor {call.executor_id!r}"
                failure = self._failure(error, where, shield.expired)
                if self.required and raised is None and shield.cancellation is None:
                    return failure
                log.error("A handler hook failed %s, and was skipped.\n%s", where, _report(failure))
        return shield.cancellation

    def _failure(self, error: BaseException, where: str, expired: bool) -> BaseException:
        if isinstance(error, Exception):
            return error
        name = getattr(self.function, "__qualname__", type(self.function).__name__)
        failure = (
            TimeoutError(f"The hook {name} timed out {where} (timeout={self._timeout}).")
            if expired
            else RuntimeError(f"The hook {name} was cancelled from within, {where}.")
        )
        failure.__cause__ = error
        return failure


def _report(error: BaseException) -> str:
    # A store's error may quote its URL, with the password.
    return Redactor().text("".join(traceback.format_exception(error)).rstrip())
