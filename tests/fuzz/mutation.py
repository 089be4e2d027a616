"""Changes an input at random, mostly inside its JSON.

Most changes of a byte make JSON unreadable, and the decoder is C code that gives a fuzzer no guidance. So
these changes keep the JSON whole, and take their names from the parsers' own source.
"""

import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import everycall

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 1.5, 2**31, 2**63, 10**400, 1e308, float("inf"), float("nan")),
    *("", " ", "\0", "\ud800", "é\r\n", "{", "[]", '{"a":', "1", "http://[", "$.a[0]", "x" * 300),
    *([], {}, [None], [[]], [{}], [""], [1], {"": {}}),
]
SCRAPS = [
    *(
        b"data: ",
        b"event: error\n",
        b"\n",
        b"\r",
        b"\n\n",
        b"\r\n",
        b":",
        b"[DONE]",
        b"\xef\xbb\xbf",
        b"\xff",
    ),
    *(
        b"\0",
        b'"',
        b"\\",
        b"[",
        b"]",
        b"{",
        b"}",
        b",",
        b"NaN",
        b"1e999",
        rb"\ud800",
        b"%",
        b"%2e",
        b"/",
        b"?",
    ),
    *(b"..", b"@", b"#", b" ", b"\t", b'"api_key":', b"Bearer ", b"data:image/png;base64,"),
]
_DECODER = json.JSONDecoder()
_ENDS = re.compile(rb"(?<=\n)(?!\n)")


@cache
def _words():
    """Each short string and each field's name in the parsers, and the latter in camel case too."""
    source = "".join(
        path.read_text() for path in sorted(Path(everycall.__file__).parent.glob("_wire/**/*.py"))
    )
    names = re.findall(r"(?m)^    ([a-z_]+): ", source)
    camel = [re.sub(r"_(.)", lambda found: found[1].upper(), name) for name in names]
    return sorted({*re.findall(r'"([\w.-]{2,50})"', source), *names, *camel})


def _documents(text):
    """The start, value and end of each outermost JSON object in the text."""
    start = text.find("{")
    while start >= 0:
        end = start + 1
        with suppress(ValueError):
            value, end = _DECODER.raw_decode(text, start)
            yield start, value, end
        start = text.find("{", end)


def _places(node):
    """Each container inside `node`, once with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


class Mutator:
    def __init__(self, seeds):
        self._seeds, self._values = seeds, {}
        for seed in seeds:
            for _, document, _ in _documents(seed.decode(errors="replace")):
                for node, key in _places(document):
                    if isinstance(key, str):
                        self._values.setdefault(key, []).append(json.dumps(node[key]))
        self._names = list(self._values) or ["a"]

    def mutate(self, data, chance):
        for _ in range(chance.choice((1, 1, 2, 4))):
            change = chance.choices((self._in_json, self._in_lines, self._in_bytes), (6, 1, 2))[0]
            with suppress(RecursionError):
                data = change(data, chance)
        return data

    def _in_json(self, data, chance):
        text = data.decode(errors="surrogateescape")
        places = [(each, *place) for each in _documents(text) for place in _places(each[1])]
        if not places:
            return self._in_bytes(data, chance)
        (start, document, end), node, key = chance.choice(places)
        if (draw := chance.random()) < 0.1:
            del node[key]
        elif draw < 0.6:
            node[key] = self._value(key, chance)
        elif isinstance(node, list):
            node.insert(key, chance.choice([node[key], self._value(key, chance)]))
        else:
            name = chance.choice(chance.choice((self._names, _words())))
            node[name] = self._value(name, chance)
        return (text[:start] + json.dumps(document) + text[end:]).encode(errors="surrogateescape")

    def _value(self, name, chance):
        if (draw := chance.random()) < 0.5:
            return chance.choice(ODD_VALUES)
        if draw < 0.65:
            return chance.choice(_words())
        name = name if name in self._values and draw < 0.9 else chance.choice(self._names)
        return json.loads(chance.choice(self._values.get(name, ["0"])))

    def _in_lines(self, data, chance):
        lines, donor = _ENDS.split(data), _ENDS.split(chance.choice([data, chance.choice(self._seeds)]))
        at = chance.randint(1, len(lines))
        lines[at : at + chance.randrange(2)] = chance.sample(donor, chance.randrange(2))
        return b"".join(lines)

    def _in_bytes(self, data, chance):
        at, lost = chance.randint(0, len(data)), chance.choice((0, 0, 1, 5, len(data)))
        return (
            data[:at] + chance.choice([b"", chance.randbytes(1), chance.choice(SCRAPS)]) + data[at + lost :]
        )
