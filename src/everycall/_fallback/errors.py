"""Failures that no SDK raises. Users catch them as `ConnectionError` and `TimeoutError`."""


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


class StreamTimeout(TimeoutError):
    """A stream passed `first_chunk_seconds` or `idle_seconds`."""
