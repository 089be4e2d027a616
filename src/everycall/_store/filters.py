"""Which attempts a question is about, read from the words that a user types. Pure.

`keys.py` turns a `Filter` into SQL.
"""

import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct, structs

from everycall._store.errors import BadQuestion
from everycall._store.sums import DAY_S, KEYS

ATTRIBUTE = "attr:"
"""Starts a key that names an attribute, such as `attr:customer`."""
KEY_NAMES = (*KEYS, "run", "day", "hour", "caller", "outcome")
PERIODS_S = {"day": DAY_S, "hour": 3600}

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": DAY_S, "w": 7 * DAY_S}
_OUTCOMES = ("ok", "error", "refused", "cancelled", "abandoned", "interrupted", "running")


class Condition(NamedTuple):
    key: str
    value: str
    """Empty for the attempts that have no value for the key."""


class Filter(Struct, frozen=True):
    """Keeps the attempts that started at or after `since`, before `until`, and meet every condition.

    Times are in epoch seconds. Conditions on `day` and `hour` are held as times. It is false when empty.
    """

    since: float | None = None
    until: float | None = None
    where: tuple[Condition, ...] = ()

    def __bool__(self) -> bool:
        return self != Filter()

    @property
    def is_only_of_times_and_runs(self) -> bool:
        return all(key == "run" for key, _ in self.where)

    def in_run(self, run_id: str | None) -> "Filter":
        if run_id is None:
            return self
        return structs.replace(self, where=(*self.where, Condition("run", run_id)))

    def between(self, since: float | None, until: float | None) -> "Filter":
        """The part of it that lies between these times."""
        return Filter(
            max((each for each in (self.since, since) if each is not None), default=None),
            min((each for each in (self.until, until) if each is not None), default=None),
            self.where,
        )


EVERYTHING = Filter()


def parse_filter(since: str | None = None, until: str | None = None, where: Iterable[str] = ()) -> Filter:
    """Read two times, and conditions written `KEY=VALUE`. Raises `BadQuestion`."""
    start, end = (None if text is None else parse_time(text) for text in (since, until))
    if start is not None and end is not None and start >= end:
        raise BadQuestion(
            f"No time is both since {since} and until {until}. A date stands for its first moment, so one "
            "whole day is day=DATE, or runs until the next date."
        )
    conditions = list(map(_parse_condition, where))
    chosen = Filter(start, end, tuple(each for each in conditions if each.key not in PERIODS_S))
    for key, value in conditions:
        if key in PERIODS_S:
            first = parse_time(value) // PERIODS_S[key] * PERIODS_S[key]
            chosen = chosen.between(first, first + PERIODS_S[key])
    return chosen


def _parse_condition(text: str) -> Condition:
    key, equals, value = text.partition("=")
    if not equals:
        raise BadQuestion(f"{text!r} is not a condition. Write KEY=VALUE, such as session=user-1.")
    if key != key.rstrip():  # Written `KEY = VALUE`.
        value = value.strip()
    key = parse_key(key)
    if key == "outcome" and value not in _OUTCOMES:
        raise BadQuestion(f"No attempt has the outcome {value!r}. Choose one of: {', '.join(_OUTCOMES)}.")
    return Condition(key, value)


def parse_key(text: str) -> str:
    key = text.strip()
    if key in KEY_NAMES or (key.startswith(ATTRIBUTE) and key != ATTRIBUTE):
        return key
    raise BadQuestion(
        f"{text!r} is not a key. Choose one of: {', '.join(KEY_NAMES)}, or {ATTRIBUTE}NAME for an attribute."
    )


def parse_age(text: str) -> float | None:
    """The seconds in an age such as `7d`. A bare number is not one: its unit would be a guess."""
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([smhdw])", text.strip(), re.ASCII)
    return float(match[1]) * _UNITS_S[match[2]] if match else None


def parse_time(text: str) -> float:
    """Epoch seconds from an age, a date or an ISO time, which is in UTC unless it says otherwise."""
    if (age := parse_age(text)) is not None:
        return time.time() - age
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise BadQuestion(
            f"{text!r} is not a time. Give an age such as 7d (s, m, h, d or w), a date such as 2026-03-01, "
            "or a time such as 2026-03-01T14:30+01:00."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def period_name(key: str, number: int) -> str:
    """The day or hour with this number since 1970, as `parse_time` reads it: 2026-03-01, or 2026-03-01T14."""
    return time.strftime("%Y-%m-%d" if key == "day" else "%Y-%m-%dT%H", time.gmtime(number * PERIODS_S[key]))
