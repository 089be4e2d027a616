import signal
import subprocess
import sys
import textwrap

import pytest

import everycall
from tests.support.programs import eventually, run_program
from tests.support.provider import Answer

PRELUDE = """
import multiprocessing, os, sys, everycall, httpx2

def ask(model):
    httpx2.post(sys.argv[1] + "/v1/chat/completions", json={"model": model, "messages": []}, verify=False)
"""

CHILDREN = {
    "os._exit": """
        if not os.fork():
            ask("child")
            os._exit(0)
        os.wait()
    """,
    "sys.exit": """
        if not os.fork():
            ask("child")
            sys.exit()
        os.wait()
    """,
    "process": """
        child = multiprocessing.get_context("fork").Process(target=ask, args=("child",))
        child.start()
        child.join()
    """,
    "terminated pool": """
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(ask, ["child"])
    """,
}


@pytest.mark.parametrize("child", CHILDREN.values(), ids=CHILDREN)
def test_a_forked_childs_records_arrive_once(child, provider, tmp_path):
    """The parent's queued records and open step are not repeated, and only the parent ends the run."""
    body = f'ask("before")\n{textwrap.dedent(child)}\nask("after")\nraise SystemExit(3)'
    source = (
        f'{PRELUDE}\nwith everycall.record("runs.db"), everycall.step("s"):\n{textwrap.indent(body, "  ")}'
    )
    assert run_program(source, provider.url, cwd=tmp_path, check=False).returncode == 3
    store = everycall.open_store(tmp_path / "runs.db")
    [run], [step] = store.runs(), store.steps()
    assert [(each.model, each.outcome, each.step_id) for each in store.attempts()] == [
        (model, "ok", step.id) for model in ("before", "child", "after")
    ]
    assert (run.outcome, step.outcome, run.dropped) == ("error", "error", 0)


def test_a_scope_that_is_never_left_is_flushed_at_exit(provider, tmp_path):
    """As when a server opens one at import."""
    run_program(
        f'{PRELUDE}\neverycall.record("runs.db", process=True).__enter__()\nask("m")',
        provider.url,
        cwd=tmp_path,
    )
    assert [each.outcome for each in everycall.open_store(tmp_path / "runs.db").attempts()] == ["ok"]


def test_after_kill_9_finished_attempts_are_there_and_the_rest_read_interrupted(provider, tmp_path):
    """Starts and ends reach the disk with no flush."""
    provider.script(Answer(), Answer(hold=True))
    source = f'{PRELUDE}\nwith everycall.record("runs.db"):\n  ask("done")\n  ask("in flight")'

    def outcomes():
        return [each.outcome for each in everycall.open_store(tmp_path / "runs.db").attempts()]

    with subprocess.Popen([sys.executable, "-c", source, provider.url], cwd=tmp_path) as program:
        provider.wait_for(2)
        eventually(lambda: outcomes() == ["ok", "running"])
        program.send_signal(signal.SIGKILL)
    assert outcomes() == ["ok", "interrupted"]
