"""Token counts guessed from sizes, with no tokeniser. `benchmarks/prices.py` measures how close they come.

A request is judged by its bytes, without decoding it, since a budget asks before every call. A reply's text
is cut into pieces the way that tokenisers begin: words, short runs of digits, and punctuation.
"""

import re
from typing import NamedTuple

from everycall._wire.apis import signs
from everycall._wire.apis.registry import api_named
from everycall._wire.parsed import Reply, Request

_BYTES_A_TOKEN = 4.3
_BYTES_A_FIELD = 13
"""The JSON around a message's text, such as `"role":"user",`, which the model does not read."""
_TOKENS_A_MESSAGE = 3
_TOKENS_A_CALL = 10
_TOKENS_AN_ATTACHMENT = 1000
_UNSEEN_REASONING_TOKENS = 70
"""Hidden reasoning is taken to be this much longer than the answer."""

_INDENTATION = re.compile(rb"\n\s*")
_PIECE = re.compile(r"[A-Z]?[a-z]{1,10}|[A-Z]{1,4}|\d{1,3}|[^\w\s]{1,3}\n*|\n+|[\u0080-\u2e7f]{1,3}|\S")
_REASONS_BY_DEFAULT = re.compile(
    r"(^|[/.])(o\d|gpt-5(?!\.)|grok-[4-9]|gemini-(2\.5|[3-9]))(?!.*(lite|chat|non-))"
)


class _Family(NamedTuple):
    """How one maker's models turn a conversation into tokens."""

    density: float
    """Its tokens for each one that OpenAI's models would count."""
    preamble: int
    """The tokens that its template adds to every prompt, beyond those for each message."""
    tools_preamble: int
    """The instructions that it adds where tools are offered."""
    schema_density: float
    """The share of a schema's JSON that is left once it is rewritten for the model."""
    calls_preamble: int
    """The markup that it writes before a reply's tool calls."""


_USUAL = _Family(density=1, preamble=3, tools_preamble=0, schema_density=0.75, calls_preamble=0)
_FAMILIES = {
    "claude": _Family(density=1.15, preamble=4, tools_preamble=490, schema_density=1, calls_preamble=30),
    "deepseek": _Family(density=1, preamble=3, tools_preamble=240, schema_density=1, calls_preamble=20),
    "gemini": _USUAL._replace(preamble=-2),
    "gpt-oss": _USUAL._replace(preamble=68, calls_preamble=10),
    "llama": _Family(density=1, preamble=10, tools_preamble=120, schema_density=1, calls_preamble=0),
    "mistral": _USUAL._replace(schema_density=1),
    "nova": _Family(density=1, preamble=-2, tools_preamble=350, schema_density=1, calls_preamble=0),
}


def estimate_input_tokens(request: Request) -> int:
    """The tokens of a request's system prompt, history and tools. It cannot see what the provider keeps."""
    messages, tools = request.messages or (), request.tools or ()
    history, attachments = b"".join(messages), 0
    if len(history) > 256 and any(sign in history for sign in signs.BINARY):
        history, attachments = signs.ATTACHMENT.subn(b"", signs.SEALED.sub(b"", history))
    size = _text_size(history)
    if not api_named(request.api).has_output_tokens:
        return round(size / _BYTES_A_TOKEN) + attachments * _TOKENS_AN_ATTACHMENT

    count = len(messages)
    # Chat's system prompt is its first message too.
    if request.system_prompt and not (messages and signs.SYSTEM_ROLE.search(messages[0])):
        size, count = size + len(request.system_prompt.encode()), count + 1
    family = _family(request.model)
    schemas = sum(map(len, (*tools, *signs.OUTPUT_SCHEMA.findall(request.params))))
    size_for_model = size + schemas * family.schema_density
    tokens = size_for_model / _BYTES_A_TOKEN * family.density + count * _TOKENS_A_MESSAGE
    tokens += family.preamble + (family.tools_preamble if tools else 0)
    return max(round(tokens), 0) + attachments * _TOKENS_AN_ATTACHMENT


def estimate_output_tokens(request: Request, reply: Reply) -> int:
    """The tokens that the model wrote for a reply, with an allowance for reasoning that it does not show."""
    limit = (request.max_tokens or 0) * (1 + len(reply.other_choices))
    if limit and reply.finish_reason == "length":
        return limit
    model, calls = reply.response_model or request.model or "", reply.tool_calls
    family = _family(model)
    answer = _count_pieces(reply.text, reply.refusal, *(f"{call.name} {call.arguments}" for call in calls))
    answer += sum(_count_pieces(choice.text) for choice in reply.other_choices)
    reasoning = _count_pieces(reply.reasoning)
    if not answer and not reasoning:
        return 0
    if _hides_reasoning(model, request.params):
        reasoning = max(reasoning, _UNSEEN_REASONING_TOKENS + answer)
    markup = family.calls_preamble + len(calls) * _TOKENS_A_CALL if calls else 0
    tokens = round((answer + reasoning) * family.density) + markup + 1
    return min(tokens, limit) if limit else tokens


def _count_pieces(*texts: str | None) -> int:
    return sum(1 for text in texts if text for _ in _PIECE.finditer(text))


def _hides_reasoning(model: str, params: bytes) -> bool:
    """These models bill all their reasoning, and show a summary of it at most."""
    if _REASONS_BY_DEFAULT.search(model):
        return not signs.REASONING_OFF.search(params)
    return "gpt-" in model and "gpt-oss" not in model and bool(signs.REASONING_ON.search(params))


def _text_size(json: bytes) -> int:
    """The bytes of the text in some JSON, as UTF-8."""
    if b"\n" in json:
        json = _INDENTATION.sub(b"", json)
    fields = json.count(b'":')
    size = len(json)
    if b"\\" in json:
        fields -= json.count(b'\\":')
        size -= json.count(b"\\") + 2 * json.count(b"\\u")
    return max(size - fields * _BYTES_A_FIELD, len(json) // 10)


def _family(model: str | None) -> _Family:
    name = (model or "").lower()
    return next((family for word, family in _FAMILIES.items() if word in name), _USUAL)
