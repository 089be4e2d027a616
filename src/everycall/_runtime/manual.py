"""`attempt()`: the record of a model that is not reached over HTTP."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec

from everycall._records.attempts import ToolCall, Usage
from everycall._records.jsontext import dumps, plain
from everycall._runtime import native
from everycall._runtime.callers import calling_line
from everycall._runtime.context import application_span, current_context
from everycall._runtime.endings import attempt_ending_of
from everycall._runtime.ids import new_id
from everycall._runtime.interceptors import MANUAL, Interception, Wait, has_interceptors
from everycall._runtime.pending import PendingAttempt
from everycall._wire.parsed import Reply, Request


class PendingManualAttempt(PendingAttempt, kw_only=True):
    request: Request
    reply: Reply = Reply(outcome="ok")
    cost_usd: float | None = None


class ManualAttempt:
    """Use it once, with `with` or `async with`. An exception in the block decides the outcome."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._pending: PendingManualAttempt | None = None
        self._interception: Interception | None = None

    def __enter__(self) -> "ManualAttempt":
        with self._starting(is_async=False) as waits:
            for wait in waits:
                wait.block()
        return self

    async def __aenter__(self) -> "ManualAttempt":
        with self._starting(is_async=True) as waits:
            for wait in waits:
                await wait.suspend()
        return self

    @contextmanager
    def _starting(self, *, is_async: bool) -> Iterator[Iterable[Wait]]:
        """Start the attempt once the block has sat out the budgets' waits. A refusal also ends it."""
        if self._pending is not None:
            raise RuntimeError("This attempt has been used. Call everycall.attempt() again for each request.")
        if has_interceptors():
            self._interception = Interception(MANUAL, "", {}, b"", self._request, is_async)
        try:
            yield self._interception.consult() if self._interception else ()
        except BaseException as error:
            self._start()
            self.__exit__(None, error, None)
            raise
        self._start()

    def _start(self) -> None:
        context, request = current_context(), self._request
        times = native.time(), native.perf_counter()
        self._pending = PendingManualAttempt(
            new_id(), "manual", *times, application_span(), context.listeners(), request=request
        )
        self._pending.calling_line = calling_line() if self._pending.listeners else None
        self._pending.start(context, sum(map(len, request.messages or ())))

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        pending, ending = self._pending, attempt_ending_of(error)
        if pending is None or pending.ending is not None:
            return
        pending.end(ending, len(pending.reply.text or ""))
        if (interception := self._interception) is not None:
            interception.reported, interception.reported_usd = pending.reply, pending.cost_usd
            interception.end(ending, error)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)

    def report(
        self,
        *,
        usage: Usage | Mapping[str, int | None] | None = None,
        text: str | None = None,
        tool_calls: Iterable[ToolCall | Mapping[str, Any]] | None = None,
        finish_reason: str | None = None,
        response_model: str | None = None,
        cost_usd: float | None = None,
    ) -> None:
        """Say what the model answered. Each value given replaces the one reported before."""
        pending = self._pending
        if pending is None or pending.ending is not None:
            raise RuntimeError("Call report() inside the block: `with everycall.attempt(...) as a:`.")
        given: dict[str, Any] = _texts(text=text, finish_reason=finish_reason, response_model=response_model)
        if usage is not None:
            given["usage"] = _usage(usage)
        if tool_calls is not None:
            given["tool_calls"] = tuple(map(_tool_call, tool_calls))
        if cost_usd is not None:
            if not (isinstance(cost_usd, int | float) and 0 <= cost_usd < math.inf):
                raise ValueError(f"cost_usd takes a number of dollars, 0 or more, not {cost_usd!r}.")
            pending.cost_usd = float(cost_usd)
        pending.reply = msgspec.structs.replace(pending.reply, **given)
        if pending.first_chunk_s is None and self._request.streaming:
            pending.first_chunk_s = native.perf_counter() - pending.clock


def attempt(
    model: str | None = None,
    provider: str | None = None,
    *,
    messages: Iterable[object] | None = None,
    system_prompt: str | None = None,
    tools: Iterable[object] | None = None,
    streaming: bool = False,
) -> ManualAttempt:
    """Record one request that no tap can see, such as a model in this process or behind gRPC."""
    texts: dict[str, Any] = _texts(model=model, provider=provider, system_prompt=system_prompt)
    request = Request(
        api="other",
        streaming=bool(streaming),
        messages=_encoded("messages", messages),
        tools=_encoded("tools", tools),
        **texts,
    )
    return ManualAttempt(request)


def _texts(**values: object) -> dict[str, str]:
    for name, value in values.items():
        if not isinstance(value, str | None):
            raise TypeError(f"{name} takes a string, not a {type(value).__name__}.")
    return {name: value for name, value in values.items() if isinstance(value, str)}


def _encoded(name: str, values: Iterable[object] | None) -> list[msgspec.Raw] | None:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable | None):
        raise TypeError(f"{name} takes a list, not a {type(values).__name__}.")
    if values is None or not (current_context().listeners() or has_interceptors()):
        return None
    return [msgspec.Raw(dumps(plain(value))) for value in values]


def _usage(usage: object) -> Usage:
    counts = usage.to_dict() if isinstance(usage, Usage) else usage
    names = Usage.__struct_fields__
    if not isinstance(counts, Mapping) or not set(counts) <= set(names):
        raise TypeError(
            f"usage takes an everycall.Usage or a dict with some of {', '.join(names)}: not {usage!r}."
        )
    for name, count in counts.items():
        if count is not None and not (hasattr(count, "__index__") and 0 <= count < 2**53):
            raise ValueError(f"usage's {name} takes a whole number, 0 or more, or None: not {count!r}.")
    return Usage(**{name: int(count) for name, count in counts.items() if count is not None})


def _tool_call(call: ToolCall | Mapping[str, Any]) -> ToolCall:
    fields = call.to_dict() if isinstance(call, ToolCall) else call
    if not (isinstance(fields, Mapping) and isinstance(fields.get("name"), str)):
        raise TypeError(f"A tool call is a dict with a name, and perhaps an id and arguments: not {call!r}.")
    arguments = fields.get("arguments")
    if not isinstance(arguments, str | None):
        arguments = dumps(plain(arguments)).decode()
    return ToolCall(None if fields.get("id") is None else str(fields["id"]), fields["name"], arguments)
