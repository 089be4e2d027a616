"""The classification table: from what an exception says of a failure to a verdict.

Whatever the status, a call moves on when the fault lies with the leg and not with the request.
A known code decides first, then the status. Words in the message are heard only from a provider that
gave no specific code, and only for the statuses that they can refine.
The server's word on retrying comes last.
"""

import re

from everycall._fallback.error_facts import ErrorFacts
from everycall._fallback.machine import Verdict
from everycall._wire.api import ErrorClass
from everycall._wire.apis import finish_reasons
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
_BAD_OUTPUT = _codes(" ".join(finish_reasons.BAD_OUTPUT)) | _codes("schema_enforcement_failed")
_THROTTLED = _codes_of("throttled")
_RATE_LIMIT = _codes_of("rate_limit")
_BAD_REQUEST = _codes_of("bad_request")
_GENERIC = _BAD_REQUEST | _codes("error unknown unknown_error api_error RESOURCE_EXHAUSTED too_many_requests")

# 412 is a suspended account at Fireworks. 424 is a model that failed at Bedrock or SageMaker, 498 a full
# tier at Groq, and 499 a request that Google cancelled.
_UNUSABLE_STATUSES = (401, 402, 403, 407, 410, 412)
_TRANSIENT_STATUSES = (408, 409, 421, 425, 498, 499)
_FAILED_DEPENDENCY, _BARRED_BY_LAW = 424, 451

_SHORT_WINDOW = re.compile(
    r"(?i)per[ _-]?(?:min|sec)|\b[rt]pm\b|/min\b|(?:try again|retry) in [0-9.]+ ?m?s\b"
)
_DAILY = re.compile(r"(?i)(?:per[ _-]?|calls / )(?:day|month)|\b(?:daily|monthly)\b.{0,30}\b(?:quota|limit)")
_QUOTA_WORDS = re.compile(
    r"(?i)exceeded your current quota|insufficient[ _](?:quota|credit|balance|funds)|credit balance"
    r"|out of credits|billing (?:hard limit|details|account|is not|not)|enable billing"
    r"|plans? (?:&|and) billing|(?:spend|spending|usage) (?:limit|cap)|out of (?:extra )?usage"
)
_ACCESS_WORDS = re.compile(
    r"(?i)api[ _-]?key (?:is )?(?:not valid|invalid|expired)|(?:incorrect|invalid) api[ _-]?key"
    r"|(?:organization|account|project) (?:has been|is) (?:disabled|suspended|deactivated|restricted)"
    r"|location is not supported|(?:not available in your|unsupported) (?:countr|region)"
    r"|not servable in region|\Aoperation not allowed|service agents are being provisioned"
)
_MODEL_WORDS = re.compile(
    r"(?i)\Amodel: |(?:unknown|invalid|no such) model(?: name| id)?(?:\W*\Z|[:,]| ['\"`])|not a valid model"
    r"|model identifier is invalid|on-demand throughput isn.t supported|no endpoints found for"
    r"|\bmodels?\b[ /:]*(?:\S+ )?(?:(?:is |was )?not found|does not exist|not exist"
    r"|has been (?:deprecated|decommissioned|retired))"
)
_UNSUITABLE_WORDS = re.compile(
    r"(?i)context[ _](?:length|window|size|limit)|(?:prompt|input) (?:is )?too long"
    r"|too many (?:input )?tokens|input token count.{0,40}exceeds|maximum prompt length"
    r"|content[ _](?:filter|policy|management policy)|safety system"
    r"|exceed(?:s|ed) (?:the )?(?:model(?:'s)? )?(?:max(?:imum)? )?token limit|token limit exceeded"
    r"|prompt token count.{0,40}exceeds|maximum model length|reduce the length of|range of input length"
    r"|max_new_tokens. must be <=|too large for model|content exists risk|inappropriate content"
    r"|no endpoints found (?:that|matching)"
)
_OVER_THE_RATE = re.compile(r"(?i)\Arequest too large for")
_FLAGGED = re.compile(r"(?i)requires moderation|input was flagged")


def verdict(facts: ErrorFacts | None) -> Verdict:
    if facts is None:
        return FINAL
    found = TRANSIENT if facts.network else _verdict_on_reply(facts)
    if facts.should_retry is False and found == TRANSIENT:
        return UNUSABLE
    # Servers ask for a retry of any 429, so that word does not overrule a spent quota.
    return TRANSIENT if facts.should_retry and found == FINAL else found


def _verdict_on_reply(facts: ErrorFacts) -> Verdict:
    details = facts.details
    codes = set(map(_plain, details.codes))
    named = codes | set(map(_plain, (*details.types, *details.numbers)))
    if named & (_TOO_LONG | _FILTERED | _BAD_OUTPUT):
        return UNSUITABLE
    if named & (_QUOTA | _ACCESS | _NO_MODEL):
        return UNUSABLE
    if named & _THROTTLED:
        return TRANSIENT
    # One request that is larger than a whole minute's allowance never fits, though smaller ones do.
    if (facts.status == 413 and named & _RATE_LIMIT) or _OVER_THE_RATE.search(details.message):
        return UNSUITABLE
    message = "" if codes - _GENERIC or named & _RATE_LIMIT else details.message
    is_bad = bool(named & _BAD_REQUEST) or any(code.startswith("invalid") for code in codes)
    status = facts.status if (facts.status or 200) >= 300 else details.status
    if status is None:
        return _verdict_on_words(message) or (FINAL if is_bad else TRANSIENT)
    if status == _BARRED_BY_LAW or (status == 403 and _FLAGGED.search(message)):
        return UNSUITABLE
    if status in _UNUSABLE_STATUSES:
        return UNUSABLE
    if status == 429:
        return UNUSABLE if _is_spent(message, facts.retry_after) else TRANSIENT
    if status in _TRANSIENT_STATUSES or status >= 500 or (status == _FAILED_DEPENDENCY and not is_bad):
        return TRANSIENT
    is_about_a_model = status == 404 and re.search(r"(?i)\bmodels?\b", message)
    return _verdict_on_words(message) or (UNUSABLE if is_about_a_model else FINAL)


def _verdict_on_words(message: str) -> Verdict | None:
    if _UNSUITABLE_WORDS.search(message):
        return UNSUITABLE
    is_unusable = any(words.search(message) for words in (_QUOTA_WORDS, _ACCESS_WORDS, _MODEL_WORDS))
    return UNUSABLE if is_unusable else None


def _is_spent(message: str, retry_after: float | None) -> bool:
    """Whether a 429 is about a quota that waiting a little will not bring back."""
    if _DAILY.search(message):
        return True
    return retry_after is None and not _SHORT_WINDOW.search(message) and bool(_QUOTA_WORDS.search(message))
