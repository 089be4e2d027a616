"""Cheap tests of whether bytes might hold a credential or inline media, so that most are never decoded.

These run on every new message, so they use only byte translation and searches that start with a literal.
A false alarm costs time; a miss would leak. Every pattern in `redaction` and `media` must be covered here.
"""

import re
import string

_TOKEN_BYTES = (string.ascii_letters + string.digits + "_-.~+/=*").encode()
_AS_RUNS = bytes(ord("x" if byte in _TOKEN_BYTES else " ") for byte in range(256))
_LONG_RUN = b"x" * 16
_PREFIX = re.compile(
    rb"sk[-_]|rk_|hf_|r8_|gh[pousr]_|xai-|pplx-|nvapi-|github_pat_|xox|AIza|ya29\.|A[KS]IA|ABSK|api-key-|eyJ"
)

_AS_LABELS = bytes.maketrans(string.ascii_uppercase.encode() + b"=", string.ascii_lowercase.encode() + b":")
_AROUND_LABELS = b" \t\r\n\"'\\"
_CREDENTIAL_ENDINGS = (
    *("key", "token", "secret", "password", "passwd", "authorization", "credential", "credentials"),
    *("string", "cookie", "sig", "signature", "headers", "authentication", "auth"),
)
_MEDIA_ENDINGS = ("data", "bytes", "result", "image", "images", "base64", "encoded", "b64_json")
_ESCAPED_ASCII = re.compile(rb"\\(?:u00[2-7]|/)")


def _label_pattern(endings: tuple[str, ...]) -> re.Pattern[bytes]:
    """A colon after one of `endings`. Their last two letters are checked first, which clears most colons."""
    last, before_last = ("".join(sorted({ending[at] for ending in endings})) for at in (-1, -2))
    any_ending = "|".join(f"(?<={ending}:)" for ending in endings)
    return re.compile(f":(?<=[{before_last}][{last}]:)(?:{any_ending})".encode())


_CREDENTIAL_LABEL = _label_pattern(_CREDENTIAL_ENDINGS)
_ANY_LABEL = _label_pattern(_CREDENTIAL_ENDINGS + _MEDIA_ENDINGS)


def has_label(data: bytes) -> bool:
    """A telling name before a colon or an equals sign."""
    return _CREDENTIAL_LABEL.search(data.translate(_AS_LABELS, _AROUND_LABELS)) is not None


def has_shape(data: bytes) -> bool:
    """A long token with a known prefix or after "Bearer", a private key, or a URL with a user part."""
    runs = data.translate(_AS_RUNS)
    start = runs.find(_LONG_RUN)
    while start >= 0:
        end = runs.find(32, start)
        end = len(runs) if end < 0 else end
        if _PREFIX.search(data, start, end) or data[max(start - 7, 0) : start].lower() == b"bearer ":
            return True
        start = runs.find(_LONG_RUN, end)
    return (ord("-") in data and b"-----BEGIN" in data) or (ord("@") in data and b"://" in data)


def in_json(data: bytes) -> bool:
    """Any of the above, a media field, or an escape that could hide them."""
    return bool(
        _ANY_LABEL.search(data.translate(_AS_LABELS, _AROUND_LABELS))
        or has_shape(data)
        or (ord("\\") in data and _ESCAPED_ASCII.search(data))
    )
