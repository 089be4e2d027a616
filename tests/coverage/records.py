"""Records as a recording would make them, without the cost of an SDK."""

import json

from everycall._records.attempts import Attempt, Encoded, ToolCall
from everycall._records.steps import Step


def attempt(*messages, tools=(), params=None, text=None, calls=(), **fields):
    """A string is a user's message. `text` that is no string is sent as JSON. A call is (name, arguments)."""
    messages = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
    encoded = Encoded(tuple(map(_bytes, messages)), tuple(map(_bytes, tools)), _bytes(params or {}))
    return Attempt(
        **{"id": "a", "run_id": "r", "call_id": "c", "started_at": 0.0, "outcome": "ok", "status": 200}
        | fields,
        text=text if isinstance(text, str | None) else json.dumps(text),
        tool_calls=tuple(ToolCall(f"call_{name}", name, json.dumps(arguments)) for name, arguments in calls),
        encoded=encoded,
    )


def function(name, description="", **properties):
    parameters = {"type": "object", "properties": properties}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def output(schema, name="answer"):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}}


def ran(name, outcome="ok"):
    return Step(id="s", run_id="r", name=name, kind="tool", started_at=0.0, outcome=outcome)


def _bytes(value):
    return json.dumps(value).encode()
