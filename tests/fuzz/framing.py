"""Stream framing: server-sent events, lines of JSON, AWS frames, and compression.

An input's first byte gives the size of the chunks, and the rest is a body.
"""

import gzip
import re
from contextlib import nullcontext

from everycall._wire import eventstream, sse
from everycall._wire.apis import batches
from everycall._wire.compression import decompress
from everycall._wire.framing import NDJSON, SSE, WHOLE_BODY, Splitter
from everycall._wire.results import ResultSplitter
from tests.late import samples as late
from tests.wire import invariants, samples

_LIMIT = 1000
# Text that soon has a binary byte. It is taken for audio only if that byte comes with the first chunk.
_TEXT_OR_AUDIO = re.compile(rb"(?s)(\xef\xbb\xbf)?\s*[:deir{].{0,14}[\0-\x08\xf8-\xff]")


def seeds():
    lines = late.lines(late.openai_result(1), late.openai_result(2))
    odd_events = b"\xef\xbb\xbf: ping\r\n\r\nevent: a\rdata: 1\rdata:2\r\rid: 3\ndata: {}"
    bodies = [
        *(each.body[:500] for each in samples.STREAMS),
        lines,
        gzip.compress(lines, mtime=0),
        odd_events,
    ]
    return [b"\6" + body for body in bodies]


def check(data):
    """Where the chunks of a body are cut changes nothing that is read from it."""
    step, body = 1 + sum(data[:1]), data[1:]
    chunks = [body[at : at + step] for at in range(0, len(body), step)]
    invariants.check_framing(body, step)
    for expected in (SSE, NDJSON):
        assert _events(expected, chunks) == _events(expected, [body]) or _TEXT_OR_AUDIO.match(body)
    assert _results("", chunks) == _results("", [body])
    _results("gzip", chunks)
    for encoding in ("gzip", "deflate", "br", "zstd"):
        assert len(decompress(body, encoding, _LIMIT)) <= max(len(body), 2**20)
    framed = b"".join(eventstream.encode_event("a", chunk) for chunk in chunks[:8])
    assert [frame.payload for frame in eventstream.decode(framed)] == chunks[:8]


def _events(expected, chunks):
    splitter = Splitter(expected)
    events = [*(event for chunk in chunks for event in splitter.feed(chunk)), *splitter.close()]
    # Lines of JSON may come as one event or as many, and unreadable bytes give an event for each chunk.
    lines = [line.strip() for event in events if event != sse.OPAQUE for line in event.data.split(b"\n")]
    return [line for line in lines if line], [
        event.name for event in events if event.name not in (None, WHOLE_BODY)
    ]


def _results(encoding, chunks):
    splitter = ResultSplitter(batches.ROUTES[0].fetch.results, encoding)
    return [*(result for chunk in chunks for result in splitter.feed(chunk)), *splitter.close()]


def checking():
    return nullcontext(check)
