"""Runs a small suite under the sweep, in this process: importing an SDK anew would cost seconds a run."""

import json
from typing import NamedTuple

import openai  # noqa: F401
import pytest

from everycall._pytest.sweep import report  # noqa: F401

PRELUDE = """
import asyncio, time, uuid
import httpx2, pytest
import everycall
from everycall.testing import inject, replay, script

http = httpx2.Client(base_url={url!r}, verify=False)

def ask(text="Hi", model="m"):
    body = dict(model=model, messages=[dict(role="user", content=text)])
    reply = http.post("/v1/chat/completions", json=body).raise_for_status()
    return reply.json()["choices"][0]["message"]["content"]
"""


class Swept(NamedTuple):
    run: pytest.RunResult
    report: dict

    @property
    def verdicts(self):
        """By the test's name, the call's number and the fault."""
        return {
            (each["test"].partition("::test_")[2], each["call"], each["fault"]): each["verdict"]
            for each in self.report["results"]
        }


@pytest.fixture
def sweep(pytester, provider, monkeypatch):
    monkeypatch.setenv("PROVIDER_URL", provider.url)
    monkeypatch.delenv("CI", raising=False)

    def run(source, *arguments, in_child=False):
        if source is not None:
            pytester.makepyfile(prelude=PRELUDE.format(url=provider.url), test_agent=source)
        options = ("--disable-plugin-autoload", "-p", "everycall", "--fault-sweep-json=out/sweep.json")
        result = (pytester.runpytest_subprocess if in_child else pytester.runpytest_inprocess)(
            *options, *arguments
        )
        path = pytester.path / "out/sweep.json"
        return Swept(result, json.loads(path.read_text()) if path.exists() else None)

    return run
