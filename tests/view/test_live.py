"""Following a run while it is recorded, in a real browser."""

import socket
import subprocess
import sys
import time

import openai
import pytest

import everycall
from tests.store.samples import attempt, writing
from tests.support.provider import Answer, Failure
from tests.view.stories import HOSTILE, long

expect = pytest.importorskip("playwright.sync_api").expect


def test_a_real_run_is_followed(page, store, url, provider):
    """A run made with the real SDK appears, and an open attempt goes from running to done, with no reload."""
    provider.script(Failure(429, headers={"retry-after-ms": "20"}), Answer("All done.", stall_after=1))
    page.goto(url)
    with openai.OpenAI(base_url=f"{provider.url}/v1", api_key="key") as client:
        with everycall.record(store, name="happening"), everycall.turn(session_id="s1"):
            page.get_by_role("link", name="happening").click()
            expect(page.locator(".summary .badge")).to_have_text("running")
            messages = [{"role": "user", "content": HOSTILE}]
            stream = client.chat.completions.create(model="gpt-4o", messages=messages, stream=True)
            page.locator('.row[data-kind="attempt"]', has_text="retry, waited").click()
            expect(page.locator(".details")).to_contain_text("Waiting for the reply")
            expect(page.locator('[data-role="user"] .text')).to_have_text(HOSTILE)
            provider.release()
            list(stream)
    expect(page.locator('[data-role="reply"] .text')).to_have_text("All done.")
    expect(page.locator(".summary .badge")).to_have_text("ok")


def test_new_records_disturb_nothing(page, store, url):
    """Scroll, focus, selection and open folds stay put, and only the new records are fetched."""
    with writing(store, "growing", started_at=time.time()) as sink:
        sink.put(list(long(300)))
        assert sink.flush(60)
        page.goto(f"{url}#run=growing&attempt=attempt-00000150")
        selected = page.locator('.row[aria-selected="true"]')
        parameters = page.get_by_text("Parameters (1)")
        parameters.click()
        before = selected.bounding_box()
        answers = []
        page.on("response", lambda response: answers.append(response))

        sink.put([attempt(1000, step_id="step-0"), attempt(1001)])
        expect(page.locator(".summary")).to_contain_text("302 attempts")
        assert selected.bounding_box() == before
        expect(selected).to_have_attribute("data-id", "attempt-00000150")
        expect(parameters).to_be_focused()
        expect(page.get_by_text("temperature")).to_be_visible()
        assert sum(len(answer.json().get("attempts", ())) for answer in list(answers)) < 10

        page.keyboard.press("Escape")
        expect(page.get_by_role("tree")).to_be_focused()
        page.keyboard.press("End")
        sink.put([attempt(number) for number in range(2000, 2040)])
        expect(page.locator('.row[data-id="attempt-00002039"]')).to_be_in_viewport()


def test_a_killed_run_turns_interrupted(page, store, url):
    """What was running when its process died stops claiming to run."""
    program = (
        "import sys, everycall\n"
        "with everycall.record(sys.argv[1], name='doomed'), everycall.step('work'):\n"
        "    with everycall.attempt(model='local', provider='here'):\n"
        "        sys.stdin.read()\n"
    )
    with subprocess.Popen([sys.executable, "-c", program, store], stdin=subprocess.PIPE) as process:
        page.goto(url)
        page.get_by_role("link", name="doomed").click()
        expect(page.locator(".canvas .badge")).to_have_text(["running", "running"])
        process.kill()
    expect(page.locator(".canvas .badge")).to_have_text(["interrupted", "interrupted"])
    expect(page.locator(".summary .badge")).to_have_text("interrupted")


def test_calls_that_no_tap_saw_get_a_notice(page, store, url, provider, monkeypatch):
    """It appears while the run is going, and the calls that were seen name their line."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    host, port = provider.url.removeprefix("http://").split(":")
    page.goto(url)
    with everycall.record(store, name="partly seen"):
        with everycall.attempt("m"):
            pass
        page.get_by_role("link", name="partly seen").click()
        page.locator('.row[data-kind="attempt"]').click()
        expect(page.locator(".details")).to_contain_text("test_live.py:")
        socket.create_connection((host, int(port))).close()
        expect(page.locator(".notice", has_text="incomplete")).to_contain_text(
            f"1 connection to {host}:{port}"
        )
