"""The overview, content search, findings and comparison, in a real browser and on both stores."""

import pytest

from everycall._records.attempts import Encoded, ToolCall, Usage
from everycall._records.jsontext import dumps
from everycall._store.filters import EVERYTHING, KEY_NAMES
from everycall._store.queries import open_queries
from everycall._view.overview import MOST_GROUPS, MOST_SERIES, overview
from tests.store.samples import EPOCH, attempt, step, write
from tests.view.stories import HOSTILE, at, encoded, said

expect = pytest.importorskip("playwright.sync_api").expect

DAY = 86_400
RULES = "Follow the shop's rules. " * 400


def shop():
    """Three days, from 14 November 2023, of which the second is quiet."""
    for n, (day, model, customer, usd) in enumerate(
        [(0, "big", "acme", 4.0), (0, "small", HOSTILE, 1.0), (2, "big", HOSTILE, 2.0)]
    ):
        request = Encoded(
            said("Where is my Parcel (A+1)?", *["Still waiting."] * n),
            attributes=dumps({"customer": customer}),
        )
        text = HOSTILE if n == 2 else "On its way."
        yield attempt(
            n,
            id=f"n{n}",
            started_at=EPOCH + day * DAY + n,
            model=model,
            cost_usd=usd,
            text=text,
            encoded=request,
        )


def agent(headers):
    """A call for each header of the system prompt. One that keeps the previous header hits the cache."""
    yield step(0, name="answer")
    for n, header in enumerate(headers):
        cached = 2000 if n and header == headers[n - 1] else 0
        system = f"{header}\n{RULES}"
        messages = (*encoded({"role": "system", "content": system}), *said(*map(str, range(n + 1))))
        yield attempt(
            n, id=f"call-{n}", step_id="step-0", **at(n - 10 * DAY, n - 10 * DAY + 0.5), cost_source="list",
            model="gpt-4o", response_model="gpt-4o", system_prompt=system, messages=messages,
            usage=Usage(2200, 10, cached), cost_usd=0.0031 if cached else 0.0056,
            tool_calls=(ToolCall(str(n), "look_up", f'{{"n":{n}}}'),),
        )  # fmt: skip


@pytest.fixture(scope="module")
def store(either_store):
    write(either_store, list(shop()), "shop", name="the shop")
    write(either_store, list(agent(["Today"] * 2)), "good", name="good run", started_at=EPOCH - 2)
    write(
        either_store,
        list(agent([f"{n} {HOSTILE}" for n in "123"])),
        "bad",
        name=HOSTILE,
        started_at=EPOCH - 1,
    )
    return either_store


def cells(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title)).locator("tbody tr")


def fits_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 700})
    return page.evaluate("[...document.querySelectorAll('main, .findings')].every(e => e.scrollWidth <= 380)")


def test_overview(page, url):
    """Spend by day and any key, which a click narrows to one customer and then to one day's hours."""
    page.goto(f"{url}#view=overview&from=2023-11-14")
    expect(cells(page, "By model")).to_have_text(
        ["big 2 $6.00 86% 50 0 Runs", "small 1 $1.00 14% 25 0 Runs"], use_inner_text=True
    )
    days = page.locator(".periods a")
    expect(days).to_have_count(3)
    expect(days.first).to_have_attribute("title", "Nov 14: $5.00\nbig: $4.00\nsmall: $1.00")
    heights = [bar.bounding_box()["height"] for bar in days.locator("i").all()]
    assert [height / heights[1] for height in heights] == pytest.approx([4, 1, 2], rel=0.05)
    keys = page.get_by_label("Group by").locator("option").evaluate_all("all => all.map(each => each.value)")
    assert set(keys) == {*KEY_NAMES, "attr:"}

    page.get_by_label("Group by").select_option("attr:")
    page.get_by_label("Attribute", exact=True).fill("customer")
    page.keyboard.press("Enter")
    page.locator(".groups").get_by_role("link", name=HOSTILE).click()
    total = page.locator(".stat", has_text="Cost").locator("b")
    expect(total).to_have_text("$3.00")
    days.last.click()
    expect(total).to_have_text("$2.00")
    expect(page.get_by_role("heading", name="Cost by hour")).to_be_visible()
    expect(page.locator("img, #pwned")).to_have_count(0)
    assert fits_a_phone(page)

    page.get_by_label("Add a filter").fill("colour=red")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'colour' is not a key")
    page.get_by_role("button", name="colour=red").click()
    expect(total).to_have_text("$2.00")


def test_a_long_and_varied_overview_is_summed_up(tmp_path):
    """Half a year is drawn by month, and the cheapest of many groups as one, with nothing left out."""
    count = MOST_GROUPS + 10
    records = [
        attempt(n, started_at=EPOCH + 3 * n * DAY, session_id=f"s{n}", cost_usd=1.0 + n) for n in range(count)
    ]
    write(tmp_path / "runs.db", records)
    found = overview(open_queries(tmp_path / "runs.db"), "session", EVERYTHING)
    assert [period["start"][:10] for period in found["periods"][1:3]] == ["2023-12-01", "2024-01-01"]
    assert (len(found["series"]), found["groups"][-1]["label"]) == (MOST_SERIES + 1, "(10 more)")
    drawn = [part for period in found["periods"] for part in period["parts"] if part]
    for parts in (drawn, [group["totals"] for group in found["groups"]]):
        assert sum(part["cost_usd"] for part in parts) == count * (count + 1) / 2


def test_search(page, url):
    """Text is found where it first appears, marked as text, and a click opens that attempt."""
    page.goto(f"{url}#q=parcel (a%2B1")
    page.get_by_role("link", name="Search the messages instead").click()
    expect(page.locator(".hit mark")).to_have_text(["Parcel (A+1"])
    page.get_by_role("searchbox").fill("<img src=x")
    page.keyboard.press("Enter")
    expect(page.locator(".hit")).to_have_count(4)
    page.get_by_label("Add a filter").fill("model=big")
    page.keyboard.press("Enter")
    expect(page.locator(".hit mark")).to_have_text(["<img src=x"])
    expect(page.locator("img, #pwned")).to_have_count(0)
    page.get_by_role("link", name="the shop").click()
    expect(page.locator('.row[aria-selected="true"]')).to_have_attribute("data-id", "n2")
    page.get_by_role("link", name="Search", exact=True).click()
    expect(page.locator(".hit")).to_have_count(1)
    page.get_by_label("Period").select_option("24h")
    expect(page.locator(".empty")).to_contain_text("No attempt holds this text")
    assert fits_a_phone(page)


def test_findings(page, url, report):
    """A finding has its place, its dollars and links to its attempts; a healthy run has only its context."""
    page.goto(f"{url}#run=good&tab=findings")
    expect(page.locator(".findings")).to_contain_text("No waste found")
    expect(cells(page, "Context").locator("th")).to_have_text(
        ["System prompt", "Tool definitions", "History", "Tool results"]
    )
    expect(page.locator(".card", has_text="Context")).to_contain_text("4,400 input tokens")

    finding = page.locator(".finding")
    for home in (url, report("bad").as_uri()):
        page.goto(f"{home}#run=bad&tab=findings")
        expect(finding.locator(".title")).to_have_text("Cache misssystem changed")
        expect(finding.locator(".waste")).to_contain_text("$0.005")
        expect(finding.locator("del, ins")).to_have_text(["1", "2"])
        expect(page.locator(".card", has_text="Context")).to_contain_text("6,600 input tokens")
        expect(page.locator("img, #pwned")).to_have_count(0)
    assert fits_a_phone(page)
    finding.get_by_role("link", name="#3").click()
    expect(page.locator(".details")).to_contain_text("call-2")


def test_comparison(page, url):
    """Two runs that are picked in the list show their changes, and where their prompts part."""
    page.goto(url)
    for name in ("good run", HOSTILE):
        page.locator(".runs tr", has_text=name).get_by_role("button").click()
    expect(cells(page, "Totals").first).to_have_text(
        "Cost $0.008700 $0.0168 +$0.008100 (+93%)", use_inner_text=True
    )
    expect(cells(page, "Tools called")).to_have_text(["look_up 2 3 +1 (+50%)"], use_inner_text=True)
    first = page.locator(".card", has_text="First difference")
    expect(first).to_contain_text("answer, call 1: the system prompt")
    expect(first.locator("ins")).to_contain_text("</script>")
    expect(page.locator(".pair").last).to_contain_text("only in B")
    expect(page.locator("img, #pwned")).to_have_count(0)

    page.get_by_role("button", name="Swap the runs").click()
    expect(page.get_by_label("Run A")).to_have_value("bad")
    expect(page.locator(".pair").last).to_contain_text("only in A")
    assert fits_a_phone(page)
    page.locator(".pair").last.get_by_role("link").click()
    expect(page.locator(".details")).to_contain_text("call-2")
