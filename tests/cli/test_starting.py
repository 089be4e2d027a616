"""What `everycall run` does before its program starts, and what it leaves until afterwards."""

import pytest

from everycall._records.runs import Run
from everycall._store.sink import open_sink
from tests.cli.stores import stored
from tests.support.programs import run_program
from tests.support.starting import SLOW_TO_IMPORT, WORKERS_CODE, among

COMMAND = """
import sys
from everycall.__main__ import main

def before_the_program(event, arguments):
    if event == "subprocess.Popen" and "app.py" in arguments[1]:
        {action}

sys.addaudithook(before_the_program)
main()
"""
PRINT_MODULES = "print(*sys.modules, flush=True)"
DEPENDENT = """
[project]
dependencies = ["everycall==0.1.0", "everycall[otel]"]
"""


@pytest.mark.parametrize("options", [[], ["--name", "mine"]], ids=["plain", "with an option"])
def test_the_program_waits_for_nothing_slow(options, write, folder):
    """Neither in the command, whose store is checked by then, nor in its own process."""
    write("pyproject.toml", DEPENDENT)
    write("app.py", f"import sys; {PRINT_MODULES}")
    done = run_program(COMMAND.format(action=PRINT_MODULES), "run", *options, "app.py", cwd=folder)
    command, program = done.stdout.splitlines()
    for_click = ["inspect", "click"] if options else []
    assert among(command, *SLOW_TO_IMPORT, *WORKERS_CODE, "tomllib", "click") == for_click
    assert among(program, *SLOW_TO_IMPORT, *WORKERS_CODE, "click", "pathlib", "sqlite3") == []
    assert (stored()[0].name, stored()[0].outcome) == ("mine" if options else "app.py", "ok")


def test_a_bad_store_is_refused_without_options_too(everycall, write, folder):
    write("app.py", "open('started', 'w')")
    done = everycall("run", "app.py", env={"EVERYCALL_STORE": "app.py"})
    assert done.returncode == 1 and "is not an everycall store" in done.stderr
    assert not (folder / "started").exists()


def test_a_store_that_goes_bad_after_its_check_costs_only_the_records(write, folder):
    write("app.py", "print('fine'); raise SystemExit(4)")
    command = COMMAND.format(action="open('runs.db', 'w').write('not a database')")
    done = run_program(command, "run", "app.py", cwd=folder, env={"EVERYCALL_STORE": "runs.db"}, check=False)
    assert (done.returncode, done.stdout) == (4, "fine\n")
    assert "there is no summary" in done.stderr and "is not an everycall store" in done.stderr


def test_a_run_that_its_program_stores_first_gets_its_owners_name_and_start():
    joined = open_sink("runs.db", Run(id="run", started_at=2.0), joined=True)
    joined.note_dropped(1)
    joined.close(None, 30)
    open_sink("runs.db", Run(id="run", name="app.py", started_at=1.0)).close(None, 30)
    run, _ = stored("runs.db")
    assert (run.name, run.started_at, run.dropped) == ("app.py", 1.0, 1)
