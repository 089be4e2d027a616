"""What a name, or the wording of a text, says about whether it is a prompt.

These decide only the cases that the way from a text to a model leaves open.
"""

import re
from functools import lru_cache

from everycall._coverage import templates
from everycall._coverage.source.syntax import snake_case
from everycall._coverage.templates import HOLE

_CACHED_NAMES = 4096
_WORD = re.compile(r"(?<![\w{$.])[^\W\d_]+(?![\w}])")
_UNSPACED = re.compile("[\u0e00-\u0eff\u2e80-\u9fff]")
_PLACEHOLDER = re.compile(rf"{HOLE}|\{{\w*\}}|\{{\{{|\{{%|%\(?\w*\)?s|\$[A-Za-z{{]")
_TAG = re.compile(r"\{[{%#][^{}]{0,300}[}%#]\}")
_CODE = re.compile(
    r"""\s*(?:
        \#!\s?/ | <!(?i:doctype) | <\?xml | <(?:html|head|body|div|span|style|script|svg|table|a\ href)\b
        | (?:SELECT|WITH)\s.{0,2000}?\bFROM\b | (?:INSERT\ INTO|DELETE\ FROM|UPDATE\ \S+\ SET)\b
        | (?:CREATE|ALTER|DROP)\ (?:OR\ REPLACE\ )?(?:TABLE|INDEX|VIEW|EXTENSION|MODEL)\b | MATCH\ \(
        | (?:\#[^\n]*\n\s*){0,20}(?:
            import\ [\w.]+(?:\ as\ \w+)?\s*\n | from\ [\w.]+\ import\ (?=[\w(*])
            | (?:async\ )?def\ \S+\( | class\ \S+:\s*\n
            | FROM\ \S+\s*\n | set\ -[eux] | export\ \w+= | \[[\w.-]+\]\s*\n[\w-]+\ ?=
        )
        | (?:sudo|cd|docker|git|curl|wget|pip|npm|python3?|bash|sh|ssh|kubectl|ffmpeg|tar|rm|mkdir|echo)
          \ [^\n]{0,200}?(?:\ --?[a-zA-Z]|&&|\ \|\ |(?<=\ )-[a-zA-Z])
    )""",
    re.VERBOSE | re.DOTALL,
)
_SHELL = re.compile(r"; then$|^\s*(?:fi|done|esac)$|>/dev/null", re.MULTILINE)
_FOR_A_TERMINAL = re.compile(
    r"\[/?(?:bold|dim|red|green|yellow|cyan|blue)\b|\x1b\[|[\[(]y/n[\])]|\A(?:please )?enter\b", re.IGNORECASE
)
_FAILURE = re.compile(
    r"\W*(?:error|failed|failure|sorry|unable|could not|warning|invalid|unknown|no \w+)\b", re.I
)
_ADDRESS = re.compile(r"[\s#]*(?:You are (?:an?|the) |You're an? |Your (?:task|job|role) is |你是)")
_ID = re.compile(r"[\w.:/@+=,{}\\?&%#$*~-]+", re.ASCII)

_ENDINGS = (
    r"prompts?|instructions?|instr|backstory|persona|sys_msg|system_(?:msg|message|template|text)"
    r"|(?:prompt|instruction)s?_(?:template|tmpl|text|str|prefix|suffix|v\d+|\d+|[a-z]{2})"
)
_PROMPT_NAME = re.compile(rf"(?:.*_)?(?:{_ENDINGS})")
_COLLECTION_NAME = re.compile(r"prompts(?:_|\Z)|(?:prompt|instructions?)(?:_(?:templates|library|family))?\Z")
_PART_NAME = re.compile(r"prompt|instr|rules|guid|persona|polic|style|tone|role|template|system|structure")
_SAMPLE_NAME = re.compile(r"(?:\A|_)(?:examples?|samples?|demo|tests?|mock|fake|dummy)(?:_|\Z)")
_QUESTION_NAME = re.compile(r"(?:\A|_)(?:questions?|query|queries|topics?)(?:_|\d|\Z)")
_OTHER_NAME = re.compile(
    r"(?:\A|_)(?:desc|description|description_override|help|usage|error|doc)s?\Z"
    r"|(?:install\w*|setup|usage|welcome|help|error)_(?:instructions|text|message|msg)|tool_desc"
)


@lru_cache(64)  # Each text is asked about several times in a row.
def count_words(template: str) -> int:
    """Placeholders do not count. In a script without spaces, two characters count as a word."""
    text, unspaced = _UNSPACED.subn(" ", _TAG.sub(" ", template[:20_000]))
    return len(_WORD.findall(text)) + unspaced // 2


def has_placeholder(template: str) -> bool:
    return _PLACEHOLDER.search(template) is not None


def is_code(template: str) -> bool:
    """A script, a command, a query, a page or a file of settings."""
    start = template[:4000]
    return bool(_CODE.match(start)) or (start.lstrip().startswith("# ") and len(_SHELL.findall(start)) > 2)


def is_id(template: str) -> bool:
    """One token that flags, labels or locates something. A word with a capital, such as "Hi", is none."""
    token = template.strip().replace(HOLE, "x")
    return bool(_ID.fullmatch(token)) and not re.fullmatch(r"[A-Z][a-z]+[.:?]?(?:\{\w*\})?", token)


def is_other_text(template: str) -> bool:
    """Code, a notice of failure, or something for a person at a terminal."""
    return is_code(template) or bool(_FAILURE.match(template[:100]) or _FOR_A_TERMINAL.search(template))


def is_question(template: str) -> bool:
    return templates.bare(template).endswith(("?", "\uff1f"))


def addresses_a_model(text: str) -> bool:
    """It opens as a system prompt does."""
    return _ADDRESS.match(text) is not None


@lru_cache(_CACHED_NAMES)
def names_a_prompt(name: str) -> bool:
    name = snake_case(name).replace("-", "_")
    return bool(_PROMPT_NAME.fullmatch(name)) and not names_a_sample(name) and not names_other_text(name)


@lru_cache(_CACHED_NAMES)
def names_a_collection(name: str) -> bool:
    """The name suits a module or class that keeps prompts."""
    return _COLLECTION_NAME.search(snake_case(name)) is not None


def names_a_part(name: str) -> bool:
    """The name suits a prompt, or a passage of one."""
    return _PART_NAME.search(name.lower()) is not None


def names_a_sample(name: str) -> bool:
    return _SAMPLE_NAME.search(snake_case(name)) is not None


def names_a_question(name: str) -> bool:
    return names_a_sample(name) or (bool(_QUESTION_NAME.search(name.lower())) and not names_a_part(name))


def names_other_text(name: str) -> bool:
    """The name suits a description, or a text for people."""
    return _OTHER_NAME.search(name.lower()) is not None
