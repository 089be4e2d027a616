import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from everycall._cli import program
from tests.cli.stores import stored
from tests.support.provider import unused_url

EXAMPLES = Path(__file__).parents[2] / "examples"
PROBE = """
import json, sys
print(json.dumps([__name__, sys.argv, sys.path, sys.stdin.read()]))
sys.exit(3)
"""


def test_the_example_agent(everycall, cli):
    """A newcomer's first command works with no account, and reveals the retry that the SDK hid."""
    done = everycall("run", EXAMPLES / "agent.py")
    assert done.returncode == 0, done.stderr
    assert "refunded $39" in done.stdout and "everycall" not in done.stdout
    assert "scripted provider" in done.stderr and "7 calls, 8 attempts, 1 failed" in done.stderr
    run, _ = stored()
    assert run.outcome == "ok" and run.totals.cost_usd > 0 and not run.totals.unknown_usage
    assert done.stderr.endswith(f"everycall show {run.id}\n")
    assert "error 429" in cli("show", run.id)


@pytest.mark.parametrize(
    ("ours", "pythons"),
    [(["sub/app.py"],) * 2, (["-m", "sub.app"],) * 2, (["--", sys.executable, "sub/app.py"], ["sub/app.py"])],
)
def test_the_program_sees_what_python_would_give_it(everycall, write, ours, pythons):
    """Its name, arguments, path, input, output and status are kept, even options that look like ours."""
    write("sub/app.py", PROBE)
    arguments = ["--store", "x", "--", "-m", "--help"]
    plain = subprocess.run([sys.executable, *pythons, *arguments], input="in", capture_output=True, text=True)
    done = everycall("run", "--store", "my store.db", *ours, *arguments, stdin="in")
    assert (done.returncode, json.loads(done.stdout)) == (3, json.loads(plain.stdout))
    assert "no model calls were seen" in done.stderr and "--store 'my store.db'" in done.stderr
    assert stored("my store.db")[0].outcome == "error"


def test_child_processes_join_the_run(everycall, write, provider):
    """However a child is made, and wherever it moves, each of its calls is stored once."""
    write(
        "app.py",
        """
        import multiprocessing, os, subprocess, sys
        from ask import ask

        if __name__ == "__main__":
            ask(model="parent")
            subprocess.run([sys.executable, "-c", "import ask, os; os.chdir('/'); ask.ask(model='moved')"])
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    pool.apply(ask, ("hi", method))
            ask(model="last")
            os._exit(0)
        """,
    )
    done = everycall("run", "app.py")
    models = ["parent", "moved", "fork", "spawn", "forkserver", "last"]
    assert [(each.model, each.outcome) for each in stored()[1]] == [(model, "ok") for model in models]
    assert provider.count == 6 and "6 calls" in done.stderr


def test_the_users_sitecustomize_is_kept(everycall, write, folder):
    """It runs once, `import sitecustomize` gives theirs, and the program is still recorded."""
    write("site/sitecustomize.py", "print('ran'); MINE = 'mine'")
    write("app.py", "import ask, sitecustomize; ask.ask(); print(sitecustomize.MINE)")
    done = everycall("run", "app.py", env={"PYTHONPATH": str(folder / "site")})
    assert done.stdout.split() == ["ran", "ran", "mine"], "once for the command, and once for the program"
    assert len(stored()[1]) == 1


def test_a_python_without_everycall_still_runs(everycall, folder):
    """The user is told which one was not recorded, and the cure."""
    venv.create(folder / "bare", symlinks=True)
    done = everycall("run", "--", folder / "bare/bin/python", "-c", "print('fine')")
    assert (done.returncode, done.stdout) == (0, "fine\n")
    assert "bare/bin/python is not recorded" in done.stderr and "Install everycall" in done.stderr


def test_an_observer_from_the_working_directory_and_no_content(everycall, write, folder):
    """The observer hears of each attempt, and the prompt is nowhere, not even in the run's name."""
    write("sub/app.py", "import sys; sys.path.append('.'); import ask; ask.ask(sys.argv[1])")
    write("watch.py", "class Watch:\n def post_attempt(self, a): print(a.model, a.messages)")
    done = everycall("run", "--no-content", "--observer", "watch:Watch", "sub/app.py", "MARKER")
    assert done.stdout == "gpt-4o-mini None\n"
    assert stored()[0].name == "sub/app.py"
    assert not any(b"MARKER" in path.read_bytes() for path in (folder / ".everycall").iterdir())


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 2, "Name what to run"),
        (["-m"], 2, "Name what to run"),
        (["--store"], 2, "requires an argument"),
        (["--stor", "x", "app.py"], 2, "No such option"),
        (["missing.py"], 127, "no script or command 'missing.py'"),
        (["--observer", "nobody", "app.py"], 2, "No installed package offers"),
        (["--observer", "os:sep", "app.py"], 2, "has no observer method"),
        (["--store", "app.py", "app.py"], 1, "app.py"),
        (["--store", "mysql://me:hunter2@db/x", "app.py"], 1, "no store of the kind mysql"),
    ],
)
def test_bad_arguments_stop_before_the_program_starts(cli, write, folder, words, status, said):
    """Each gets its cause, and leaves nothing behind."""
    write("app.py", "open('started', 'w')")
    output = cli("run", *words, status=status)
    assert said in output and "hunter2" not in output
    assert os.listdir(folder) == ["app.py"]


def test_a_command_that_cannot_start(everycall, write):
    """The status is a shell's, and the run does not stay open."""
    write("notes.txt", "")
    done = everycall("run", "--", "./notes.txt")
    assert done.returncode == 126 and "could not start" in done.stderr
    assert stored()[0].outcome == "error"


def test_an_unreachable_store_costs_only_the_records(everycall, write):
    """The program runs and keeps its status; the summary admits the loss, without the password."""
    pytest.importorskip("psycopg")
    write("app.py", "print('fine'); raise SystemExit(4)")
    url = unused_url().replace("http://", "postgresql://me:hunter2@") + "/runs"
    done = everycall("run", "--store", url, "app.py")
    assert (done.returncode, done.stdout) == (4, "fine\n")
    assert "there is no summary" in done.stderr and "0 records" not in done.stderr
    assert "hunter2" not in done.stderr and "no model calls" not in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "--api-key SECRET",
        "--db-password=SECRET",
        "TOKEN=SECRET",
        "postgresql://me:SECRET@db/x",
        "https://host/v1?key=SECRET",
        "-k sk-proj-SECRET0123456789abc",
        "-k from-SECRET-variable",
    ],
)
def test_the_name_holds_no_credential(arguments, monkeypatch):
    """A key is found by its option, its shape, or its being in the environment; the rest is kept."""
    monkeypatch.setenv("MY_API_KEY", "from-SECRET-variable")
    name = program.name(["app.py", *arguments.split(), "--max-tokens", "5"], content=True)
    assert "SECRET" not in name
    assert name.startswith("app.py ") and name.endswith(" --max-tokens 5")
