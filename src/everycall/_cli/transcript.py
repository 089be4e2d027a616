"""One attempt in full: its facts, then its conversation."""

import json
from collections.abc import Iterable, Iterator

import msgspec

from everycall._cli import figures, notes, terminal
from everycall._cli.terminal import paint
from everycall._records import conversation as model
from everycall._records.attempts import Attempt
from everycall._records.formats import format_bytes, format_count, format_seconds
from everycall._records.tables import Style
from everycall._records.totals import total
from everycall._wire import conversation


def draw(attempt: Attempt) -> Iterator[str]:
    read = conversation.read(attempt)
    yield paint(f"Attempt {attempt.id} of run {attempt.run_id}", "strong")
    for name, value in _facts(attempt, read.tools).items():
        if value:
            yield f"  {paint(name.ljust(10), 'faint')}  {paint(value)}"
    if read.messages is None:
        why = "the request was too large or unreadable" if attempt.incomplete else "content was not recorded"
        yield f"\nThere are no messages: {why}."
    for message in filter(None, [read.system, *(read.messages or ())]):
        yield from _message(message.role, "strong", message)
    whole = attempt.outcome == "ok"
    for number, reply in enumerate(read.replies, 1):
        heading = "reply" if len(read.replies) == 1 else f"reply {number}"
        yield from _message(heading if whole else f"{heading} so far", "good" if whole else "odd", reply)
    if attempt.error:
        yield "\n" + paint("error", "bad")
        yield from _block(attempt.error)


def _facts(attempt: Attempt, tools: Iterable[model.Tool]) -> dict[str, str | None]:
    usage = attempt.usage.to_dict() if attempt.usage else {}
    counts = [
        f"{format_count(n)} {name.removesuffix('_tokens')}" for name, n in usage.items() if n is not None
    ]
    first_chunk = attempt.first_chunk_s if attempt.streaming else None
    said = [note.text for note in notes.of_attempt(attempt, None)]
    answered_as = attempt.response_model not in (None, attempt.model)
    return {
        "model": f"{attempt.model} (answered as {attempt.response_model})" if answered_as else attempt.model,
        "endpoint": " at ".join(filter(None, [attempt.api, attempt.base_url])),
        "started": terminal.local_time(attempt.started_at),
        "time": format_seconds(attempt.duration_s)
        + ("" if first_chunk is None else f", first chunk after {format_seconds(first_chunk)}"),
        "outcome": ", ".join(["ok", *said] if attempt.outcome == "ok" else said),
        "tokens": ", ".join(counts) or "not reported",
        "cost": figures.cost(total([attempt]), figures.dash()).text,
        "caller": attempt.caller,
        "session": attempt.session_id,
        "request id": attempt.provider_request_id,
        "reply id": attempt.response_id,
        "tools": ", ".join(tool.name for tool in tools),
        "params": json.dumps(attempt.params, ensure_ascii=False) if attempt.params else None,
        "attributes": json.dumps(attempt.attributes, ensure_ascii=False) if attempt.attributes else None,
    }


def _message(heading: str, style: Style, message: model.Message) -> Iterator[str]:
    yield "\n" + paint(heading, style)
    for part in message.parts:
        yield from _block(*_describe(part))


def _describe(part: model.Part) -> tuple[str, Style]:
    match part:
        case model.Text():
            return part.text, ""
        case model.Reasoning():
            return f"reasoning: {part.text or 'hidden by the provider'}", "faint"
        case model.Refusal():
            return f"refusal: {part.text}", "odd"
        case model.ToolUse():
            verb = "the provider runs" if part.by_provider else "calls"
            return f"{verb} {part.name}({_one_line(part.arguments or '')})", "side"
        case model.ToolResult():
            said = "\n".join(_describe(each)[0] for each in part.parts)
            return f"{'failed' if part.failed else 'result'}: {said}", "side"
        case model.Media():
            size = None if part.size is None else format_bytes(part.size)
            return f"media: {', '.join(filter(None, [part.kind, part.name, size]))}", "faint"
        case model.Unknown():
            return f"{part.kind or 'data'}: {part.json}", "faint"


def _one_line(arguments: str) -> str:
    """JSON with even spacing and its numbers untouched; any other text as it is."""
    try:
        return msgspec.json.format(arguments, indent=0)
    except (ValueError, RecursionError):
        return arguments


def _block(text: str, style: Style = "") -> Iterator[str]:
    """Indented, so that recorded text cannot pass for a heading."""
    for line in text.replace("\r\n", "\n").split("\n"):
        yield "  " + paint(line.expandtabs(4), style)
