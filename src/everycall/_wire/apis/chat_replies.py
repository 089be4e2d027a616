"""Reads the replies of Chat Completions, in the dialects of the many servers that speak it."""

from msgspec import UNSET, Raw, Struct, UnsetType, structs

from everycall._records.jsontext import dumps
from everycall._wire.api import Parser
from everycall._wire.apis.errors import (
    ErrorObject,
    ReplyFailure,
)
from everycall._wire.apis.openai_usage import Counts, read_usage
from everycall._wire.decoding import WireObject
from everycall._wire.draft import Draft, ToolCallDraft, add

_MAX_NAME = 1000


class Thought(WireObject):
    text: str | None = None
    summary: str | None = None
    thinking: str | None = None


class Piece(WireObject):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    # Mistral's reasoning, and Databricks'.
    thinking: str | list[Thought] | None = None
    summary: list[Thought] | None = None


class ExecutedTool(WireObject):
    """A tool that Groq ran."""

    index: int | None = None
    type: str | None = None
    name: str | None = None
    arguments: str | None = None


class Function(WireObject):
    name: str | None = None
    arguments: str | dict[str, Raw] | None = None


class Custom(WireObject):
    name: str | None = None
    input: str | None = None


class WireTool(WireObject):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    custom: Custom | None = None


class WireMessage(WireObject):
    content: str | list[Piece] | None = None
    tool_calls: list[WireTool] | None = None
    function_call: Function | None = None
    executed_tools: list[ExecutedTool] | None = None
    refusal: str | None = None
    # Each server has its own name for reasoning, and a gateway may use several at once.
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_details: list[Thought] | None = None
    thinking_blocks: list[Thought] | None = None


class Choice(WireObject):
    index: int | None = None
    message: WireMessage | None = None
    finish_reason: str | None = None
    usage: Counts | None = None
    error: ErrorObject | str | None = None


class Groq(WireObject):
    usage: Counts | None = None
    error: ErrorObject | str | None = None


class Completion(WireObject):
    id: str | None = None
    object: str | None = None
    choices: list[Choice] | UnsetType | None = UNSET
    model: str | None = None
    usage: Counts | None = None
    service_tier: str | None = None
    error: ErrorObject | str | None = None


class ChunkChoice(WireObject):
    index: int | None = None
    delta: WireMessage | None = None
    finish_reason: str | None = None
    usage: Counts | None = None
    """Moonshot counts each choice by itself."""
    error: ErrorObject | str | None = None


class Chunk(WireObject):
    id: str | None = None
    choices: list[ChunkChoice] | None = None
    model: str | None = None
    usage: Counts | None = None
    service_tier: str | None = None
    error: ErrorObject | str | None = None
    x_groq: Groq | None = None
    message: str | None = None
    """vLLM and Mistral put an error's fields at the top level."""


class _State(Struct, gc=False):
    """What is remembered of one choice."""

    has_plain_reasoning: bool = False
    counts: Counts | None = None
    """The choice's own usage."""
    has_total: bool = False
    """For the first choice alone: the reply has given a usage that covers all its choices."""


def _read_completion(draft: Draft, completion: Completion) -> None:
    draft.response_id, draft.model = completion.id, completion.model
    if completion.usage:
        read_usage(draft, completion.usage, completion.service_tier)
    if completion.error:
        draft.fail(completion.error)
    if completion.choices is UNSET and completion.object != "chat.completion":
        return
    draft.recognised = True
    if not completion.choices:
        draft.failure = draft.failure or ReplyFailure("empty_reply", "The reply has no choices.")
        return
    # By position, since some servers give every choice the index 0.
    for index, choice in enumerate(sorted(completion.choices, key=lambda each: each.index or 0)):
        answer = draft.choice(index)
        if choice.message:
            _read_message(answer, choice.message, whole=True)
        _read_end(answer, choice)
    if draft.usage is None:
        _add_up_choices(draft)


def _read_chunks(draft: Draft, chunks: list[Chunk]) -> None:
    for chunk in chunks:
        if chunk.choices:
            for choice in chunk.choices:
                answer = draft.choice(choice.index) if choice.index else draft
                if choice.delta is not None:
                    _read_message(answer, choice.delta, whole=False)
                if choice.finish_reason is not None or choice.error or choice.usage:
                    _read_end(answer, choice)
        elif chunk.message:
            draft.fail(chunk.error or chunk.message)
        if chunk.usage or chunk.error or chunk.x_groq:
            _read_extras(draft, chunk)
    if not draft.state_of(_State).has_total:
        _add_up_choices(draft)
    draft.response_id = draft.response_id or next((chunk.id for chunk in chunks if chunk.id), None)
    draft.model = next((chunk.model for chunk in reversed(chunks) if chunk.model), draft.model)
    draft.recognised = draft.recognised or any(chunk.choices is not None for chunk in chunks)
    if chunks:
        draft.may_end = _has_finished(draft, chunks[-1])


def _has_finished(draft: Draft, latest: Chunk) -> bool:
    if draft.finish or not draft.has_output():
        return draft.choices_have_finished()
    # Snowflake never gives a reason: it leaves the field out or empty, and ends with the usage.
    return bool(latest.usage and latest.usage.total_tokens and (not latest.choices or draft.finish == ""))


def _read_extras(draft: Draft, chunk: Chunk) -> None:
    for source in (chunk.x_groq, chunk):
        if source and source.usage:
            read_usage(draft, source.usage, chunk.service_tier)
            draft.state_of(_State).has_total = draft.usage is not None
        if source and source.error:
            draft.fail(source.error)


def _add_up_choices(draft: Draft) -> None:
    """Take the usage from the choices. They share one prompt."""
    choices = (draft, *draft.other_choices.values())
    if counts := [own for each in choices if (own := each.state_of(_State).counts)]:
        output = add(*(each.completion_tokens for each in counts))
        read_usage(draft, structs.replace(counts[0], completion_tokens=output))


def _read_end(draft: Draft, choice: Choice | ChunkChoice) -> None:
    if choice.usage:
        draft.state_of(_State).counts = choice.usage
    if choice.finish_reason is not None:
        draft.finish = choice.finish_reason or draft.finish or ""
    if choice.error:
        draft.fail(choice.error)


def _read_message(draft: Draft, message: WireMessage, *, whole: bool) -> None:
    if thought := message.reasoning_content or message.reasoning or message.reasoning_text:
        draft.reasoning.append(thought)
        draft.state_of(_State).has_plain_reasoning = True
    elif blocks := message.reasoning_details or message.thinking_blocks:
        _read_thoughts(draft, blocks)
    if isinstance(content := message.content, str):
        draft.text.append(content)
    elif content:
        _read_pieces(draft, content)
    if message.refusal:
        draft.refusal.append(message.refusal)
    if message.tool_calls or message.function_call or message.executed_tools:
        _read_calls(draft, message, whole)


def _read_thoughts(draft: Draft, thoughts: list[Thought]) -> None:
    """Blocks of reasoning only repeat a plain field, where the server fills both."""
    if not draft.state_of(_State).has_plain_reasoning:
        draft.reasoning += [each.text or each.summary or each.thinking or "" for each in thoughts]


def _read_pieces(draft: Draft, pieces: list[Piece]) -> None:
    for piece in pieces:
        if piece.text and piece.type in ("text", None):
            draft.text.append(piece.text)
        elif piece.refusal:
            draft.refusal.append(piece.refusal)
        elif thoughts := piece.thinking or piece.summary:
            _read_thoughts(draft, [Thought(thoughts)] if isinstance(thoughts, str) else thoughts)


def _read_calls(draft: Draft, message: WireMessage, whole: bool) -> None:
    for ran in message.executed_tools or ():
        # A stream gives each twice: as it starts, and with its output.
        key = f"executed {ran.index}"
        if call := None if whole else draft.open_calls.get(key):
            call.initial = ran.arguments or call.initial
        else:
            draft.server_call(key, None, ran.name or ran.type, ran.arguments or "")
    for tool in message.tool_calls or ():
        if function := tool.function:
            _add_arguments(_call_for(draft, tool, function.name, whole), function)
        elif custom := tool.custom:
            call = _call_for(draft, tool, custom.name, whole)
            # Free text, kept as a JSON string: each piece goes in before the closing quote.
            call.pieces[-1:] = [dumps(custom.input or "").decode()[1 if call.pieces else 0 : -1], '"']
    if (function := message.function_call) and (function.name or function.arguments):
        _add_arguments(_call_for(draft, WireTool(index=-1), function.name, whole), function)


def _call_for(draft: Draft, tool: WireTool, name: str | None, whole: bool) -> ToolCallDraft:
    """The call that a delta continues, or a new one. Some servers give no index, or the same to all."""
    call = None if whole else draft.open_calls.get(tool.index)
    if call is None and not whole and tool.index is None and draft.calls:
        call = draft.calls[-1]
    if call is None:
        return draft.call(tool.index, tool.id, name)
    if name and call.name:
        if tool.id and call.id:
            another = tool.id != call.id
        else:
            another = tool.index is None or (name != call.name and bool(call.pieces))
        if another:
            return draft.call(tool.index, tool.id, name)
        if name != call.name and not call.pieces:
            call.name = (call.name + name)[:_MAX_NAME]
    call.id, call.name = call.id or tool.id, call.name or name or ""
    return call


def _add_arguments(call: ToolCallDraft, function: Function) -> None:
    if arguments := function.arguments:
        text = arguments if isinstance(arguments, str) else dumps(arguments).decode("utf-8", "replace")
        call.pieces.append(text)


PARSER = Parser(Completion, _read_completion, Chunk, _read_chunks)
