import re
import runpy
from pathlib import Path

import pytest

import everycall
from everycall._runtime.observer_methods import RECORD_METHODS
from tests.support import manual

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))


def test_the_contributors_recipes_name_real_files():
    named = re.findall(r"`([\w/.]+\.py)`", (ROOT / "CONTRIBUTING.md").read_text())
    files = [path.as_posix() for folder in ("src", "tests") for path in (ROOT / folder).rglob("*.py")]
    assert named and [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return [text for language, text in manual.blocks(page) if language == "python"]


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guide_can_be_followed(page, tmp_path):
    """Its programs and commands run in real processes, and print what the guide shows."""
    pytest.importorskip("uvicorn")
    manual.follow(page, tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page not in GUIDES], ids=name_of
)
def test_a_pages_examples_run(page, provider, tmp_path, monkeypatch):
    """In order, as one script, against a provider on loopback."""
    for sdk, path in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
        monkeypatch.setenv(f"{sdk}_API_KEY", "key")
        monkeypatch.setenv(f"{sdk}_BASE_URL", provider.url + path)
    monkeypatch.chdir(tmp_path)
    Path("program.py").write_text("\n".join(examples(page)))
    try:
        runpy.run_path("program.py")
    except ModuleNotFoundError as error:
        pytest.importorskip(error.name)
        raise


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_and_anchor_resolves(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)", prose(page)) if not resolves(link)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [name for name in map(name_of, PAGES) if f"({name})" not in readme] == ["README.md"]


def test_every_page_that_the_source_names_exists():
    files = [path for folder in ("src", "benchmarks", "examples") for path in (ROOT / folder).rglob("*.py")]
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and named - set(map(name_of, PAGES)) == set()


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
