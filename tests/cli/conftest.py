"""Two ways to use the command: in this process on stores built from records, and as a real process."""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress

import pytest
from click.testing import CliRunner

from everycall._cli import main

# A model call without an SDK, whose import would take most of each test's time.
ASK = """
import json, os, urllib3

def ask(text="hi", model="gpt-4o-mini"):
    body = {"model": model, "messages": [{"role": "user", "content": text}]}
    return urllib3.request("POST", os.environ["PROVIDER"] + "/v1/chat/completions", json=body).json()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli():
    """Run a reading command here. It must end with `status`, and never with a traceback."""

    def invoke(*words, status=0, **options):
        result = CliRunner(**options).invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke


@pytest.fixture
def write(folder):
    def write(name, source):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return path

    return write


def heed_signals():
    """A test run in the background inherits SIGINT as ignored, and one under nohup SIGHUP."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def start(provider, write, monkeypatch):
    """Start `everycall` in a session of its own. Programs can `from ask import ask` to call the provider."""
    write("ask.py", ASK)
    monkeypatch.setenv("PROVIDER", provider.url)
    started = []

    def start(*words, env=None, before=(), **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [*before, sys.executable, "-m", "everycall", *map(str, words)],
            env=os.environ | (env or {}),
            text=True,
            start_new_session=True,
            preexec_fn=heed_signals,
            **pipes | options,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        with process:
            pass


@pytest.fixture
def everycall(start):
    """Run `everycall` to its end, and return its status, stdout and stderr."""

    def run(*words, stdin="", **options):
        process = start(*words, **options)
        out, err = process.communicate(stdin, timeout=120)
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    return run
