"""The memory that a collection of records takes, with the content that they share counted once.

An agent resends its history with each call, so a thousand attempts may hold little more than one does.
"""

from collections import Counter
from itertools import islice
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from everycall._records.attempts import Attempt, Choice, ToolCall
from everycall._records.events import FallbackEvent
from everycall._records.steps import Step

AnyRecord = Attempt | Step | FallbackEvent
R = TypeVar("R", bound=AnyRecord)

_RECORD_BYTES = 1000
_TOOL_CALL_BYTES = 200
_BLOCK_BYTES = 200
_REFERENCE_BYTES = 8
_PART_BYTES = 40
_SHARED_PART_BYTES = 150
_WORTH_SHARING_BYTES = 2000


def is_final(record: AnyRecord) -> bool:
    """False for a start. Losing one is no loss of its own, since the end holds all that it did."""
    return getattr(record, "outcome", None) != "running"


def size_of(record: AnyRecord) -> int:
    """About how many bytes the record takes if it shares nothing."""
    return _own_size(record) + (_content_size(_content(record)) if isinstance(record, Attempt) else 0)


class Held(Struct, Generic[R], gc=False):
    """A record that a `RecordMemory` counts. Keep this `record`, not the equal one that was handed in."""

    record: R
    own_size: int
    shares_content: bool = False


class RecordMemory:
    def __init__(self, share_above: int) -> None:
        """Finding equal content takes time, so it is done only once `size` has passed `share_above`."""
        self._share_above = share_above
        self.size = 0
        """In bytes."""
        self._copies: dict[Any, Any] = {}
        self._holders: Counter[bytes | str] = Counter()

    def hold(self, record: R) -> Held[R]:
        held = Held(record, _own_size(record))
        if isinstance(record, Attempt):
            content = _content(record)
            size = _content_size(content)
            if self.size > self._share_above and size > _WORTH_SHARING_BYTES:
                held.record, held.shares_content = self._share(record, content), True  # type: ignore[assignment]
            else:
                held.own_size += size
        self.size += held.own_size
        return held

    def release(self, held: Held[R]) -> None:
        self.size -= held.own_size
        if held.shares_content:
            assert isinstance(held.record, Attempt)
            holders = self._holders
            for part in _content(held.record):
                if (others := holders[part] - 1) > 0:
                    holders[part] = others
                else:
                    holders.pop(part)
                    self.size -= len(self._copies.pop(part)) + _SHARED_PART_BYTES

    def _share(self, attempt: Attempt, content: tuple[bytes | str, ...]) -> Attempt:
        """An equal attempt, made of the one copy of each part that is held here."""
        known = len(self._copies)
        prompt, params, *parts = copies = tuple(map(self._copies.setdefault, content, content))
        self._holders.update(copies)
        for part in islice(reversed(self._copies), len(self._copies) - known):
            self.size += len(part) + _SHARED_PART_BYTES
        encoded, shared = attempt.encoded, iter(parts)
        system, tools = tuple(islice(shared, len(encoded.system))), tuple(islice(shared, len(encoded.tools)))
        messages = encoded.messages and tuple(shared)
        encoded = replace(encoded, params=params, system=system, tools=tools, messages=messages)
        return replace(attempt, system_prompt=attempt.system_prompt and prompt, encoded=encoded)


def _content(attempt: Attempt) -> tuple[bytes | str, ...]:
    """The parts that other attempts may hold too."""
    encoded = attempt.encoded
    parts = (*encoded.system, *encoded.tools, *(encoded.messages or ()))
    return (attempt.system_prompt or "", encoded.params, *parts)


def _content_size(content: tuple[bytes | str, ...]) -> int:
    return sum(map(len, content)) + _PART_BYTES * len(content)


def _own_size(record: AnyRecord) -> int:
    if not isinstance(record, Attempt):
        size = _RECORD_BYTES + len(record.name) + len(getattr(record, "error", None) or "")
        if isinstance(record, Step):
            size += len(record.encoded_attributes) + len(record.arguments or "") + len(record.result or "")
        return size
    encoded = record.encoded
    size = _RECORD_BYTES + len(encoded.attributes) + len(encoded.rate_limit)
    size += _REFERENCE_BYTES * (len(encoded.messages or ()) + len(encoded.tools))
    size += record.error.__sizeof__() + _answer_size(record)
    for block in record.blocks:
        size += _BLOCK_BYTES + len(block.signature or "") + len(block.extra or "")
    if record.server_tool_calls or record.other_choices:
        size += _calls_size(record.server_tool_calls) + sum(map(_answer_size, record.other_choices))
    return size


def _answer_size(answer: Attempt | Choice) -> int:
    texts = answer.text.__sizeof__() + answer.reasoning.__sizeof__() + answer.refusal.__sizeof__()
    return texts + _calls_size(answer.tool_calls) if answer.tool_calls else texts


def _calls_size(calls: tuple[ToolCall, ...]) -> int:
    return sum(_TOOL_CALL_BYTES + call.arguments.__sizeof__() for call in calls)
