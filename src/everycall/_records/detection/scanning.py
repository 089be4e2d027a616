"""Runs a search over a text of any size, window by window and through its escapes."""

from collections.abc import Callable, Iterator
from typing import AnyStr, TypeAlias

from everycall._records.detection import escapes
from everycall._records.detection.escapes import Span

Search: TypeAlias = Callable[[bytes], list[Span]]
"""Finds secrets in one window, in any order. Its spans may overlap, and none is empty."""

LONGEST_SECRET = 16 * 1024
"""Windows overlap by this many bytes, so a secret up to this long lies whole in one of them."""
STEP = 48 * 1024
# Near a cut, a rule may misread what it sees. The neighbouring window sees that stretch whole.
_EDGE = 256
_MAX_PERCENT_DEPTH = 2
_UTF8_CONTINUATIONS = bytes(range(0x80, 0xC0))


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def windows(data: AnyStr) -> Iterator[tuple[int, AnyStr]]:
    """Overlapping pieces that cover `data`, each with its offset."""
    overlap = LONGEST_SECRET + 2 * _EDGE
    for offset in range(0, max(len(data) - overlap, 1), STEP):
        yield offset, data[offset : offset + STEP + overlap]


def scan(data: AnyStr, search: Search) -> list[Span]:
    """What `search` finds in each window of `data`, in order and without overlaps."""
    if len(data) <= STEP and not search(utf8(data) if isinstance(data, str) else data):
        return []  # Nearly every text is one window, with nothing in it.
    found: list[Span] = []
    for offset, window in windows(data):
        text = utf8(window) if isinstance(window, str) else window
        is_last = offset + len(window) == len(data)
        spans = search(text if is_last else escapes.without_cut_escape(text))
        if not spans:
            continue
        spans = _merged(spans)
        if len(text) != len(window):
            spans = _in_characters(text, spans)
        own = [
            (offset + start, offset + end)
            for start, end in spans
            if (offset == 0 or start >= _EDGE)
            and (is_last or start < STEP + _EDGE or end < len(window) - _EDGE)
        ]
        while own and found and found[-1][1] >= offset:
            own.append(found.pop())
        found += _merged(own)
    return found


def search_decoded(text: bytes, search: Search, percent_depth: int = 0) -> list[Span]:
    """Run `search` on `text` as it reads when decoded, and give the spans as `text` is written."""
    steps = escapes.decodings(text)
    text = steps[-1].text if steps else text
    spans = search(text)
    # A password may hold a "%20" that is no space, so this is a second reading, beside the first.
    unquoted = escapes.percent_decoding(text) if percent_depth < _MAX_PERCENT_DEPTH else None
    if unquoted and (more := search_decoded(unquoted.text, search, percent_depth + 1)):
        spans += unquoted.in_source(more)
    for step in reversed(steps):
        spans = spans and step.in_source(spans)
    return spans


def replace(data: AnyStr, spans: list[Span], mark: AnyStr) -> AnyStr:
    """`data` with `mark` in place of each of the spans that `scan` gave."""
    if not spans:
        return data
    # Neither copying a long stretch nor joining very many short ones should be a single step.
    pieces: list[AnyStr] = []
    batch: list[AnyStr] = []
    at = 0
    for start, end in [*spans, (len(data), len(data))]:
        batch += (data[each : min(each + STEP, start)] for each in range(at, start, STEP))
        if end > start:
            batch.append(mark)
        if end // STEP > at // STEP:
            pieces += [data[:0].join(batch)] if start - at < STEP else batch
            batch = []
        at = end
    return data[:0].join(pieces + batch)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _in_characters(text: bytes, spans: list[Span]) -> list[Span]:
    """Ordered spans of UTF-8 bytes as spans of characters."""
    counted = []
    at = characters = 0
    for start, end in spans:
        first = characters + len(text[at:start].translate(None, _UTF8_CONTINUATIONS))
        characters = first + len(text[start:end].translate(None, _UTF8_CONTINUATIONS))
        counted.append((first, characters))
        at = end
    return counted
