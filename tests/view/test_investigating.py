"""Finding a run, narrowing it down and reading its calls, in a real browser and on both stores."""

import json
import re

import openai
import pytest
from click.testing import CliRunner

import everycall
from everycall._cli import main
from everycall._records.attempts import Encoded, ToolCall
from everycall._view.answers import RUNS_A_PAGE
from tests.store.samples import EPOCH, attempt, sql, started, step, write
from tests.support.provider import Answer, Failure
from tests.view.browsing import viewing
from tests.view.stories import UNANSWERED, at, encoded, long, said, span, support

expect = pytest.importorskip("playwright.sync_api").expect

DASH = "\N{EN DASH}"
LONG_NAME = "nightly evaluation of the support agent against last week's escalated tickets, " * 2 + "shard 7"
LONG_MODEL = "accounts/acme/models/llama-4-maverick-instruct-tuned-for-support-2026-03-01"
CODE = 'def greet():\n    print("a\\nb")\n'
NUMBERS = '{"2":1.50,"1":12345678901234567891}'
CUT_OFF = """selector => [...document.querySelectorAll(selector)].filter(each => {
    const box = each.getBoundingClientRect();
    const outer = each.closest('.label, td, th, .about').getBoundingClientRect();
    return each.scrollWidth > each.clientWidth + 1 || box.right > outer.right + 1;
}).map(each => each.textContent)"""


def two_users():
    """Sessions and tools whose names start alike."""
    for n, (session, tool) in enumerate([("user-1", "find"), ("user-10", "find_all"), ("user-10", "find")]):
        yield step(n, name="turn", kind="turn", session_id=session)
        calls = (ToolCall("c", tool, "{}"),)
        yield attempt(n, step_id=f"step-{n}", session_id=session, tool_calls=calls, cost_usd=2.0**n)
    yield step(9, name="send_invoice", kind="tool")


def coding():
    """Anthropic calls whose cache marker moves on, and in which parallel tool calls share an id."""
    marked = {"role": "user", "content": [{"type": "text", "text": "Fix it.", "cache_control": {}}]}
    uses = b'{"type":"tool_use","id":"0","name":"write","input":%s},' % json.dumps({"code": CODE}).encode()
    uses += b'{"type":"tool_use","id":"0","name":"count","input":%s}' % NUMBERS.encode()
    results = [{"type": "tool_result", "tool_use_id": "0", "content": text} for text in ("x" * 3000, NUMBERS)]
    later = b'{"role":"assistant","content":[%s]}' % uses, *encoded({"role": "user", "content": results})
    common = {"api": "anthropic.messages", "system_prompt": "You write code."}
    yield attempt(1, id="asked", messages=encoded(marked), **common)
    yield attempt(2, id="worked", messages=(*said("Fix it."), *later), **common)
    yield step(3, kind="tool", arguments=json.dumps({"code": CODE}), encoded_attributes=NUMBERS.encode())


def continued():
    common = {"api": "openai.responses", "system_prompt": "Be brief"}
    first = encoded({"role": "developer", "content": "Be brief and kind."})
    yield attempt(1, id="opened", response_id="resp_1", messages=first, **common)
    request = Encoded(said("And then?"), params=b'{"previous_response_id":"resp_1"}')
    yield attempt(2, id="went-on", encoded=request, **common)


def killed():
    yield started(step(0, **span(0, 9)))
    yield attempt(1, id="rejected", step_id="step-0", outcome="error", status=400, **UNANSWERED, **at(0, 1))
    yield started(attempt(2, id="unended", step_id="step-0", model=LONG_MODEL, retry_count=1, **at(1, 9)))


@pytest.fixture(scope="module")
def store(either_store):
    stories = {"support": support(), "users": two_users(), "coding": coding(), "continued": continued()}
    for run, records in stories.items():
        write(either_store, list(records), run)
    write(either_store, list(long(300)), "3f9a77c0")
    write(either_store, list(killed()), "killed", name=LONG_NAME, outcome="interrupted", ended_at=None)
    for n, cost in enumerate([0.000412, 0.000437, 0.000391]):
        write(either_store, [attempt(n, cost_usd=cost)], f"c{n}", name=f"cheap {n}", started_at=EPOCH + n)
    idle = ", ".join(f"('idle{n}', {EPOCH - 1 - n}, 'ok')" for n in range(RUNS_A_PAGE))
    sql(either_store, f"INSERT INTO stored_runs (id, started_at, outcome) VALUES {idle}")
    return either_store


def row(page, record_id):
    return page.locator(f'.row[data-id="{record_id}"]')


def attempts(page):
    return page.locator('.row[data-kind="attempt"]')


def cost(page):
    return page.locator(".summary .stat", has_text="Cost").locator("b")


def test_the_list_sorts_filters_and_pages(page, url):
    """Cheap runs differ and sort, totals follow the filters, and the keyboard keeps its focus."""
    names, costs = page.locator(".runs a"), page.locator(".runs tbody .cost")
    page.goto(f"{url}#q=cheap")
    page.get_by_role("button", name="Cost").press("Enter")
    expect(costs).to_have_text(["$0.000437", "$0.000412", "$0.000391"])
    expect(page.locator("tfoot .cost")).to_have_text("$0.001240")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["cheap 2", "cheap 0", "cheap 1"])

    page.get_by_role("searchbox").fill("send_invoice")
    expect(names).to_have_text(["Run users"])
    page.goto(f"{url}#")
    page.get_by_label("Add a filter").fill("session=user-1")
    page.keyboard.press("Enter")
    expect(page.locator(".runs tbody").locator(".cost, .passing")).to_have_text(["$7.00", "$1.00"])
    expect(page.locator(".scope")).to_have_text("The filters keep 1 attempt of the store, which cost $1.00.")
    names.click()
    expect(cost(page)).to_have_text("$1.00")

    page.goto(f"{url}#")
    older = page.get_by_role("link", name="Older")
    older.press("Enter")
    expect(page.locator(".pages")).to_contain_text("51 to")
    expect(older).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(names).to_have_count(RUNS_A_PAGE)
    expect(page.get_by_role("link", name="Newer")).to_be_focused()


def test_a_run_is_filtered_exactly(page, url):
    """A session or a tool is not one whose name is longer, and every total is of what is shown."""
    page.goto(f"{url}#run=users")
    for control, value, total in (("Session", "user-1", "$1.00"), ("Tool", "find", "$5.00")):
        page.get_by_label(control, exact=True).select_option(value)
        expect(cost(page)).to_have_text(total)
        page.go_back()
        expect(cost(page)).to_have_text("$7.00")
        page.get_by_role("searchbox").fill(value)
        expect(cost(page)).to_have_text(total)
        page.go_back()
    page.get_by_role("searchbox").fill("user-")
    expect(page.locator(".scope")).to_have_text("Filteredof 3 attempts, $7.00")
    expect(attempts(page)).to_have_count(3)
    page.get_by_role("searchbox").fill("turn find_all")
    expect(attempts(page)).to_have_count(1)

    page.goto(f"{url}#run=support&model=big")
    expect(row(page, "turn-2").locator(".cost")).to_have_text(DASH)
    for words, found in {"HTTP 429": 1, "answered": 3, "waited": 1, "unknown": 2, "broke": 1}.items():
        page.goto(f"{url}#run=support&q={words}")
        expect(attempts(page)).to_have_count(found)
    page.get_by_role("searchbox").fill("exhausted")
    expect(page.locator(".canvas .name")).to_have_text(["refund", "3 attempts", "primary → fallback"])


def test_a_link_and_back_keep_the_place(page, url):
    """The filter, the scroll position and the selection come back; the start of an id is enough."""
    page.goto(f"{url}#run=3f9&q=gpt")
    expect(attempts(page).first).to_be_visible()
    page.get_by_role("tree").evaluate("tree => tree.scrollTop = 28 * 150")
    chosen = row(page, "attempt-00000150")
    chosen.click()
    place = chosen.bounding_box()["y"]
    expect(page).to_have_url(re.compile("top="))

    def is_as_it_was():
        expect(chosen).to_have_attribute("aria-selected", "true")
        return chosen.bounding_box()["y"] == place

    page.reload()
    assert is_as_it_was()
    page.get_by_role("button", name="Failed").click()
    expect(attempts(page)).to_have_count(6)
    page.go_back()
    assert is_as_it_was()

    page.get_by_role("link", name="Runs", exact=True).click()
    last = page.locator(".runs a").last
    last.scroll_into_view_if_needed()
    expect(page).to_have_url(re.compile(r"top=\d"))
    last.click()
    page.go_back()
    expect(last).to_be_in_viewport()
    page.goto(f"{url}#run=supp&attempt=resc")
    expect(row(page, "rescued")).to_have_attribute("aria-selected", "true")


def test_a_call_that_no_leg_answered(page, store, url, provider):
    """It reads as failed, even if the last reply arrived whole, and a move shows the error behind it."""
    provider.script(*[Failure(503, message="Overloaded today.")] * 3, Answer("No good."))
    with (
        openai.OpenAI(base_url=f"{provider.url}/v1", api_key="key") as client,
        everycall.record(store) as run,
    ):
        for _ in range(2):
            legs = everycall.Leg(client, model="big"), everycall.Leg(client, model="small")
            llm = everycall.Fallback(*legs, max_attempts=1, accept=lambda _: False)
            with pytest.raises((openai.APIStatusError, ConnectionError)):
                llm.call(lambda leg: leg.client.chat.completions.create(model=leg.model, messages=[]))
    page.goto(f"{url}#run={run.id}")
    expect(page.locator('.row[data-kind="call"] .label')).to_have_text(["2 attemptsall failed"] * 2)
    page.locator('.row[data-kind="event"]').first.click()
    expect(page.locator(".details h2")).to_have_text("primary → fallback")
    expect(page.locator(".failure")).to_contain_text("Overloaded today.")

    page.route("**/api/attempt*", lambda route: route.abort())
    attempts(page).first.click()
    expect(page.locator(".details")).to_contain_text("does not answer")
    page.unroute("**/api/attempt*")
    attempts(page).last.click()
    expect(page.locator(".details")).to_contain_text("No good.")
    expect(page.locator(".details .notice")).to_have_text(re.compile("turned it down"))
    expect(page.locator("body")).not_to_contain_text("does not answer")


def test_a_prompt_reads_as_it_was_sent(page, url):
    """Digits, order and lines are kept, old text is folded or unmarked, and one button copies all of it."""
    lines = f'{{\n  "code": """\n{CODE}"""\n}}'
    numbers = '{ "2": 1.50, "1": 12345678901234567891 }'
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{url}#run=coding&attempt=worked")
    expect(page.locator("[data-new] .role")).to_have_text(["assistant", "tool"])
    assert page.locator('[data-block="call"] pre').all_inner_texts() == [lines, numbers]
    expect(page.locator('[data-block="result"] b')).to_have_text(["write", "count"])
    expect(page.locator('[data-block="result"] pre').last).to_have_text(numbers)
    expect(page.get_by_text("You write code.")).to_be_hidden()

    page.get_by_role("button", name="Copy prompt").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("## system\nYou write code.\n\n## user\nFix it.\n\n## assistant\n")
    assert copied.endswith(f"{'x' * 3000}\n[tool result count 0]\n{NUMBERS}\n")
    page.get_by_text("System prompt, unchanged").click()
    expect(page.get_by_text("You write code.")).to_be_visible()

    row(page, "step-3").click()
    assert page.locator(".details pre").inner_text() == lines
    attributes = page.locator(".details section", has_text="Attributes").locator("dt, dd")
    expect(attributes).to_have_text(["2", "1.50", "1", "12345678901234567891"])


def test_a_continued_response_links_to_the_earlier_call(page, url, report):
    """Its instructions show too, although the first message starts like them."""
    for home in (url, report("continued").as_uri()):
        page.goto(f"{home}#run=continued&attempt=went-on")
        page.get_by_role("link", name="earlier call").click()
        expect(row(page, "opened")).to_have_attribute("aria-selected", "true")
        expect(page.locator(".message .text")).to_have_text(["Be brief", "Be brief and kind.", "Hello world"])


def test_a_killed_run_with_long_names(page, store, url, report):
    """What never ended has a bar, a rejected attempt has no spend anywhere, and no name is cut off."""
    shown = CliRunner().invoke(main, ["show", "killed", "--store", str(store)]).output
    assert re.search(f"#1 .* {DASH} +{DASH} +{DASH} ", shown)
    for home in (report("killed").as_uri(), url):
        page.goto(f"{home}#run=killed&attempt=rejected")
        expect(page.locator(".details .stat b")).to_have_text([DASH, DASH, DASH, "1 s"])
        expect(row(page, "rejected").locator(".tokens, .cost")).to_have_text([DASH, DASH])
        for unended in ("step-0", "unended"):
            assert row(page, unended).locator(".bar").bounding_box()["width"] > 20

    assert page.evaluate(CUT_OFF, "h1, .about .badge span, .label .badge span") == []
    page.keyboard.press("c")
    expect(page.locator(".chart").first).to_contain_text(LONG_MODEL)
    assert page.evaluate(CUT_OFF, ".chart th") == []
    page.goto(f"{url}#q=nightly")
    expect(page.get_by_role("link", name=LONG_NAME)).to_be_visible()
    assert page.evaluate(CUT_OFF, ".runs th, .runs .badge span") == []


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_viewer_waits_for_its_store(page, kind, tmp_path, request):
    """Started before anything was recorded, it shows an empty page that fills by itself."""
    where = (
        tmp_path / "new" / "runs.db"
        if kind == "sqlite"
        else request.getfixturevalue("postgres").new_database()
    )
    with viewing(where) as url:
        page.goto(url)
        expect(page.locator(".empty")).to_contain_text("Waiting for the store")
        write(where, [attempt(1)], name="the first")
        expect(page.locator(".runs a")).to_have_text(["the first"])
