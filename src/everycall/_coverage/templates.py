"""What a prompt may look like once its placeholders are filled.

A template is a plain string in which five Unicode noncharacters stand for structure, so that ordinary
string operations can build one: a hole, the break between two messages, and the start, separator and end
of a choice among branches. A string constant does not say who will fill it in, so it gets one reading for
each placeholder syntax that it could be using.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

HOLE, BREAK, OPEN, ELSE, CLOSE = MARKS = "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4"

DISTINCTIVE_BYTES = 20
"""With less literal text than this, a prompt could turn up in other text by chance."""
_MAX_VARIANTS = 64

_FORMAT = re.compile(r"\{\{|\}\}|\{(\w*)((?:\.\w+|\[[^\]{}]*\])*(?:![rsa])?(?::(?:[^{}\n]|\{\w*\})*)?)\}")
_PERCENT = re.compile(r"%%|%(?:\([^()\n]*\))?[#0+-]*(?:\d+|\*)?(?:\.\d+)?[sdirfxegca]")
_DOLLAR = re.compile(r"\$\$|\$\{\w+\}|\$[A-Za-z_]\w*")
# No tag runs past the opening of another of its kind, so unclosed ones are not rescanned to the end.
_TAG = re.compile(
    r"\{%[-+]?\s*raw\s*[-+]?%\}(?P<raw>(?:(?!\{%[-+]?\s*raw\b).)*?)\{%[-+]?\s*endraw\s*[-+]?%\}"
    r"|\{#(?:(?!\{#).)*?#\}|\{\{!--(?:(?!\{\{!--).)*?--\}\}"
    r"|\{%[-+]?\s*(?P<jinja>\w++)(?P<rest>(?:(?!\{%).)*?)%\}"
    r"|\{\{~?\s*+(?P<handlebars>[#^/]|else\b|role\b|history\b)?(?:(?!\{\{).)*?\}\}\}?",
    re.DOTALL,
)
_TRIMMED = re.compile(r"(?<!\s)\s+(?=\{[{%]-)|(?<=-[%}]\})\s+")
_ESCAPED_JSON = re.compile(r"""\{\{\s*["'][^"'\n]*["']\s*:""")
_BLOCKS = {"if", "for", "block", "macro", "call", "filter", "trans"}
_ROLE_LINE = re.compile(
    r"^[ \t]*+#*[ \t]*(?:system|user|assistant|function|tool|developer)[ \t]*:[ \t]*$", re.I | re.M
)
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n.*?^---[ \t]*$", re.DOTALL | re.M)
_INNERMOST = re.compile(f"{OPEN}[^{OPEN}{CLOSE}]*{CLOSE}")


def choice(*branches: str) -> str:
    return OPEN + ELSE.join(branches) + CLOSE


def has_words(template: str) -> bool:
    return re.search(r"\w", template) is not None


def bare(template: str) -> str:
    """The literal text alone, with single spaces."""
    return " ".join(re.sub(f"[{MARKS}]", " ", template).split())


def weight(template: str) -> int:
    return len(bare(template).replace(" ", "").encode("utf-8", "replace"))


def preview(template: str) -> str:
    return bare(template.replace(HOLE, "{\u2026}"))


def formatted(template: str, fill: Callable[[str], str] = lambda _: HOLE) -> str:
    """As `str.format` reads it. `fill` gives the text of a plain field, by its name."""

    def replace(match: re.Match[str]) -> str:
        return match[0][0] if match[1] is None else HOLE if match[2] else fill(match[1])

    return _FORMAT.sub(replace, template)


def interpolated(template: str) -> str:
    """As the `%` operator reads it."""
    return _PERCENT.sub(lambda match: "%" if match[0] == "%%" else HOLE, template)


def rendered(template: str) -> str:
    """As Jinja, Mustache or Handlebars reads it. Unknown tags are holes, so extensions need no support."""
    opened: list[str] = []

    def replace(match: re.Match[str]) -> str:
        if match["raw"] is not None:
            return HOLE + match["raw"] + HOLE
        tag = match["jinja"] or match["handlebars"] or ""
        if tag in _BLOCKS or tag in ("#", "^") or (tag == "set" and "=" not in match["rest"]):
            opened.append("end" + tag if tag.isalpha() else "/")
            return OPEN
        if opened and tag == opened[-1]:
            opened.pop()
            return CLOSE
        if opened and tag in ("else", "elif"):
            return ELSE
        return BREAK if tag in ("chat", "endchat", "role", "history") else HOLE

    text = _TAG.sub(replace, _TRIMMED.sub("", template))
    return text + CLOSE * len(opened)


def readings(template: str) -> list[str]:
    """Every way in which a string of unknown syntax might be filled in."""
    dollars = _DOLLAR.sub(lambda match: "$" if match[0] == "$$" else HOLE, template)
    # Some code fills fields with `replace`, which leaves doubled braces as they are.
    replaced = re.sub(r"(?<!\{)\{\w+\}", HOLE, template)
    found = [template, formatted(template), interpolated(template), dollars, replaced]
    if not _ESCAPED_JSON.search(template):
        found.append(rendered(replaced))
    return list(dict.fromkeys(found))


def file_readings(text: str, suffix: str) -> list[str]:
    """The readings of a template file. PromptFlow starts a new message at a line such as `system:`."""
    text = _ROLE_LINE.sub(BREAK, _FRONT_MATTER.sub("", text))
    return readings(text) if suffix == ".prompt" else [rendered(text)]


def variants(template: str) -> list[str]:
    """Templates without choices, one of which matches whatever `template` can produce.

    Text outside every choice is always sent, so it is enough where it is distinctive. Otherwise each
    branch in turn joins it.
    """
    found: list[str] = []
    pending = [template]
    while pending and len(found) < _MAX_VARIANTS:
        each = pending.pop(0)
        certain = _without_choices(each)
        if has_words(certain):
            found.append(certain)
        if weight(certain) < DISTINCTIVE_BYTES:
            pending += _with_one_branch(each)
    return list(dict.fromkeys(found))


def _without_choices(template: str) -> str:
    replaced = 1
    while replaced:
        template, replaced = _INNERMOST.subn(lambda match: BREAK if BREAK in match[0] else HOLE, template)
    return re.sub(f"[{OPEN}{ELSE}{CLOSE}]", HOLE, template)


def _with_one_branch(template: str) -> Iterator[str]:
    depth = 0
    cuts: list[int] = []
    for mark in re.finditer(f"[{OPEN}{ELSE}{CLOSE}]", template):
        depth += mark[0] == OPEN
        if depth == 1:
            cuts.append(mark.start())
        if mark[0] == CLOSE and depth:
            depth -= 1
            if not depth:
                before, after = (
                    _without_choices(template[: cuts[0]]),
                    _without_choices(template[cuts[-1] + 1 :]),
                )
                for start, end in pairwise(cuts):
                    yield f"{before}{HOLE}{template[start + 1 : end]}{HOLE}{after}"
                cuts = []
