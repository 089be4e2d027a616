"""What the name of a variable, field or header says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache


class Holds(Enum):
    SECRET = auto()
    """Any literal value is a secret, as under `password` or `api_key`."""
    TOKEN = auto()
    """Often a secret, as under `GITLAB_TOKEN`, but not if the value is a word."""
    KEY = auto()
    """Seldom a secret, as under `key` or `salt`: only if the value is long and looks random."""
    SIGNATURE = auto()
    """A secret only in a URL's query. Models sign their reasoning, and a replay needs that whole."""


_WORD = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Words that may follow the telling one, as in `DB_PASSWORD_PROD` or `secret_key_base`.
QUALIFIERS = frozenset(
    b"""
    admin b backup base ci confirm confirmation current data dev development encoded hash hex live local new
    old plain previous primary prod production raw secondary stage staging str string test v value
    """.split()
)
# These match a name's words, in lower case and joined by spaces.
_HARMLESS = re.compile(
    rb"(?:\b(?:public|pub|publishable|site|cache|idempotency|foreign|partition|sort|row|object|host"
    rb"|gpg|page|next|continuation|pagination|sync|resume|cancel|eos|bos|pad|unk|sep|mask) ?(?:key|token)"
    rb"|\b(?:old ?pwd|(?:existing|pull|tls|is|has|use|show) (?:secret|password)"
    rb"|(?:on|should|first|second|render) pass))\Z"
)
_SECRET = re.compile(
    rb"(?:pass ?(?:word|wd|phrase|code)|secret|. (?:pass|pwd|pw)|\b(?:pwd|psk|requirepass|masterauth|sshpass)"
    rb"|(?:api|access|secret|private|subscription|account|functions|master|encryption|signing|license) ?key"
    rb"|(?:access|refresh|auth|authorization|session|security|bearer|api|\bid) ?token)\Z"
)
_TOKEN = re.compile(rb"(?:. token|\b(?:pass|pw|auth|authorization|credentials?|creds|cookie))\Z")
_KEY = re.compile(rb"(?:keys?|tokens?|secrets|passwords|\b(?:salt|pat)|sessid)\Z")
_TELLING_WORD = re.compile(rb"\b(?:password|secret|token|key|auth) ")
# A name with one of these says something about a secret, and does not hold it.
_DESCRIPTIONS = frozenset(
    b"""
    algorithm alphabet arn chars dir domain endpoint field file fingerprint format header host id message name
    path pattern prefix public re regex template type uri url user username version
    """.split()
)


@lru_cache(maxsize=2048)
def holds(name: bytes) -> Holds | None:
    """How telling `name` is, or `None` if it does not speak of a secret."""
    words = [word.lower() for word in _WORD.findall(name)]
    while words and words[-1] in QUALIFIERS:
        words.pop()
    phrase = b" ".join(words)
    if phrase == b"pass" and name.lower() != phrase:  # The verb, as in `pass_value`.
        return None
    if _HARMLESS.search(phrase):
        return None
    if _SECRET.search(phrase):
        return Holds.SECRET
    if _TOKEN.search(phrase):
        return Holds.TOKEN
    if words and words[-1] in (b"sig", b"signature"):
        return Holds.SIGNATURE
    if _KEY.search(phrase):
        return Holds.KEY
    # In a constant's name, the telling word may come first, as in `API_KEY_OPENAI`.
    if name.isupper() and _TELLING_WORD.search(phrase) and not _DESCRIPTIONS.intersection(words):
        return Holds.TOKEN if b"password" in words else Holds.KEY
    return None
