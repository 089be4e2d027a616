"""OpenAI's Chat Completions, and the many servers that speak it. Only the first choice is read."""

from msgspec import UNSET, Raw, UnsetType

from everycall._records.jsontext import dumps
from everycall._wire.apis.openai_usage import Counts, read_usage
from everycall._wire.draft import Call, Draft, parser
from everycall._wire.errors import Problem
from everycall._wire.shapes import Part

_MAX_NAME = 1000


class Piece(Part):
    type: str | None = None
    text: str | None = None


class Function(Part):
    name: str | None = None
    arguments: str | dict[str, Raw] | None = None


class Custom(Part):
    name: str | None = None
    input: str | None = None


class Tool(Part):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    custom: Custom | None = None


class Message(Part):
    content: str | list[Piece] | None = None
    tool_calls: list[Tool] | None = None
    function_call: Function | None = None


class Choice(Part):
    index: int | None = None
    message: Message | None = None
    finish_reason: str | None = None
    error: Problem | str | None = None


class Groq(Part):
    usage: Counts | None = None
    error: Problem | str | None = None


class Completion(Part):
    choices: list[Choice] | UnsetType | None = UNSET
    model: str | None = None
    usage: Counts | None = None
    service_tier: str | None = None
    error: Problem | str | None = None


class ChunkChoice(Part):
    index: int | None = None
    delta: Message | None = None
    finish_reason: str | None = None
    error: Problem | str | None = None


class Chunk(Part):
    choices: list[ChunkChoice] | None = None
    model: str | None = None
    usage: Counts | None = None
    service_tier: str | None = None
    error: Problem | str | None = None
    x_groq: Groq | None = None
    message: str | None = None
    """vLLM and Mistral put an error's fields at the top level."""


def _read_completion(draft: Draft, completion: Completion) -> None:
    draft.model = completion.model
    if completion.usage:
        read_usage(draft, completion.usage, completion.service_tier)
    if completion.error:
        draft.fail(completion.error)
    if completion.choices is UNSET:
        return
    draft.recognised = True
    if not completion.choices:
        draft.failure = draft.failure or ("empty_reply", "The reply has no choices.")
        return
    choice = completion.choices[0]
    if choice.index:
        choice = min(completion.choices, key=lambda other: other.index or 0)
    if choice.message:
        _read_message(draft, choice.message, whole=True)
    _read_end(draft, choice)


def _read_chunks(draft: Draft, chunks: list[Chunk]) -> None:
    add_text = draft.text.append
    for chunk in chunks:
        if chunk.choices:
            for choice in chunk.choices:
                if choice.index:
                    continue
                if (delta := choice.delta) is not None:
                    content = delta.content
                    if type(content) is str and delta.tool_calls is None and delta.function_call is None:
                        add_text(content)
                    else:
                        _read_message(draft, delta, whole=False)
                if choice.finish_reason or choice.error:
                    _read_end(draft, choice)
        elif chunk.message:
            draft.fail(chunk.error or chunk.message)
        if chunk.usage or chunk.error or chunk.x_groq:
            _read_extras(draft, chunk)
    draft.model = next((chunk.model for chunk in reversed(chunks) if chunk.model), draft.model)
    draft.recognised = draft.recognised or any(chunk.choices is not None for chunk in chunks)


def _read_extras(draft: Draft, chunk: Chunk) -> None:
    for source in (chunk.x_groq, chunk):
        if source and source.usage:
            read_usage(draft, source.usage, chunk.service_tier)
        if source and source.error:
            draft.fail(source.error)


def _read_end(draft: Draft, choice: Choice | ChunkChoice) -> None:
    if choice.finish_reason:
        draft.finish, draft.may_end = choice.finish_reason, True
    if choice.error:
        draft.fail(choice.error)


def _read_message(draft: Draft, message: Message, *, whole: bool) -> None:
    if isinstance(content := message.content, str):
        draft.text.append(content)
    elif content:
        draft.text += [piece.text for piece in content if piece.text and piece.type in ("text", None)]
    for tool in message.tool_calls or ():
        if function := tool.function:
            _add_arguments(_call_for(draft, tool, function.name, whole), function)
        elif custom := tool.custom:
            call = _call_for(draft, tool, custom.name, whole)
            # Free text, kept as a JSON string: each piece goes in before the closing quote.
            call.pieces[-1:] = [dumps(custom.input or "").decode()[1 if call.pieces else 0 : -1], '"']
    if (function := message.function_call) and (function.name or function.arguments):
        _add_arguments(_call_for(draft, Tool(index=-1), function.name, whole), function)


def _call_for(draft: Draft, tool: Tool, name: str | None, whole: bool) -> Call:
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


def _add_arguments(call: Call, function: Function) -> None:
    if arguments := function.arguments:
        text = arguments if isinstance(arguments, str) else dumps(arguments).decode("utf-8", "replace")
        call.pieces.append(text)


PARSER = parser(Completion, _read_completion, Chunk, _read_chunks)
