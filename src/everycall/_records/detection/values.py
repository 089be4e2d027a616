"""Tells a secret from the placeholders, code and words that stand in the same places."""

import re
import string

from everycall._records.detection.patterns import LazyPattern

JUDGED_BYTES = 200
"""A value is judged by this much of its start, which bounds the cost of turning one down."""

_SAMPLED_BYTES = 64

_PIECE = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_LONG_RUN = re.compile(rb"[A-Za-z0-9]{20,}")
_CAPITALS, _DIGITS = frozenset(string.ascii_uppercase.encode()), frozenset(string.digits.encode())
_RARE_SYMBOLS = frozenset(b"!#$%&*<>?@^|~;")
_LETTER = re.compile(rb"[A-Za-z]")
_DIGIT_OR_SYMBOL = re.compile(rb"[0-9!#$%&*+?@^~]")
_PLACEHOLDER = LazyPattern(
    rb"""
    # A variable, a template's slot or a pattern.
      \$(?:[A-Z_]+[0-9]?[A-Z_]*|[a-z_]+|[a-z]+(?:[A-Z][a-z]+)+|[0-9]|env:\w+)\Z
    | \$\{[A-Za-z_][\w.]*(?:\}|:[-?=]|:\w*\}|\Z) | \$\{\{ | \$\([a-z]{2,}[ ]? | \$\(\w+\)\Z
    | \{[{%](?:[ .-]|\Z|[\w.]+\}\}) | <%[= ] | %\w+%\Z | <[\w .:/-]+>\Z | <[a-z]+\Z
    | (?:[A-Z]?[a-z_:/=\[ -]*+(?:[$\#]?\{(?:[a-z_][a-z_.]*(?:[\[(!:][^{}]*)?|[A-Z_]+|[0-9]?)(?:\}|\Z)
      |%(?:\(\w+\))?[srdvq]))+[a-z_:/\]*. -]*\Z
    | \{[a-z_]{3}\w*[.(\[] | .{0,40}\[[^\]]{0,40}(?:a-z|0-9)
    | ![A-Za-z][a-z]+\Z | !GetAtt | (?:[A-Z][A-Z0-9]*_)+[A-Z]{2,}\Z | os\.environ/
    # A path, an address or a version.
    | \$(?:[a-z_]+|[A-Z_]+)/[a-z.]{3}
    | (?:~|\.\.?)?/(?:Users|[a-z_.][a-z0-9_.-]*)(?:/[\w.@-]*)*\Z | [A-Z]:[\\\n\r\t][A-Za-z][a-z]{2}
    | [a-z][a-z0-9+]*:// | (?:arn|urn):[a-z]+: | [\w/.:-]+\.(?:json|pem|key|txt|ya?ml|p12|crt|html)\Z
    | [\^~<>=v]*[0-9]+\.[0-9x]+(?:\.[0-9x]+)?(?:-[\w.]+)?\Z
    # A blank, a mask, or a note on what belongs here.
    | [^A-Za-z0-9\x80-\xff]*\Z | [\w-]{0,12}(?:\*\*\*|\.\.\.|\xe2\x80\xa6)[\w*.-]{0,40}\Z
    | (?i: \[?redacted | [a-z_-]{0,12}x{3,}[x_-]*\Z
      | (?:your|insert|replace|enter)[-_ ] | [a-z_ -]+[-_ ]here\Z
      | (?:none|null|nil|undefined|true|false|yes|no|on|off|empty|required|optional|string|todo|n/a)\Z )
    """,
    re.VERBOSE,
)


def is_placeholder(value: bytes) -> bool:
    """Whether this only stands for a secret, or says where to find one."""
    return _PLACEHOLDER.compiled.match(value) is not None


def looks_random(value: bytes) -> bool:
    """Whether this looks generated: letters of each case and digits alternate faster than in any name."""
    value = value[:_SAMPLED_BYTES]
    pieces = _PIECE.findall(value)
    if len(pieces) < 2 or not _LETTER.search(value):
        return False
    size = sum(map(len, pieces))
    # Short words make short pieces too, but then a separator follows most of them.
    is_worded = len(value) - size >= len(pieces) / 2 and len(set(value) & _RARE_SYMBOLS) < 3
    if len(pieces) >= 5 and size < (2 if is_worded else 3) * len(pieces):
        return True
    # By chance, a token may have long pieces. No name has so many capitals or digits without a break.
    run = _LONG_RUN.search(value)
    if run is None:
        return False
    capitals = sum(map(_CAPITALS.__contains__, run[0])) / len(run[0])
    return 0.35 < capitals < 0.75 or sum(map(_DIGITS.__contains__, run[0])) >= 4


def looks_like_password(value: bytes) -> bool:
    """Whether this is more than a word or a number."""
    if len(value) < 6 or not _LETTER.search(value):
        return False
    return _DIGIT_OR_SYMBOL.search(value) is not None or looks_random(value)
