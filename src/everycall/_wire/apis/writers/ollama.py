"""Writes Ollama's `/api/chat` and `/api/generate`. It has no response id, and a refusal is plain text."""

from everycall._records.attempts import FinishReason, Usage
from everycall._wire.answers import Answer, Events, Json, Writer, present
from everycall._wire.parsed import Request

_FINISH: dict[FinishReason, str] = {"stop": "stop", "length": "length"}


def _line(answer: Answer, request: Request, said: Answer) -> Json:
    head = {"model": answer.model, "created_at": "1970-01-01T00:00:01Z", "done": False}
    text, thinking = said.joined("text", "refusal"), said.joined("reasoning") or None
    if request.route and request.route.suffix.endswith("/generate"):
        return present(**head, response=text, thinking=thinking)
    calls = [
        present(id=block.call_id, function={"name": block.name, "arguments": block.arguments_object()})
        for block in said.of_kind("tool_call")
    ]
    message = present(role="assistant", content=text, thinking=thinking, tool_calls=calls or None)
    return {**head, "message": message}


def _end(answer: Answer) -> Json:
    usage = answer.usage or Usage()
    return present(
        done=True,
        done_reason=answer.finish_word(_FINISH),
        prompt_eval_count=usage.input_tokens,
        eval_count=usage.output_tokens,
    )


def _document(answer: Answer, request: Request) -> Json:
    return {**_line(answer, request, answer), **_end(answer)}


def _events(answer: Answer, request: Request) -> Events:
    lines = [_line(answer, request, Answer(blocks=(block,))) for block in answer.blocks]
    return Events([], [*lines, {**_line(answer, request, Answer()), **_end(answer)}])


WRITER = Writer(_document, _events)
