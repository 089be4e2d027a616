"""Failures that no SDK raises. Users catch them as `ConnectionError` and `TimeoutError`."""

from everycall._wire.apis.errors import CUT_DOCUMENT, CUT_STREAM, ReplyFailure

_MESSAGES = {
    CUT_STREAM.kind: "The stream ended before its last event, so the answer is cut short.",
    CUT_DOCUMENT.kind: "The reply had status 200 but was cut short.",
}


class BrokenReply(ConnectionError):
    """A reply with status 200 that is empty or cut short."""

    status_code = 200


class ErrorReply(BrokenReply):
    """A reply with status 200 that holds an error."""

    def __init__(self, body: object) -> None:
        super().__init__(body)
        self.body = body

    def __str__(self) -> str:
        return f"The reply had status 200 but held an error: {self.body}"


class RejectedReply(BrokenReply):
    """A whole answer that the user's `accept` turned down."""

    def __init__(self, reply: object) -> None:
        super().__init__("The answer came whole, but `accept` turned it down.")
        self.reply = reply


class StreamTimeout(TimeoutError):
    """A stream passed `first_chunk_seconds` or `idle_seconds`."""


def raise_for(failure: ReplyFailure | None) -> None:
    if failure is None:
        return
    if failure.error_object is not None:
        raise ErrorReply(failure.error_object)
    raise BrokenReply(_MESSAGES.get(failure.kind, "The reply had status 200 but no answer in it."))
