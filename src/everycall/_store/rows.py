"""Records to rows and back. Pure. A row's last value is its `exact` column, described in formats.py.

Columns are derived from the record types. A field of one value goes to the column of its name, and so does
a tuple, as JSON text. Only usage and the request's content are laid out by hand.
"""

import json
import re
from operator import attrgetter
from typing import Any, NamedTuple, get_origin

import msgspec
from msgspec import structs
from xxhash import xxh3_64_intdigest

from everycall._records.attempts import SPEND_SOURCES, Attempt, Encoded, Usage
from everycall._records.events import EVENT_TYPES, FallbackEvent
from everycall._records.jsontext import dumps, loads
from everycall._records.steps import Step
from everycall._store.database import Row
from everycall._store.parts import Packer
from everycall._store.unpacking import Unpacker

Fields = dict[str, Any]
"""A row's values, by column."""


class Origin(NamedTuple):
    """Whose write a row comes from, by the numbers that the store knows them by."""

    run: int
    writer: int
    revision: int


class RunAttempt(NamedTuple):
    attempt: Attempt
    repeated: bool
    """A nested recording put it in another run too, where it counts toward the whole store's costs."""


class Table(NamedTuple):
    name: str
    time: str
    """The column that puts the rows in start order."""
    columns: tuple[str, ...]
    conflict: str
    """What an insert does when the row is there already."""


def _replaced_while_running(name: str, columns: tuple[str, ...]) -> Table:
    changes = ", ".join(f"{c} = excluded.{c}" for c in columns if c not in ("run", "started_at", "id"))
    conflict = f"(run, started_at, id) DO UPDATE SET {changes} WHERE {name}.outcome = 'running'"
    return Table(name, "started_at", columns, conflict)


def _plain(fields: tuple[str, ...], *others: str) -> tuple[str, ...]:
    """The fields that go to a column of the same name as they are."""
    return tuple(field for field in fields if field not in ("run_id", *others))


_INLINE_PARAMS_BYTES = 200
_NO_USAGE = structs.astuple(Usage())
_unstorable = re.compile("[\0\ud800-\udfff]")

_TUPLE_FIELDS = {f.name: f.type for f in structs.fields(Attempt) if get_origin(f.type) is tuple}
_FLAG_FIELDS = [f.name for f in structs.fields(Attempt) if f.type in (bool, bool | None)]
_ATTEMPT_FIELDS = _plain(Attempt.__struct_fields__, "system_prompt", "usage", "encoded", *_TUPLE_FIELDS)
_STEP_FIELDS = _plain(Step.__struct_fields__, "encoded_attributes")
_EVENT_FIELDS = _plain(tuple({name: 0 for kind in EVENT_TYPES.values() for name in kind.__struct_fields__}))
_attempt_values = attrgetter(*_ATTEMPT_FIELDS)
_tuple_values = attrgetter(*_TUPLE_FIELDS)
_step_values = attrgetter(*_STEP_FIELDS)

PART_COLUMNS = ("system_prompt_part", "system_parts", "message_parts", "tool_parts", "params_part")
ATTEMPTS = _replaced_while_running(
    "stored_attempts",
    (
        *(*_ATTEMPT_FIELDS, *_TUPLE_FIELDS, *Usage.__struct_fields__, "has_usage", "response_hash"),
        *(*Origin._fields, "repeated", *PART_COLUMNS, "params", "attributes", "rate_limit", "exact"),
    ),
)
_LONG_COLUMNS = (*PART_COLUMNS, "params", "text", "reasoning", "other_choices", "blocks")
OUTLINES = ATTEMPTS._replace(columns=tuple(c for c in ATTEMPTS.columns if c not in _LONG_COLUMNS))
"""Attempts without their long texts, for lists."""
STEPS = _replaced_while_running("stored_steps", (*_STEP_FIELDS, *Origin._fields, "attributes", "exact"))
EVENTS = Table("stored_events", "at", (*_EVENT_FIELDS, *Origin._fields, "number", "exact"), "DO NOTHING")
RUNS = Table("stored_runs", "started_at", ("id", "name", "started_at", "outcome", "exact"), "DO NOTHING")


def attempt_row(run_attempt: RunAttempt, origin: Origin, packer: Packer) -> Row:
    attempt, repeated = run_attempt
    usage, prompt, encoded = attempt.usage, attempt.system_prompt, attempt.encoded
    large = len(encoded.params) > _INLINE_PARAMS_BYTES
    return (
        *_attempt_values(attempt),
        *[_tuple_json(items) if items else "[]" for items in _tuple_values(attempt)],
        *(_NO_USAGE if usage is None else structs.astuple(usage)),
        0 if usage is None else 1,
        response_hash(attempt),
        *origin,
        int(repeated),
        None if prompt is None else packer.prompt(prompt),
        packer.whole(encoded.system) if encoded.system else None,
        None if encoded.messages is None else packer.history(encoded.messages),
        packer.whole(encoded.tools) if encoded.tools else None,
        packer.text(encoded.params) if large else None,
        None if large else encoded.params.decode("utf-8", "surrogateescape"),
        encoded.attributes.decode("utf-8", "surrogateescape"),
        encoded.rate_limit.decode("utf-8", "surrogateescape"),
        None,
    )


def response_hash(attempt: Attempt) -> int | None:
    """`None` unless the attempt is billed and has ended: a replay has the id of the reply that it repeats."""
    if not attempt.response_id or attempt.outcome == "running" or attempt.source not in SPEND_SOURCES:
        return None
    return hash_of_response_id(attempt.response_id)


def hash_of_response_id(response_id: str) -> int:
    return xxh3_64_intdigest(response_id.encode("utf-8", "surrogatepass")) >> 1


def _tuple_json(items: tuple[object, ...]) -> str:
    try:
        return msgspec.json.encode(items).decode()
    except UnicodeError:
        return json.dumps(msgspec.to_builtins(items), ensure_ascii=False)


def step_row(step: Step, origin: Origin) -> Row:
    return (*_step_values(step), *origin, step.encoded_attributes.decode("utf-8", "surrogateescape"), None)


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
    for flag in _FLAG_FIELDS:
        if (value := fields.get(flag)) is not None:
            fields[flag] = bool(value)
    return fields


def attempt_from(fields: Fields, unpacker: Unpacker | None = None) -> Attempt:
    """Without an unpacker, the fields are those of `OUTLINES`."""
    values = own_fields(Attempt, fields)
    for name, kind in _TUPLE_FIELDS.items():
        text = fields.get(name, "[]")
        values[name] = () if text == "[]" else msgspec.convert(json.loads(text), kind)
    if fields["has_usage"]:
        values["usage"] = Usage(**own_fields(Usage, fields))
    encoded: Fields = {name: _json_bytes(fields[name]) for name in ("attributes", "rate_limit")}
    if unpacker is not None:
        prompt, system, messages, tools, params = map(fields.get, PART_COLUMNS)
        if prompt is not None:
            values["system_prompt"] = unpacker.text(prompt).decode("utf-8", "surrogatepass")
        encoded["system"] = () if system is None else unpacker.texts(system)
        encoded["messages"] = None if messages is None else unpacker.texts(messages)
        encoded["tools"] = () if tools is None else unpacker.texts(tools)
        encoded["params"] = _json_bytes(fields["params"]) if params is None else unpacker.text(params)
    return Attempt(encoded=Encoded(**encoded), **values)


def step_from(fields: Fields) -> Step:
    return Step(encoded_attributes=_json_bytes(fields["attributes"]), **own_fields(Step, fields))


def event_from(fields: Fields) -> FallbackEvent:
    kind = EVENT_TYPES.get(fields["name"], FallbackEvent)
    return kind(**own_fields(kind, fields))


def attribute(attributes: str, name: str) -> str | None:
    """One attribute as it is compared and grouped: a string as it is, and another value as its JSON."""
    value = loads(attributes).get(name)
    return None if value is None else printable(value if isinstance(value, str) else dumps(value).decode())


def own_fields(kind: type[msgspec.Struct], fields: Fields) -> Fields:
    """Those of a row's values that this type of record has a field for."""
    return {name: fields[name] for name in kind.__struct_fields__ if name in fields}


def _json_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
