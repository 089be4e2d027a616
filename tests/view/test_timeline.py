"""The list of runs, the timeline and the charts, in a real browser."""

import re

import pytest

from everycall._view.answers import RUNS_A_PAGE
from tests.store.samples import EPOCH, attempt, step, write
from tests.view.browsing import viewing
from tests.view.stories import HOSTILE, UNANSWERED, long

expect = pytest.importorskip("playwright.sync_api").expect


def row(page, record_id):
    return page.locator(f'.row[data-id="{record_id}"]')


def attempts(page):
    return page.locator('.row[data-kind="attempt"]')


def test_open_a_run_filter_and_click_an_attempt(page, url):
    """A user goes from the list to one attempt's error; the link can be shared, and Back undoes each move."""
    page.goto(url)
    expect(page.locator(".runs tbody tr").first).to_contain_text("support agent")
    page.get_by_role("link", name="support agent").click()
    expect(attempts(page)).to_have_count(7)
    page.get_by_role("button", name="Failed").click()
    expect(attempts(page)).to_have_count(3)
    page.get_by_role("searchbox").fill("REFUND slow")
    expect(attempts(page)).to_have_count(1)
    attempts(page).click()
    expect(page.locator(".failure")).to_have_text("HTTP 429 · rate_limitSlow down.")

    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("REFUND slow")
    expect(attempts(page)).to_have_attribute("aria-selected", "true")
    expect(page.locator(".details")).to_contain_text("Refund it.")
    page.go_back()
    expect(page.locator(".details")).to_be_hidden()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(attempts(page)).to_have_count(3)


def test_trouble_is_named_in_words(page, address_of):
    """Retries, back-off, moves, side calls and broken streams are told apart without colour."""
    page.goto(address_of("support"))
    expect(page.locator(".canvas .label")).to_have_text(
        [
            "greetingturn",
            "big",
            "find_ordertool",
            "tinytitle",
            "refundturn",
            "3 attemptsanswered by small",
            "bigHTTP 429",
            "bigHTTP 500retry, waited 2 s",
            "primary → fallbackexhausted",
            "smallfallback→ refund_order",
            "smallstream broke",
            "bigreplay",
        ]
    )
    expect(row(page, "orphan")).to_have_attribute("aria-level", "1")
    failed = row(page, "limited").locator(".bar").bounding_box()
    gap = row(page, "again").locator('.bar[data-tone="gap"]').bounding_box()
    assert gap["x"] == pytest.approx(failed["x"] + failed["width"], abs=1)
    assert gap["width"] == pytest.approx(2 * failed["width"], abs=1)


def test_unknown_is_never_zero(page, url):
    """Unreported usage and unpriced models read "unknown", and sums that hold them say so."""
    page.goto(f"{url}#run=support&attempt=cut")
    expect(page.locator(".details .stat b")).to_have_text(["unknown", "unknown", "unknown", "1 s"])
    expect(row(page, "title").locator(".cost")).to_have_text("unknown")
    expect(row(page, "turn-1").locator(".cost")).to_have_text("≥ $0.2500")
    expect(page.locator(".summary .stat").last).to_have_text("Cost≥ $0.75001 without usage, 1 unpriced")


def test_sums_in_the_browser_equal_the_stores(page, store, url):
    """A step that holds the whole run shows the run's own totals."""
    kinds = [
        {},
        {"cost_usd": None},
        UNANSWERED,
        UNANSWERED | {"status": 429},
        {"source": "replay"},
        {"source": "manual"},
    ]
    records = [attempt(n, step_id="step-0", **{"cost_usd": 0.125} | kind) for n, kind in enumerate(kinds)]
    write(store, [step(0), *records], "sums", started_at=EPOCH - 9)
    page.goto(f"{url}#run=sums&step=step-0")
    for place in (".summary", ".details"):
        expect(page.locator(f"{place} .stat", has_text="Cost")).to_have_text(
            "Cost≥ $0.25001 without usage, 1 unpriced"
        )
        expect(page.locator(f"{place} .stat", has_text="Tokens").locator("b")).to_have_text("≥ 75")


def test_charts(page, url):
    """Cost, tokens, cache hits and times are charted, for the attempts that pass the filters."""
    page.goto(f"{url}#run=support")
    page.get_by_role("button", name="Charts").click()
    for title, rows in {
        "by model": ["small 2 ≥ $0.5000 ≥ 25", "big 4 $0.2500 1.05K", "tiny 1 unknown 25"],
        "by step": ["refund 4 ≥ $0.5000 ≥ 25", "greeting 1 $0.2500 1.05K", "find_order 1 unknown 25",
                    "(no step) 1 \N{EN DASH} \N{EN DASH}"],
        "by side task": ["(main work) 6 ≥ $0.7500 ≥ 1.08K", "title 1 unknown 25"],
        "Cache hits": ["small 20 0%", "big 1K 90%", "tiny 20 0%"],
        "Latency": ["big 2 1 s 1 s 1 s", "tiny 1 1 s 1 s 1 s", "small 1 1 s 1 s 1 s"],
        "first chunk": ["big 1 250 ms 250 ms 250 ms"],
    }.items():  # fmt: skip
        expect(page.locator(".card", has_text=title).locator("tbody tr")).to_have_text(
            rows, use_inner_text=True
        )
    page.get_by_label("Model", exact=True).select_option("tiny")
    expect(page.locator(".card").first.locator("tbody th")).to_have_text(["tiny"])


def test_hostile_markup_stays_text(page, address_of):
    """Markup in any field is shown as it was written, and makes no element and no request."""
    address = address_of("hostile")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    page.locator('.row[data-kind="attempt"]').click()
    expect(page.locator(".message .text").first).to_have_text(HOSTILE)
    for fold in page.locator(".details section > details > summary").all():
        fold.click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator(".failure .text")).to_have_text(HOSTILE)
    page.get_by_role("button", name="Charts").click()
    expect(page.locator(".chart tbody th").first).to_have_text(HOSTILE)
    expect(page.locator("img, #pwned")).to_have_count(0)
    home = address.partition("#")[0]
    assert {each for each in requests if not each.startswith(f"{home}api/")} == {home}


def test_keyboard_alone(page, url):
    """Runs, rows, folds, details, search, charts, theme and help all work without a mouse."""
    page.goto(url)
    expect(page.locator(".runs")).to_be_visible()
    press = page.keyboard.press
    press("j")
    press("Enter")
    expect(page.get_by_role("tree")).to_be_focused()
    press("ArrowLeft")
    expect(attempts(page)).to_have_count(5)
    press("n")
    press("Enter")
    expect(page.locator(".failure")).to_contain_text("429")
    press("ArrowDown")
    expect(page.locator(".failure")).to_contain_text("500")
    press("Enter")
    expect(page.locator(".details-body")).to_be_focused()
    press("Escape")
    expect(page.locator(".details")).to_be_hidden()
    expect(page.get_by_role("tree")).to_be_focused()
    press("c")
    expect(page.locator(".charts")).to_be_focused()
    press("c")
    expect(page.get_by_role("tree")).to_be_focused()
    press("?")
    expect(page.get_by_role("dialog")).to_be_visible()
    press("Escape")
    press("/")
    page.keyboard.type("title")
    expect(attempts(page)).to_have_count(1)


def test_light_and_dark(page, url):
    """The theme follows the system until the user picks one, which is then kept."""
    page.emulate_media(color_scheme="dark")
    page.goto(url)
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.get_by_role("button", name="Light or dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_narrow_screen(page, url):
    """On a phone nothing spills sideways, and the details take the whole screen."""
    page.set_viewport_size({"width": 380, "height": 700})
    for address, ready in (
        ("", ".runs"),
        ("#run=support&tab=charts", ".card"),
        ("#run=support", ".canvas .row"),
    ):
        page.goto(url + address)
        expect(page.locator(ready).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 380
    row(page, "rescued").click()
    expect(page.locator(".details-body")).to_be_focused()
    assert page.locator(".details").bounding_box()["width"] == 380
    page.keyboard.press("Escape")
    expect(page.get_by_role("tree")).to_be_focused()


def test_empty_states(page, url):
    """Wherever there is nothing to show, the page says why."""
    for address, words in {
        "q=nothing-like-it": "No run matches",
        "run=empty": "No model calls in this run",
        "run=gone": "has no run 'gone'",
        "run=support&q=zebra": "Nothing matches",
        "run=support&attempt=gone": "Not in this timeline",
    }.items():
        page.goto(f"{url}#{address}")
        expect(page.locator(".empty")).to_contain_text(words)


def test_runs_are_searched_filtered_and_paged(page, tmp_path):
    """Every run can be reached, by paging, by a word or by its outcome."""
    path = tmp_path / "many.db"
    for n in range(RUNS_A_PAGE + 1):
        records = [attempt(n, model="rare", outcome="error")] if n == 7 else []
        write(path, records, f"r{n}", name=f"job {n}", started_at=EPOCH + n, outcome="ok" if n else "error")
    names = page.locator(".runs a")
    with viewing(path) as url:
        page.goto(url)
        expect(names).to_have_count(RUNS_A_PAGE)
        page.get_by_role("link", name="Older").click()
        expect(names).to_have_text(["job 0"])
        page.get_by_role("searchbox").fill("rare")
        expect(names).to_have_text(["job 7"])
        page.goto(f"{url}#")
        page.get_by_label("Outcome").select_option("error")
        expect(names).to_have_text(["job 0"])
        page.goto(f"{url}#")
        page.get_by_role("button", name="With failed attempts").click()
        expect(names).to_have_text(["job 7"])
    expect(page.get_by_role("status")).to_contain_text("does not answer")


def test_ten_thousand_attempts(page, store, url):
    """A long run keeps a screenful of rows, and a link or a key reaches any part of it."""
    write(store, list(long(10_000)), "long", started_at=EPOCH - 5)
    page.goto(f"{url}#run=long&attempt=attempt-00007000")
    expect(row(page, "attempt-00007000")).to_be_in_viewport()
    page.keyboard.press("End")
    expect(row(page, "attempt-00009999")).to_be_in_viewport()
    expect(page).to_have_url(re.compile("attempt-00009999"))
    assert page.get_by_role("treeitem").count() < 50
