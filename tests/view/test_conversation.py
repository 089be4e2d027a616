"""An attempt's conversation, in a real browser."""

import pytest

from everycall._records.attempts import Choice, Encoded, ToolCall
from tests.store.samples import attempt, write
from tests.view.stories import encoded, said

expect = pytest.importorskip("playwright.sync_api").expect

PICTURE = {"media_type": "image/png", "size": 2048, "sha256": "ab" * 32}
ODD = {"type": "hologram", "depth": 3}
ARGUMENTS = '{"city":"Oslo"}'

# The same conversation, in each API's own words.
HISTORIES = {
    "openai.chat": [
        {"role": "system", "content": "Be brief."},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Weather?"},
                {"type": "image_url", "image_url": {"url": PICTURE}},
                ODD,
            ],
        },
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Look it up.",
            "tool_calls": [
                {"id": "c1", "type": "function", "function": {"name": "forecast", "arguments": ARGUMENTS}}
            ],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "Rain."},
    ],
    "openai.responses": [
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": "Weather?"},
                {"type": "input_image", "image_url": PICTURE},
                ODD,
            ],
        },
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look it up."}]},
        {"type": "function_call", "call_id": "c1", "name": "forecast", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "c1", "output": "Rain."},
    ],
    "anthropic.messages": [
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Weather?"},
                {"type": "image", "source": {"type": "base64", "data": PICTURE}},
                ODD,
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Look it up.", "signature": "x"},
                {"type": "tool_use", "id": "c1", "name": "forecast", "input": {"city": "Oslo"}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "Rain."}]}
            ],
        },
    ],
    "gemini.generate": [
        {
            "role": "user",
            "parts": [{"text": "Weather?"}, {"inlineData": {"mimeType": "image/png", "data": PICTURE}}, ODD],
        },
        {
            "role": "model",
            "parts": [
                {"text": "Look it up.", "thought": True},
                {"functionCall": {"name": "forecast", "args": {"city": "Oslo"}}},
            ],
        },
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": "forecast", "response": {"result": "Rain."}}}],
        },
    ],
    "bedrock.converse": [
        {
            "role": "user",
            "content": [
                {"text": "Weather?"},
                {"image": {"format": "png", "source": {"bytes": PICTURE}}},
                ODD,
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": "Look it up."}}},
                {"toolUse": {"toolUseId": "c1", "name": "forecast", "input": {"city": "Oslo"}}},
            ],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "Rain."}]}}]},
    ],
}


def test_every_api_reads_alike(page, store, url):
    """System prompt, text, media, reasoning, tool calls, results and unknown blocks show in every API."""
    records = [
        attempt(
            n,
            id=api,
            api=api,
            model=api,
            session_id=api,
            system_prompt="Be brief.",
            messages=encoded(*history),
        )
        for n, (api, history) in enumerate(HISTORIES.items())
    ]
    write(store, records, "apis")
    for api in HISTORIES:
        page.goto(f"{url}#run=apis&attempt={api}")
        expect(page.locator(".details h2")).to_have_text(api)
        expect(page.locator(".message-body > .text")).to_have_text(["Be brief.", "Weather?", "Hello world"])
        expect(page.locator(".media")).to_have_text("image/png · 2.0 kB · sha256 abababababab")
        expect(page.locator('[data-block="json"] pre')).to_have_text('{ "type": "hologram", "depth": 3 }')
        expect(page.locator('[data-block="reasoning"] .text')).to_have_text("Look it up.")
        expect(page.locator(".block-title b")).to_have_text(["forecast", "forecast"])
        expect(page.locator('[data-block="call"] pre')).to_have_text('{ "city": "Oslo" }')
        expect(page.locator('[data-role="tool"] pre')).to_contain_text("Rain.")


def test_embeddings_and_malformed_messages(page, store, url):
    """Whatever JSON a message is, it is shown, and its exact form is a click away."""
    odd = [
        None,
        7,
        {"role": None},
        {"role": "assistant", "tool_calls": [None]},
        {"parts": [[1], {"toolUse": 1}]},
    ]
    write(
        store,
        [attempt(1, id="odd", system_prompt=None, text=None, messages=encoded("embed me", [5, 6], *odd))],
        "odd",
    )
    page.goto(f"{url}#run=odd&attempt=odd")
    expect(page.locator(".message")).to_have_count(7)
    expect(page.locator(".message-body").nth(0)).to_have_text("embed me")
    expect(page.locator(".message-body").nth(1)).to_contain_text("2 token ids")
    page.get_by_role("button", name="JSON").last.click()
    expect(page.locator(".message-body").last).to_have_text('{ "parts": [ [ 1 ], { "toolUse": 1 } ] }')


def test_a_message_is_shown_as_it_was_written(page, store, address_of, request):
    """Numbers keep their digits and keys their order; a reused id names the right tool; markers show."""
    long = 'A "long" text, é \\ 😀, that a report holds only once.'
    call = b'{"role":"assistant","content":[{"type":"tool_use","id":"1","name":"%s","input":%s}]}'
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": long}]}
    marked = {"role": "user", "content": [{"type": "text", "text": long, "cache_control": {}}]}
    arguments = b'{"2":1.50,"1":12345678901234567891,"e":[]}'
    messages = (call % (b"f", arguments), *encoded(result), call % (b"g", b"{}"), *encoded(result, marked))
    run = f"written-{request.node.callspec.id}"
    write(store, [attempt(1, id="a", api="anthropic.messages", messages=messages)], run)
    page.goto(f"{address_of(run)}&attempt=a")
    expect(page.locator('[data-block="call"] pre')).to_have_text(
        ['{ "2": 1.50, "1": 12345678901234567891, "e": [] }', "{}"]
    )
    expect(page.locator('[data-block="result"] b')).to_have_text(["f", "g"])
    expect(page.locator('[data-block="result"] pre')).to_have_text([long, long])
    expect(page.locator(".message", has_text="cache marker").locator(".text")).to_have_text(long)


def test_the_whole_reply(page, store, address_of, request):
    """Reasoning, the provider's own tools, a refusal and a second choice all show, as does an estimate."""
    refused = attempt(
        1,
        id="a",
        text=None,
        reasoning="Hm.",
        refusal="No.",
        usage=None,
        cost_usd=None,
        estimated_cost_usd=0.25,
        server_tool_calls=(ToolCall("s", "web_search", None),),
        other_choices=(Choice(text="Yes."),),
    )
    run = f"whole-{request.node.callspec.id}"
    write(store, [refused], run)
    page.goto(f"{address_of(run)}&attempt=a")
    expect(page.locator('[data-role="reply"] .message-body')).to_have_text(
        ["ReasoningHm.Run by the providerweb_searchsRefusalNo.", "Yes."]
    )
    expect(page.locator('.row[data-id="a"] .badge')).to_have_text("refusal")
    for place in (".summary", ".details"):
        expect(page.locator(f"{place} .stat", has_text="Cost").locator("b")).to_have_text("~$0.2500")


def test_what_is_new_since_the_previous_call(page, address_of):
    """A retry is compared with the call before its own, and large integers keep their digits."""
    page.goto(f"{address_of('support')}&attempt=rescued")
    expect(page.locator("[data-new] .text")).to_have_text(["It is late.", "Refund it."])
    expect(page.locator('[data-role="reply"] pre')).to_have_text('{ "order": 12345678901234567891 }')
    page.get_by_role("link", name="previous call").click()
    expect(page.locator('.row[aria-selected="true"]')).to_have_attribute("data-id", "first")


def test_interleaved_sliding_conversations(page, store, address_of, request):
    """Each attempt shows its own whole history, however conversations mix, slide and repeat themselves."""
    windows = {
        who: [[f"{who}{n}" if n % 3 else "ok" for n in range(max(0, end - 7), end)] for end in range(2, 20)]
        for who in "ab"
    }
    turns = [window for pair in zip(*windows.values(), strict=True) for window in pair]
    run = f"mixed-{request.node.callspec.id}"
    write(store, [attempt(n, id=f"n{n}", messages=said(*texts)) for n, texts in enumerate(turns)], run)
    page.goto(f"{address_of(run)}&attempt=n32")
    expect(page.locator(".since")).to_have_text(
        "1 of 7 messages new since the previous call, and 1 no longer sent."
    )
    page.get_by_text("6 messages sent before").click()
    expect(page.locator('[data-role="user"] .text')).to_have_text(turns[32])


def test_missing_content_is_explained(page, store, url):
    """An attempt without its messages says why."""
    bare = {"encoded": Encoded(), "text": None, "system_prompt": None}
    reasons = {
        "content=False": {},
        "over the size limit": {"incomplete": "too_large"},
        "could not be read": {"incomplete": "unparsed"},
        "reported by the program": {"source": "manual"},
    }
    write(store, [attempt(n, id=f"n{n}", **bare, **why) for n, why in enumerate(reasons.values())], "bare")
    for n, words in enumerate(reasons):
        page.goto(f"{url}#run=bare&attempt=n{n}")
        expect(page.locator(".details .notice")).to_contain_text(words)


def test_long_content_comes_on_request(page, store, url):
    """A long text and a long history are cut short at first, and nothing in them is out of reach."""
    write(store, [attempt(1, id="big", messages=said("x" * 50_000 + "END", *map(str, range(59))))], "big")
    page.goto(f"{url}#run=big&attempt=big")
    texts = page.locator('[data-role="user"] .text')
    expect(texts).to_have_count(50)
    expect(texts.first).not_to_contain_text("END")
    page.get_by_role("button", name="Show all 50,003 characters").click()
    page.get_by_role("button", name="Show more (10 left)").click()
    expect(texts).to_have_count(60)
    expect(texts.first).to_contain_text("END")
