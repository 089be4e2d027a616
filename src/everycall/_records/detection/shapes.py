"""Secrets that their own form gives away: a vendor's prefix, or a place in a URL or a command."""

import re
from collections.abc import Callable

from everycall._records.detection.escapes import QUOTES, Span
from everycall._records.detection.patterns import LazyPattern
from everycall._records.detection.values import (
    JUDGED_BYTES,
    is_placeholder,
    looks_like_password,
    looks_random,
)

REACH = 5 * JUDGED_BYTES
"""Whether a rule finds a secret depends on no more than this many bytes after its keyword."""

_LONG_PIECE = re.compile(rb"[A-Za-z0-9]{16}")


def _is_token(value: bytes) -> bool:
    """Whether this is more than a name that starts like a token, such as the branch `sk-1234-fix-login`."""
    return looks_random(value) or (_LONG_PIECE.search(value) is not None and not is_placeholder(value))


def _is_given(value: bytes) -> bool:
    """Whether a password is really there, where any text would be one."""
    return not is_placeholder(value) and value.lower() not in (b"password", b"pass", b"passwd")


def _is_more_than_a_word(value: bytes) -> bool:
    return looks_like_password(value) and not is_placeholder(value)


class _Shape:
    """A pattern that matches where its keyword starts. The secret is its group, or else all of it."""

    def __init__(self, pattern: bytes, confirm: Callable[[bytes], bool] = _is_token) -> None:
        self._pattern = LazyPattern(pattern)
        self._confirm = confirm

    def __call__(self, text: bytes, start: int, end: int) -> list[Span]:
        is_inside_word = start and text[start - 1 : start + 1].isalnum() and text[start - 2] != ord("\\")
        if is_inside_word or not (
            found := self._pattern.compiled.match(text, start, start + 4 * JUDGED_BYTES)
        ):
            return []
        # Only a match that is confirmed is followed to its end, so that time stays linear.
        group = found.lastindex or 0
        if not self._confirm(found[group][:JUDGED_BYTES]):
            return []
        whole = self._pattern.compiled.match(text, start) or found
        return [whole.span(whole.lastindex or 0)]


def _prefixed(prefixes: bytes, rest: bytes) -> dict[bytes, _Shape]:
    return {prefix.lower(): _Shape(re.escape(prefix) + rest) for prefix in prefixes.split()}


# One word of a command. It does not start like what follows the end of a JSON string.
_WORD = rb"[QUOTES]?([^\s,:}\]QUOTES][^\sQUOTES]*)"
_OTHER_ARGUMENTS = rb"[^\n\"|;&]{0,120}?"
_USER_AND_PASSWORD = rb"[ =][QUOTES]?[^\s:QUOTES]{1,64}:([^\sQUOTES]+)"
_URL_PASSWORD = rb"""(?x) ://
    (?: [^\s/:?\#QUOTES]{0,128}+ : (?![0-9]{1,5}[/?\#,])
        # A password may hold an "@". It ends before a full host name, or else at the last one.
        ( [^\sQUOTES]{1,256}? (?=@[\w-]++(?:[.:][\w-]++)++(?:[\s/?,;)>QUOTES]|\Z)) | [^\sQUOTES]{1,256}(?=@) )
      | ([\w-]{20,256}+)@
    )"""

_GO_DSN_PASSWORD = re.compile(rb"\w:([^\s:%b]+)\Z" % QUOTES)


def _before_go_address(text: bytes, start: int, end: int) -> list[Span]:
    """The password in `user:password@tcp(host)/database`."""
    found = _GO_DSN_PASSWORD.search(text, max(start - 64, 0), start)
    return [found.span(1)] if found and _is_given(found[1]) else []


RULES: dict[bytes, Callable[[bytes, int, int], list[Span]]] = {
    b"@tcp(": _before_go_address,
    **_prefixed(b"sk-", rb"[\w*-]{16,}"),
    **_prefixed(
        b"gsk_ hf_ r8_ ghp_ gho_ ghu_ ghs_ ghr_ xai- pplx- csk- npm_ shpat_ shpss_ shpca_ dop_v1_"
        b" doo_v1_ sbp_ lin_api_ ntn_ rubygems_ pul- dapi",
        rb"[A-Za-z0-9]{20,}",
    ),
    **_prefixed(
        b"nvapi- github_pat_ xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp- glpat- glrt- gldt- glptt- glsa_"
        b" pypi-AgE dckr_pat_ GOCSPX- lsv2_ tvly- pcsk_ sb_secret_ PMAK- hvs. hvb. sq0atp- sq0csp- figd_"
        b" tskey- xkeysib- AGE-SECRET-KEY-",
        rb"[\w-]{20,}",
    ),
    **_prefixed(b"sk_live_ sk_test_ rk_live_ rk_test_ whsec_", rb"[A-Za-z0-9]{16,}"),
    **_prefixed(b"ABSK bedrock-api-key- sntrys_ ATATT3", rb"[\w+/=-]{40,}"),
    **_prefixed(b"AKIA ASIA", rb"[A-Z0-9]{16}(?![a-z])"),
    **_prefixed(b"AIza", rb"[\w-]{30,}"),
    **_prefixed(b"ya29.", rb"[\w.-]{20,}"),
    **_prefixed(b"SG.", rb"[\w-]{16,32}\.[\w-]{30,}"),
    b"eyj": _Shape(rb"eyJ[\w-]{8,}+(?:\.eyJ[\w-]{8,}(?:\.[\w-]*)?|(?:\.[\w-]*){4})"),
    b"hooks.slack.com/": _Shape(rb"hooks\.slack\.com/\w{1,12}/([\w/]{20,})"),
    b"/api/webhooks/": _Shape(rb"/api/webhooks/[0-9]{1,24}/([\w-]{20,})"),
    b":aa": _Shape(rb"(?<=[0-9]{8}):(AA[\w-]{32,})"),  # A Telegram bot's token.
    b"bearer ": _Shape(rb"(?i)bearer ([\w.~+/=|-]{16,})", _is_more_than_a_word),
    b"://": _Shape(_URL_PASSWORD, _is_given),
    b":5432:": _Shape(rb":5432:[\w*-]{1,64}:[\w.@*-]{1,64}:" + _WORD, _is_given),  # A line of .pgpass.
    b" -u ": _Shape(rb" -u" + _USER_AND_PASSWORD, _is_more_than_a_word),
    b"--user": _Shape(rb"--user" + _USER_AND_PASSWORD, _is_more_than_a_word),
    b"mysql": _Shape(rb"mysql" + _OTHER_ARGUMENTS + rb" -p" + _WORD, _is_given),
    b"sshpass -p": _Shape(rb"sshpass -p ?" + _WORD, _is_given),
    b"docker login": _Shape(rb"docker login" + _OTHER_ARGUMENTS + rb" -p " + _WORD, _is_given),
    b"az login": _Shape(rb"az login" + _OTHER_ARGUMENTS + rb" -p " + _WORD, _is_given),
    b"redis-cli": _Shape(rb"redis-cli" + _OTHER_ARGUMENTS + rb" -a " + _WORD, _is_given),
    b"identified by": _Shape(rb"(?i)identified by '([^\n'\"]+)'", _is_given),
}
