import base64
import hashlib
import json
import random
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everycall._records import bigjson
from everycall._records.detection import learnt, scanning
from everycall._records.redaction import Redactor
from tests.records.secret_files import (
    BEGIN,
    END,
    KINDS,
    TUNING,
    WITH_UNNAMED_PASSWORDS,
    WRAPPINGS,
    sample,
    survives,
)

TOKEN, KEY, LINE = (KINDS[kind](random.Random(1)) for kind in ("token", "openai", "line"))


def as_message(text, redactor=None):
    return json.loads((redactor or Redactor()).json(json.dumps({"content": text}).encode()))["content"]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("name", [name for name in TUNING if name not in WITH_UNNAMED_PASSWORDS])
def test_secrets_go_from_the_files_that_an_agent_reads(name, wrapping):
    """However the file is wrapped, as a reply's text or as a message."""
    text, secrets, _ = sample(TUNING[name], 0)
    wrapped = WRAPPINGS[wrapping](text)
    for clean in (Redactor().text(wrapped), as_message(wrapped)):
        assert [secret for secret in secrets if survives(secret, clean)] == []


@pytest.mark.parametrize("name", TUNING)
def test_wrapping_a_file_in_json_changes_nothing_about_its_redaction(name):
    """The JSON keeps its spelling, and the lines without a secret stay."""
    text, _, harmless_lines = sample(TUNING[name], 0)
    clean, wrap = Redactor().text(text), WRAPPINGS["in JSON"]
    assert Redactor().text(wrap(text)) == wrap(clean)
    assert [line for line in harmless_lines if line not in clean] == []


@pytest.mark.parametrize(
    "written",
    [
        r'{ "a" :"x\n«»\u00e9\/",  "n": 1.0}',
        r'"\u001b[32m«»\u001b[0m"',
        r"b'\x1b[1m«»\t'",
        "next=a%20«»%26b",
        "ключ 🔑 «» é",
        "\ud800 «»",
    ],
)
def test_all_but_the_secret_stays_as_it_was_written(written):
    """Spacing, escapes and numbers are not normalised."""
    assert Redactor().text(written.replace("«»", KEY)) == written.replace("«»", "[redacted]")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'{"password": "a\"b\\", "n": 1}', '{"password": "[redacted]", "n": 1}'),
        (r'{"c": "password = \"a\\\"b9\"\nx"}', r'{"c": "password = \"[redacted]\"\nx"}'),
        (
            r'{"c": "DB_PASSWORD\u003d\u0022a\u002Bb9\u0022"}',
            r'{"c": "DB_PASSWORD\u003d\u0022[redacted]\u0022"}',
        ),
        (r'"redis:\/\/:p@ss\/1@host\/0"', r'"redis:\/\/:[redacted]@host\/0"'),
        ('{"password": "cut sho', '{"password": "[redacted]'),
        ("PASSWORD='a\"b9' x", "PASSWORD='[redacted]' x"),
        ("PASSWORD=ab%20cd9 x", "PASSWORD=[redacted] x"),
        (quote('{"password":"a b9","n":1}'), quote('{"password":"') + "[redacted]" + quote('","n":1}')),
    ],
)
def test_a_password_ends_where_its_own_quoting_says(text, expected):
    """Quotes, backslashes and signs inside it do not end it early."""
    assert Redactor().text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        f"A key file starts with {BEGIN.format('')} and then you paste the rest into the form.",
        "http://localhost:3000?email=ann@example.com",
        'url = f"{base}?token={token}"',
        "git checkout sk-1234-fix-login-redirect",
        'fetch(url, {"credentials": "include"})',
        "def login(user: str, password: str, api_key: str | None = None):",
        "    self.password = password\n    token = lexer.next_token()",
        'password = getpass("Password: ")',
        'query = "password=" + quote(password) + "&x=1"',
        "const config = {\n  password: dbPassword,\n  apiKey: process.env.API_KEY,\n};",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "password: ${{ secrets.DB_PASSWORD }}\napi_key: <your key>\nOPENAI_API_KEY=sk-...",
        '{"password": "Enter your password", "eos_token": "<|end_of_text|>"}',
        "PWD=/home/ann/project",
        "private_key = $dir/private/cakey.pem# The private key",
        json.dumps({"type": "thinking", "signature": LINE, "prompt_cache_key": TOKEN}),
    ],
)
def test_code_and_prose_about_secrets_stay(text):
    """They name a secret and hold none."""
    assert Redactor().text(text) == as_message(text) == text


PIECES = [
    *(
        "password",
        "API_KEY",
        "token",
        "--password ",
        "Cookie: a=",
        "://u:",
        "@h",
        "mysql -p",
        "value",
        " -u a:",
    ),
    *(
        *"\"'\\:=,>< \n{}]1",
        "</",
        "%22",
        "%3D",
        "x9!zQ7w2",
        TOKEN,
        KEY,
        BEGIN.format(""),
        END.format(""),
        LINE,
    ),
]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
documents = st.recursive(
    texts | st.sampled_from([1, -2.5, None, True]),
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner) | inner.map(json.dumps),
    max_leaves=6,
)


@settings(max_examples=500, derandomize=True)
@given(documents, st.sampled_from([{}, {"indent": 1}, {"separators": (",", ":")}]))
def test_arguments_that_were_json_keep_their_structure(document, style):
    """Only the insides of strings change."""

    def structure(text):
        return blank(json.loads(text, object_pairs_hook=list))

    def blank(value):
        if isinstance(value, list | tuple):
            return list(map(blank, value))
        return "" if isinstance(value, str) else value

    written = json.dumps(document, **style)
    assert structure(Redactor().text(written)) == structure(written)


def test_a_json_literal_is_no_last_line_of_a_key():
    """It is made of the same characters."""
    document = {LINE: True, "n": 12345, "last": END.format("")}
    assert list(json.loads(Redactor().text(json.dumps(document, indent=1))).values())[:2] == [True, 12345]


@pytest.mark.parametrize(
    "text", ["API_KEY_OPENAI={}", "DB_PASSWORD_READONLY={}", "secret: process.env.JWT_SECRET || '{}',"]
)
def test_the_telling_word_need_not_stand_next_to_the_value(text):
    """It may start the name, or name the variable that the value is a default for."""
    assert Redactor().text(text.format(TOKEN)) == text.format("[redacted]")


@pytest.mark.parametrize("filler", ["x", "é"])
def test_a_secret_is_found_across_the_edge_of_a_window(filler):
    """Wherever the cut falls, in text and in JSON."""
    secrets = f"\n{KEY}\npassword = 'a b9!'\n{BEGIN.format('')}\n{LINE}\n{LINE}\n{END.format('')}\n"
    expected = Redactor().text(secrets)
    for edge in (scanning.STEP, scanning.STEP + scanning.LONGEST_SECRET):
        for length in range(edge - 400, edge + 600, 37):
            before, after = filler * length, filler * 30_000
            for wrap in (str, json.dumps) if filler == "x" else (str,):
                assert Redactor().text(wrap(before + secrets + after)) == wrap(before + expected + after)


def test_a_big_message_is_never_handed_to_a_library_whole(monkeypatch):
    """One such call would hold the GIL for as long as it takes."""
    pixels = random.Random(0).randbytes(700_001)
    text = 'é🔑 "quoted" \\ \n' * 40_000
    image = {"type": "base64", "media_type": "image/png", "data": base64.encodebytes(pixels).decode()}
    data, sizes = json.dumps([text + KEY, {"source": image, "n": [1.5, None, {}]}]).encode(), []
    loads = bigjson.jsontext.loads
    monkeypatch.setattr(bigjson.jsontext, "loads", lambda piece: sizes.append(len(piece)) or loads(piece))
    described = {"media_type": "image/png", "size": len(pixels), "sha256": hashlib.sha256(pixels).hexdigest()}
    assert json.loads(Redactor().json(data)) == [
        text + "[redacted]",
        {"source": image | {"data": described}, "n": [1.5, None, {}]},
    ]
    assert 0 < max(sizes) < 100_000
    assert json.loads(Redactor().json(json.dumps([text + KEY]).encode())) == [text + "[redacted]"]


@pytest.mark.parametrize("custom", [None, str])
def test_json_without_a_secret_comes_back_as_the_same_object(custom):
    """Records can then share it."""
    data = b'{"content": ["the key", {"data": "abcd", "n": 1.50}]}'
    assert Redactor(custom).json(data) is data


def test_thousands_of_credentials_are_remembered(monkeypatch):
    """When there is no more room, those go that have been unused the longest."""
    monkeypatch.setattr(learnt, "MAX_CREDENTIALS", 2000)
    keys, redactor = [f"Customer{number:05}" for number in range(2001)], Redactor()
    for key in keys[:2000]:
        redactor.learn(key)
    assert set(redactor.text(" ".join(keys[:2000])).split()) == {"[redacted]"}
    redactor.learn(keys[0])
    redactor.learn(keys[2000])
    assert redactor.text(f"{keys[0]} {keys[1]} {keys[2000]}") == f"[redacted] {keys[1]} [redacted]"


@pytest.mark.parametrize("later", [0, 2, 300])
def test_only_text_that_holds_a_new_credential_needs_redacting_again(later):
    """However many have been learnt since."""
    redactor = Redactor()
    redactor.learn("Earlier-0001")
    count = redactor.learnt
    for key in ['Pasted"/key-1', *(f"Rotating{number:05}" for number in range(later))]:
        redactor.learn(key)
    holding = json.dumps(json.dumps('use Pasted"/key-1')).encode()
    assert redactor.holds_learnt_since(holding, count)
    assert not redactor.holds_learnt_since(b'"use Earlier-0001"', count)
    assert not redactor.holds_learnt_since(holding, redactor.learnt)
    assert b"Pasted" not in redactor.json(holding)
