"""A tool step's arguments and result, in a real browser."""

import pytest

from everycall._view import payloads
from tests.store.samples import step, write

expect = pytest.importorskip("playwright.sync_api").expect


def test_they_are_shown_as_text(page, store, url):
    write(store, [step(1, kind="tool", arguments='{"city":"Oslo"}', result="<b>Rain</b>")], "tools")
    page.goto(f"{url}#run=tools&step=step-1")
    expect(page.locator(".details pre")).to_have_text(['{\n  "city": "Oslo"\n}', "<b>Rain</b>"])


def test_a_run_with_very_many_has_the_start_of_each(monkeypatch):
    monkeypatch.setattr(payloads, "_TOOL_CONTENT_CHARS", 12)
    shown = payloads.steps_of([step(1, result="Rain"), step(2, result="Rain and wind")])
    assert [each["result"] for each in shown] == ["Rain", "Rain a…"]
