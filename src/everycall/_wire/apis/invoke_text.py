"""The formats that only Bedrock's InvokeModel has. Most answer a prompt with plain text.

A stream's event has the shape of a whole reply, or of one of its results, and its counts are those so far.
"""

from msgspec import field

from everycall._wire.api import Parser
from everycall._wire.apis.errors import ErrorObject
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, add, usage_of

FIELDS = frozenset(
    {"results", "outputText", "inputTextTokenCount", "generation", "outputs", "generations"}
    | {"is_finished", "completion", "completions", "images", "artifacts"}
)
"""A body in one of these formats has one of these fields."""


class Text(WireObject):
    text: str | None = None


class Reason(WireObject):
    reason: str | None = None


class Result(WireObject):
    index: Count | None = None
    # Titan.
    output_text: str | None = field(default=None, name="outputText")
    completion_reason: str | None = field(default=None, name="completionReason")
    token_count: Count | None = field(default=None, name="tokenCount")
    # Mistral and Command.
    text: str | None = None
    stop_reason: str | None = None
    finish_reason: str | None = None
    # Llama, and Claude's older text completions.
    generation: str | None = None
    completion: str | None = None
    # Jurassic.
    data: Text | None = None
    finish: Reason | None = field(default=None, name="finishReason")


class Reply(Result):
    id: str | None = None
    error: ErrorObject | str | None = None
    # Titan, Mistral, Command and Jurassic list their results. A reranker's have no text.
    results: list[Result] | None = None
    outputs: list[Result] | None = None
    generations: list[Result] | None = None
    completions: list[Result] | None = None
    # Titan.
    input_count: Count | None = field(default=None, name="inputTextTokenCount")
    output_count: Count | None = field(default=None, name="totalOutputTextTokenCount")
    # Llama.
    prompt_token_count: Count | None = None
    generation_token_count: Count | None = None


def _read_reply(draft: Draft, reply: Reply) -> None:
    draft.recognised, draft.response_id = True, reply.id or draft.response_id
    results = reply.results or reply.outputs or reply.generations or reply.completions or [reply]
    for index, result in enumerate(results):
        _read_result(draft, result.index or index, result)
    draft.may_end = all(choice.finish for choice in (draft, *draft.other_choices.values()))
    given = add(reply.input_count, reply.prompt_token_count)
    made = add(reply.output_count, reply.generation_token_count, *(each.token_count for each in results))
    draft.update_usage(usage_of(given, made))
    if reply.error:
        draft.fail(reply.error)


def _read_result(draft: Draft, index: int, result: Result) -> None:
    text = result.output_text or (result.data or result).text or result.generation or result.completion
    reason = result.completion_reason or (result.finish and result.finish.reason)
    reason = reason or result.stop_reason or result.finish_reason
    if text or reason:
        choice = draft.choice(index)
        choice.text.append(text or "")
        choice.finish = reason or choice.finish


def _read_events(draft: Draft, events: list[Reply]) -> None:
    for event in events:
        _read_reply(draft, event)


PARSER = Parser(Reply, _read_reply, Reply, _read_events)
