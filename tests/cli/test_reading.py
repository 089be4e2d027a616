import json
import os
import subprocess
import sys
import time

import pytest

from everycall import ToolCall, Usage, open_store
from everycall._cli import COMMANDS
from everycall._store.location import DEFAULT_STORE
from tests.cli.stores import attempt, event, step, store_run

READERS = ["runs", "show", "costs", "export", "prune --older-than 1d"]


def rows(output):
    return [line.split() for line in output.split("\n\n")[0].splitlines()[1:]]


def test_help_loads_no_command():
    """Start-up is quick because a command's imports wait until it is named."""
    code = "import sys, everycall._cli as c; c.main(['-h'], standalone_mode=False); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert set(COMMANDS) <= set(words)
    assert not {"msgspec", "rich", "sqlite3"} & set(words)


@pytest.mark.parametrize("words", READERS)
def test_a_missing_or_foreign_store_is_a_one_line_error(cli, folder, words):
    """Nothing is created or changed by a command that only reads."""
    assert cli(*words.split(), status=1).count("\n") == 1
    assert not list(folder.iterdir())
    (folder / "notes.db").write_text("mine")
    assert "notes.db" in cli(*words.split(), "--store", "notes.db", status=1)
    assert (folder / "notes.db").read_text() == "mine"


def test_the_store_is_the_option_else_the_variable_else_the_default(cli):
    """Each command finds its store in the same way."""
    for where in (DEFAULT_STORE, "variable.db", "option.db"):
        store_run(name=where, where=where)
    variable = {"EVERYCALL_STORE": "variable.db"}
    assert DEFAULT_STORE in cli("runs")
    assert "variable.db" in cli("runs", env=variable)
    assert "option.db" in cli("runs", "--store", "option.db", env=variable)


def test_runs_lists_the_newest_first(cli):
    """A list that was cut says how many there are."""
    for number in range(3):
        store_run([attempt()] * bool(number), id=f"r{number}", name=f"job{number}", at=1e9 + number)
    assert [(row[0], *row[-6:]) for row in rows(cli("runs"))] == [
        ("r2", "ok", "1", "1", "0", "$0.2500", "job2"),
        ("r1", "ok", "1", "1", "0", "$0.2500", "job1"),
        ("r0", "ok", "0", "0", "0", "-", "job0"),
    ]
    assert "newest 1 of 3" in cli("runs", "-n", 1)
    assert [run["id"] for run in json.loads(cli("runs", "--json", "--search", "job1"))] == ["r1"]


@pytest.mark.parametrize(
    ("by", "key"),
    {"model": "m", "provider": "p", "aux": "title", "step": "plan", "session": "s", "leg": "backup"}.items(),
)
def test_costs_groups_the_whole_store_or_one_run(cli, by, key):
    """Attempts without the key form a group of their own, so the groups add up to the total."""
    keyed = {"model": "m", "provider": "p", "aux_task": "title", "session_id": "s", "leg": "backup"}
    store_run([step("plan", id="1"), attempt(step_id="1", **keyed), attempt(model=None)], id="first")
    store_run([step("plan", id="2"), attempt(step_id="2", **keyed)], id="second")
    assert [(row[0], row[1], row[-1]) for row in rows(cli("costs", "--by", by))] == [
        (key, "2", "$0.5000"),
        ("(none)", "1", "$0.2500"),
        ("total", "3", "$0.7500"),
    ]
    assert [row[:2] for row in rows(cli("costs", "sec", "--by", by))] == [[key, "1"], ["total", "1"]]


def test_costs_folds_a_long_tail_into_one_row(cli):
    """The total is still that of every group, and JSON lists them all."""
    store_run([attempt(model=f"m{n}", cost_usd=float(n)) for n in range(1, 5)])
    table = [(row[0], row[-1]) for row in rows(cli("costs", "-n", 2))]
    assert table == [("m4", "$4.00"), ("m3", "$3.00"), ("(2", "$3.00"), ("total", "$10.00")]
    assert len(json.loads(cli("costs", "-n", 2, "--json"))["groups"]) == 4


def test_costs_never_shows_the_unknown_as_zero(cli):
    """In the table it is `?`, in JSON `null`, and a partial sum is marked."""
    silent = attempt(model="silent", usage=None, cost_usd=None)
    store_run([attempt(usage=Usage(100, 10, 40)), attempt(model="local", cost_usd=None), silent])
    output = cli("costs")
    assert [(row[0], *row[4:]) for row in rows(output)] == [
        ("big", "100", "40", "10", "$0.2500"),
        ("local", "100", "-", "10", "?"),
        ("silent", "?", "?", "?", "?"),
        ("total", "200+", "40+", "20+", "$0.2500+"),
    ]
    assert "1 attempt with unknown usage" in output and "1 attempt unpriced" in output
    report = json.loads(cli("costs", "--json"))
    assert list(report) == ["version", "by", "run_id", "groups", "totals"]
    assert report["groups"][2] == {
        "key": "silent",
        "calls": 1,
        "attempts": 1,
        "failed": 0,
        "usage": Usage().to_dict(),
        "cost_usd": None,
        "unknown_usage": 1,
        "unpriced": 0,
        "lost_s": 0.0,
        "unpriced_fees": 0,
        "estimated_cost_usd": 0.0,
        "refused": 0,
    }


def test_export_is_each_record_with_its_type(cli):
    """The lines equal `to_dict()`, and any text survives the trip."""
    store_run([attempt()], id="older", at=1e9)
    text = "é\0\ud83d\u2028\n"
    store_run([step("s"), attempt(text=text), event("recover", 1, "primary", down_s=1.0)], id="newer")
    lines = [json.loads(line) for line in cli("export").split("\n")[:-1]]
    with open_store(DEFAULT_STORE) as store:
        records = [list(store.runs())[1], *store.steps(), *store.attempts("newer"), *store.fallback_events()]
    kinds = ["run", "step", "attempt", "fallback"]
    assert lines == [{"type": kind, **each.to_dict()} for kind, each in zip(kinds, records, strict=True)]
    assert lines[2]["text"] == text
    assert cli("export", "older").count("\n") == 2
    assert cli("export", "--all").count("\n") == 6


@pytest.mark.parametrize("command", ["export", "show"])
def test_a_closed_pipe_is_not_a_crash(start, command):
    """`everycall export | head` prints no traceback."""
    store_run([attempt(n) for n in range(3000)])
    process = start(command)
    assert process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == ""


def test_prune_deletes_only_what_is_older(cli):
    """It says what went, and is then a no-op."""
    now = time.time()
    store_run([attempt(started_at=now - 31 * 86_400)], id="old", at=now - 31 * 86_400)
    store_run([attempt(started_at=now - 29 * 86_400)], id="recent", at=now - 29 * 86_400)
    assert "Deleted 1 run, 1 attempt" in cli("prune", "--older-than", "30d")
    assert "nothing was deleted" in cli("prune", "--older-than", "720h")
    assert [row[0] for row in rows(cli("runs"))] == ["recent"]


@pytest.mark.parametrize("age", ["30", "-1d", "1M", "nand", "1mo", ""])
def test_prune_refuses_an_unclear_age(cli, age):
    """No unit is guessed, and nothing is deleted."""
    store_run()
    assert "such as 30d" in cli("prune", f"--older-than={age}", status=2)
    assert len(rows(cli("runs"))) == 1


def test_doctor_says_what_is_covered_and_whether_the_store_works(cli, folder):
    """A store that is not made yet is no fault, and is not made; a foreign one fails the check."""
    output = cli("doctor")
    assert any(line.split()[:1] == ["openai"] and "  covered" in line for line in output.splitlines())
    assert "gRPC and WebRTC" in output and "does not exist yet" in output
    assert not list(folder.iterdir())
    store_run()
    assert "holds 1 run" in cli("doctor")
    (folder / "notes.db").write_text("mine")
    assert "openai" in cli("doctor", "--store", "notes.db", status=1)
    assert "cannot be written" in cli("doctor", "--store", "notes.db/runs.db", status=1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_to_a_full_disk_is_an_error_of_one_line():
    """The command fails, and says that what it wrote is not everything."""
    store_run()
    with open("/dev/full", "w") as full:
        words = [sys.executable, "-m", "everycall", "export"]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode and "The output is incomplete" in done.stderr and "Traceback" not in done.stderr


def test_an_estimate_is_marked_and_kept_apart_from_the_cost(cli):
    """Each table writes it after `~`, and one line says how to get the real count."""
    guessed = attempt(1, model="silent", usage=None, cost_usd=None, estimated_cost_usd=0.125)
    store_run([attempt(), guessed])
    assert [(row[0], row[-1]) for row in rows(cli("costs"))] == [
        ("big", "$0.2500"),
        ("silent", "~$0.1250"),
        ("total", "$0.2500+~$0.1250"),
    ]
    assert rows(cli("runs"))[0][-2] == "$0.2500+~$0.1250"
    shown = cli("show")
    assert shown.count(" ~$0.1250") == 2 and shown.count("$0.2500+~$0.1250") == 1
    assert shown.count("include_usage") == 1
    totals = json.loads(cli("costs", "--json"))["totals"]
    assert (totals["cost_usd"], totals["estimated_cost_usd"], totals["unknown_usage"]) == (0.25, 0.125, 1)


def test_a_total_says_that_a_fee_has_no_price(cli):
    """The tokens' cost is in it, and a script that checks `unpriced` learns that something is not."""
    store_run([attempt(unpriced_fees=("web_search",))])
    assert rows(cli("costs"))[-1][-1] == "$0.2500+"
    shown = cli("show")
    assert "no price for web_search" in shown and "fees of unknown price on 1 attempt" in shown
    assert "attempt unpriced" not in shown
    totals = json.loads(cli("costs", "--json"))["totals"]
    assert (totals["cost_usd"], totals["unpriced"], totals["unpriced_fees"]) == (0.25, 1, 1)


def test_a_cost_that_is_stated_without_tokens_is_summed(cli):
    """Some rerankers bill by the search, and say what it cost."""
    store_run([attempt(usage=None, cost_source="stated")])
    assert json.loads(cli("costs", "--json"))["totals"]["cost_usd"] == 0.25


def test_the_tree_tells_a_refusal_from_an_empty_answer(cli):
    """It also names the tools that the provider ran."""
    store_run([attempt(refusal="No."), attempt(1, server_tool_calls=(ToolCall("1", "web_search", "{}"),))])
    first, second = (line for line in cli("show").splitlines() if line.startswith("#"))
    assert first.endswith("the model refused") and second.endswith("provider ran web_search")
