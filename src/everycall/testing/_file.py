"""The replay file: JSON Lines, with a line for each message and each stream event so that diffs are small.

    {"line": "file", "format": "everycall-replay", "version": 1}
    {"line": "request", "url": "…", "endpoint": "/chat/completions", "model": "…", "body": {"messages": []}}
    {"line": "item", "of": "messages", "value": {"role": "user", "content": "Hi"}}
    {"line": "reply", "status": 200, "headers": {"content-type": "text/event-stream"}}
    {"line": "text", "text": "data: …"}
    {"line": "end", "how": "complete"}

An exchange that failed before any reply has no `reply` line. Each has its `end`, so a file that was cut
short cannot pass for a shorter stream.

Version 2 adds exchanges that come from a store. Such a request has an `api`, and its reply is one `answer`,
`failure` or `missing` line. A file without any is written as version 1, which the first release can read.
"""

import json
import os
import re
import struct
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from everycall._records.jsontext import loads
from everycall._wire import eventstream
from everycall._wire.answers import Answer

FORMAT = "everycall-replay"
VERSION = 2

How = Literal["complete", "refused", "disconnect", "timeout", "abandoned", "cancelled"]

_AGAIN = 'Correct it, or record the file again with mode="rewrite".'
# Characters that JSON allows in a string, but that editors take for line ends or UTF-8 cannot hold.
_AWKWARD = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_HeaderText = Annotated[str, msgspec.Meta(pattern=r"\A[^\r\n\x00]*\Z")]


class _Line(msgspec.Struct, tag_field="line", forbid_unknown_fields=True, omit_defaults=True):
    pass


class _File(_Line, tag="file"):
    format: str
    version: int


class Asked(_Line, tag="request"):
    url: str
    endpoint: str
    model: str | None
    body: Any
    api: str | None = None
    """Set for a request that comes from a store, whose `body` has a record's fields and not the wire's."""


class _Item(_Line, tag="item"):
    of: str
    value: Any


class Head(_Line, tag="reply"):
    status: Annotated[int, msgspec.Meta(ge=200, le=599)]
    headers: dict[_HeaderText, _HeaderText]


class Text(_Line, tag="text"):
    text: str


class Frame(_Line, tag="frame"):
    """One frame of an AWS event stream."""

    headers: dict[_HeaderText, _HeaderText]
    text: str


class Binary(_Line, tag="binary"):
    base64: bytes


class Answered(_Line, tag="answer"):
    answer: Answer


class Failed(_Line, tag="failure"):
    status: Annotated[int, msgspec.Meta(ge=200, le=599)]
    code: str
    message: str
    text: str = ""
    """What had arrived of the answer."""
    headers: dict[_HeaderText, _HeaderText] = {}


class NotKept(_Line, tag="missing"):
    why: str
    """Words that can follow "because"."""


class _End(_Line, tag="end"):
    how: How


Piece = Text | Frame | Binary
Stored = Answered | Failed | NotKept
_AnyLine = _File | Asked | _Item | Head | Piece | Stored | _End


@dataclass
class Entry:
    asked: Asked
    head: Head | None = None
    pieces: list[Piece] = field(default_factory=list)
    how: How = "complete"
    line: int = 0
    """Where it starts in the file that it was read from."""
    stored: Stored | None = None
    """For an exchange that comes from a store, in place of `head` and `pieces`."""

    @property
    def has_reply(self) -> bool:
        return self.head is not None or self.stored is not None


def write(path: Path, entries: Sequence[Entry]) -> None:
    """Replace the file in one move."""
    version = VERSION if any(entry.asked.api for entry in entries) else 1
    lines = [_File(FORMAT, version), *(line for entry in entries for line in _lines(entry))]
    text = "".join(json.dumps(msgspec.to_builtins(line), ensure_ascii=False) + "\n" for line in lines)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(_AWKWARD.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _lines(entry: Entry) -> Iterator[_Line]:
    body = entry.asked.body
    lists = {
        name: value
        for name, value in (body.items() if isinstance(body, dict) else ())
        if isinstance(value, list) and any(isinstance(item, dict) for item in value)
    }
    yield msgspec.structs.replace(entry.asked, body=body | {name: [] for name in lists} if lists else body)
    yield from (_Item(name, item) for name, items in lists.items() for item in items)
    yield from [entry.head, *entry.pieces] if entry.head else ()
    yield from [entry.stored] if entry.stored else ()
    yield _End(entry.how)


def read(path: Path) -> list[Entry]:
    """Raises `ValueError`, naming the file and the line, for anything but a whole file of a known version."""
    entries: list[Entry] = []
    current: Entry | None = None
    number, started = 1, False
    try:
        data = path.read_bytes()
        for number, text in enumerate(re.split(r"\r\n|\r|\n", data.decode(json.detect_encoding(data))), 1):
            if not text.strip():
                continue
            value = json.loads(text, object_pairs_hook=_without_repeats)
            if not started:
                _check_version(value)
            line = msgspec.convert(value, _AnyLine)
            _check_playable(line)
            if started:
                current = _add(line, number, current, entries)
            started = True
        if not started:
            number = 1
            raise ValueError("the file is empty")
        if current is not None:
            number = current.line
            raise ValueError('the file stops before this request\'s "end" line')
    except _Newer as error:
        raise ValueError(f"{path}, line {number}: {error}. Upgrade everycall to use it.") from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path}, line {number}: not JSON ({error.msg}, column {error.colno}). {_AGAIN}"
        ) from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {number}: the text is not UTF-8. {_AGAIN}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}, line {number}: {error}. {_AGAIN}") from None
    return entries


class _Newer(Exception):
    pass


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"the key {next(name for name in names if names.count(name) > 1)!r} is repeated")
    return value


def _check_version(first: object) -> None:
    if not isinstance(first, dict) or first.get("format") != FORMAT:
        raise ValueError(f'this is not a replay file, whose first line has "format": "{FORMAT}"')
    version = first.get("version")
    if type(version) is int and version > VERSION:
        raise _Newer(f"the file has version {version}, and this everycall reads up to version {VERSION}")
    if version not in (1, VERSION):
        raise ValueError(f'"version" must be 1 or {VERSION}, not {json.dumps(version)}')


def _check_playable(line: _Line) -> None:
    """Find now, while the line's number is known, what would otherwise fail in the middle of a test."""
    if isinstance(line, Answered):
        _check_blocks(line.answer)
    elif isinstance(line, Frame):
        try:
            eventstream.encode(line.headers, b"")
        except (ValueError, struct.error):
            raise ValueError("a header of the frame is too long, or is not Unicode text") from None
    elif isinstance(line, Asked):
        try:
            urlsplit(line.url)
        except ValueError:
            raise ValueError('the "url" is not a URL') from None


def _check_blocks(answer: Answer) -> None:
    for block in answer.blocks:
        if block.kind == "verbatim" and not _is_object(block.text):
            raise ValueError('the "text" of a verbatim block must hold a JSON object')
        if block.extra and not _is_object(block.extra):
            raise ValueError('the "extra" of a block must hold a JSON object')
    for other in answer.other_choices:
        _check_blocks(other)


def _is_object(text: str) -> bool:
    try:
        return isinstance(loads(text), dict)
    except ValueError:
        return False


def _add(line: _Line, number: int, current: Entry | None, entries: list[Entry]) -> Entry | None:
    """Add a line to the exchange being read. Returns the exchange that is then open."""
    if isinstance(line, Asked) and current is None:
        return Entry(line, line=number)
    kind = line.__struct_config__.tag
    if current is None:
        raise ValueError(f'expected a "request" line, not "{kind}"')
    if isinstance(line, _Item) and not current.has_reply:
        body = current.asked.body
        if not isinstance(body, dict) or not isinstance(body.get(line.of), list):
            raise ValueError(f"the request on line {current.line} has no list {line.of!r}")
        body[line.of].append(line.value)
    elif isinstance(line, Head) and not current.has_reply:
        current.head = line
    elif isinstance(line, Stored) and not current.has_reply:
        current.stored = line
    elif isinstance(line, Piece) and current.head is not None:
        current.pieces.append(line)
    elif isinstance(line, _End) and (current.has_reply or line.how != "complete"):
        current.how = line.how
        entries.append(current)
        return None
    else:
        expected = '"item" or "reply"' if current.head is None else '"text", "frame", "binary" or "end"'
        expected = '"end"' if current.stored else expected
        raise ValueError(f'expected a line of kind {expected}, not "{kind}"')
    return current
