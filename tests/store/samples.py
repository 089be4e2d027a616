"""Records and small helpers for the store's tests and benchmarks."""

import json
import random
import sqlite3
from contextlib import closing, contextmanager

from msgspec.structs import replace

from everycall._records.attempts import Attempt, Encoded, Usage
from everycall._records.events import EVENT_TYPES
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._store.sink import open_sink

EPOCH = 1_700_000_000.0
SYSTEM = b'{"role":"system","content":"You are a careful assistant."}'
EVENT_VALUES = {str: "text", int: 2, float: 0.25, bool: True, int | None: 429, str | None: "step-1"}


def message(seed, size=40):
    content = random.Random(seed).randbytes(size // 2).hex()
    return json.dumps({"role": "user", "content": content}).encode()


def attempt(number, run_id="run", messages=None, **fields):
    """A typical finished call, whose sums are exact in binary."""
    messages = (SYSTEM, message(number)) if messages is None else tuple(messages)
    typical = {
        "id": f"attempt-{number:08}",
        "run_id": run_id,
        "call_id": f"call-{number:011}",
        "api": "openai.chat",
        "provider": "openai",
        "base_url": "https://api.openai.com/v1",
        "model": "gpt-4o-mini",
        "system_prompt": "You are a careful assistant.",
        "message_count": len(messages),
        "request_bytes": 200,
        "started_at": EPOCH + number / 100,
        "ended_at": EPOCH + number / 100 + 0.5,
        "duration_s": 0.5,
        "outcome": "ok",
        "status": 200,
        "provider_request_id": f"req_{number:032}",
        "response_model": "gpt-4o-mini-2024-07-18",
        "finish_reason": "stop",
        "provider_finish_reason": "stop",
        "text": "Hello world",
        "usage": Usage(20, 5, 0),
        "cost_usd": 2**-16,
        "encoded": Encoded(messages=messages, params=b'{"temperature":0.2}'),
    }
    return Attempt(**typical | fields)


def started(record):
    """The record as it was while it ran."""
    record = replace(record, outcome="running", ended_at=None)
    if isinstance(record, Step):
        return record
    return replace(record, status=None, text=None, usage=None, cost_usd=None)


def step(number, run_id="run", **fields):
    times = {"started_at": EPOCH + number / 100, "ended_at": EPOCH + number / 100 + 1}
    return Step(
        **{"id": f"step-{number}", "run_id": run_id, "name": "plan", "outcome": "ok"} | times | fields
    )


def event(name, run_id="run", **fields):
    kind = EVENT_TYPES[name]
    hints = {key: hint for base in kind.__mro__[:-2] for key, hint in base.__annotations__.items()}
    values = {key: EVENT_VALUES[hints[key]] for key in kind.__struct_fields__}
    return kind(**values | {"name": name, "run_id": run_id, "at": EPOCH} | fields)


@contextmanager
def writing(where, run_id="run", *, started_at=EPOCH, ended_at=EPOCH + 60, name=None, outcome="ok"):
    run = Run(id=run_id, name=name, started_at=started_at)
    sink = open_sink(where, run)
    try:
        yield sink
    finally:
        sink.close(replace(run, ended_at=ended_at, outcome=outcome), 30)


def write(where, records, run_id="run", **run):
    with writing(where, run_id, **run) as sink:
        sink.put(records)
    assert sink.dropped == 0


def conversation(calls):
    """Each call resends the history, 1 KB longer."""
    history = ()
    for number in range(calls):
        history += (message(number, 1000),)
        yield attempt(number, messages=history)


def varied_ending(calls):
    """99 fixed messages of 1 KB, and a last one that is new."""
    fixed = [message(-1.5 - number, 1000) for number in range(99)]
    return (attempt(number, messages=[*fixed, message(number, 1000)]) for number in range(calls))


def sliding_window(calls):
    """A system message and the latest 200 of 1 KB."""
    window = []
    for number in range(calls):
        window = [*window[-199:], message(number, 1000)]
        yield attempt(number, messages=[SYSTEM, *window])


def write_gradually(where, attempts):
    with writing(where) as sink:
        for number, record in enumerate(attempts, 1):
            sink.put([record])
            if number % 50 == 0:
                assert sink.flush(30)
    assert sink.dropped == 0


def connect(where):
    """A user's own connection."""
    if str(where).startswith("postgresql:"):
        import psycopg

        return closing(psycopg.connect(where, autocommit=True, options="-c search_path=everycall"))
    return closing(sqlite3.connect(where, isolation_level=None, timeout=30))


def sql(where, statement):
    with connect(where) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
