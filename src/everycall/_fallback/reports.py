"""Words for failures, and the log lines of events."""

import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from everycall._fallback import error_facts
from everycall._fallback.clients import credentials, log
from everycall._fallback.legs import Leg
from everycall._fallback.machine import Fact
from everycall._records.redaction import Redactor
from everycall._runtime.context import Listener
from everycall._runtime.endings import message_of

MAX_ERROR_CHARS = 2000
_MAX_READ_CHARS = 2**16


class Wording(NamedTuple):
    """A failure in words that hold no credential."""

    kind: str
    """Its type and status, which hold no provider text either."""
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}" if self.message else self.kind


def keeps_content(listeners: Iterable[Listener]) -> bool:
    return all(listener.rules.content or not listener.is_open for listener in listeners)


def wording_of(error: Exception, status: int | None, legs: Iterable[Leg[Any]], content: bool) -> Wording:
    kind = type(error).__name__ + ("" if status is None else f" (HTTP {status})")
    if not content:
        return Wording(kind, "")
    # A new redactor each time, since keys rotate and one may not serve two threads.
    redactor = Redactor()
    for leg in legs:
        for key in credentials(leg):
            redactor.learn(key)
    for url, headers in error_facts.requests_of(error):
        redactor.learn_request(url, headers)
    return Wording(kind, redactor.error(message_of(error)[:_MAX_READ_CHARS])[:MAX_ERROR_CHARS])


def level_of(fact: Fact) -> int | None:
    match fact.name:
        case "error":
            return logging.ERROR if fact.leg else logging.DEBUG
        case "retry" | "abandon_stream_retry":
            return logging.WARNING
        case "degrade":
            return logging.WARNING if fact.is_transition else logging.DEBUG
        case "recover" | "reject":
            return logging.INFO
    return None


_LINES = {
    "error": "error on {leg}, attempt {attempt}: {why}",
    "retry": "retry on {leg} in {delay_s:.2f} s, after {error_type} on attempt {attempt}",
    "abandon_stream_retry": "abandon_stream_retry on {leg}: part of the answer has reached the caller",
    "degrade": (
        "degrade from {degrade_from} to {leg}, reason {reason}, "
        "cooldown {cooldown_remaining_s:.1f} s of {cooldown_seconds:g} s left{after}"
    ),
    "reject": "reject on {leg}: `accept` turned its answer down",
    "recover": "recover on {leg} after {down_s:.1f} s",
}


def write(level: int, fact: Fact, fallback: str, leg: str, model: str, wording: Wording | None) -> None:
    # A provider's text stays on its line, and sends no escape code to a terminal.
    why = "".join(each if each.isprintable() else " " for each in str(wording or ""))
    line = _LINES[fact.name].format(
        leg=f"{leg} ({model})" if model else leg, why=why, after=why and f", after {why}", **fact.fields
    )
    log.log(level, "%s: %s", fallback, line)
