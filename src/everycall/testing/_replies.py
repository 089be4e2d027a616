"""From a real reply to a file's entry, and from an entry to a fake reply."""

import functools
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping

from everycall._records.attempts import Outcome, Source
from everycall._records.redaction import Redactor
from everycall._runtime.endings import Ending
from everycall._runtime.interceptors import FakeReply, Interception
from everycall._wire import eventstream
from everycall._wire.compression import decompress
from everycall._wire.replies import read_reply
from everycall.testing._file import Binary, Entry, Frame, Head, How, Piece, Text
from everycall.testing._requests import describe

SOURCE: Source = "replay"
# Those that change what an SDK does. The rest vary from run to run, or name the account.
KEPT_HEADERS = re.compile(
    r"content-type|location|retry-after(-ms)?|x-should-retry|x-amzn-errortype"
    r"|x-amzn-bedrock-(content-type|.*token-count)"
)
_TEXTUAL = re.compile(r"text/|.*json|.*xml")
_EVENT_END = re.compile(r"(?<=\n\n)|(?<=\r\n\r\n)")
_MEDIA = re.compile(r'(?<=")([A-Za-z0-9+/]{4096,}=*)(?=")')
# A person may add headers to a file, but the tap frames the body itself.
_FRAMING = ("content-length", "transfer-encoding")
_NEVER_CONNECTED = {"ConnectError", "NewConnectionError", "ClientConnectorError", "ConnectionRefusedError"}
WAIT_FOR_CANCELLATION_S = 60.0


def how_it_ended(outcome: Outcome, error_classes: Collection[str]) -> How:
    """`error_classes` are the names of the exception's class and of its bases, as far as they are known."""
    if outcome == "ok":
        return "complete"
    if outcome != "error":
        return "cancelled" if outcome == "cancelled" else "abandoned"
    if not _NEVER_CONNECTED.isdisjoint(error_classes):
        return "refused"
    return "timeout" if any("Timeout" in name for name in error_classes) else "disconnect"


class LiveExchange:
    """One real exchange, kept as it came until the block ends and every credential is known."""

    def __init__(self, request: Interception) -> None:
        self._request, self._reply = request, request.listen()
        self._how: How = "abandoned"

    def end(self, ending: Ending, error: BaseException | None) -> None:
        self._how = how_it_ended(ending.outcome, {kind.__name__ for kind in type(error).__mro__})

    def entry(self, redactor: Redactor) -> Entry:
        asked, reply = describe(self._request, redactor), self._reply
        status, how = reply.status, self._how
        if status is None:
            return Entry(asked, how=how)
        body = decompress(b"".join(reply.chunks), reply.headers.get("content-encoding", ""), sys.maxsize)
        headers = {
            name: redactor.text(value)
            for name, value in sorted(reply.headers.items())
            if KEPT_HEADERS.fullmatch(name)
        }
        outcome = read_reply(self._request.parsed, status, headers, body, complete=False).outcome
        # SDKs close a stream at its last event.
        if how in ("abandoned", "cancelled") and outcome != "abandoned":
            how = "complete"
        redact = functools.partial(_around_media, redactor.error if status >= 400 else redactor.text)
        pieces = list(_pieces(body, headers.get("content-type", ""), redact))
        return Entry(asked, Head(status, headers), pieces, how)


def _around_media(redact: Callable[[str], str], text: str) -> str:
    """An image or an embedding is long enough to hold a key's shape by chance, and must stay valid base64."""
    return "".join(part if at % 2 else redact(part) for at, part in enumerate(_MEDIA.split(text)))


def _pieces(body: bytes, content_type: str, redact: Callable[[str], str]) -> Iterator[Piece]:
    if content_type.startswith(eventstream.CONTENT_TYPE):
        read = 0
        for frame in eventstream.decode(body):
            read += frame.size
            yield Frame(dict(frame.headers), redact(frame.payload.decode(errors="surrogateescape")))
        body = body[read:]
    if not body:
        return
    text = body.decode(errors="surrogateescape")
    if not _TEXTUAL.match(content_type) and re.search("[\0\udc80-\udcff]", text):
        yield Binary(_bytes(redact(text)))
    elif "event-stream" in content_type:
        yield from (Text(redact(event)) for event in _EVENT_END.split(text) if event)
    elif "ndjson" in content_type:
        yield from (Text(redact(line)) for line in re.split(r"(?<=\n)", text) if line)
    else:
        yield Text(redact(text))


def _bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace")


def _chunk(piece: Piece) -> bytes:
    if isinstance(piece, Binary):
        return piece.base64
    text = _bytes(piece.text)
    return eventstream.encode(piece.headers, text) if isinstance(piece, Frame) else text


def recorded_reply(entry: Entry) -> FakeReply:
    """The reply's status and bytes. How it ends is for `ending_as` to add."""
    if entry.head is None:
        return FakeReply(SOURCE)
    return FakeReply(SOURCE, entry.head.status, playable(entry.head.headers), list(map(_chunk, entry.pieces)))


def playable(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """A file's headers, as a tap can send them. aiohttp gives a header's stray bytes as lone surrogates."""
    return [
        (name.encode(errors="replace").decode(), value.encode(errors="replace").decode())
        for name, value in headers.items()
        if name.lower() not in _FRAMING
    ]


def ending_as(fake: FakeReply, how: How, past_the_end: Callable[[], Exception]) -> FakeReply:
    """`past_the_end` is raised at a reader who goes on where the recorded one had stopped."""
    if how == "complete":
        return fake
    if how == "abandoned":
        return fake._replace(failure=past_the_end)
    if how == "cancelled":
        return fake._replace(failure=past_the_end, stall_s=WAIT_FOR_CANCELLATION_S)
    return fake._replace(failure=how if fake.status is None or how == "timeout" else "disconnect")
