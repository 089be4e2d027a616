"""Tells a secret from the placeholders, code and words that stand in the same places."""

import re

_PIECE = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_LONG_RUN = re.compile(rb"[A-Za-z0-9]{20}")
_LETTER = re.compile(rb"[A-Za-z]")
_DIGIT_OR_SYMBOL = re.compile(rb"[0-9!#$%&*+?@^~]")
_PLACEHOLDER = re.compile(
    rb"""
    # A variable, or a template's slot.
      \$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|[a-z]+(?:[A-Z][a-z]+)+|[0-9]|env:\w+)\Z | \$\{[\w{#!] | \$\([a-zA-Z]
    | \{[{%] | <%[= ] | \#?\{[\w.\[\]()'!:]*\}?\Z | %(?:\(\w+\))?[srdvq]\Z | %\w+%\Z | <[\w .:/-]+>?\Z
    | [A-Za-z_:/ -]*\$?\{[A-Za-z_][\w.]*\} | ![A-Za-z][a-z]+\Z | !Ref | !GetAtt | [A-Z]+(?:_[A-Z]+)+\Z
    # A path, an address or a version.
    | (?:~|\.\.?)?/[a-z_.][a-z0-9_.-]*(?:/[\w.@-]*)*\Z | [A-Z]:[\\\n\r\t] | [a-z][a-z0-9+]*:// | arn:aws
    | [\w/.-]+\.(?:json|pem|key|txt|ya?ml|p12|crt|html|py|js)\Z
    | [\^~<>=v]*[0-9]+\.[0-9x]+(?:\.[0-9x]+)?(?:-[\w.]+)?\Z
    # A blank, a mask, or a note on what belongs here.
    | [\W_]*\Z | [\w-]{0,12}(?:\*\*\*|\.\.\.|\xe2\x80\xa6)
    | (?i: \[?redacted | [a-z_-]{0,12}x{3,}[x_-]*\Z
      | (?:your|insert|replace|enter)[-_ ] | [a-z_ -]+[-_ ]here\Z
      | (?:none|null|nil|undefined|true|false|yes|no|on|off|empty|required|optional|string|todo|n/a)\Z )
    """,
    re.VERBOSE,
)


def is_placeholder(value: bytes) -> bool:
    """Whether this only stands for a secret, or says where to find one."""
    return _PLACEHOLDER.match(value) is not None


def looks_random(value: bytes) -> bool:
    """Whether this looks generated: letters of each case and digits alternate faster than in any name."""
    pieces = _PIECE.findall(value)
    if len(pieces) < 2 or not _LETTER.search(value):
        return False
    size = sum(map(len, pieces))
    if len(pieces) >= 5 and size < 3 * len(pieces) and len(value) - size < len(pieces) / 2:
        return True
    return _LONG_RUN.search(value) is not None and sum(len(each) for each in pieces if each.isdigit()) >= 4


def looks_like_password(value: bytes) -> bool:
    """Whether this is more than a word or a number."""
    if len(value) < 6 or not _LETTER.search(value):
        return False
    return _DIGIT_OR_SYMBOL.search(value) is not None or looks_random(value)
