"""The drivers of calls whose answer comes whole."""

import inspect
import time
from collections.abc import Callable
from types import CoroutineType
from typing import Any, TypeVar

from everycall._fallback.errors import raise_for
from everycall._fallback.journey import Journey
from everycall._fallback.legs import Leg
from everycall._runtime import loops
from everycall._runtime.context import InContext
from everycall._runtime.guard import fault
from everycall._wire.judges import failure_in_object

T = TypeVar("T")

# Event loops round their timers, and may fire one this much early.
_TIMER_SLACK_S = 0.002


def begin_request(journey: Journey) -> None:
    while delay := journey.advance():
        time.sleep(delay)


async def abegin_request(journey: Journey) -> None:
    while delay := journey.advance():
        await loops.sleep(delay + _TIMER_SLACK_S)


def call(journey: Journey, ask: Callable[[Leg[Any]], T]) -> T:
    with journey:
        while True:
            begin_request(journey)
            try:
                with InContext(journey.context):
                    reply = ask(journey.leg)
                refuse_coroutine(reply, "await llm.acall(...)")
                _check_reply(reply)
            except Exception as error:
                journey.fail(error)
            else:
                journey.succeed()
                return reply


async def acall(journey: Journey, ask: Callable[[Leg[Any]], Any]) -> Any:
    with journey:
        while True:
            await abegin_request(journey)
            try:
                with InContext(journey.context):
                    reply = await settled(ask(journey.leg))
                _check_reply(reply)
            except Exception as error:
                journey.fail(error)
            else:
                journey.succeed()
                return reply


def _check_reply(reply: object) -> None:
    try:
        failure = failure_in_object(reply)
    except Exception:
        fault("reading a reply")
    else:
        raise_for(failure)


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
