"""The runs that the viewer's tests look at."""

import json

from everycall._records.attempts import Encoded, ToolCall, Usage
from tests.store.samples import EPOCH, attempt, event, step, write

HOSTILE = "</script><!--<script><img src=x onerror=alert(1)><b id=pwned>{style}${x}\u2028</b>"
UNANSWERED = {"usage": None, "cost_usd": None, "text": None, "finish_reason": None}


def encoded(*messages):
    return tuple(json.dumps(message).encode() for message in messages)


def said(*texts):
    return encoded(*({"role": "user", "content": text} for text in texts))


def at(start, end):
    return {"started_at": EPOCH + start, "ended_at": EPOCH + end, "duration_s": end - start}


def span(start, end):
    return {"started_at": EPOCH + start, "ended_at": EPOCH + end}


def support():
    """Two turns, with a side task, a retry, a fallback, a broken stream and an orphan."""
    first, longer = said("Where is my order?"), said("Where is my order?", "It is late.", "Refund it.")
    troubled = {"call_id": "troubled", "step_id": "turn-2", "messages": longer}
    refused = troubled | UNANSWERED | {"leg": "primary", "model": "big", "outcome": "error"}
    move = {"degrade_from": "primary", "degrade_to": "fallback", "reason": "exhausted"}
    return [
        step(1, id="turn-1", name="greeting", kind="turn", **span(0, 3)),
        step(2, id="turn-2", name="refund", kind="turn", **span(3, 10)),
        step(3, id="lookup", parent_id="turn-1", name="find_order", kind="tool", **span(1, 3)),
        attempt(1, id="first", step_id="turn-1", model="big", messages=first, cost_usd=0.25, **at(0, 1),
                usage=Usage(1000, 50, 900), streaming=True, first_chunk_s=0.25),
        attempt(2, id="title", step_id="lookup", aux_task="title", model="tiny", cost_usd=None, **at(1, 2)),
        attempt(3, id="limited", status=429, error_type="rate_limit", error="Slow down.", **refused,
                **at(3, 4)),
        attempt(4, id="again", status=500, retry_count=1, lost_s=3.0, **refused, **at(6, 7)),
        event("degrade", call_id="troubled", leg="fallback", at=EPOCH + 7, **move),
        attempt(5, id="rescued", retry_count=2, leg="fallback", model="small", cost_usd=0.5, lost_s=1.0,
                tool_calls=(ToolCall("c1", "refund_order", '{"order": 12345678901234567891}'),),
                **troubled, **at(7, 8)),
        attempt(6, id="cut", step_id="turn-2", model="small", streaming=True, outcome="error", **at(8, 9),
                **UNANSWERED | {"text": "Hello wo"}),
        attempt(7, id="orphan", step_id="elsewhere", model="big", source="replay", **at(11, 12)),
    ]  # fmt: skip


def hostile():
    """Markup in every field that a model, a provider or a user can fill."""
    pair = json.dumps({HOSTILE: HOSTILE}).encode()
    messages = encoded(
        {"role": HOSTILE, "content": HOSTILE}, {"role": "user", "content": "\ud800\0"}, {"type": HOSTILE}
    )
    texts = (
        "model",
        "system_prompt",
        "text",
        "error",
        "error_type",
        "aux_task",
        "leg",
        "session_id",
        "source",
    )
    return [
        step(1, id=HOSTILE, name=HOSTILE, kind=HOSTILE, encoded_attributes=pair),
        attempt(1, id="__proto__", step_id=HOSTILE, outcome="error", **dict.fromkeys(texts, HOSTILE),
                tool_calls=(ToolCall(HOSTILE, HOSTILE, HOSTILE),),
                encoded=Encoded(messages, encoded({"name": HOSTILE}), pair, pair, pair)),
    ]  # fmt: skip


def long(attempts):
    """Turns of nine attempts, of which one in 50 failed."""
    for number in range(attempts):
        if number % 9 == 0:
            yield step(number, name=f"turn {number // 9}", kind="turn")
        failure = UNANSWERED | {"outcome": "error", "status": 500} if number % 50 == 49 else {}
        yield attempt(number, step_id=f"step-{number - number % 9}", **failure)


def write_stories(store):
    write(store, support(), "support", name="support agent", started_at=EPOCH)
    write(store, hostile(), "hostile", name=HOSTILE, started_at=EPOCH - 1, outcome="error")
    write(store, [], "empty", name="no calls", started_at=EPOCH - 2)
