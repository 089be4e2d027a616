"""The drivers of calls whose answer comes whole."""

import inspect
import time
from collections.abc import Callable
from types import CoroutineType
from typing import Any, TypeVar

from everycall._fallback.active_call import ActiveCall
from everycall._fallback.legs import Leg
from everycall._runtime import loops
from everycall._runtime.context import InContext

T = TypeVar("T")

# Event loops round their timers, and may fire one this much early.
_TIMER_SLACK_S = 0.002


def begin_request(active: ActiveCall) -> None:
    while delay := active.advance():
        time.sleep(delay)


async def abegin_request(active: ActiveCall) -> None:
    while delay := active.advance():
        await loops.sleep(delay + _TIMER_SLACK_S)


def call(active: ActiveCall, ask: Callable[[Leg[Any]], T]) -> T:
    with active:
        while True:
            begin_request(active)
            try:
                with InContext(active.context):
                    reply = ask(active.leg)
                refuse_coroutine(reply, "await llm.acall(...)")
                active.check_reply(reply)
            except Exception as error:
                active.fail(error)
            else:
                active.succeed()
                return reply


async def acall(active: ActiveCall, ask: Callable[[Leg[Any]], Any]) -> Any:
    with active:
        while True:
            await abegin_request(active)
            try:
                with InContext(active.context):
                    reply = await settled(ask(active.leg))
                active.check_reply(reply)
            except Exception as error:
                active.fail(error)
            else:
                active.succeed()
                return reply


async def settled(result: Any) -> Any:
    """The value of an awaitable, or of a coroutine that returns one."""
    if inspect.isawaitable(result):
        result = await result
    while type(result) is CoroutineType:
        result = await result
    return result


def refuse_coroutine(result: object, cure: str) -> None:
    if type(result) is CoroutineType:
        result.close()
        raise TypeError(f"The function returned a coroutine, which this method cannot run. Use `{cure}`.")
