"""The classification table: from what an exception says of a failure to a verdict.

A known code decides first, then the status. Words in the message are heard only from a provider that
gave no specific code, and only for the statuses that they can refine.
"""

import re

from everycall._fallback.exceptions import ErrorFacts
from everycall._fallback.machine import Verdict
from everycall._wire.api import ErrorClass
from everycall._wire.apis.registry import APIS

TRANSIENT = Verdict(retry=True, next_leg=True, cooldown=True)
UNUSABLE = Verdict(retry=False, next_leg=True, cooldown=True)
UNSUITABLE = Verdict(retry=False, next_leg=True, cooldown=False)
FINAL = Verdict(retry=False, next_leg=False, cooldown=False)


def _plain(code: str) -> str:
    """One spelling for `model_not_found`, `ModelNotFound` and `MODEL-NOT-FOUND`."""
    return re.sub(r"[^a-z0-9]", "", code.lower())


def _codes(text: str) -> frozenset[str]:
    return frozenset(map(_plain, text.split()))


def _codes_of(error_class: ErrorClass) -> frozenset[str]:
    """Every API's codes of one class: an exception does not say which API it came from."""
    return _codes(" ".join(api.errors.codes.get(error_class, "") for api in APIS.values()))


_QUOTA = _codes_of("quota")
_ACCESS = _codes_of("access")
_NO_MODEL = _codes_of("no_model")
_TOO_LONG = _codes_of("too_long")
_FILTERED = _codes_of("filtered")
_THROTTLED = _codes_of("throttled")
_RATE_LIMIT = _codes_of("rate_limit")
_BAD_REQUEST = _codes_of("bad_request")
_GENERIC = _BAD_REQUEST | _codes("error unknown unknown_error api_error RESOURCE_EXHAUSTED too_many_requests")

_SHORT_WINDOW = re.compile(
    r"(?i)per[ _-]?(?:min|sec)|\b[rt]pm\b|/min\b|(?:try again|retry) in [0-9.]+ ?m?s\b"
)
_DAILY = re.compile(r"(?i)per[ _-]?(?:day|month)|\b(?:daily|monthly)\b.{0,30}\b(?:quota|limit)")
_QUOTA_WORDS = re.compile(
    r"(?i)exceeded your current quota|insufficient[ _](?:quota|credit|balance|funds)|credit balance"
    r"|out of credits|billing (?:hard limit|details|account|is not|not)|enable billing"
    r"|plans? (?:&|and) billing|(?:spend|spending|usage) (?:limit|cap)"
)
_KEY_WORDS = re.compile(
    r"(?i)api[ _-]?key (?:is )?(?:not valid|invalid|expired)|(?:incorrect|invalid) api[ _-]?key"
)
_MODEL_WORDS = re.compile(
    r"(?i)\Amodel: |(?:unknown|invalid|no such) model(?: name| id)?(?:\W*\Z|:| ['\"`])|not a valid model"
    r"|model identifier is invalid"
    r"|\bmodels?\b[ /:]*(?:\S+ )?(?:(?:is |was )?not found|does not exist|not exist"
    r"|has been (?:deprecated|decommissioned))"
)
_UNSUITABLE_WORDS = re.compile(
    r"(?i)context[ _](?:length|window|size|limit)|(?:prompt|input) (?:is )?too long"
    r"|too many (?:input )?tokens|input token count.{0,40}exceeds|maximum prompt length"
    r"|content[ _](?:filter|policy|management policy)|safety system"
)


def verdict(facts: ErrorFacts | None) -> Verdict:
    if facts is None:
        return FINAL
    if facts.network:
        return TRANSIENT
    codes = set(map(_plain, facts.details.codes))
    named = codes | set(map(_plain, facts.details.types))
    if named & (_TOO_LONG | _FILTERED):
        return UNSUITABLE
    if named & (_QUOTA | _ACCESS | _NO_MODEL):
        return UNUSABLE
    if named & _THROTTLED:
        return TRANSIENT
    status = facts.status or 200
    if status < 300:
        is_bad = named & _BAD_REQUEST or any(code.startswith("invalid") for code in codes)
        status = facts.details.status or (400 if is_bad else 500)
    if status in (401, 402, 403):
        return UNUSABLE
    message = "" if codes - _GENERIC or named & _RATE_LIMIT else facts.details.message
    if status == 429:
        return UNUSABLE if _is_spent(message, facts.retry_after) else TRANSIENT
    if status in (408, 409) or status >= 500:
        return TRANSIENT
    if _UNSUITABLE_WORDS.search(message):
        return UNSUITABLE
    if _QUOTA_WORDS.search(message) or _KEY_WORDS.search(message) or _MODEL_WORDS.search(message):
        return UNUSABLE
    return UNUSABLE if status == 404 and re.search(r"(?i)\bmodels?\b", message) else FINAL


def _is_spent(message: str, retry_after: float | None) -> bool:
    """Whether a 429 is about a quota that waiting a little will not bring back."""
    if _DAILY.search(message):
        return True
    return retry_after is None and not _SHORT_WINDOW.search(message) and bool(_QUOTA_WORDS.search(message))
