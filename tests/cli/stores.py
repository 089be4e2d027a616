"""Stores built from records written out by the test."""

import itertools

from msgspec.structs import replace

from everycall import Attempt, Run, Step, Usage, open_store
from everycall._records.events import EVENT_TYPES
from everycall._store.location import DEFAULT_STORE
from everycall._store.sink import open_sink

START = 1_700_000_000.0
_ids = itertools.count()


def attempt(at=0.0, took=0.5, **fields):
    number = next(_ids)
    usual = {
        "id": f"a{number}",
        "call_id": f"c{number}",
        "api": "openai.chat",
        "model": "big",
        "outcome": "ok",
        "status": 200,
        "usage": Usage(100, 10),
        "cost_usd": 0.25,
    }
    times = {"started_at": START + at, "ended_at": START + at + took, "duration_s": took}
    return Attempt(run_id="", **usual | times | fields)


def refused(at=0.0, **fields):
    usual = {"outcome": "error", "status": 429, "error_type": "rate_limit", "usage": None, "cost_usd": None}
    return attempt(at, 0.1, **usual | fields)


def step(name, at=0.0, took=1.0, **fields):
    times = {"started_at": START + at, "ended_at": START + at + took}
    return Step(run_id="", name=name, **{"id": name, "outcome": "ok"} | times | fields)


def event(name, at, leg, **fields):
    usual = {"model": "big", "fallback": "llm", "call_id": "c", "step_id": None, "streaming": False}
    return EVENT_TYPES[name](name=name, leg=leg, at=START + at, run_id="", **usual | fields)


def store_run(records=(), *, id="abc123", name="app.py", at=START, where=DEFAULT_STORE):
    run = Run(id=id, name=name, started_at=at)
    sink = open_sink(where, run)
    sink.put([replace(record, run_id=id) for record in records])
    sink.close(replace(run, ended_at=at + 9, outcome="ok"), 120)
    assert not sink.dropped


def stored(where=DEFAULT_STORE):
    """The only run, and its attempts."""
    with open_store(where) as store:
        [run] = store.runs()
        return run, list(store.attempts())
