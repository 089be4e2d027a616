"""Screening never clears what the full search would change."""

import json
import random
import re
import sysconfig
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everycall._records.detection.scanning import STEP
from everycall._records.redaction import Redactor
from tests.records.held_out_files import HELD_OUT
from tests.records.secret_files import KINDS, TUNING, WRAPPINGS, sample

TOKEN, KEY = (KINDS[kind](random.Random(1)) for kind in ("token", "openai"))
LEARNT = "Zq7Xw9yLm3Pv"
PIECES = [
    *("password", "DB_PASS", "key", "api key", "token", "Cookie", "?sig", "x", "value", "default", "type"),
    *(
        "=",
        ": ",
        " ",
        " " * 39,
        ",",
        '"',
        "'",
        "\n",
        "\r\n",
        "\t",
        " {\n  ",
        "<",
        ">",
        "</a>",
        "\\",
        "é",
        "|",
    ),
    *("Bearer ", "https://ann:", "@host.com", "mysql -p", "\x1b[1m", "%3D", "%6Bey", "a=b; ", "word " * 120),
    *(
        "(",
        ")",
        "[",
        "]",
        ";",
        " or ",
        " is ",
        "token ",
        " key",
        "--password",
        "Value",
        "-",
        "s",
        "word",
        "Pass",
        "_",
        "b",
        "\0",
        "\f",
    ),
    *("ab", "hunter2!", TOKEN, KEY, LEARNT, "data:image/png;base64,QUJD"),
]
SPELLINGS = [
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False),
    lambda text: json.dumps(json.dumps({"stdout": text})),
    lambda text: json.dumps(repr(text)),
    lambda text: json.dumps(quote(text)),
    lambda text: json.dumps(text).replace("/", "\\/"),
    lambda text: re.sub("[<>&kZ]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text)),
]


def missed(values, redactor):
    """Those that the full search changes and screening cleared, together or alone."""
    together = set(redactor.suspects(values))
    return [
        value
        for at, value in enumerate(values)
        if redactor.json(value) != value and not (at in together and redactor.suspects([value]))
    ]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_no_stretch_of_a_file_with_secrets_is_cleared(wrapping):
    """Stretches are short, so that one secret seldom gives another away."""
    values = []
    for template in (TUNING | HELD_OUT).values():
        lines = sample(template, 0).text.splitlines(keepends=True)
        texts = ("".join(lines[at : at + length]) for length in (1, 2, 5) for at in range(len(lines)))
        values += [json.dumps({"content": WRAPPINGS[wrapping](text)}).encode() for text in texts]
    assert missed(values, Redactor()) == [] and 500 < len(Redactor().suspects(values)) < len(values)


@settings(max_examples=200)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join)), st.sampled_from(SPELLINGS))
def test_no_spelling_hides_a_secret_from_screening(texts, spell):
    redactor = Redactor()
    redactor.learn(LEARNT)
    assert missed([b'{"content":%b}' % spell(text).encode() for text in texts], redactor) == []


@pytest.mark.parametrize(
    "text",
    [
        f"<password>{TOKEN * 40}</password>",
        f"Cookie: {'a=b; ' * 40}c={'a' * 2000}; id={TOKEN}",
        'variable "password" {\n' + f"  description = {'x' * 100}\n" * 3 + '  default = "hunter2!"\n}',
    ],
)
def test_a_secret_that_is_told_from_afar_is_not_cleared(text):
    value = json.dumps(text).encode()
    assert Redactor().json(value) != value and missed([value, b"1"], Redactor()) == []


def test_a_credential_that_escaping_changes_throughout_is_not_cleared():
    redactor = Redactor()
    redactor.learn(credential := "пароль-ключ")
    value = json.dumps(json.dumps(credential)).encode()
    assert redactor.json(value) != value and missed([b"1", value], redactor) == []


def test_only_the_value_with_the_secret_is_a_suspect_wherever_it_falls():
    filler = json.dumps("x" * (STEP // 2)).encode()
    for at in range(12):
        assert Redactor().suspects([*[filler] * at, json.dumps(KEY).encode(), filler, filler]) == [at]


def test_nearly_all_real_code_is_cleared():
    code = "".join(path.read_text("utf-8") for path in Path(sysconfig.get_path("stdlib")).glob("[a-f]*.py"))
    values = [json.dumps(code[at : at + 1000]).encode() for at in range(0, len(code), 1000)]
    assert len(Redactor().suspects(values)) < len(values) / 10
