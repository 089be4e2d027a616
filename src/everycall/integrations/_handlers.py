"""Agent Framework's workflow handlers: a step for each, and the hooks of `around_handlers` inside that step.

`Executor._find_handler` is called once for each message or response, inside the executor's lock and span.
Wrapping what it returns changes no executor, so copies and checkpoints are as they would be without us,
and a handler that calls another directly is one call. Recordings and hooks share this one wrapper.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Protocol

from everycall._records.attempts import Outcome
from everycall._runtime.context import current_context, restore
from everycall._runtime.endings import OK, WAITING
from everycall._runtime.steps import ActiveStep
from everycall.integrations._frameworks import Framework, HookPoint, first_argument
from everycall.integrations._units import Unit

AGENT_FRAMEWORK = Framework("agent-framework-core", "1.26")
EXECUTOR_MODULE = "agent_framework._workflows._executor"


@dataclass(kw_only=True, eq=False)
class HandlerCall:
    """One delivery of a message or a response to an executor's handler."""

    id: str
    """Unique, and equal to `step.id`."""
    kind: Literal["message", "response"]
    executor: Any = field(repr=False)
    executor_id: str
    handler_name: str
    source_executor_ids: list[str]
    message: Any = field(repr=False)
    """The very object that the handler gets: the message, or the response."""
    request: Any = field(repr=False)
    """For a response, the data of the request that it answers."""
    answers_request_id: str | None
    step: ActiveStep = field(repr=False)
    """The handler's step. It exists with no recording open, too."""

    outcome: Outcome = "running"
    """After the handler: `ok`, `waiting` (it called `request_info`), `error` or `cancelled`."""
    error: Exception | None = field(default=None, repr=False)
    request_ids: list[str] = field(default_factory=list)
    """Of the requests that the handler made through `request_info`, in order."""


def settle(call: HandlerCall, error: BaseException) -> None:
    """Note that `error` ends the call. The first error stands, and a cancellation undoes no finished work."""
    if not isinstance(error, Exception):
        if call.outcome == "running":
            call.outcome = "cancelled"
    elif call.outcome not in ("error", "cancelled"):
        call.outcome, call.error = "error", error


class Hook(Protocol):
    function: object
    required: bool
    process: bool
    """Whether it sees every workflow of the process."""

    async def around(self, call: HandlerCall, proceed: Callable[[], Awaitable[None]]) -> None: ...


_open: list[Hook] = []
"""Every open hook, oldest first."""
_opened_here: ContextVar[tuple[Hook, ...]] = ContextVar("everycall.handler_hooks", default=())
_requests: dict[int, list[str]] = {}
"""The request ids of each running handler, by the `id` of its context."""


@contextmanager
def registered(hook: Hook) -> Iterator[None]:
    token = _opened_here.set((*_opened_here.get(), hook))
    _open.append(hook)
    try:
        yield
    finally:
        _open.remove(hook)
        restore(token)


def _hooks_here() -> list[Hook]:
    """Outermost first. A function that several scopes hold runs once, and is required if any requires it."""
    opened_here = _opened_here.get()
    hooks: list[Hook] = []
    for hook in tuple(_open):
        if hook.process or hook in opened_here:
            twin = next((at for at, other in enumerate(hooks) if other.function == hook.function), None)
            if twin is None:
                hooks.append(hook)
            elif not hooks[twin].required:
                hooks[twin] = hook
    return hooks


def _find_handler(wrapped: Any, executor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    handler = wrapped(*args, **kwargs)
    hooks = _hooks_here()
    if hooks or current_context().listeners():
        return partial(_handle, executor, handler, first_argument(args, kwargs, "message"), hooks)
    return handler


async def _handle(executor: Any, handler: Any, delivery: Any, hooks: list[Hook], data: Any, ctx: Any) -> None:
    unit = Unit(current_context(), str(executor.id), "handler")
    request_ids: list[str] = []
    _requests[id(ctx)] = request_ids
    call: HandlerCall | None = None

    async def handle() -> None:
        try:
            await handler(data, ctx)
        except BaseException as error:
            if call is not None:
                settle(call, error)
            raise
        unit.ending = WAITING if request_ids else OK
        if call is not None:
            call.outcome = "waiting" if request_ids else "ok"

    try:
        with unit.running():
            proceed: Callable[[], Awaitable[None]] = handle
            if hooks:
                with AGENT_FRAMEWORK.reading():
                    call = _describe(executor, handler, delivery, data, ctx, unit.step, request_ids)
                    for hook in reversed(hooks):
                        proceed = partial(hook.around, call, proceed)
                if call is None and any(hook.required for hook in hooks):
                    raise RuntimeError(AGENT_FRAMEWORK.unsupported("a required hook cannot be told of calls"))
            try:
                await proceed()
            except BaseException:
                if call is not None and call.outcome in ("ok", "waiting"):
                    unit.step.end(unit.ending)
                raise
    finally:
        del _requests[id(ctx)]


def _describe(
    executor: Any, handler: Any, delivery: Any, data: Any, ctx: Any, step: ActiveStep, request_ids: list[str]
) -> HandlerCall:
    answers = ctx.request_id
    return HandlerCall(
        id=step.id,
        kind="message" if answers is None else "response",
        executor=executor,
        executor_id=executor.id,
        handler_name=_name_of(executor, handler),
        source_executor_ids=list(ctx.source_executor_ids),
        message=data,
        request=None if answers is None else delivery.original_request_info_event.data,
        answers_request_id=answers,
        step=step,
        request_ids=request_ids,
    )


def _name_of(executor: Any, handler: Any) -> str:
    while isinstance(handler, partial):
        handler = handler.func
    if not hasattr(handler, "__self__"):
        # A function executor registers an adapter in place of the user's function.
        handler = getattr(executor, "_original_func", handler)
    return str(getattr(handler, "__name__", type(handler).__name__))


async def _request_info(wrapped: Any, ctx: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    request_ids = _requests.get(id(ctx))
    if request_ids is None:
        return await wrapped(*args, **kwargs)
    import uuid  # The framework has loaded it by now.

    # The framework would make the same kind of id, but not tell us.
    request_id = kwargs.get("request_id") or str(uuid.uuid4())
    result = await wrapped(*args, **{**kwargs, "request_id": request_id})
    request_ids.append(request_id)
    return result


HANDLER_HOOK_POINTS = (
    HookPoint("Executor._find_handler", _find_handler, reads=("message",)),
    HookPoint("WorkflowContext.request_info", _request_info, awaited=True, reads=("request_id",)),
)
