"""Finding a text in a message as a person reads it, whatever its case and however its JSON was escaped. Pure.

The database cannot decode, so it is given patterns that match every spelling of the text, and somewhat
more. What it finds is then decoded, and `Needle.find` has the last word.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from everycall._records import conversation as model
from everycall._store.rows import printable

_PATTERN_CHARACTERS = 60
_CONTEXT_CHARACTERS = 60
_NEVER_ESCAPED = re.compile(r"[0-9A-Za-z ,.:_-]+")
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')
_STARTS_AS_JSON = re.compile(r'\s*([\w.-]+\()?[{\["]')
_SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', ['"', r"\\", "/", *"bfnrt"], strict=True))


class Match(NamedTuple):
    """A place where the text stands."""

    role: str
    excerpt: str
    identity: int
    """Equal for a reply and its copy in a later request, and for a message whose cache marker has moved."""


class Needle:
    """The text that is looked for."""

    def __init__(self, text: str) -> None:
        self._pattern = re.compile(re.escape(text), re.IGNORECASE)
        start = text[:_PATTERN_CHARACTERS]
        self.core = max(_NEVER_ESCAPED.findall(start), key=len, default="").lower()
        """Its longest stretch that JSON always writes as it is, in lower case. It is quick to look for."""
        self.regex = "".join(f"(?:{'|'.join(_spellings(character))})" for character in start)
        """Matches every spelling of it, in the syntax that Python and PostgreSQL share."""
        self.needs_regex = len(self.core) < len(start)
        self._encoded_core = self.core.encode()

    def may_be_in(self, stored: bytes) -> bool:
        """The test that the database makes, for a text that it cannot read."""
        if self._encoded_core not in stored.lower():
            return False
        return not self.needs_regex or bool(re.search(self.regex, printable(stored.decode(errors="replace"))))

    def find(self, message: model.Message) -> Iterator[Match]:
        for part in message.parts:
            call_id = part.id if isinstance(part, model.ToolResult) else None
            for text in _texts(part):
                decoded = _unescaped(text)
                readings = (decoded, text) if _STARTS_AS_JSON.match(text) else (text, decoded)
                if found := next(filter(None, map(self._pattern.search, readings)), None):
                    # A client writes a tool call's arguments anew when it resends them, with other spacing.
                    whole = f"{message.role} {call_id} {''.join(decoded.split())}"
                    yield Match(message.role, _excerpt(found), xxh3_64_intdigest(printable(whole).encode()))


def _spellings(character: str) -> Iterator[str]:
    """A tool's arguments are JSON inside JSON, so an escape may have any number of backslashes."""
    cases = {character, character.lower(), character.upper(), character.upper().lower()}
    for case in sorted(each for each in cases if len(each) == 1):
        yield re.escape(printable(case))
        if case in _SHORT_ESCAPES:
            yield rf"\\+{_SHORT_ESCAPES[case]}"
        if not _NEVER_ESCAPED.match(case):
            units = case.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
            yield "".join(r"\\+u" + "".join(f"[{d}{d.upper()}]" for d in unit) for unit in units)


def _texts(part: model.Part) -> Iterator[str]:
    match part:
        case model.Text() | model.Reasoning() | model.Refusal():
            yield part.text
        case model.ToolUse():
            yield f"{part.name}({part.arguments or ''})"
        case model.ToolResult():
            for inner in part.parts:
                yield from _texts(inner)
        case model.Media():
            yield part.name or ""
        case model.Unknown():
            yield part.json


def _unescaped(text: str) -> str:
    """The text with its JSON escapes decoded, as those of a tool's arguments and result must be."""
    return _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text)


def _excerpt(found: re.Match[str]) -> str:
    text, start, end = found.string, found.start() - _CONTEXT_CHARACTERS, found.end() + _CONTEXT_CHARACTERS
    return ("..." if start > 0 else "") + text[max(start, 0) : end] + ("..." if end < len(text) else "")
