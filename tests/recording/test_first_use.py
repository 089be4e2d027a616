"""Most of everycall is imported when it is first needed. Each test starts a process that has none of it."""

import importlib
import pkgutil
import textwrap

import pytest

import everycall
import everycall.integrations
from everycall.integrations._installers import INSTALLERS
from tests.support.programs import run_program
from tests.support.starting import SLOW_TO_IMPORT, WORKERS_CODE, among

PRELUDE = """
import http.client, json, os, sys, threading, time, everycall

def ask(model):
    connection = http.client.HTTPConnection(sys.argv[1].removeprefix("http://"))
    connection.request("POST", "/v1/chat/completions", json.dumps({"model": model, "messages": []}))
    connection.getresponse().read()
    connection.close()

def on_import(action, name=None):
    sys.addaudithook(lambda event, details: event == "import" and name in (None, details[0]) and action())
"""


@pytest.fixture
def program(provider, tmp_path):
    def run(source, **options):
        return run_program(PRELUDE + textwrap.dedent(source), provider.url, cwd=tmp_path, **options)

    return run


@pytest.fixture
def stored(tmp_path):
    def models():
        with everycall.open_store(tmp_path / "runs.db") as store:
            assert [run.dropped for run in store.runs()] == [0]
            return sorted(each.model for each in store.attempts() if each.outcome == "ok")

    return models


def test_opening_a_recording_imports_nothing_slow(tmp_path):
    """Nor does ending an empty one. A store and a tap each bring their own code, and not the worker's."""
    source = """
        import sys, everycall
        with everycall.record():
            pass
        print(*sys.modules)
        with everycall.record("runs.db"):
            import asyncio, httpx2
            print(*sys.modules)
    """
    empty, tapped = run_program(source, cwd=tmp_path).stdout.splitlines()
    assert among(empty, *SLOW_TO_IMPORT, *WORKERS_CODE, "sqlite3", "everycall._taps.capture") == []
    assert among(tapped, *WORKERS_CODE, "wrapt", "everycall._taps.aiohttp", "everycall._store.queries") == []
    assert among(tapped, "everycall._taps.httpx", "sqlite3") == ["everycall._taps.httpx", "sqlite3"]


def test_the_caller_imports_and_its_call_starts_afterwards(program, stored):
    """Our threads import nothing, and the first attempt's times leave the importing out."""
    source = """
        threads, times = set(), []
        on_import(lambda: threads.add(threading.current_thread().name))
        on_import(lambda: times.append(time.time()), "everycall._recording.pipeline")
        with everycall.record("runs.db") as run:
            ask("gpt-4o-mini")
        [attempt], now = run.attempts, time.time()
        print(threads, times[0] < attempt.started_at < attempt.started_at + attempt.duration_s < now)
    """
    assert program(source).stdout == "{'MainThread'} True\n"
    assert stored() == ["gpt-4o-mini"]


def test_first_calls_on_many_threads_at_once(program, stored):
    source = """
        gate = threading.Barrier(8)
        threads = [threading.Thread(target=lambda: (gate.wait(), ask("m"))) for _ in range(8)]
        with everycall.record("runs.db"):
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    """
    program(source)
    assert stored() == ["m"] * 8


def test_a_fork_waits_for_another_threads_first_call(program, stored):
    """Or the child would wait for ever for a module that only the parent's thread can finish."""
    source = """
        import signal
        importing, forked = threading.Event(), threading.Event()
        on_import(lambda: (importing.set(), forked.wait(1)), "everycall._recording.privacy")
        with everycall.record("runs.db"):
            os.register_at_fork(after_in_parent=forked.set)
            thread = threading.Thread(target=ask, args=("thread",))
            thread.start()
            importing.wait()
            if not os.fork():
                signal.alarm(30)
                ask("child")
                os._exit(0)
            assert os.wait()[1] == 0
            thread.join()
    """
    assert "Error" not in program(source).stderr
    assert stored() == ["child", "thread"]


def test_the_first_call_inside_a_patch_of_sys_modules(program, stored):
    """The patch drops what that call has imported. What is imported later still meets the same code."""
    source = """
        from unittest import mock
        with everycall.record("runs.db"):
            with mock.patch.dict(sys.modules):
                ask("inside")
            import everycall.testing, urllib3
            with everycall.testing.script("Hi"):
                urllib3.request("POST", "http://127.0.0.1:1/v1/chat/completions", json={"model": "scripted"})
            with everycall.attempt(model="manual"):
                pass
    """
    program(source)
    assert stored() == ["inside", "manual", "scripted"]


def test_the_first_call_while_the_interpreter_exits(program, stored):
    source = """
        import atexit
        everycall.record("runs.db", process=True).__enter__()
        atexit.register(ask, "last")
    """
    program(source)
    assert stored() == ["last"]


def test_the_first_calls_on_greenlets(program, stored):
    """gevent patches the standard library after our hooks, and before the worker's code is imported."""
    pytest.importorskip("gevent")
    source = """
        with everycall.record("runs.db"):
            from gevent import joinall, monkey, spawn
            monkey.patch_all(ssl=False)
            joinall([spawn(ask, "green") for _ in range(3)], raise_error=True)
    """
    program(source)
    assert stored() == ["green"] * 3


def test_a_failed_import_costs_one_counted_record(program, provider):
    """The call goes out, and the next one tries again."""
    source = """
        with everycall.record() as run:
            sys.modules["everycall._recording.builder"] = None
            ask("lost")
            del sys.modules["everycall._recording.builder"]
            ask("kept")
        print([attempt.model for attempt in run.attempts], run.dropped)
    """
    done = program(source, env={"EVERYCALL_FAULT_LOG": ""})
    assert (done.stdout, provider.count) == ("['kept'] 1\n", 2)
    assert "while starting a recording's worker" in done.stderr


def test_every_module_that_an_integration_hooks_is_listed():
    names = [each.name for each in pkgutil.iter_modules(everycall.integrations.__path__)]
    private = [name for name in names if name.startswith("_") and name != "_installers"]
    modules = [importlib.import_module(f"everycall.integrations.{name}") for name in private]
    listed = {name: installer.args for name, installer in INSTALLERS.items()}
    assert listed == {
        name: (module.__name__, name) for module in modules for name in getattr(module, "INSTALLERS", ())
    }
