"""Everything that 0.1.0 wrote opens whole, and reading it changes nothing."""

import json
import runpy
import shutil
from pathlib import Path
from urllib.parse import urljoin

import pytest
import urllib3
from click.testing import CliRunner
from openai import OpenAI

from everycall import Attempt, open_store
from everycall._cli import main
from everycall.testing import replay
from tests.store import released
from tests.store.released import FOLDER, as_then
from tests.store.samples import sql, write
from tests.support.provider import unused_url
from tests.view.browsing import viewing


@pytest.fixture
def exported(where):
    return released.restore(where)


@pytest.fixture(params=["as it was", "upgraded"])
def store(request, where, exported, tmp_path, monkeypatch):
    """The released store. It is read-only: a file's bytes must stay, and a role can only select."""
    (tmp_path / "project").mkdir()
    (tmp_path / "project/pyproject.toml").touch()
    shutil.copy(FOLDER / "agent.py", tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    if isinstance(where, str):
        sql(where, "DROP ROLE IF EXISTS analyst; CREATE ROLE analyst LOGIN PASSWORD 'word'")
        sql(where, "GRANT USAGE ON SCHEMA everycall TO analyst")
        sql(where, "GRANT SELECT ON ALL TABLES IN SCHEMA everycall TO analyst")
    if request.param == "upgraded":
        write(where, [], "upgrade")
    if isinstance(where, str):
        yield f"postgresql://analyst:word@{where.partition('@')[2]}"
    else:
        where.chmod(0o400)
        before = where.read_bytes()
        yield where
        assert where.read_bytes() == before


def cli(store, *words):
    result = CliRunner().invoke(main, [*words, "--store", str(store)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_records_read_whole_with_new_fields_at_their_defaults(store, exported):
    """Through `open_store` and `export` alike."""
    lines = [json.loads(line) for line in cli(store, "export").splitlines()]
    assert as_then(lines, exported) == exported
    blank = Attempt(id="", run_id="", call_id="", started_at=0).to_dict()
    old_attempts = [line for line in exported if line["type"] == "attempt"]
    assert [each.to_dict() | {"type": "attempt"} for each in open_store(store).attempts()] == [
        blank | line for line in old_attempts
    ]


def test_the_costs_json_only_gains_keys(store):
    """A script that read it then reads it now."""
    then = json.loads((FOLDER / "costs.json").read_bytes())
    assert as_then(json.loads(cli(store, "costs", "--json")), then) == then


def test_the_coverage_json_only_gains_keys(store):
    """The same items, covered as they were."""
    then = json.loads((FOLDER / "coverage.json").read_bytes())
    del then["warnings"]
    assert as_then(json.loads(cli(store, "coverage", "--json")), then) == then


def test_every_command_reads_it(store):
    """The tree, a conversation, the lists and the report."""
    assert "shop" in cli(store, "runs", "--search", "gpt-4o")
    assert "calls find_order" in cli(store, "show")
    assert "Où est 7" in cli(store, "show", "--attempt", "2")
    for by, key in {"step": "title", "session": "ann", "leg": "(none)"}.items():
        assert key in cli(store, "costs", "--by", by)
    cli(store, "report", "-o", "run.html")
    assert Path("run.html").stat().st_size > 10_000


def test_the_viewer_reads_it(store, exported):
    """Its list of runs, a run's timeline and an attempt's content."""
    pytest.importorskip("starlette")
    pytest.importorskip("uvicorn")
    run_id = exported[0]["id"]
    with viewing(store) as url:

        def ask(route, **query):
            return urllib3.request("GET", urljoin(url, f"/api/{route}"), fields=query).json()

        assert ask("runs")["runs"][0]["id"] == run_id
        first, second = ask("run", id=run_id)["attempts"]
        assert first["tool_names"] == ["find_order"]
        assert ask("attempt", run=run_id, id=second["id"])["text"] == "Où est 7"


def test_the_views_answer_plain_sql(store):
    """Under the rights that were granted before any upgrade."""
    assert sql(store, "SELECT model, text FROM attempts ORDER BY started_at") == [
        ("gpt-4o-mini", None),
        ("gpt-4o", "Où est 7"),
    ]


def test_the_replay_file_plays():
    """With no provider to fall back on."""
    converse = runpy.run_path(str(FOLDER / "agent.py"))["converse"]
    with replay(FOLDER / "replay.jsonl", mode="none"):
        assert converse(OpenAI(base_url=unused_url() + "/v1", api_key="key")) == ("find_order", "Où est 7")
