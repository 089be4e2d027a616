"""A request and its reply in terms that no provider owns: messages, their parts, tools and settings.

`_wire.conversation.read` makes one from an attempt. Code that shows, exports or analyses content reads
these types, never a provider's JSON.

- Each block that was sent is one part, in order. A block that is not understood is kept as `Unknown`.
- JSON inside a part is text, so that a large number, `1.50` and the order of keys stay as they were written.
- Every value is frozen and hashable. `msgspec.to_builtins` gives the form that the viewer's page reads.
"""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec import Struct, structs

SYSTEM_ROLES = ("system", "developer")


class _Value(Struct, frozen=True, omit_defaults=True):
    pass


class CacheMarker(_Value, frozen=True):
    """Asks the provider to cache the prompt up to and including the part or tool that carries it."""

    ttl: str | None = None
    """The lifetime asked for, such as "1h". `None` means the provider's default."""


class _Cacheable(_Value, frozen=True, kw_only=True):
    cache: CacheMarker | None = None


class Text(_Cacheable, frozen=True, tag="text"):
    text: str


class Reasoning(_Cacheable, frozen=True, tag="reasoning"):
    text: str
    """Empty where the provider hides it."""
    digest: str | None = None
    """A hash of its signature or encrypted form, which tells one hidden reasoning from another."""


class Refusal(_Cacheable, frozen=True, tag="refusal"):
    text: str


class ToolUse(_Cacheable, frozen=True, tag="tool_use"):
    """The model's call of a tool."""

    id: str | None
    name: str | None
    arguments: str | None
    """Usually JSON. A broken stream may have cut it short, and some tools take free text."""
    by_provider: bool = False
    """Whether the provider runs the tool, rather than the client."""


class ToolResult(_Cacheable, frozen=True, tag="tool_result"):
    """What a tool returned. APIs link it to its call by the call's id, by the tool's name, or by both."""

    id: str | None
    name: str | None
    parts: "tuple[Part, ...]"
    """A result that was sent as a JSON value is one `Text` that holds the JSON."""
    failed: bool = False


class Media(_Cacheable, frozen=True, tag="media"):
    """An image, sound or file. One that was sent inline is recorded as its size and hash alone."""

    kind: str
    """Its media type where that is known, and otherwise the API's word for it, such as "image_url"."""
    name: str | None = None
    """Its file name, URL or id."""
    size: int | None = None
    """In bytes."""
    sha256: str | None = None


class Unknown(_Cacheable, frozen=True, tag="unknown"):
    """A block, or a whole message, that no reader understands."""

    kind: str | None
    """What the block calls itself, if anything."""
    json: str


Part = Text | Reasoning | Refusal | ToolUse | ToolResult | Media | Unknown


class Message(_Value, frozen=True):
    role: str
    """One of `SYSTEM_ROLES`, "user", "assistant" or "tool", or any other that a client made up.

    A message that holds only tool results has the role "tool", in every API.
    """
    parts: tuple[Part, ...]
    name: str | None = None
    """The speaker, where several share a role."""
    finish_reason: str | None = None
    """Why a reply ended. A message of the history has none."""

    @property
    def text(self) -> str:
        """Its `Text` parts, a line each."""
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    def without_cache_markers(self) -> "Message":
        """Agents move their markers from call to call, so compare messages in this form."""
        return structs.replace(self, parts=tuple(map(_unmarked, self.parts)))


class Tool(_Cacheable, frozen=True):
    """A tool that a request offers to the model."""

    name: str
    """For a provider's own tool that has no name, the same as `kind`."""
    kind: str = "function"
    """Otherwise the API's word, such as "custom", "web_search" or "bash_20250124"."""
    description: str | None = None
    schema: str | None = None
    """The JSON Schema of its arguments."""
    by_provider: bool = False
    """Whether the provider runs it, rather than the client."""
    is_deferred: bool = False
    """Whether the model is shown it only once a search for tools has found it."""


class OutputFormat(_Value, frozen=True):
    """The JSON Schema that the reply's text must follow."""

    name: str | None
    schema: str


class Sampling(_Value, frozen=True):
    """How tokens are drawn. `None` means that the request does not say.

    Each number is as it was sent: a float could not hold a seed of 64 bits.
    """

    temperature: int | float | None = None
    top_p: int | float | None = None
    top_k: int | float | None = None
    seed: int | float | None = None
    frequency_penalty: int | float | None = None
    presence_penalty: int | float | None = None


class Settings(_Cacheable, frozen=True):
    """What a request asks for beside its messages and tools. Its `cache` marks the end of the prompt."""

    sampling: Sampling = Sampling()
    output_format: OutputFormat | None = None
    forced_tool: str | None = None
    """The name of the tool that the model must call."""
    continues: str | None = None
    """The id of the earlier reply, conversation or cache whose messages the provider puts before these."""
    cache_ttl: str | None = None
    """How long an automatic cache is asked to keep the prompt, such as "24h"."""
    caches_only_marked: bool = False
    """Whether an automatic cache is told to keep only what has a `CacheMarker`."""


class Conversation(_Value, frozen=True):
    system: Message | None
    """The system prompt, where it was sent apart from `messages`."""
    messages: tuple[Message, ...] | None
    """One for each of `Attempt.messages`, or `None` where content was not kept."""
    tools: tuple[Tool, ...]
    settings: Settings
    replies: tuple[Message, ...]
    """One for each answer that holds anything. There are several only where the request asked for that."""


def all_parts(parts: Iterable[Part]) -> Iterator[Part]:
    """Each of these parts, after those inside it if it is a tool's result."""
    for part in parts:
        if isinstance(part, ToolResult):
            yield from all_parts(part.parts)
        yield part


Cacheable = TypeVar("Cacheable", bound=_Cacheable)


def with_cache_marker(value: Cacheable, marker: CacheMarker | None) -> Cacheable:
    return value if value.cache == marker else structs.replace(value, cache=marker)


def _unmarked(part: Part) -> Part:
    if isinstance(part, ToolResult):
        part = structs.replace(part, parts=tuple(map(_unmarked, part.parts)))
    return with_cache_marker(part, None)
