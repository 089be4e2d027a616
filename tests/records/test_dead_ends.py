"""A keyword that is called a dead end leads to no secret."""

import json
import random

import pytest

from everycall._records.detection import assignments, keywords
from everycall._records.detection.dead_ends import DEAD_END
from everycall._records.detection.scanning import search_decoded
from everycall._records.words import Words

BEFORE = ["", "\n", *" ~  ~?~&~;~--~api ~\"~'~(~x.~export ~<~db_~my~[~, ".split("~")]  # noqa: SIM905
WORDS = """
key keys token tokens pass password passwords secret secrets pw pwd auth authorization creds credentials
cookie sig signature salt sessid pat api access psk word code phrase wd error id openai s x1 v value prod
""".split()  # noqa: SIM905
SIGNS = (  # noqa: SIM905
    '=~ = ~: ~:~ ~  ~ is ~ is: ~ or ~ == ~, ~,~,\n  ~:\n  ~ = (\n  ~\n  ~"~\'~": "~"] = ~]=~)~(~ value: '
    "~value=~Value: ~- ~: str = ~ += ~ # ~ + ~ => ~>~Basic ~token ~|~\r\n~\t~**~ {\n  default = ~ != "
).split("~")
VALUES = """
hunter2! hunter None [] foo_bar self.foo( self.foo ab a1b2c aB3dE9fG1hJ7kL2mN8pQ aBcDeFgHiJkLmNoPqRsT is or
AbcDefGhiJklMnoPqrStuVwx _abc._def,_ghi._jkl._mno x9(Kq2Lm4Zp8Rt6Vw1Yb abcd9Kq2Lm4Zp8Rt6Vw1Yb( abcdefghijk=
a=aB3dE9fG1hJ7kL2mN8pQ value " ' , ) : </a> ( [
""".split()  # noqa: SIM905
KEYWORDS = Words(assignments.KEYWORDS)


def line(rng):
    """A name in any style, then what may or may not give it a value."""
    case, joint = rng.choice([str.lower, str.upper, str.title]), rng.choice(["_", "_", "", "-", "."])
    words = rng.choices(WORDS, k=rng.choice([1, 1, 2, 3]))
    name = joint.join(rng.choice([case] * 5 + [str.lower, str.title])(word) for word in words)
    signs = "".join(rng.choices(SIGNS, k=rng.choice([1, 1, 2, 3])))
    values = (each + rng.choice(["", " ", "\n", rng.choice(SIGNS)]) for each in rng.choices(VALUES, k=2))
    return rng.choice(BEFORE) + name + signs + "".join(values)


def is_dead(text):
    return all(DEAD_END.compiled.match(text, end) for _, _, end in KEYWORDS.find(text.lower()))


@pytest.mark.parametrize("spell", [str, json.dumps])
def test_no_line_of_dead_ends_holds_an_assigned_secret(spell):
    rng = random.Random(0)
    texts = [spell(line(rng)).encode() for _ in range(40_000)]
    secret = [text for text in texts if search_decoded(text, keywords.find)]
    assert len(secret) > 1000 and list(filter(is_dead, secret)) == []


@pytest.mark.parametrize(
    "code",
    [
        "except KeyError:\n",
        "if token is None:\n",
        "for key in keys:\n    yield value\n",
        "secret = self.load(path)\n",
        "def get(self, key: str, token_type=1):\n",
        "HAVE_SIGACTION = 1\n",
    ],
)
def test_everyday_code_is_a_dead_end(code):
    assert is_dead(code.encode()) and is_dead(json.dumps(code).encode())
