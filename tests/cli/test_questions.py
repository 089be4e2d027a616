"""Filters, `search`, CSV and JSON, and finding the store."""

import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from everycall._records.attempts import Encoded
from tests.cli.stores import START, attempt, event, refused, step, store_run

DAY = 86_400


def of(customer, text="hi"):
    message = json.dumps({"role": "user", "content": text}).encode()
    return Encoded(messages=(message,), attributes=json.dumps({"customer": customer}).encode())


@pytest.fixture
def shop():
    acme = b'{"customer":"acme"}'
    records = [
        step("job"),
        step("acme's turn", parent_id="job", encoded_attributes=acme),
        step("tool", 1, parent_id="acme's turn"),
        step("another's turn", 2, parent_id="job"),
        attempt(0, id="first", call_id="c1", step_id="acme's turn", encoded=of("acme", "my\n\x1b[2Jparcel")),
        attempt(2, id="second", step_id="another's turn", model="small", encoded=of("=1+1", "no parcel")),
        event("recover", 0.5, "primary", call_id="c1", down_s=1.0),
        event("recover", 2.5, "primary", down_s=1.0),
    ]
    store_run(records, id="old")
    store_run([attempt(DAY, id="third", cost_usd=1.0, encoded=of("acme"))], id="new", at=START + DAY)


def test_costs_by_several_keys(cli, shop):
    words = ["costs", "--by", "day", "--by", "attr:customer"]
    report = json.loads(cli(*words, "--where", "model=big", "--json"))
    assert report["by"] == ["day", "attr:customer"]
    groups = [(group["key"], group["cost_usd"]) for group in report["groups"]]
    assert groups == [(["2023-11-15", "acme"], 1.0), (["2023-11-14", "acme"], 0.25)]
    lines = [line.split() for line in cli(*words, "--limit", 1).splitlines()]
    assert [line[:2] for line in lines[:3]] == [
        ["day", "attr:customer"],
        ["2023-11-15", "acme"],
        ["(2", "more)"],
    ]
    assert lines[3][-1] == "$1.50"
    assert cli("costs", "new", "--until", "2023-11-15") == "No model call matches.\n"


def test_a_key_stays_text_in_a_spreadsheet(cli, shop):
    rows = list(csv.DictReader(io.StringIO(cli("costs", "--by", "attr:customer", "--csv"))))
    found = [
        (row["attr:customer"], row["input_tokens"], row["reasoning_tokens"], row["cost_usd"]) for row in rows
    ]
    assert found == [("acme", "200", "", "1.25"), ("'=1+1", "100", "", "0.25")]


def test_search_lists_hits_and_says_when_there_are_more(cli, shop):
    hits = json.loads(cli("search", "Parcel", "--json"))
    assert [(hit["run_id"], hit["attempt_id"]) for hit in hits] == [("old", "first"), ("old", "second")]
    assert hits[0]["excerpt"] == "my\n\x1b[2Jparcel"
    said = cli("search", "parcel", "--limit", 1)
    assert "user: my \\x1b[2Jparcel" in said and "show old --attempt first" in said and "--limit 0" in said
    assert cli("search", "parcel", "--since", "2023-11-15") == "No attempt holds that text.\n"


def test_export_with_a_filter_gives_a_customers_records_from_every_run(cli, shop):
    lines = map(json.loads, cli("export", "--where", "attr:customer=acme").splitlines())
    ids = [line.get("id") or line["call_id"] for line in lines]
    assert ids == ["old", "job", "acme's turn", "tool", "first", "c1", "new", "third"]


def test_runs_takes_filters(cli, shop):
    assert [run["id"] for run in json.loads(cli("runs", "--where", "model=small", "--json"))] == ["old"]
    assert cli("runs", "--since", "1h") == "No run matches.\n"
    assert "white space" in cli("runs", "--where", "model=small\r")
    assert "old" in cli("runs", "--where", "model = small")


def test_show_writes_json(cli, shop):
    shown = json.loads(cli("show", "old", "--json"))
    assert (shown["run"]["id"], len(shown["steps"]), len(shown["fallback_events"])) == ("old", 4, 2)
    assert shown["attempts"][1] == json.loads(cli("show", "old", "--attempt", 2, "--json"))
    assert shown["attempts"][1]["messages"] == [{"role": "user", "content": "no parcel"}]


def test_a_rejected_attempt_shows_the_viewers_dash(cli):
    store_run([refused()])
    drawn = cli("show")
    assert drawn.count("\N{EN DASH}") == 3 + 4 and "unknown" not in drawn
    assert "\\u" not in cli("show", charset="ascii")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("costs --by customer", "attr:NAME"),
        ("costs --json --csv", "not both"),
        ("runs --since yesterday", "not a time"),
        ("show --curl", "--attempt"),
        ("prune", "Say what to delete"),
        ("prune --where session=", "no value"),
        ("prune --max-size 500", "not a size"),
        ("prune --max-size 1kB", "empty store"),
        ("prune --max-size 1GB --where model=big", "does not go with"),
    ],
)
def test_what_cannot_be_meant_is_refused(cli, words, said):
    store_run([attempt()])
    assert said in cli(*words.split(), status=2)


def test_the_store_is_found_from_a_subfolder_of_its_repository(cli, shop, folder, monkeypatch):
    (below := folder / "src/app").mkdir(parents=True)
    monkeypatch.chdir(below)
    assert len(json.loads(cli("runs", "--json"))) == 2
    said = cli("prune", "--where", "attr:customer=acme", "--older-than", "1d")
    assert (
        f"Pruning {folder}/.everycall/runs.db\nDeleted 1 run, 2 attempts, 2 steps, 1 fallback event" in said
    )
    assert "nothing was deleted" in cli("prune", "--max-size", "1 GiB")
    Path("../.git").mkdir()
    assert "no store" in cli("runs", status=1)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_ignores_our_folder_and_no_other(shop):
    store_run(where="data/runs.db")
    status = subprocess.run(
        "git init -q && git status --porcelain", shell=True, capture_output=True, text=True
    )
    assert status.stdout == "?? data/\n"
