"""How an exception ends a step or an attempt."""

from typing import NamedTuple


class Ending(NamedTuple):
    """Holds no exception, since that would keep the user's frames alive on our queue."""

    outcome: str
    error_type: str | None = None
    error: str | None = None


OK = Ending("ok")
ABANDONED = Ending("abandoned")
CANCELLED = Ending("cancelled")
INTERRUPTED = Ending("interrupted")
WAITING = Ending("waiting")


def ending_of(error: BaseException | None) -> Ending:
    if error is None:
        return OK
    if isinstance(error, Exception):
        return Ending("error", type(error).__name__, message_of(error))
    if isinstance(error, GeneratorExit):
        return ABANDONED
    if isinstance(error, SystemExit):
        return Ending("error", "SystemExit", message_of(error)) if error.code else OK
    return CANCELLED


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return f"<unprintable {type(error).__name__}>"
