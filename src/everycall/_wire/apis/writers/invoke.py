"""Writes Bedrock's InvokeModel, in the format of the family that the model's id names.

An id that names no known family, such as an ARN, gets Chat Completions, as Bedrock's newer models do.
"""

from collections.abc import Callable

from everycall._records.attempts import FinishReason, Usage
from everycall._wire.answers import Answer, Events, Json, Writer, present, uncached_input_tokens
from everycall._wire.apis.writers import chat, cohere, converse
from everycall._wire.parsed import Request

TextFormat = Callable[[str, str | None, Usage], Json]
"""Given some text, the finish reason if this is the end, and the counts so far, writes a reply or event."""


def with_bedrocks_counts(writer: Writer) -> Writer:
    """Bedrock adds its own counts to any format: in headers, or in a stream's last event."""

    def events(answer: Answer, request: Request) -> Events:
        preamble, (*rest, last) = writer.events(answer, request)
        usage = answer.usage or Usage()
        metrics = present(
            inputTokenCount=uncached_input_tokens(usage),
            outputTokenCount=usage.output_tokens or 0,
            cacheReadInputTokenCount=usage.cache_read_tokens,
            cacheWriteInputTokenCount=usage.cache_write_tokens,
            invocationLatency=0,
            firstByteLatency=0,
        )
        return Events(preamble, [*rest, {**last, "amazon-bedrock-invocationMetrics": metrics}])

    return Writer(writer.document, events, _count_headers)


def _count_headers(answer: Answer) -> list[tuple[str, str]]:
    if (usage := answer.usage) is None:
        return []
    counts = {
        "input": uncached_input_tokens(usage),
        "output": usage.output_tokens,
        "cache-read-input": usage.cache_read_tokens,
        "cache-write-input": usage.cache_write_tokens,
    }
    return [(f"x-amzn-bedrock-{name}-token-count", str(count)) for name, count in present(**counts).items()]


def _text_writer(stop: str, length: str, whole: TextFormat, event: TextFormat | None = None) -> Writer:
    """For a family that answers with plain text. `stop` and `length` are its finish reasons."""
    words: dict[FinishReason, str] = {"stop": stop, "length": length}
    part = event or whole

    def document(answer: Answer, request: Request) -> Json:
        return whole(answer.joined("text", "refusal"), answer.finish_word(words), answer.usage or Usage())

    def events(answer: Answer, request: Request) -> Events:
        texts = [part(block.text, None, Usage()) for block in answer.of_kind("text", "refusal")]
        return Events([], [*texts, part("", answer.finish_word(words), answer.usage or Usage())])

    return Writer(document, events)


def _titan(text: str, reason: str | None, usage: Usage) -> Json:
    result = {"outputText": text, "completionReason": reason, "tokenCount": usage.output_tokens}
    return {"inputTextTokenCount": usage.input_tokens, "results": [result]}


def _titan_event(text: str, reason: str | None, usage: Usage) -> Json:
    counts = {"inputTextTokenCount": usage.input_tokens, "totalOutputTextTokenCount": usage.output_tokens}
    return {"outputText": text, "index": 0, "completionReason": reason, **counts}


def _llama(text: str, reason: str | None, usage: Usage) -> Json:
    counts = {"prompt_token_count": usage.input_tokens, "generation_token_count": usage.output_tokens}
    return {"generation": text, "stop_reason": reason, **counts}


def _mistral(text: str, reason: str | None, usage: Usage) -> Json:
    return {"outputs": [{"text": text, "stop_reason": reason}]}


def _mistral_large(text: str, reason: str | None, usage: Usage) -> Json:
    return {
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "stop_reason": reason}]
    }


def _deepseek(text: str, reason: str | None, usage: Usage) -> Json:
    return {"choices": [{"text": text, "stop_reason": reason}]}


def _command(text: str, reason: str | None, usage: Usage) -> Json:
    return {"generations": [{"text": text, "finish_reason": reason}]}


def _command_event(text: str, reason: str | None, usage: Usage) -> Json:
    return present(text=text, is_finished=reason is not None, finish_reason=reason)


def _claude(text: str, reason: str | None, usage: Usage) -> Json:
    return {"type": "completion", "completion": text, "stop_reason": reason}


def _jurassic(text: str, reason: str | None, usage: Usage) -> Json:
    return {"completions": [{"data": {"text": text}, "finishReason": {"reason": reason}}]}


_MISTRAL = _text_writer("stop", "length", _mistral)
_FAMILIES = {
    "amazon.nova": converse.WRITER,
    "amazon.titan": _text_writer("FINISH", "LENGTH", _titan, _titan_event),
    "meta.llama": _text_writer("stop", "length", _llama),
    "mistral.mistral-large-2407": Writer(
        chat.WRITER.document, _text_writer("stop", "length", _mistral_large).events
    ),
    "mistral.mistral-": _MISTRAL,
    "mistral.mixtral": _MISTRAL,
    "deepseek.r1": _text_writer("stop", "length", _deepseek),
    "cohere.command-r": cohere.V1_WRITER,
    "cohere.command": _text_writer("COMPLETE", "MAX_TOKENS", _command, _command_event),
    "anthropic.claude": _text_writer("stop_sequence", "max_tokens", _claude),
    "ai21.j2": _text_writer("endoftext", "length", _jurassic),
}
"""By a part of the model's id. The first that fits is used."""
_NOT_TEXT = ("embed", "rerank", "image", "canvas", "stability.")


def writes_text(request: Request) -> bool:
    """The same endpoint serves the models that make vectors, rankings and pictures."""
    return not any(word in (request.model or "") for word in _NOT_TEXT)


def _family(request: Request) -> Writer:
    return next((writer for name, writer in _FAMILIES.items() if name in (request.model or "")), chat.WRITER)


WRITER = with_bedrocks_counts(
    Writer(
        lambda answer, request: _family(request).document(answer, request),
        lambda answer, request: _family(request).events(answer, request),
    )
)
