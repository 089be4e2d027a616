"""Coverage-guided fuzzing of the framing, the parsers and redaction. Needs atheris (Linux or macOS).

    pip install atheris
    python benchmarks/fuzz.py replies -max_total_time=60

The first argument is a target; the rest go to libFuzzer, which saves any input that fails as `crash-*`.
tests/wire/test_fuzz.py is the short, seeded form, and the place to keep each find.
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

with atheris.instrument_imports(include=["everycall"]):
    from tests.wire import invariants, samples

URLS, HEADERS = invariants.URLS, invariants.HEADERS
WORDS = [
    *(b"data: ", b"event: error\n", b"\n\n", b"\r\n", b"[DONE]", b"null", b"NaN", b"-Infinity", b"1e999"),
    *(rb"\ud800", rb"\udc00", rb"\u0041", rb"\"", b"[]", b"{}", b'"error":', b'"index":', b'"custom":'),
    *(b'"partialArgs":[{"jsonPath":"$.a[0]","stringValue":"x"}]', b'"iterations":[{"type":"compaction"}]'),
    *(b'"api_key":', b"Bearer ", b"data:image/png;base64,", b'"source":{"bytes":', b"@", b"#"),
]
REQUEST = {
    **samples.ASK,
    "system": [{"text": "a"}],
    "input": [{"role": "system", "content": [{"text": "a"}]}],
    "systemInstruction": {"parts": [{"text": "a"}]},
    "toolConfig": {"tools": [{}]},
    "generationConfig": {"maxOutputTokens": 1},
}
FORM = b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nm\r\n--b--\r\n'
SECRETS = {"a": ["@", {"#": "x@y"}], "headers": {"key": "@"}, "b": {"type": "base64", "data": "AAAA"}}


def options(data):
    """Two leading bytes choose the URL and the flags."""
    url, flags = data[:2].ljust(2, b"\0")
    return URLS[url % len(URLS)], flags, HEADERS[(flags >> 3) % len(HEADERS)], data[2:]


def replies(data):
    url, flags, headers, body = options(data)
    body, tail = (body[: len(body) // 2], body[len(body) // 2 :]) if flags & 4 else (body, None)
    status = 500 if flags & 2 else 200
    invariants.check_reply(url, body, status=status, headers=headers, complete=not flags & 1, tail=tail)


def requests(data):
    url, flags, headers, body = options(data)
    invariants.check_request(url, body, headers, too_large=bool(flags & 1), tail=body if flags & 2 else None)


def framing(data):
    invariants.check_framing(data[1:], 1 + sum(data[:1]))


TARGETS = {
    "replies": (replies, [bytes([URLS.index(one.url), 0]) + one.body for one in samples.SAMPLES]),
    "requests": (
        requests,
        [bytes([url, 8]) + body for url in range(len(URLS)) for body in (samples.encode(REQUEST), FORM)],
    ),
    "framing": (framing, [b"\0" + one.body[:400] for one in samples.STREAMS]),
    "redaction": (invariants.check_redaction, [samples.encode(SECRETS), samples.encode(REQUEST)]),
}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: fuzz.py {'|'.join(TARGETS)} [libFuzzer's options]")
    target, seeds = TARGETS[sys.argv[1]]
    # libFuzzer ends the process itself, so this folder outlives the run.
    folder = Path(tempfile.mkdtemp(prefix="everycall-fuzz-"))
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word) for word in WORDS)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))
    atheris.Setup(
        [sys.argv[0], f"-dict={folder / 'words'}", "-timeout=10", *sys.argv[2:], str(corpus)], target
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
