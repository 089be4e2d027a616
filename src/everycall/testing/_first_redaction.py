"""Redaction as the first release did it, so that the files that it wrote still match.

It removed some text that is kept today, and a file holds only what was left. A request matches such a file
once it has lost the same text. These patterns are part of format 1, so they never change. They only serve to
compare: nothing that is written depends on them.
"""

import re
from typing import Any

from msgspec.structs import replace

from everycall._records import media
from everycall._records.redaction import MAX_DEPTH, REDACTED, credentials_in
from everycall._runtime.interceptors import Interception
from everycall.testing._file import Asked

_WORDLIKE = re.compile(r".{,7}|[a-z]{,12}")
_NAME = (
    r"(?:(?:api|access|secret|private|subscription|account|functions|encoded_api)[-_ ]?key"
    r"|(?:access|refresh|auth|authorization|session|security|bearer|api|id)[-_]?token"
    r"|secret|password|passwd|authorization|credentials?|connection[-_]?string|cookie)"
)
_SECRET_FIELD = re.compile(rf"(?i){_NAME}\Z")
_SHAPES = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"sk-(?=[\w-]{0,200}[0-9A-Z*])[\w*-]{16,}"
    r"|(?:gsk_|hf_|r8_|gh[pousr]_|xai-|pplx-|csk-)[A-Za-z0-9]{20,}"
    r"|(?:nvapi-|github_pat_|xox[abprs]-)[\w-]{20,}"
    r"|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|A[KS]IA[A-Z0-9]{16}"
    r"|(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/=]{40,}"
    r"|eyJ[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]*"
    r")"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\+[rn])*"
    r"(?:-----END [A-Z ]{0,20}KEY-----)?",
    re.ASCII,
)
# In these two, the groups are kept and the rest is the credential.
_INTRODUCED = re.compile(
    r"(\bbearer )(?=[\w.~+/=-]{0,200}[0-9])[\w.~+/=-]{16,}|(://)[^\s/:@\"'\\]{0,256}:[^\s/@\"'\\]{1,256}(?=@)",
    re.ASCII | re.IGNORECASE,
)
_LABELLED = re.compile(
    rf"({_NAME})(?:"
    r"(\\{0,8}[\"'] ?[:=] ?\\{0,8}\")(?:[^\"\\]|\\{1,8}[^\"\\])++"
    r"|(' ?: ?')[^'\n]+"
    r"|(: basic )[A-Za-z0-9+/=]{8,}"
    r"|( ?[:=] ?[\"']?)(?=[\w+/=-]{0,200}[0-9])[\w+/=-]{16,}"
    rf")|([?&](?:[\w-]{{0,20}}(?:{_NAME}|signature)|key|token|sig)=)[^\s&\"'\\<>]+",
    re.ASCII | re.IGNORECASE,
)


class FirstRedaction:
    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def learn(self, request: Interception) -> None:
        found = credentials_in(request.url, request.headers)
        self._secrets.update(each for each in found if not _WORDLIKE.fullmatch(each))

    def applied_to(self, asked: Asked) -> Asked:
        return replace(asked, model=asked.model and self._text(asked.model), body=self._value(asked.body))

    def _text(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        return _LABELLED.sub(_keep_groups, _INTRODUCED.sub(_keep_groups, _SHAPES.sub(REDACTED, text)))

    def _value(self, value: Any, inside: str = "", depth: int = 0) -> Any:
        if isinstance(value, str):
            return media.from_text(value, inside) or self._text(value)
        if depth >= MAX_DEPTH or not isinstance(value, dict | list):
            return value
        if isinstance(value, list):
            return [self._value(item, inside, depth + 1) for item in value]
        return {
            self._text(name): REDACTED if _is_secret(name, item) else self._value(item, name, depth + 1)
            for name, item in media.replace_inline(value, inside).items()
        }


def _is_secret(name: str, value: object) -> bool:
    return isinstance(value, str) and bool(value) and _SECRET_FIELD.search(name) is not None


def _keep_groups(match: re.Match[str]) -> str:
    return "".join(match.groups("")) + REDACTED
