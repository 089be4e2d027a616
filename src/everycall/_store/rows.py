"""Records to rows and back. Pure. A row's last value is its `exact` column, described in schema.py."""

import json
import re
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from everycall._records.attempts import Attempt, Encoded, ToolCall, Usage
from everycall._records.events import EVENT_TYPES, FallbackEvent
from everycall._records.steps import Step
from everycall._store.database import Row
from everycall._store.parts import Packer, Unpacker

Fields = dict[str, Any]
Origin = tuple[int, int, int]
"""The run, the writer and its revision."""

_ORIGIN = ("run", "writer", "revision")
_FLAGS = ("streaming", "trace_sampled")
_INLINE_PARAMS_BYTES = 200
_NO_USAGE = astuple(Usage())
_unstorable = re.compile("[\0\ud800-\udfff]")
_encode = msgspec.json.Encoder().encode


class Table(NamedTuple):
    name: str
    time: str
    columns: tuple[str, ...]
    conflict: str


def _replaced_while_running(name: str, columns: tuple[str, ...]) -> Table:
    changes = ", ".join(f"{c} = excluded.{c}" for c in columns if c not in ("run", "started_at", "id"))
    conflict = f"(run, started_at, id) DO UPDATE SET {changes} WHERE {name}.outcome = 'running'"
    return Table(name, "started_at", columns, conflict)


def _plain(fields: tuple[str, ...], *others: str) -> tuple[str, ...]:
    """The fields that go to a column of the same name as they are."""
    return tuple(field for field in fields if field not in ("run_id", *others))


_ATTEMPT_FIELDS = _plain(Attempt.__struct_fields__, "system_prompt", "tool_calls", "usage", "encoded")
_STEP_FIELDS = _plain(Step.__struct_fields__, "encoded_attributes")
_EVENT_FIELDS = _plain(tuple({name: 0 for kind in EVENT_TYPES.values() for name in kind.__struct_fields__}))
_attempt_values = itemgetter(*map(Attempt.__struct_fields__.index, _ATTEMPT_FIELDS))
_step_values = attrgetter(*_STEP_FIELDS)

PART_COLUMNS = ("system_prompt_part", "message_parts", "tool_parts", "params_part")
ATTEMPTS = _replaced_while_running(
    "stored_attempts",
    (
        *_ATTEMPT_FIELDS,
        *Usage.__struct_fields__,
        "has_usage",
        *_ORIGIN,
        "repeated",
        *PART_COLUMNS,
        *("params", "attributes", "rate_limit", "tool_calls", "exact"),
    ),
)
OUTLINES = ATTEMPTS._replace(
    columns=tuple(column for column in ATTEMPTS.columns if column not in (*PART_COLUMNS, "params", "text"))
)
STEPS = _replaced_while_running("stored_steps", (*_STEP_FIELDS, *_ORIGIN, "attributes", "exact"))
EVENTS = Table("stored_events", "at", (*_EVENT_FIELDS, *_ORIGIN, "number", "exact"), "DO NOTHING")
RUNS = Table("stored_runs", "started_at", ("id", "name", "started_at", "outcome", "exact"), "DO NOTHING")


def attempt_row(attempt: Attempt, origin: Origin, repeated: int, packer: Packer) -> Row:
    usage, prompt = attempt.usage, attempt.system_prompt
    encoded = attempt.encoded
    messages, params = encoded.messages, encoded.params
    large = len(params) > _INLINE_PARAMS_BYTES
    row: Row = _attempt_values(astuple(attempt))
    return (
        row
        + (_NO_USAGE if usage is None else astuple(usage))
        + (
            0 if usage is None else 1,
            *origin,
            repeated,
            None if prompt is None else packer.prompt(prompt),
            None if messages is None else packer.history(messages),
            packer.whole(encoded.tools) if encoded.tools else None,
            packer.text(params) if large else None,
            None if large else params.decode("utf-8", "surrogateescape"),
            encoded.attributes.decode("utf-8", "surrogateescape"),
            encoded.rate_limit.decode("utf-8", "surrogateescape"),
            _tool_calls_json(attempt.tool_calls) if attempt.tool_calls else "[]",
            None,
        )
    )


def _tool_calls_json(calls: tuple[ToolCall, ...]) -> str:
    try:
        return _encode(calls).decode()
    except UnicodeError:
        return json.dumps([call.to_dict() for call in calls], ensure_ascii=False)


def step_row(step: Step, origin: Origin) -> Row:
    return (
        *_step_values(step),
        *origin,
        step.encoded_attributes.decode("utf-8", "surrogateescape"),
        None,
    )


def event_row(event: FallbackEvent, origin: Origin, number: int) -> Row:
    return (*[getattr(event, field, None) for field in _EVENT_FIELDS], *origin, number, None)


def printable(text: str) -> str:
    return _unstorable.sub("\ufffd", text)


def made_storable(table: Table, row: Row) -> Row:
    """Move the values that a database would refuse to `exact`. Slow, so done only after a refusal."""
    values, exact = list(row), {}
    for index, value in enumerate(row):
        if isinstance(value, str) and _unstorable.search(value):
            values[index] = printable(value)
        elif isinstance(value, int) and value.bit_length() > 63:
            values[index] = None
        else:
            continue
        exact[table.columns[index]] = value
    if exact:
        # Escaped, two lone surrogates side by side would read back as one character.
        values[-1] = json.dumps(exact, ensure_ascii=False).encode("utf-8", "surrogatepass")
    return tuple(values)


def fields_of(columns: tuple[str, ...], row: Row) -> Fields:
    fields = dict(zip(columns, row, strict=True))
    if exact := fields.pop("exact"):
        true_values = json.loads(exact.decode("utf-8", "surrogatepass"))
        fields.update({name: value for name, value in true_values.items() if name in fields})
    for flag in _FLAGS:
        if (value := fields.get(flag)) is not None:
            fields[flag] = bool(value)
    return fields


def attempt_from(fields: Fields, unpacker: Unpacker | None) -> Attempt:
    """Without an unpacker, the fields are those of `OUTLINES`."""
    take = fields.pop
    counts = [take(name) for name in Usage.__struct_fields__]
    usage = Usage(*counts) if take("has_usage") else None
    calls = take("tool_calls")
    attributes, rate_limit = _json_bytes(take("attributes")), _json_bytes(take("rate_limit"))
    if unpacker is None:
        encoded = Encoded(attributes=attributes, rate_limit=rate_limit)
    else:
        prompt, messages, tools, large_params = map(take, PART_COLUMNS)
        params = take("params")
        if prompt is not None:
            fields["system_prompt"] = unpacker.text(prompt).decode("utf-8", "surrogatepass")
        encoded = Encoded(
            messages=None if messages is None else unpacker.texts(messages),
            tools=() if tools is None else unpacker.texts(tools),
            params=_json_bytes(params) if large_params is None else unpacker.text(large_params),
            attributes=attributes,
            rate_limit=rate_limit,
        )
    del fields["run"], fields["writer"], fields["revision"], fields["repeated"]
    fields["tool_calls"] = () if calls == "[]" else tuple(ToolCall(**call) for call in json.loads(calls))
    return Attempt(usage=usage, encoded=encoded, **fields)


def step_from(fields: Fields) -> Step:
    del fields["run"], fields["writer"], fields["revision"]
    attributes = _json_bytes(fields.pop("attributes"))
    return Step(encoded_attributes=attributes, **fields)


def event_from(fields: Fields) -> FallbackEvent:
    kind = EVENT_TYPES.get(fields["name"], FallbackEvent)
    return kind(**{name: fields[name] for name in kind.__struct_fields__})


def _json_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
