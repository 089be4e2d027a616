"""An answer that is to be written as a provider's reply, in terms that no provider owns."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec import Raw, Struct, structs

from everycall._records.attempts import BlockKind, FinishReason, Usage
from everycall._records.jsontext import loads
from everycall._wire.arguments import is_whole
from everycall._wire.parsed import Request

Json = Mapping[str, Any]
"""A JSON object, or the attributes of an SDK's object. Its values may be of any type."""


class Block(Struct, frozen=True, omit_defaults=True):
    """One part of an answer. A writer leaves out what its API has no place for."""

    kind: BlockKind
    text: str = ""
    """For a tool call, its arguments as written. For a verbatim block, its JSON."""
    name: str | None = None
    """The tool's. For reasoning, the field that it comes in, where servers differ."""
    call_id: str | None = None
    item_id: str | None = None
    """The id of the block itself, such as `rs_1`, where the API gives one."""
    signature: str | None = None
    """A signature or encrypted reasoning, which the client must send back unchanged."""
    extra: str | None = None
    """A JSON object of the further fields that a recorded block had. Null removes one."""

    def with_extra(self, fields: Json) -> dict[str, Any]:
        return present(**{**fields, **loads(self.extra)}) if self.extra else dict(fields)

    @property
    def arguments(self) -> str:
        return self.text or "{}"

    def arguments_object(self) -> object:
        """For an API that sends arguments as a JSON object. Any other text goes under `invalid_json`."""
        if not is_whole(self.arguments):
            return {"invalid_json": self.text}
        # A line break would end a stream's event, and in JSON it can only be white space.
        return Raw(self.arguments.replace("\r", " ").replace("\n", " ").encode("utf-8", "backslashreplace"))

    def free_text(self) -> str | None:
        """The input of a tool that takes plain text, which is kept as a JSON string."""
        try:
            return str(loads(self.text)) if self.text.startswith('"') else None
        except ValueError:
            return None


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    blocks: tuple[Block, ...] = ()
    finish_reason: FinishReason | None = None
    """With `None`, it follows from the blocks."""
    provider_finish_reason: str | None = None
    """The API's own word, which is written in place of the usual one for `finish_reason`."""
    usage: Usage | None = None
    model: str | None = None
    """With `None`, the model that was asked for."""
    response_id: str = "everycall"
    other_choices: "tuple[Answer, ...]" = ()

    def of_kind(self, *kinds: BlockKind) -> list[Block]:
        return [block for block in self.blocks if block.kind in kinds]

    def joined(self, *kinds: BlockKind) -> str:
        return "".join(block.text for block in self.of_kind(*kinds))

    def finish_word(self, words: Mapping[FinishReason, str]) -> str:
        """Why the answer ended, given an API's `words`. A reason that it has no word for is a plain stop."""
        reason = self.finish_reason
        if reason is None and self.of_kind("refusal"):
            reason = "content_filter"
        elif reason is None:
            reason = "tool_calls" if self.of_kind("tool_call") else "stop"
        return self.provider_finish_reason or words.get(reason, words["stop"])

    def with_call_ids(self) -> "Answer":
        """For an API in which every tool call has an id."""
        blocks = tuple(
            structs.replace(block, call_id=f"call_{self.response_id}_{at}")
            if block.kind == "tool_call" and not block.call_id
            else block
            for at, block in enumerate(self.blocks)
        )
        return structs.replace(self, blocks=blocks)


class Events(NamedTuple):
    """A whole stream."""

    preamble: list[Json]
    """The events that come before any content."""
    rest: list[Json]


class Writer(NamedTuple):
    """Writes an answer to a request in one API's JSON, plain or streamed."""

    document: Callable[[Answer, Request], Json]
    events: Callable[[Answer, Request], Events]
    headers: Callable[[Answer], list[tuple[str, str]]] = lambda _: []
    """Those that a plain reply has beside its content type."""


def present(**fields: object) -> dict[str, Any]:
    """The fields that are not `None`."""
    return {name: value for name, value in fields.items() if value is not None}


def uncached_input_tokens(usage: Usage) -> int:
    return max(
        0, (usage.input_tokens or 0) - (usage.cache_read_tokens or 0) - (usage.cache_write_tokens or 0)
    )


def visible_output_tokens(usage: Usage) -> int | None:
    """The output less the reasoning, for an API that counts the two apart."""
    return usage.output_tokens and max(0, usage.output_tokens - (usage.reasoning_tokens or 0))


def total_tokens(usage: Usage) -> int:
    return (usage.input_tokens or 0) + (usage.output_tokens or 0)
