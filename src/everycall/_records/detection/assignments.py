"""Secrets that a name gives away: `DB_PASSWORD=…`, `"api_key": "…"`, `<password>…`, `--token …`.

No span holds a double quote that could end a JSON string, or starts outside one, so JSON stays valid.
"""

import re
import string
from functools import cache

from everycall._records.detection import names
from everycall._records.detection.escapes import DOUBLE_QUOTES, QUOTES, Span
from everycall._records.detection.names import Holds
from everycall._records.detection.values import is_placeholder, looks_like_password, looks_random

KEYWORDS = b"key token secret pass pw psk auth cred cookie sig salt sessid _pat".split()

_NAME_BYTES = (string.ascii_letters + string.digits + "_.-").encode()
_LONGEST_NAME = 64
# A value is judged by its start, which keeps the cost of a refusal bounded.
_JUDGED = 200


def _compile(pattern: bytes) -> re.Pattern[bytes]:
    """A verbose pattern, in which QUOTES stands for the characters of every kind of quote."""
    return re.compile(pattern.replace(b"QUOTES", QUOTES), re.VERBOSE)


_INTRODUCTION = _compile(
    rb"""
    (?P<rest_of_name>[\w.-]{0,32}+) (?P<name_quote>[QUOTES])?
    (?:
        # A Kubernetes variable, or a setting in XML: the name and the value are fields of their own.
        (?:,|</\w{1,8}>)? [\s+-]{1,80}+ [QUOTES]? [Vv]alue [QUOTES]? [ ]?[:=][ ]?
      | (?:,[QUOTES][Vv]alue[QUOTES]:)
      | (?P<tag>(?:</\w{1,8}>\s{0,80}+<(?:value|string))?>) (?:<!\[CDATA\[)? (?=[^<\n]{1,4096}+</|(?<=\[))
      | (?:\]|\*\*)? (?::[ ]?[\w&\[\]|. ]{1,24}?(?=[ ]=[ ][QUOTES]))? [ \t]{0,40}+
        (?P<sign>=>|[:?]?=(?![=~][ ]|=)|:(?!:)) (?:\*\*[ ])? [ \t]{0,40}+
        (?P<next_line>(?:[|>][+-]?|\(|\[)?\r?\n[ \t]{1,40}+(?:-[ ])?)?
      | (?P<loose>(?:,[ ]?|\(|[ ]===?[ ])(?=[QUOTES])|[ ]is:?[ ]|[ \t]{1,40}+)
    )
    (?:[bfru]?(?P<quote>\"\"\"|\x01{3}|'''|[QUOTES]))?
    (?P<scheme>(?i:bearer|basic|token|bot|apikey|api-key|key|ssws|negotiate|ntlm)[ ](?=[\w+/=.~-]{8}))?
    (?=[^\s])
    """
)
# A quote belongs to a value only if what follows it could not follow the end of a string.
_INNER_QUOTE = rb"[QUOTES](?=[^\s,:;)\]}>/.QUOTES])"
_BARE_CHARACTER = rb"(?:[^\s\x00\x1bQUOTES]|%b)" % _INNER_QUOTE
_BARE_START = _compile(rb"%b{1,%d}" % (_BARE_CHARACTER, _JUDGED))
_BARE_REST = _compile(rb"[^\s\x00\x1bQUOTES]*")
_TAG_CONTENT = _compile(rb"(?:[^<\n\]QUOTES]|\](?!\]>)|%b){1,4096}" % _INNER_QUOTE)
_NEXT_SETTING = re.compile(rb"[&;,][A-Za-z_][\w.-]{0,40}=|&amp;|</|;[A-Z][a-z]+\Z")
_NEXT_PARAMETER = re.compile(rb"[&#<>]")
_COOKIES = _compile(rb"(?:[\w.-]{1,64}=[^\s;QUOTES]{0,4096}(?:;[ ]?|(?![^\sQUOTES]))){1,64}")
_COOKIE_VALUE = re.compile(rb"=([^;]{8,})")
_LINE_START = _compile(
    rb"(?:\A|[\n\rQUOTES]|[0-9](?:[:\t-]|\xe2\x86\x92))[+-]?(?P<indent>[ \t]*)(?:-[ ]|export[ ]|ENV[ ])?\Z"
)
_LINE_END = _compile(rb"[ \t]*(?:[\r\n\#QUOTES]|\Z)")
_AFTER_STRING = re.compile(rb"[,:}\]]|[);]+(?:\s|\Z)|[+.%] ?[\w$.]+ ?[+.(]|[+.%] ")
_JSON_NON_STRING = re.compile(rb"[\[{0-9-]|true|false|null|NaN|Infinity")
_CODE = re.compile(
    rb"""
      [(\[{] (?:[A-Za-z_.]*(?:[(\[,)\]}]|\Z)|['"\x01-\x04])
    | [&*@!$-]{0,2} (?P<identifier>[A-Za-z_]\w*)
      (?: (?:(?:\??\.|::|->)[A-Za-z_]\w*)* (?:!?[(\[]|<[A-Za-z]) | (?:(?:\??\.|::|->)[A-Za-z_]\w*)+ [!?:]?\Z )
    """,
    re.VERBOSE,
)
_SPEAKS_OF_SECRETS = re.compile(rb"(?i)pass|pwd|secret|key|token|cred|auth")
_IDENTIFIER = re.compile(rb"[&*@:]?[A-Za-z_]+[0-9]?[?!:]?")
_WORDS = re.compile(rb"[A-Za-z\x80-\xff_ .,:;'!?()/-]+")
_TYPES = frozenset(b"str bytes int bool boolean any object text value char number unknown secretstr".split())


def find(text: bytes, start: int, end: int) -> list[Span]:
    """The secret, if any, that is assigned to the name around the keyword at `start`."""
    intro = _INTRODUCTION.match(text, end)
    if intro is None:
        return []
    before = text[max(start - _LONGEST_NAME, 0) : start]
    name_start = start - len(before) + len(before.rstrip(_NAME_BYTES))
    name = text[name_start : intro.end("rest_of_name")]
    holds = names.holds(name)
    if holds is None:
        return []
    if holds is Holds.KEY and text[max(name_start - 4, 0) : start].lower() == b"api ":
        holds = Holds.TOKEN
    if name.lower().endswith(b"cookie") and (cookies := _COOKIES.match(text, intro.end())):
        pairs = _COOKIE_VALUE.finditer(text, *cookies.span())
        return [pair.span(1) for pair in pairs if looks_random(pair[1][:_JUDGED])]
    assignment = _Assignment(text, name, name_start, holds, intro)
    span = assignment.quoted_secret() if intro["quote"] else assignment.bare_secret()
    return [span] if span else []


def is_secret_field(name: bytes, value: bytes) -> bool:
    """Whether the string `value` is a secret, given the name of the JSON field that holds it."""
    holds = names.holds(name[-_LONGEST_NAME:])
    if holds is None:
        return False
    field = b'"%b":"%b"' % (name[-_LONGEST_NAME:], value[:_JUDGED].replace(b'"', DOUBLE_QUOTES[1:2]))
    name_end = field.index(b'":"', min(len(name), _LONGEST_NAME))
    return bool(find(field, name_end, name_end))


class _Assignment:
    """A telling name and what follows it."""

    def __init__(
        self, text: bytes, name: bytes, name_start: int, holds: Holds, intro: re.Match[bytes]
    ) -> None:
        self._text, self._name, self._name_start = text, name, name_start
        self._holds, self._intro = holds, intro

    def quoted_secret(self) -> Span | None:
        text, intro = self._text, self._intro
        quote, start = intro["quote"][:1], intro.end()
        # In `input("Password:")`, the quote closes a string.
        if intro["name_quote"] != quote and _AFTER_STRING.match(text, start):
            return None
        if intro["loose"] and not intro["name_quote"] and _AFTER_STRING.match(text, start):
            return None
        content = _string_content(quote).match(text, start)
        if content is None:
            return None
        return content.span() if self._is_secret(content[0][:_JUDGED]) else None

    def bare_secret(self) -> Span | None:
        text, intro = self._text, self._intro
        start = intro.end()
        if intro["tag"]:
            content = _TAG_CONTENT.match(text, start)
            return content.span() if content and self._is_secret(content[0][:_JUDGED]) else None
        follows_quote = intro["name_quote"] and intro["name_quote"] in DOUBLE_QUOTES
        if follows_quote and (intro["loose"] or _JSON_NON_STRING.match(text, start)):
            return None
        found = _BARE_START.match(text, start)
        if found is None or len(found[0]) < 3:
            return None
        value = self._trimmed(found[0])
        end = start + len(value)
        if not self._is_secret(value) or self._is_code(value, end):
            return None
        if len(found[0]) == _JUDGED and end > found.end() - 4 and (rest := _BARE_REST.match(text, end)):
            end = rest.end()
        return start, end

    def _is_secret(self, value: bytes) -> bool:
        intro = self._intro
        if intro["scheme"]:
            return not is_placeholder(value) and (looks_like_password(value) or value.endswith(b"="))
        if not _is_secret_literal(self._holds, self._name, value):
            return False
        if intro["next_line"]:
            return len(value) >= 12 and looks_random(value) and b":" not in value and b"=" not in value[:-2]
        if intro["loose"] and not self._name.startswith(b"--"):
            return b" " not in value and looks_like_password(value) and not _WORDS.fullmatch(value)
        return True

    def _trimmed(self, value: bytes) -> bytes:
        """A bare value without the punctuation and further settings that follow it."""
        before = self._text[self._name_start - 1 : self._name_start]
        if before in (b"?", b"&"):
            following = _NEXT_PARAMETER.search(value)
        elif before != b";" and self._name.isupper() and self._line_start():
            following = None
        else:
            following = _NEXT_SETTING.search(value)
        if following:
            return value[: following.start()]
        return value if self._name.isupper() and self._line_start() else value.rstrip(b",;.)]}\\")

    def _line_start(self) -> re.Match[bytes] | None:
        return _LINE_START.search(self._text[max(self._name_start - 24, 0) : self._name_start])

    def _is_code(self, value: bytes, end: int) -> bool:
        """Whether a bare value is an expression, a variable or a word of a sentence."""
        if (code := _CODE.match(value)) and not (code["identifier"] and looks_random(code[0])):
            is_password = (
                self._name.isupper() and self._intro[0].endswith(b"=") and looks_like_password(value)
            )
            return not is_password or b"(" in value
        if looks_random(value):
            return False
        if _IDENTIFIER.fullmatch(value) and (_SPEAKS_OF_SECRETS.search(value) or b"_" in value):
            return not self._is_environment_variable(end)
        if looks_like_password(value) or self._intro["scheme"] or self._name.startswith(b"--"):
            return False
        if self._text[self._name_start - 1 : self._name_start] in (b"?", b"&", b";"):
            return False
        # A plain word is a password only if it is all that a line of a settings file says.
        line = self._line_start()
        if line is None or not _LINE_END.match(self._text, end) or value.lower() in _TYPES:
            return not self._is_environment_variable(end)
        return bool(line["indent"]) and self._intro["sign"] != b":" and not self._is_environment_variable(end)

    def _is_environment_variable(self, end: int) -> bool:
        is_tight = self._intro[0].endswith(b"=") and b" " not in self._intro[0]
        return self._name.isupper() and is_tight and self._text[end : end + 1] not in (b",", b")")


def _is_secret_literal(holds: Holds, name: bytes, value: bytes) -> bool:
    if holds is Holds.SECRET:
        # Such as the label "Enter your password", or the name of a header.
        is_about_it = (
            _WORDS.fullmatch(value)
            and not looks_random(value)
            and (
                (_SPEAKS_OF_SECRETS.search(value) and (b" " in value or _letters(value) in _letters(name)))
                or (value[:1].isupper() and value.count(b" ") >= 2)
            )
        )
        return len(value) >= 3 and not is_about_it and not is_placeholder(value)
    if len(value) < (8 if holds is Holds.TOKEN else 16) or b" " in value or is_placeholder(value):
        return False
    return looks_random(value) or (holds is Holds.TOKEN and looks_like_password(value))


def _letters(text: bytes) -> bytes:
    return text.lower().translate(None, b"_-.: ")


@cache
def _string_content(quote: bytes) -> re.Pattern[bytes]:
    """Matches from after an opening `quote` to the one that closes it, or to where the text was cut short."""
    outer = DOUBLE_QUOTES[: DOUBLE_QUOTES.index(quote)] if quote in DOUBLE_QUOTES else DOUBLE_QUOTES
    inner = rb"|[%b](?=[^\s,:\]}])" % outer if outer else b""
    stops = quote + outer
    # A backslash and an "n" in a password read as a line break.
    broken = rb"(?:[\r\n][^\s=%b]{0,64}(?=%b))?" % (stops, quote)
    return re.compile(rb"(?:[^\r\n%b]+%b)+%b" % (stops, inner, broken))
