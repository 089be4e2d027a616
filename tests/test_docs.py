import re
from pathlib import Path

import pytest

import everycall
from everycall._runtime.observer_methods import RECORD_METHODS
from tests.support.programs import run_program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_contributors_recipes_name_real_files():
    named = re.findall(r"`([\w/.]+\.py)`", (ROOT / "CONTRIBUTING.md").read_text())
    files = [path.as_posix() for folder in ("src", "tests") for path in (ROOT / folder).rglob("*.py")]
    assert named and [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name_of)
def test_a_pages_examples_run(page, provider, tmp_path):
    """In order, as one script, against a provider on loopback."""
    keys = {"OPENAI_API_KEY": "key", "ANTHROPIC_API_KEY": "key"}
    urls = {"OPENAI_BASE_URL": provider.url + "/v1", "ANTHROPIC_BASE_URL": provider.url}
    result = run_program("\n".join(examples(page)), cwd=tmp_path, env=keys | urls, check=False)
    if missing := re.search(r"ModuleNotFoundError: No module named '(\w+)", result.stderr):
        pytest.importorskip(missing[1])
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere_and_the_readme_lists_every_page(page):
    """No page is lost and no link is dead."""
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page == PAGES[0] or f"({name_of(page)})" in PAGES[0].read_text(encoding="utf-8")


def test_the_contract_names_everything_public():
    """Each public name, each field of each record and each observer method."""
    contract = (ROOT / "docs/reference/records.md").read_text() + (ROOT / "docs/api.md").read_text()
    records = [
        everycall.Attempt(id="", run_id="", call_id="", started_at=0),
        everycall.Step(id="", run_id="", name="", started_at=0),
        everycall.Run(id="", started_at=0),
        everycall.Totals(),
        everycall.Usage(),
    ]
    names = {*everycall.__all__, *(field for record in records for field in record.to_dict())}
    assert names - set(re.findall(r"`(\w+)[`(]", contract)) == set()
    assert set(RECORD_METHODS) <= set(
        re.findall(r"`(\w+)`", (ROOT / "docs/reference/observers.md").read_text())
    )
