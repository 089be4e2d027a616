"""A replay file is read as people and editors leave it, or refused with its name and line."""

import httpx2
import pytest

from everycall.testing import replay

LINES = [
    '{"line": "file", "format": "everycall-replay", "version": 1}',
    '{"line": "request", "url": "http://127.0.0.1/v1/chat/completions", "endpoint": "/chat/completions",'
    ' "model": "m", "body": {"model": "m", "messages": []}}',
    '{"line": "item", "of": "messages", "value": {"content": "Grüß dich"}}',
    '{"line": "reply", "status": 200, "headers": {"content-type": "application/json"}}',
    r'{"line": "text", "text": "{\"answer\": \"Servus\"}"}',
    '{"line": "end", "how": "complete"}',
]
TEXT = "\n".join(LINES) + "\n"


def play(path):
    transport = httpx2.MockTransport(lambda _: pytest.fail("a request was sent"))
    with replay(path, "none"), httpx2.Client(transport=transport) as client:
        body = {"model": "m", "messages": [{"content": "Grüß dich"}]}
        return client.post("http://127.0.0.1/v1/chat/completions", json=body).json()


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        ("\n \n" + TEXT.replace("\n", " \n\n")).encode(),
        TEXT.rstrip().encode(),
    ],
    ids=["plain", "bom", "utf-16", "crlf", "blank-lines", "no-last-newline"],
)
def test_forms_that_are_read(data, tmp_path):
    """Version 1 stays readable, however an editor saved it."""
    (tmp_path / "a.jsonl").write_bytes(data)
    assert play(tmp_path / "a.jsonl") == {"answer": "Servus"}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (TEXT.replace('"version": 1', '"version": 3, "new": 0'), 1, "version 3.*Upgrade"),
        (TEXT.replace('"version": 1', '"version": "1"'), 1, '"version" must be 1'),
        ('{"interactions": []}', 1, "not a replay file"),
        ("", 1, "empty"),
        (TEXT.replace('"status"', '"staus"'), 4, "staus"),
        (TEXT.replace("200", '"200"'), 4, "status"),
        (TEXT.replace('"status": 200', '"status": 200, "status": 500'), 4, "'status' is repeated"),
        (TEXT.replace("application/json", r"a\r\nb: c"), 4, "headers"),
        (TEXT.replace('"complete"', '"done"'), 6, "done"),
        (TEXT.replace('"of": "messages"', '"of": "input"'), 3, "no list 'input'"),
        (TEXT.replace(LINES[3], "<<<<<<< HEAD"), 4, "not JSON"),
        (TEXT.replace(LINES[3], ""), 5, 'expected a line of kind "item" or "reply"'),
        (TEXT.replace(LINES[5], ""), 2, 'stops before this request\'s "end"'),
        (TEXT + TEXT, 7, 'expected a "request" line'),
        (TEXT + "[" * 100_000, 7, "recursion|Stack overflow|not JSON"),
        (TEXT.encode("cp1252").decode(errors="surrogateescape"), 3, "not UTF-8"),
    ],
    ids=range(16),
)
def test_forms_that_are_refused(text, line, words, tmp_path):
    """The error names the file, the line and the cause, and the file is left as it was."""
    path, data = tmp_path / "a.jsonl", text.encode(errors="surrogateescape")
    path.write_bytes(data)
    with pytest.raises(ValueError, match=rf"a\.jsonl, line {line}: .*({words})"), replay(path, "once"):
        pytest.fail("the block ran")
    assert path.read_bytes() == data


def test_folder_is_refused(tmp_path):
    """A folder in place of the file is refused before any call is paid for."""
    with pytest.raises(IsADirectoryError, match="is a folder"), replay(tmp_path, "rewrite"):
        pytest.fail("the block ran")
