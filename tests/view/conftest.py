"""Each module has one store, one server and one browser; each test has a fresh tab."""

import os

import pytest
from click.testing import CliRunner

from everycall._cli import main
from tests.view.browsing import chromium, find_chromium, viewing
from tests.view.stories import write_stories


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("view") / "runs.db"
    write_stories(path)
    return path


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def either_store(request, tmp_path_factory):
    """An empty store of each kind in turn, for a module to fill as its own `store`."""
    if request.param == "sqlite":
        return tmp_path_factory.mktemp("view") / "runs.db"
    server = request.getfixturevalue("postgres")
    server.start()
    return server.emptied_database()


@pytest.fixture(scope="module")
def url(store):
    pytest.importorskip("starlette")
    pytest.importorskip("uvicorn")
    with viewing(store) as address:
        yield address


# Not for the whole session: Playwright keeps an event loop running, which would break async tests.
@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The viewer's tests need chromium on PATH.")
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """Fails the test on any script error, policy violation or pop-up."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    tab = browser.new_page(viewport={"width": 1400, "height": 800}, reduced_motion="reduce")
    problems = []
    tab.on("pageerror", lambda error: problems.append(error.stack))
    tab.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
    tab.on("console", lambda line: "Failed to load resource" in line.text or problems.append(line.text))
    yield tab
    tab.close()
    assert not problems


@pytest.fixture
def report(store, tmp_path):
    """A function that writes a run's report, and gives its path."""

    def write(run):
        path = tmp_path / f"{run}.html"
        result = CliRunner().invoke(main, ["report", run, "--store", str(store), "-o", str(path)])
        assert result.exit_code == 0, result.output
        return path

    return write


@pytest.fixture(params=["view", "report"])
def address_of(request, report):
    """A function that gives a run's address, in the served viewer and then in a report."""
    if request.param == "report":
        return lambda run: f"{report(run).as_uri()}#run={run}"
    return lambda run: f"{request.getfixturevalue('url')}#run={run}"
