import json
import shutil
from xml.etree import ElementTree

import pytest

from everycall._coverage.items import Tally
from everycall._coverage.reports.files import write_reports
from everycall._coverage.reports.terminal import lines
from everycall._runtime.config import SettingsError
from tests.coverage.records import attempt, function

HOSTILE = "<img src=x onerror=alert(1)></script>\x1b[2J\x00[bold]\ud800\ufffe&"
KEY = "sk-abcdefghij0123456789"
APP = f'''
A_PROMPT = "Say <b>alpha</b> to the user."
API_KEY = "{KEY}"
PEM = """-----BEGIN PRIVATE KEY-----
MIIEvQIBADANBgkqhkiG9w0BAQEFAASC
-----END PRIVATE KEY-----"""
B_PROMPT = "Say beta."
'''


@pytest.fixture
def report(project):
    tools = [function(HOSTILE, HOSTILE, mode={"enum": [HOSTILE, 1]})]
    project.write({"shop/app.py": APP})
    report = project.measure(attempt("Say beta.", tools=tools, calls=[(HOSTILE, {"mode": 1})]))
    report.items[1].tests.add(HOSTILE)
    write_reports(
        report, project.settings(agent_cov_json="r.json", agent_cov_xml="r.xml", agent_cov_html="r.html")
    )
    return report


def test_json_has_the_documented_shape(project, report):
    """And keeps any text exactly."""
    found = json.loads((project.root / "r.json").read_text())
    assert (found["version"], found["totals"]["covered"], found["totals"]["percent"]) == (1, 2, 40)
    assert found["items"][1] == {
        "kind": "prompt",
        "name": "B_PROMPT",
        "value": None,
        "file": "shop/app.py",
        "line": 6,
        "covered": True,
        "tests": [HOSTILE],
        "description": "Say beta.",
    }
    tool = found["items"][2]
    assert (tool["name"], tool["offered"], tool["requested"], tool["ran"]) == (HOSTILE, True, True, False)
    assert [item["value"] for item in found["items"][3:]] == [HOSTILE, 1]


def test_cobertura_is_well_formed_and_agrees(project, report):
    """Its totals are the items', and its lines are the source's."""
    root = ElementTree.parse(project.root / "r.xml").getroot()
    assert [root.get(each) for each in ("line-rate", "lines-covered", "lines-valid")] == ["0.4", "2", "5"]
    marked = root.findall(".//class[@filename='shop/app.py']/lines/line")
    assert [(line.get("number"), line.get("hits")) for line in marked] == [("1", "0"), ("6", "1")]


def test_the_terminal_gets_no_control_character(report):
    """Names from the wire are spelt out."""
    text = "".join(line.text for line in lines(report, verbose=True, threshold=None))
    assert text.isprintable()
    assert r"\x1b[2J" in text


def test_the_page_shows_the_source_as_text_and_fetches_nothing(project, report):
    """In a real browser: no markup takes effect, no key shows, and a link leads to its line."""
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((project.root / "r.html").as_uri())
        page.click("#covered a")
        assert 'B_PROMPT = "Say beta."' in page.inner_text(":target")
        assert page.locator("img, script, td b").count() == 0
        text = page.inner_text("body")
    assert len(requests) == 1
    assert "Say <b>alpha</b>" in text and "<img src=x" in text
    assert KEY not in text and "MIIE" not in text


def test_one_unwritable_report_does_not_lose_the_others(project, report):
    """The error names the path."""
    with pytest.raises(SettingsError, match="shop cannot be written"):
        write_reports(report, project.settings(agent_cov_json="shop", agent_cov_html="pages"))
    assert (project.root / "pages/index.html").exists()


def test_a_percentage_is_never_rounded_up():
    """Nearly all is not shown as all."""
    assert [Tally(*each).shown for each in [(9999, 10000), (2, 3), (1, 1)]] == ["99.9%", "66.6%", "100%"]
