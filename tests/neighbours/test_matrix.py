"""One program beside each library that production processes run, started before us and after us."""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

import everycall
from tests.support.provider import Answer, Failure, Provider

PROGRAM = Path(__file__).with_name("program.py")
MODULES = {
    "sentry": "sentry_sdk",
    "opentelemetry": "opentelemetry.instrumentation.threading",
    "ddtrace": None,
    "gevent": "gevent",
    "eventlet": "eventlet",
    "trio": "trio",
    "freezegun": "freezegun",
    "coverage": "coverage",
}
# Installed apart, since its pytest plugin and import hook would load in every test.
DDTRACE_FOLDER = Path(sys.prefix, "ddtrace")
# From Python 3.13 on, gevent says this at each fork if any thread was running before it patched.
GEVENTS_OWN_FAULT = re.compile(
    r"Traceback .*\n(?:  .*\n)+TypeError: _ThreadHandle._set_done\(\) takes no keyword"
)


def reply(request):
    text = request.json["messages"][0]["content"]
    return {"down": Failure(500), "silent": Answer(hold=True)}.get(request.model, Answer(f"About {text}"))


def run(name, order, folder, *launcher):
    """What the program printed, and the requests that the server got."""
    with Provider() as provider, Provider() as datadog_agent:
        provider.default = reply
        environment = os.environ | {
            "DDTRACE_FOLDER": str(DDTRACE_FOLDER),
            "DD_TRACE_AGENT_URL": datadog_agent.url,
            "DD_CRASHTRACKING_ENABLED": "false",
            "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
            "DD_REMOTE_CONFIGURATION_ENABLED": "false",
        }
        folder.mkdir()
        command = [sys.executable, *launcher, PROGRAM, f"{provider.url}/v1", name, order]
        ended = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=80
        )
    assert ended.returncode == 0, ended.stderr
    said = GEVENTS_OWN_FAULT.sub("", ended.stderr)
    warnings = [line for line in said.splitlines() if "Warning" in line or "Traceback" in line]
    asked = Counter((each.model, each.json["messages"][0]["content"]) for each in provider.requests)
    return json.loads(ended.stdout) | {"warnings": warnings}, asked


@pytest.mark.timeout(400)
@pytest.mark.parametrize("name", MODULES)
def test_a_neighbour_and_we_leave_each_other_alone(name, tmp_path):
    """Both get the results that they get without us, and the records equal the server's log."""
    if not (find_spec(MODULES[name]) if MODULES[name] else DDTRACE_FOLDER.exists()):
        pytest.skip(f"{name} is not installed")
    began = time.time()
    expected, _ = run(name, "alone", tmp_path / "alone")
    assert expected["neighbour"] and "About alate" in expected["answers"]
    under_command = ("-m", "everycall", "run", "--store", "runs.db")
    ways = [("before", ()), ("after", ())]
    if name in ("sentry", "gevent", "eventlet"):
        # For the others this is one more way of starting after us. These depend on what was imported first.
        ways.append(("alone", under_command))
    for order, launcher in ways:
        folder = tmp_path / ("command" if launcher else order)
        printed, asked = run(name, order, folder, *launcher)
        assert printed == expected, folder.name
        with everycall.open_store(folder / "runs.db") as store:
            [stored] = store.runs()
            attempts = list(store.attempts(stored.id))
        assert (stored.outcome, stored.dropped) == ("ok", 0), folder.name
        assert Counter((each.model, each.messages[0]["content"]) for each in attempts) == asked, folder.name
        assert {each.session_id for each in attempts} == {"one"}, folder.name
        assert stored.totals.calls == len({text for _, text in asked}), folder.name
        assert all(began < each.started_at < each.ended_at for each in attempts), folder.name
