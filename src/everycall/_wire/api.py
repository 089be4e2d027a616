"""`Api`: all that everycall knows about one provider API.

Each API is one value in one module of `apis/`, listed in `apis/registry.py`. Recording, `Fallback`, injected
faults and OpenTelemetry ask that value, so they cannot disagree about an API.
"""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

from everycall._records.attempts import Attempt
from everycall._wire.answers import Json, Writer
from everycall._wire.apis.fields import Fields, Prompt
from everycall._wire.apis.reading import Reader
from everycall._wire.decoding import Schema
from everycall._wire.draft import Draft
from everycall._wire.framing import SSE, Framing
from everycall._wire.layout import BlockReader
from everycall._wire.parsed import Request
from everycall._wire.resending import Resend
from everycall._wire.routes import Route
from everycall._wire.sse import Event

D = TypeVar("D")
E = TypeVar("E")


ErrorClass = Literal[
    "quota", "access", "no_model", "too_long", "filtered", "throttled", "rate_limit", "bad_request"
]
ErrorFault = Literal[
    "rate_limit", "quota", "server_error", "stream_error", "auth", "context_length", "content_filter"
]


class ProviderError(NamedTuple):
    status: int
    code: str
    message: str


class ErrorFormat(Struct, frozen=True, kw_only=True):
    """How a provider names and writes its errors. Its APIs, and the models that it hosts, share one."""

    codes: Mapping[ErrorClass, str] = {}
    """The codes and types of each class, with spaces between. `Fallback` acts on the class."""
    stream_exception: str | None = None
    """The SDK's exception for an error inside a stream, as `package.Name`, where it has no HTTP status."""
    faults: Mapping[ErrorFault, ProviderError]
    body: Callable[[ProviderError], Json]
    headers: Callable[[ProviderError], list[tuple[str, str]]] = lambda _: []
    event: Callable[[ProviderError], bytes]
    """Writes the error as an event of a stream, with its framing."""


class Parser(Generic[D, E]):
    """Reads replies into a `Draft`: a whole document of type `D`, or a stream's events of type `E`."""

    def __init__(
        self,
        document: type[D],
        read_document: Callable[[Draft, D], None],
        event: type[E],
        read_events: Callable[[Draft, list[E]], None],
        *,
        flat: bool = False,
    ) -> None:
        self.document, self.event = Schema(document, flat=flat), Schema(event)
        self.event_array = Schema(list[event])  # type: ignore[valid-type]
        self.read_document, self.read_events = read_document, read_events

    @staticmethod
    def of_documents(
        kind: type[D], read: Callable[[Draft, D], None], *, flat: bool = False
    ) -> "Parser[D, D]":
        """For an API that does not stream. If a gateway makes a stream of it, each event is a whole reply."""

        def read_each(draft: Draft, documents: list[D]) -> None:
            for document in documents:
                read(draft, document)
                draft.may_end = True

        return Parser(kind, read, kind, read_each, flat=flat)


class Api(Struct, frozen=True, kw_only=True):
    name: str
    """As in `Attempt.api`."""
    operation: str = "chat"
    """OpenTelemetry's `gen_ai.operation.name`."""

    # Requests.
    routes: tuple[Route, ...]
    key_header: str = "authorization"
    history_field: str = "messages"
    keeps_history: bool = False
    """The server holds the conversation, so every request is billed for more than it sends."""
    read_prompt: Callable[[Fields], Prompt]
    """Takes the system prompt, history and tools out of a request's fields. What is left is `params`."""
    write_request: Callable[[Attempt], Resend | None] = lambda _: None
    """Puts a recorded request together again, or gives `None` where the record does not say how."""
    conversation: Reader = Reader()

    # Replies.
    parser: Parser[Any, Any]
    framing: Framing = SSE
    """How a stream is written. A stream that is read may come in any framing."""
    is_generic: bool = False
    """Replies are of no one format, so none is called cut or unreadable for its shape."""
    has_output_tokens: bool = True
    is_content: Callable[[Json], bool] = lambda _: True
    """Whether an event holds part of the answer. An event that the API does not know does."""
    ends_at_done_mark: bool = False
    """`[DONE]` is the last event. Gateways add it to other APIs' streams too, even to cut ones."""
    is_last_event: Callable[[Event], bool] = lambda _: False
    """For a last event that is known by something that the parser does not decode."""
    promises_usage: Callable[[bytes], object] = lambda _: False
    """Given a request's `params`: whether its stream is whole only once the usage has come."""
    read_headers: Callable[[Draft, Mapping[str, str]], None] | None = None

    # An SDK's objects, which `Fallback` sees with no request to say whose they are.
    event_from_sdk: Callable[[Json], Json | None] = lambda _: None
    """The event in a chunk, or `None` unless the chunk is surely this API's: it may be the user's own."""
    is_sdk_reply: Callable[[Json], bool] = lambda _: False

    # Writing, for injected faults, scripts and stored runs.
    errors: ErrorFormat
    blocks: BlockReader | None = None
    """For an API whose replies have more than a record's plain fields, which a replay must write again."""
    writer: Writer | None = None
    """`None` where text and tool calls are no reply, as for embeddings, or where replies come on a socket."""
    is_answerable: Callable[[Request], bool] = lambda _: True
    """False for a request that `writer` has no reply for, where one endpoint serves models of every kind."""
