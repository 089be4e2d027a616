"""Secrets that a name gives away: `DB_PASSWORD=…`, `"api_key": "…"`, `<password>…`, `--token …`.

No span holds a double quote that could end a JSON string, or starts outside one, so JSON stays valid.
"""

import re
import string
from dataclasses import dataclass
from functools import cache, partial

from everycall._records.detection import names
from everycall._records.detection.escapes import DOUBLE_QUOTES, Span
from everycall._records.detection.names import Holds
from everycall._records.detection.patterns import LazyPattern
from everycall._records.detection.values import (
    JUDGED_BYTES,
    is_placeholder,
    looks_like_password,
    looks_random,
)

KEYWORDS = b"key token secret pass pw psk auth cred cookie sig salt sessid _pat".split()

REACH = 440
"""Unless `may_reach_far`, whether there is a secret depends on only this many bytes after a keyword."""

_NAME_BYTES = (string.ascii_letters + string.digits + "_.-").encode()
_LONGEST_NAME = 64
_SHORTEST_KEY, _SHORTEST_TOKEN = 16, 8
SCHEMES = b"bearer|basic|token|bot|apikey|api-key|key|ssws|negotiate|ntlm"
_QUERY_CREDENTIALS = (b"key", b"token", b"sig", b"signature")
"""In a URL's query these hold a credential, even one that reads like a word."""


_verbose = partial(LazyPattern, flags=re.VERBOSE)

_REST_OF_NAME = re.compile(rb"[\w.-]{0,32}")
_FAR_REACHING = _verbose(rb"(?<=(?i:cookie)) | [\\QUOTES]*+ (?:,?[<>] | [ ]\{)")
# From the end of a name to the start of the value.
_INTRODUCTION = _verbose(
    rb"""
    (?P<name_quote>[QUOTES])?
    (?:
        # A Kubernetes variable, or a setting in XML: the name and the value are fields of their own.
        (?:,|</\w{1,8}>)? [\s+-]{1,80}+ [QUOTES]? [Vv]alue [QUOTES]? [ ]?[:=][ ]?
      | ,[QUOTES][Vv]alue[QUOTES]:
        # A Terraform variable.
      | [ ]\{\r?\n (?:[ ]{1,8}(?:type|description|sensitive)[ ][^\n]{1,120}\n){0,3}
        [ ]{1,8}default[ ]{1,12}=[ ]
        # The default for an environment variable.
      | [\])]?[ ](?:\|\||\?\?|or)[ ](?=[QUOTES])
        # An XML element.
      | (?P<tag>(?:</\w{1,8}>\s{0,80}+<(?:value|string))?>) (?:<!\[CDATA\[)? (?=[^<\n]{1,4096}+</|(?<=\[))
        # An assignment, perhaps with a subscript, Markdown's emphasis or a type before its sign.
      | (?:\]|\*\*)? (?::[ ]?[\w&\[\]|. ]{1,24}?(?=[ ]=[ ][QUOTES]))? [ \t]{0,40}+
        (?P<sign>=>|[:?]?=(?![=~][ ]|=)|:-(?=[^\s}]{1,200}\})|:(?!:)) (?:\*\*[ ])? [ \t]{0,40}+
        (?P<next_line>(?:[|>][+-]?|\(|\[)?\r?\n[ \t]{1,40}+(?:-[ ])?)?
        # The next argument of a call or a command, a comparison, or a sentence.
      | (?P<loose>(?:,[ ]{0,24}|\(|[ ]===?[ ])(?=[QUOTES])|[ ]is:?[ ]|[ \t]{1,40}+)
    )
    (?:[bfru]?(?P<quote>\"\"\"|\x01{3}|'''|[QUOTES]))?
    (?P<scheme>(?i:SCHEMES)[ ](?=[\w+/=.~-]{8}))?
    (?=[^\s])
    """.replace(b"SCHEMES", SCHEMES)
)
# A quote belongs to a value only if what follows it could not follow the end of a string.
_INNER_QUOTE = rb"[QUOTES](?=[^\s,:;)\]}>/.QUOTES])"
_BARE_CHARACTER = rb"(?:[^\s\x00\x1bQUOTES]|%b)" % _INNER_QUOTE
_BARE_START = _verbose(rb"%b{1,%d}" % (_BARE_CHARACTER, JUDGED_BYTES))
_BARE_REST = _verbose(rb"[^\s\x00\x1bQUOTES]*")
_TAG_CONTENT = _verbose(rb"(?:[^<\n\]QUOTES]|\](?!\]>)|%b){1,4096}" % _INNER_QUOTE)
_NEXT_SETTING = re.compile(rb"[&;,][A-Za-z_][A-Za-z_.-]{1,40}=|&amp;|</[a-zA-Z]+>|;[A-Z][a-z]{2,}\Z")
_NEXT_PARAMETER = re.compile(rb"[&#<>]")
_COOKIES = _verbose(rb"(?:[\w.-]{1,64}=[^\s;QUOTES]{0,4096}+(?:;[ ]?)?){1,64}")
_COOKIE_VALUE = re.compile(rb"=([^;]{8,})")
# What may come before a setting on its line, a diff's sign and the prefixes of grep and `cat -n` included.
_LINE_START = _verbose(
    rb"""(?:\A|[\n\rQUOTES]|[0-9](?:[:\t-]|\xe2\x86\x92)) [+-]?
    (?P<indent>[ \t]*) (?:-[ ]|\#[ ]?|export[ ]|ENV[ ])? \Z"""
)
_LINE_END = _verbose(rb"[ \t]*(?:[\r\n\#QUOTES]|\Z)")
# What follows the end of a string, in JSON and then in code.
_AFTER_STRING = _verbose(
    rb"""
      [,:}\]] (?:[\[\]{},:0-9.eE+-]|true|false|null|NaN|Infinity){0,16} (?:[\sQUOTES]|\Z)
    | [,:}\]] (?:[\[\]{},:0-9.eE+-]|true|false|null|NaN|Infinity){16}
    | [)\]};]+(?:[\s.,]|\Z) | [,+.%][ ]?[a-z_$][\w.]*[ ]?[+,.()] (?:[\s)QUOTES]|\w*[QUOTES)]|\Z) | [+.%][ ]
    """
)
_JSON_NON_STRING = re.compile(rb"[\[{0-9-]|true|false|null|NaN|Infinity")
_EXPRESSION = _verbose(
    rb"""
      [(\[{] (?:[A-Za-z_.]*(?:[(\[,)\]}]|\Z)|[a-z]{0,2}[QUOTES]|\?P?[<:]) | :[a-z]+:
    | [&*@!$-]{0,2} [A-Za-z_]\w*+ (?P<attribute>(?:\??\.|::|->)[A-Za-z_]\w*+)*
      (?: (?P<call>!?[(\[]|<[A-Z][a-z]|[)\]][,.\[]) | (?(attribute)(?:[!?:]?\Z|\.?[QUOTES])|(?!)) )
    """
)
_LOWER_CASE_NAME = re.compile(rb"[a-z]{4}|[a-z]{2}_[a-z]{2}")
_VARIABLE = re.compile(rb"[&*@:]?(?:[A-Za-z_]+[0-9]?|\w+[a-z_](?:[Kk]ey|[Tt]oken|[Ss]ecret|cred\w+))[?!:]?")
_TYPE = re.compile(
    rb"(?i:str|bytes|int|bool|boolean|any|object|text|value|char|number|unknown)|(?:[A-Z][a-z0-9]+){2,}"
)
_SPEAKS_OF_SECRETS = re.compile(rb"(?i)pass|pwd|secret|key|token|cred|auth")
_WORDS = re.compile(rb"[A-Za-z\x80-\xff_ .,:;'!?()/-]+")
_ARGUMENT = re.compile(rb"(?=.*[0-9])[^\s(\[][^\s]*(?<![):])")


def name_around(text: bytes, start: int, end: int) -> tuple[int, int, Holds | None]:
    """The start and end of the name that has a keyword in it, and how telling that name is."""
    before = text[start - _LONGEST_NAME if start > _LONGEST_NAME else 0 : start]
    name_start = start - len(before) + len(before.rstrip(_NAME_BYTES))
    name_end = _REST_OF_NAME.match(text, end).end()  # type: ignore[union-attr]
    return name_start, name_end, names.holds(text[name_start:name_end])


def may_reach_far(text: bytes, name_end: int) -> bool:
    """Whether a name may begin a list of cookies, an XML element or a Terraform block."""
    return _FAR_REACHING.compiled.match(text, name_end) is not None


def find(text: bytes, start: int, end: int) -> list[Span]:
    """The secret, if any, that is assigned to the name around the keyword at `start`."""
    name_start, name_end, holds = name_around(text, start, end)
    if holds is None or (intro := _INTRODUCTION.compiled.match(text, name_end)) is None:
        return []
    name = text[name_start:name_end]
    is_in_query = text[name_start - 1 : name_start] in (b"?", b"&", b";") and intro["sign"] == b"="
    if holds is Holds.SIGNATURE and not is_in_query:
        return []
    if holds is not Holds.SECRET and (
        is_in_query or text[max(name_start - 4, 0) : name_start].lower() == b"api "
    ):
        holds = Holds.TOKEN
    if name.lower().endswith(b"cookie") and (cookies := _COOKIES.compiled.match(text, intro.end())):
        pairs = _COOKIE_VALUE.finditer(text, *cookies.span())
        return [pair.span(1) for pair in pairs if looks_random(pair[1][:JUDGED_BYTES])]
    if not intro["scheme"] and not is_in_query and _is_too_short(text, intro.end(), holds):
        return []
    span = _Assignment(text, name, name_start, holds, intro).secret()
    return [span] if span else []


def _is_too_short(text: bytes, start: int, holds: Holds) -> bool:
    """Whether a value ends too soon for a key or a token, as nearly all that code assigns to one do."""
    shortest = _SHORTEST_KEY if holds is Holds.KEY else _SHORTEST_TOKEN
    return holds is not Holds.SECRET and b" " in text[start : start + shortest]


def is_secret_field(name: bytes, value: bytes) -> bool:
    """Whether the string `value` is a secret, given the name of the JSON field that holds it."""
    name = name[-_LONGEST_NAME:]
    if names.holds(name) is None:
        return False
    field = b'"%b":"%b"' % (name, value[:JUDGED_BYTES].replace(b'"', DOUBLE_QUOTES[1:2]))
    return bool(find(field, len(name) + 1, len(name) + 1))


@dataclass(slots=True)
class _Assignment:
    """A telling name in a text, and what stands between it and its value."""

    text: bytes
    name: bytes
    name_start: int
    holds: Holds
    intro: re.Match[bytes]

    def secret(self) -> Span | None:
        start = self.intro.end()
        if quote := self.intro["quote"]:
            # In `input("Password:")` the quote closes a string, and opens none.
            opens_for_sure = self.intro["name_quote"] == quote[:1]
            if not opens_for_sure and _AFTER_STRING.compiled.match(self.text, start):
                return None
            content = _string_content(quote[:1]).match(self.text, start)
        elif self.intro["tag"]:
            content = _TAG_CONTENT.compiled.match(self.text, start)
        else:
            return self._bare_secret(start)
        return content.span() if content and self._is_secret(content[0][:JUDGED_BYTES]) else None

    def _bare_secret(self, start: int) -> Span | None:
        text, name_quote = self.text, self.intro["name_quote"]
        if name_quote and (self.intro["loose"] or _JSON_NON_STRING.match(text, start)):
            return None
        found = _BARE_START.compiled.match(text, start)
        if found is None or len(found[0]) < 3 or (self.holds is Holds.KEY and len(found[0]) < _SHORTEST_KEY):
            return None
        whole = found[0]
        if self._follows(b"?&"):
            whole = _NEXT_PARAMETER.split(whole, 1)[0]
        elif self._is_tight() and not (self.name.isupper() and self._line_start()):
            whole = _NEXT_SETTING.split(whole, 1)[0]
        value, end = whole.rstrip(b",;.)]}\\"), start + len(whole)
        if not self._is_secret(value) or is_placeholder(whole):
            return None
        ends_line = not name_quote and whole[-1] not in b",;" and _LINE_END.compiled.match(text, end)
        line = self._line_start() if ends_line else None
        if self._is_code(value, end, line is not None and (not line["indent"] or self.intro["sign"] == b":")):
            return None
        if len(whole) == JUDGED_BYTES and (rest := _BARE_REST.compiled.match(text, end)):
            return start, rest.end()
        # Punctuation at the end belongs to the value only where nothing else could own it.
        return start, end if line and self.intro["sign"] != b":-" else start + len(value)

    def _is_secret(self, value: bytes) -> bool:
        if self.intro["scheme"]:
            is_token = looks_random(value) or value.endswith(b"=") or _is_more_than_a_name(value)
            return is_token and b" " not in value and not is_placeholder(value)
        if self.holds is Holds.SECRET:
            is_likely = len(value) >= 3 and not self._is_label(value)
        elif self._follows(b"?&") and self._is_tight() and self.name.lower() in _QUERY_CREDENTIALS:
            is_likely = len(value) >= 6
        elif self.holds is Holds.TOKEN:
            is_one_piece = len(value) >= _SHORTEST_TOKEN and b" " not in value
            is_likely = is_one_piece and (looks_random(value) or _is_more_than_a_name(value))
        else:
            is_likely = len(value) >= _SHORTEST_KEY and b" " not in value and looks_random(value)
        if not is_likely or is_placeholder(value):
            return False
        if self.intro["next_line"]:
            return len(value) >= 12 and looks_random(value) and b":" not in value and b"=" not in value[:-2]
        if self.intro["loose"]:
            return self._is_secret_argument(value)
        return True

    def _is_label(self, value: bytes) -> bool:
        """Whether this is text about a secret, such as "Enter your password" or the name of a header."""
        if not _WORDS.fullmatch(value) or looks_random(value):
            return False
        if _SPEAKS_OF_SECRETS.search(value) and (b" " in value or _letters(value) in _letters(self.name)):
            return True
        return value[:1].isupper() and value.count(b" ") >= 2

    def _is_secret_argument(self, value: bytes) -> bool:
        """With no sign between them, a name and a value may be just two words of a sentence."""
        if self.name.startswith(b"--"):
            return bool(self.intro["quote"]) or (looks_like_password(value) and not value.startswith(b"--"))
        if b" " in value or self.name.startswith(b"get"):
            return False
        if self.holds is Holds.SECRET and self.intro["quote"]:
            # Gradle and SQL write `keyPassword 'word'`. A sentence would have the name in lower case.
            if not self.name.islower() and self.intro["loose"].isspace() and not self.intro["name_quote"]:
                return True
            if self.name.isupper():
                return looks_like_password(value)
        is_possible = looks_like_password(value) if self.holds is Holds.SECRET else looks_random(value)
        return is_possible and (looks_random(value) or _ARGUMENT.fullmatch(value) is not None)

    def _is_code(self, value: bytes, end: int, is_setting: bool) -> bool:
        """Whether a bare value is an expression, a variable or a word of a sentence.

        `is_setting` says that the name and the value are all of a line, laid out as in a settings file.
        """
        is_literal = self.name.isupper() and self._is_tight() and self.text[end - 1] not in b",)"
        if expression := _EXPRESSION.compiled.match(value):
            if looks_random(value) and not _LOWER_CASE_NAME.search(expression[0]):
                return False
            return bool(expression["call"]) or not (
                (is_literal or is_setting) and _is_more_than_a_name(value)
            )
        if is_literal or self.intro["scheme"] or self._follows(b"?&;") or self.name.startswith(b"--"):
            return False
        if _VARIABLE.fullmatch(value) and not looks_random(value):
            if is_setting and self.intro["sign"] == b":":
                return _TYPE.fullmatch(value) is not None or value[:1] in b"&*"
            if _SPEAKS_OF_SECRETS.search(value) or b"_" in value:
                return True
        return not looks_like_password(value) and (not is_setting or _TYPE.fullmatch(value) is not None)

    def _is_tight(self) -> bool:
        """Whether this is written `name=value`, as in a shell, a query or a connection string."""
        return self.intro[0].endswith(b"=") and b" " not in self.intro[0]

    def _line_start(self) -> re.Match[bytes] | None:
        return _LINE_START.compiled.search(self.text, max(self.name_start - 40, 0), self.name_start)

    def _follows(self, characters: bytes) -> bool:
        return self.name_start > 0 and self.text[self.name_start - 1] in characters


def _is_more_than_a_name(value: bytes) -> bool:
    """Whether this has more digits or symbols than a name such as `oauth2_credentials`."""
    return looks_like_password(value) and sum(byte in b"0123456789!#$%&@^~" for byte in value) >= 2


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
