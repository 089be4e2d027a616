"""`everycall run --max-cost` and `--max-calls`."""

import sys

import pytest

from tests.cli.stores import stored
from tests.support.provider import Answer, Usage

LOOP = """
from ask import ask

def loop(_):
    for _ in range(6):
        try:
            ask()
        except Exception as error:
            last = error
    return str(last)
"""
# With -I it cannot join the run, and so stands for a program in another language.
FOREIGN = """
import json, os, urllib.error, urllib.request

body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}).encode()
try:
    while True:
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
except urllib.error.HTTPError as error:
    print(error.status, error.headers["x-should-retry"], json.load(error)["error"]["message"])
"""


@pytest.mark.parametrize("cap", [("--max-calls", "4"), ("--max-cost", "$2.00")])
def test_a_cap_holds_across_child_processes(everycall, cli, write, provider, cap):
    """Each call costs $0.60, at rates with which a reserve covers it."""
    write("rates.json", '{"*": {"input": 0, "output": 6000}}')
    provider.default = Answer(usage=Usage(input=10, output=100))
    write("loop.py", LOOP)
    write(
        "app.py",
        """
        import multiprocessing, loop
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(3) as pool:
                print(pool.map(loop.loop, range(3), chunksize=1)[0])
        """,
    )
    done = everycall("run", *cap, "--prices", "rates.json", "app.py")
    assert f"The budget '{cap[0]}' refused a call" in done.stdout, done.stderr
    assert "Refused by a budget, and not sent: 14 attempts." in done.stderr
    assert (provider.count, stored()[0].totals.refused) == (4, 14)
    assert "refused BudgetExceeded" in cli("show")


def test_a_cap_holds_through_the_proxy(everycall, write, provider):
    """A call that passes both the program's own taps and the proxy counts once."""
    pytest.importorskip("aiohttp")
    write("foreign.py", FOREIGN)
    write(
        "app.py",
        """
        import os, subprocess, sys, urllib3
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Mine"}]}
        urllib3.request("POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        subprocess.run([sys.executable, "-I", "foreign.py"])
        """,
    )
    done = everycall(
        "run", "--proxy", "--max-calls", 3, "app.py", env={"OPENAI_BASE_URL": f"{provider.url}/v1"}
    )
    assert done.stdout.startswith("400 false") and "3 of 3 calls" in done.stdout, done.stderr
    assert (provider.count, stored()[0].totals.refused) == (3, 1)


@pytest.mark.parametrize("cap", [("--max-cost", "2,50"), ("--max-cost", "nan"), ("--max-calls", "-1")])
def test_a_bad_cap_is_refused(cli, cap):
    assert cap[0] in cli("run", *cap, "--", sys.executable, "-c", "", status=2)


def test_a_cap_that_is_not_reached_adds_nothing_to_the_programs_output(everycall, write):
    """The budget ends before Python takes the modules apart, and after the program's exit callbacks."""
    write("app.py", "import atexit; from ask import ask; ask(); atexit.register(ask)")
    done = everycall("run", "--max-calls", 9, "app.py")
    assert done.stderr.lstrip().startswith("everycall: 2 calls"), done.stderr


def test_a_cap_holds_in_the_programs_exit_callbacks(everycall, write, provider):
    """They run while the budget is still open."""
    write("app.py", "import atexit; from ask import ask; atexit.register(ask); ask()")
    everycall("run", "--max-calls", 1, "app.py")
    assert provider.count == 1
