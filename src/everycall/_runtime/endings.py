"""How an exception ends a step or an attempt."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from everycall._records.attempts import Outcome


class Ending(NamedTuple):
    """Holds no exception, since that would keep the user's frames alive on our queue."""

    outcome: "Outcome"
    error_type: str | None = None
    error: str | None = None


class Refusal(Exception):
    """The base of the errors that stop a request. It reaches the caller as it is, and no SDK retries it."""


OK = Ending("ok")
ABANDONED = Ending("abandoned")
CANCELLED = Ending("cancelled")
INTERRUPTED = Ending("interrupted")
WAITING = Ending("waiting")

# The exceptions with which frameworks steer are not errors. They are known by package and class name, since
# one crosses the user's own steps and other frameworks'. `None` makes an exception to a base class's row.
_SIGNALS: dict[tuple[str, str], Ending | None] = {
    ("agent_framework", "MiddlewareTermination"): OK,
    ("agent_framework", "UserInputRequiredException"): WAITING,
    ("agent_framework", "WorkflowInterrupted"): WAITING,
    ("google", "NodeInterruptedError"): WAITING,
    ("langgraph", "GraphBubbleUp"): OK,
    ("langgraph", "GraphDrained"): WAITING,
    ("langgraph", "GraphInterrupt"): WAITING,
    ("pydantic_ai", "ApprovalRequired"): WAITING,
    ("pydantic_ai", "CallDeferred"): WAITING,
    ("pydantic_ai", "RunCancelled"): CANCELLED,
    ("pydantic_ai", "RunTimedOut"): None,
    ("pydantic_ai", "SkipToolExecution"): OK,
    ("strands", "InterruptException"): WAITING,
    ("workflows", "WaitingForEvent"): WAITING,
    ("workflows", "WorkflowCancelledByUser"): CANCELLED,
}
# These only carry the exception of a tool or a model call, which is their cause.
_ENVELOPES = {
    ("pydantic_ai", "ToolFailedError"),
    ("pydantic_ai", "ToolRetryError"),
    ("smolagents", "AgentGenerationError"),
    ("strands", "EventLoopException"),
}


def ending_of(error: BaseException | None) -> Ending:
    """How a step ends."""
    if error is None:
        return OK
    if isinstance(error, Refusal):
        return attempt_ending_of(error)._replace(outcome="error")
    for kind in type(error).__mro__:
        key = (str(kind.__module__).partition(".")[0], kind.__name__)
        if key in _SIGNALS:
            return _SIGNALS[key] or attempt_ending_of(error)
        if key in _ENVELOPES:
            return ending_of(error.__cause__) if error.__cause__ else attempt_ending_of(error)
    return attempt_ending_of(error)


def attempt_ending_of(error: BaseException | None) -> Ending:
    if error is None:
        return OK
    if isinstance(error, Exception):
        outcome: Outcome = "refused" if isinstance(error, Refusal) else "error"
        return Ending(outcome, type(error).__name__, message_of(error))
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
