import asyncio
import logging
import time
from types import SimpleNamespace

import pytest

from everycall._fallback import active_call, calls, fallback
from tests.fallback.rig import Rig, check_endings


@pytest.fixture
def primary(make_provider):
    return make_provider()


@pytest.fixture
def backup(make_provider):
    return make_provider()


@pytest.fixture
async def make_rig(driver, primary, backup):
    """Makes a `Rig`, and checks at the end that each of its requests had one ending."""
    rigs = []

    def make(urls=(primary.url, backup.url), **settings):
        rigs.append(Rig(driver, urls, **settings))
        return rigs[-1]

    yield make
    for rig in rigs:
        await rig.close()
        check_endings(rig.events)


@pytest.fixture
def clock(monkeypatch):
    """A clock for cooldowns that moves only with `now`, or when a driver waits; `waits` lists those."""
    clock = SimpleNamespace(now=time.monotonic(), waits=[])
    real_sleep = asyncio.sleep

    def sleep(seconds):
        clock.waits.append(seconds)
        clock.now += seconds

    async def asleep(seconds, *rest):
        if seconds > 0:
            sleep(seconds)
        return await real_sleep(0, *rest)

    for module in (active_call, fallback):
        monkeypatch.setattr(module, "monotonic", lambda: clock.now)
    monkeypatch.setattr(calls, "time", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(asyncio, "sleep", asleep)
    return clock


@pytest.fixture
def logged(caplog):
    """A function that gives the level and text of each line logged so far, from a level up."""
    caplog.set_level(logging.DEBUG, "everycall.fallback")
    return lambda level=logging.DEBUG: [
        (record.levelname, record.getMessage())
        for record in caplog.records
        if record.name == "everycall.fallback" and record.levelno >= level
    ]
