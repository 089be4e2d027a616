"""One attempt in full: its facts, then its conversation."""

import json
from collections.abc import Iterator

from everycall._cli import figures, notes, terminal
from everycall._cli.terminal import paint
from everycall._records.attempts import Attempt
from everycall._records.formats import format_count, format_seconds
from everycall._records.tables import Style
from everycall._records.totals import total
from everycall._wire import conversation


def draw(attempt: Attempt) -> Iterator[str]:
    yield paint(f"Attempt {attempt.id} of run {attempt.run_id}", "strong")
    for name, value in _facts(attempt).items():
        if value:
            yield f"  {paint(name.ljust(10), 'faint')}  {paint(value)}"
    if attempt.encoded.messages is None:
        why = "the request was too large or unreadable" if attempt.incomplete else "content was not recorded"
        yield f"\nThere are no messages: {why}."
    for message in filter(None, [conversation.instructions(attempt), *conversation.history(attempt)]):
        yield from _message(message["role"], "strong", message)
    if reply := conversation.reply(attempt):
        whole = attempt.outcome == "ok"
        yield from _message("reply" if whole else "reply so far", "good" if whole else "odd", reply)
    if attempt.error:
        yield "\n" + paint("error", "bad")
        yield from _block(attempt.error)


def _facts(attempt: Attempt) -> dict[str, str | None]:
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
        "cost": figures.cost(total([attempt])).text,
        "session": attempt.session_id,
        "request id": attempt.provider_request_id,
        "tools": ", ".join(tool["name"] for tool in conversation.tools(attempt)),
        "params": _text(attempt.params) if attempt.params else None,
        "attributes": _text(attempt.attributes) if attempt.attributes else None,
    }


def _message(heading: str, style: Style, message: conversation.Message) -> Iterator[str]:
    yield "\n" + paint(heading, style)
    for part in message["parts"]:
        if part["type"] == "text":
            yield from _block(part["content"])
        elif part["type"] == "tool_call":
            arguments = "" if part["arguments"] is None else _text(part["arguments"])
            yield from _block(f"calls {part['name']}({arguments})", "side")
        elif part["type"] == "tool_call_response":
            yield from _block(f"result: {_text(part['response'])}", "side")
        else:
            yield from _block(f"{part['type']}: {_text(part['content'])}", "faint")


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _block(text: str, style: Style = "") -> Iterator[str]:
    """Indented, so that recorded text cannot pass for a heading."""
    for line in text.replace("\r\n", "\n").split("\n"):
        yield "  " + paint(line.expandtabs(4), style)
