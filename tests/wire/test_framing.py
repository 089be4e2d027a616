"""Server-sent events, AWS event streams and compression."""

import gzip
import zlib
from itertools import pairwise

import brotli
import pytest
import zstandard
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

from everycall._wire import eventstream, sse
from everycall._wire.sse import Event
from tests.wire import samples as s

STREAM = "\ufeffevent: a\ndata: 1\ndata:é\nid: 7\n\n: ping\n\nevent: no data\n\ndata\n\ndata:  last".encode()
EVENTS = [
    Event("a", "1\né".encode()),
    Event(None, b""),
    Event(None, b" last"),
]


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(0, 90)))
def test_sse_under_any_split(line_end, cuts):
    """Events are the same however the bytes are split, and a comment is none."""
    body, decoder = STREAM.replace(b"\n", line_end), sse.Decoder()
    edges = [0, *sorted(cuts), None]
    events = [event for start, end in pairwise(edges) for event in decoder.feed(body[start:end])]
    assert events + decoder.close() == EVENTS
    assert list(sse.split(body)) == EVENTS


def test_sse_drops_an_endless_event():
    """An event over the limit is not held, and the next one is read."""
    decoder = sse.Decoder(limit=100)
    chunks = [b"data: ", *[b"x" * 60] * 99, b"\ndata: more\n\ndata: next\n\n"]
    assert [event for chunk in chunks for event in decoder.feed(chunk)] == [Event(None, b"next")]


def test_long_stream():
    """No event is lost between blocks, on the fast path or off it."""
    words = [f"{number} " for number in range(3000)]
    events = s.data(*(s.chunk({"content": word}) for word in words), b"[DONE]")
    events.insert(1500, b": ping\n\n")
    reply = s.answer(s.CHAT, b"".join(events))
    assert (reply.outcome, reply.text) == ("ok", "".join(words))


@given(st.dictionaries(st.text(min_size=1, max_size=9), st.text(max_size=9)), st.binary())
def test_frames_round_trip(headers, payload):
    """botocore and our own decoder both read the frames that we write."""
    frame, buffer = eventstream.encode(headers, payload), EventStreamBuffer()
    buffer.add_data(frame)
    assert [(message.headers, message.payload) for message in buffer] == [(headers, payload)]
    assert list(eventstream.decode(frame * 2)) == [eventstream.Frame(headers, payload, len(frame))] * 2


def test_damaged_frame():
    """Decoding stops at a frame that fails its CRC, and the next can be found."""
    frame = eventstream.encode_event("a", b"{}")
    body = frame + frame.replace(b"{}", b"[]") + frame
    assert len(list(eventstream.decode(body))) == 1
    assert eventstream.find_frame(body[len(frame) + 1 :]) == len(frame) - 1


def halves(compress):
    return lambda body: compress(body[:99]) + compress(body[99:])


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("gzip", halves(gzip.compress)),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
        ("br", brotli.compress),
        ("zstd", halves(zstandard.compress)),
        ("GZIP, identity, br", lambda body: brotli.compress(gzip.compress(body))),
        *((encoding, bytes) for encoding in ("gzip", "deflate", "br", "zstd", "novel")),
    ],
)
def test_compression(encoding, compress):
    """A compressed reply, or a plain one that claims to be, gives the plain record."""
    for sample in s.SAMPLES:
        reply = s.answer(sample.url, compress(sample.body), headers={"content-encoding": encoding})
        assert reply == s.answer(sample.url, sample.body), sample.name


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
def test_cut_compression(encoding):
    """A compressed stream that was dropped gives what had been flushed."""
    start = b"".join(s.STREAMS[0].pieces[:3])
    if encoding == "br":
        body = (encoder := brotli.Compressor()).process(start) + encoder.flush()
    elif encoding == "zstd":
        encoder = zstandard.ZstdCompressor().compressobj()
        body = encoder.compress(start) + encoder.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    else:
        body = (encoder := zlib.compressobj(wbits=31)).compress(start) + encoder.flush(zlib.Z_SYNC_FLUSH)
    reply = s.answer(s.CHAT, body, headers={"content-encoding": encoding}, complete=False)
    assert (reply.outcome, reply.text) == ("abandoned", s.TEXT)


def test_missing_codec(monkeypatch):
    """Without the codec's package the reply is recorded as unparsed."""
    body = brotli.compress(s.DOCUMENTS[0].body)
    monkeypatch.setattr("everycall._wire.compression._module", lambda *names: None)
    reply = s.answer(s.CHAT, body, headers={"content-encoding": "br"})
    assert (reply.outcome, reply.incomplete) == ("ok", "unparsed")
