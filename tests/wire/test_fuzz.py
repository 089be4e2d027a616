"""Property tests of framing, parsers and redaction. tests/fuzz has the fuzz targets."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.wire import invariants
from tests.wire import samples as s

TEXT = st.text(st.characters(exclude_categories=()), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
SCRAPS = [
    b"\n",
    b"\r",
    b"\n\n",
    b"data: ",
    b"event: error\n",
    b":",
    b'"',
    b"\\",
    b"[",
    b"]",
    b"{",
    b"}",
    b",",
]
SCRAPS += [b"[DONE]", b"NaN", rb"\ud800", b"\xff", b"\0", b"1e999", b"9" * 5000, b"\xef\xbb\xbf", b"--b\r\n"]
NOISE = st.lists(st.sampled_from(SCRAPS) | st.binary(max_size=4), max_size=12).map(b"".join)
DOCUMENTS = {
    s.CHAT: s.CHAT_REPLY,
    s.RESPONSES: s.RESPONSE,
    s.MESSAGES: s.MESSAGE,
    f"{s.GEMINI}:generateContent": s.GENERATED,
    f"{s.BEDROCK}/converse": s.CONVERSED,
}
REQUEST_FIELDS = "model messages input contents system instructions systemInstruction tools toolConfig stream"


def variants(node, odd):
    """Each copy of `node` with one value replaced by `odd`, and the top-level field that it lies in."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        inner = [copy for _, copy in variants(child, odd)] if isinstance(child, dict | list) else []
        for value in (odd, *inner):
            copy = node.copy()
            copy[key] = value
            yield key, copy


@pytest.mark.parametrize("url", DOCUMENTS)
@pytest.mark.parametrize("odd", [None, True, -1.5, "\ud800", [[1]], {"a": float("inf")}], ids=ascii)
def test_odd_field_costs_only_itself(url, odd):
    """Whatever one value is replaced by, the reply's other top-level fields are read as before."""
    whole = s.answer(url, DOCUMENTS[url])
    for field, document in variants(DOCUMENTS[url], odd):
        reply = invariants.check_reply(url, json.dumps(document).encode())
        assert field.startswith("usage") or reply.usage == whole.usage
        assert field.startswith("model") or reply.response_model == whole.response_model
        assert field in ("choices", "output", "content", "candidates") or reply.text == whole.text


@settings(max_examples=300)
@given(st.sampled_from(s.SAMPLES), st.integers(0, 1200), st.integers(0, 30), NOISE, st.booleans())
def test_damaged_replies(sample, at, lost, noise, complete):
    """Damage anywhere in a reply still gives a sound record."""
    body = sample.body[:at] + noise + sample.body[at + lost :]
    invariants.check_reply(sample.url, body, complete=complete)
    invariants.check_reply(sample.url, body[:at], complete=complete, tail=body[at:])
    invariants.check_reply(sample.url, body, status=500)


@settings(max_examples=300)
@given(st.sampled_from(invariants.URLS), NOISE, st.sampled_from(invariants.HEADERS), st.integers(1, 9))
def test_noise(url, body, headers, step):
    """Bytes of no format at all raise nothing."""
    invariants.check_reply(url, body, headers=headers)
    invariants.check_request(url, body, headers)
    invariants.check_request(url, body, headers, too_large=True, tail=body)
    invariants.check_framing(body, step)


@settings(max_examples=300)
@given(st.sampled_from(invariants.URLS), st.dictionaries(st.sampled_from(REQUEST_FIELDS.split()), VALUES))
def test_odd_requests(url, fields):
    """Whatever a request's fields hold, its parts are valid JSON and its text can be stored."""
    invariants.check_request(url, json.dumps(s.ASK | fields).encode())


@given(TEXT, TEXT, st.sampled_from(["/chat/completions", "/model/x/converse", "/models/x:generateContent"]))
def test_odd_urls(host, path, suffix):
    """Any URL can be read."""
    invariants.check_request(f"http://{host}/{path}{suffix}", s.ASK)


@given(VALUES, TEXT, TEXT, st.sampled_from("@#"), st.booleans())
def test_redaction(value, before, after, key, escaped):
    """Redaction gives valid JSON without the planted keys, whether they are in a value or a name."""
    planted = before + key + after
    document = json.dumps({"a": [value, planted], planted: value}, ensure_ascii=escaped)
    invariants.check_redaction(document.encode("utf-8", "replace"))
