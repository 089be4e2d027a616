"""Merging a reply that was fetched later, such as a background response, into the attempt that asked for it.

One reply may be reported many times, in any order. The report that counts the most tokens stands, so
merging the same one again changes nothing.
"""

from msgspec.structs import replace

from everycall._records.attempts import Attempt, Choice, ToolCall

_FIELDS = Attempt.__struct_fields__
_REPLY_FIELDS = (
    *("outcome", "error_type", "error"),
    *_FIELDS[_FIELDS.index("response_id") : _FIELDS.index("encoded")],
)


def reported_tokens(attempt: Attempt) -> int:
    """Input plus output, or -1 without usage. A reply that is still being written reports fewer, or none."""
    usage = attempt.usage
    return -1 if usage is None else (usage.input_tokens or 0) + (usage.output_tokens or 0)


def merged(attempt: Attempt, fetched: Attempt) -> Attempt:
    """The attempt with the fetched reply in place of its own, unless its own tells as much already."""
    if attempt.usage is not None and reported_tokens(fetched) <= reported_tokens(attempt):
        return attempt
    if attempt.late_reply != "fetched" and attempt.encoded.messages is None:
        fetched = without_content(fetched)  # The attempt was recorded with `content=False`.
    reply = {name: getattr(fetched, name) for name in _REPLY_FIELDS}
    return replace(attempt, late_reply=attempt.late_reply or "merged", **reply)


def without_content(attempt: Attempt) -> Attempt:
    return replace(
        attempt,
        error=None,
        text=None,
        reasoning=None,
        refusal=None,
        blocks=(),
        reply_redacted=None,
        tool_calls=_without_arguments(attempt.tool_calls),
        server_tool_calls=_without_arguments(attempt.server_tool_calls),
        other_choices=tuple(
            Choice(tool_calls=_without_arguments(choice.tool_calls), finish_reason=choice.finish_reason)
            for choice in attempt.other_choices
        ),
    )


def _without_arguments(calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
    return tuple(replace(call, arguments=None) for call in calls)
