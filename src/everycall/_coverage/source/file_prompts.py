"""Finds the prompts that files hold, where the way from a file to a model cannot be followed.

A program often picks its file, or a key in it, by a setting. So a file counts if the code refers to it at
all, and a text in it counts if its key, its file or its folder is called after prompts.
"""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache

from everycall._coverage import templates
from everycall._coverage.items import Item, Spot
from everycall._coverage.matching import Prompt
from everycall._coverage.source import wording
from everycall._coverage.source.documents import Document, Documents, Leaf
from everycall._coverage.source.files import DATA_SUFFIXES, TEMPLATE_SUFFIXES, File
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import entries, string_of

_TELLTALE = re.compile(r"prompt|instruction|template|backstory|expected_output|system|persona", re.IGNORECASE)
_PROMPT_FOLDER = re.compile(r"[\w-]*(?:prompts?|instructions|personas)(?:[_-]templates)?", re.IGNORECASE)
_NOT_SENT = re.compile(r"readme|license|changelog|contributing|requirements|index|notes", re.IGNORECASE)
_NOT_SETTINGS = re.compile(
    r"(?:\A|[/_.-])(?:eval\w*|datasets?|fixtures?|cassettes?|logs?|results?|outputs?)[/_.-]"
)
_CREW_FIELDS = ({"role", "goal", "backstory"}, {"description", "expected_output"})
_ABOUT = {"name", "title", "author", "authors", "summary", "comment", "notes", "label", "tags", "version"}
_MIN_WORDS = 4
_LONG_WORDS = 20
_MAX_RECORDS = 30
"""A list with more prompts than this under one key is a data set."""


def find(project: Project, documents: Documents) -> Iterator[tuple[Document, Leaf]]:
    mentions = cache(project.mentions)
    for file in documents.files:
        if file.path.suffix in DATA_SUFFIXES:
            holding = None if _is_called_after_prompts(file) else _TELLTALE
            document = documents.read(file, needed=False, holding=holding)
            if document is not None:
                yield from ((document, leaf) for leaf in _data_prompts(document, mentions))
            elif _is_called_after_prompts(file) and mentions(file.path.name):
                documents.read(file)  # To say why it was skipped.
        elif file.path.suffix in TEMPLATE_SUFFIXES or _is_text_prompt(file, mentions):
            whole = documents.read(file)
            yield from ((whole, leaf) for leaf in whole.leaves.values()) if whole else ()


def prompt_of(document: Document, leaf: Leaf) -> Prompt | None:
    text, file = string_of(leaf.node) or "", document.file
    readings = (
        templates.readings(text) if document.is_data else templates.file_readings(text, file.path.suffix)
    )
    if not all(map(templates.has_words, readings)):
        return None
    name = ".".join(filter(None, leaf.keys)) or file.path.name
    spot = Spot(file.name, leaf.line, document.is_left_out(leaf))
    return Prompt(Item("prompt", name, spot, description=templates.preview(readings[0])), readings)


def _is_called_after_prompts(file: File) -> bool:
    return wording.names_a_prompt(file.path.name.partition(".")[0]) or _prompt_folder(file) is not None


def _prompt_folder(file: File) -> str | None:
    return next(filter(_PROMPT_FOLDER.fullmatch, file.name.split("/")[-3:-1]), None)


def _is_text_prompt(file: File, mentions: Callable[[str], bool]) -> bool:
    stem, folder = file.path.name.partition(".")[0], _prompt_folder(file)
    if _NOT_SENT.fullmatch(stem) or not _is_called_after_prompts(file):
        return False
    quoted = (f"{mark}{folder}{end}" for mark in "\"'/." for end in "\"'/") if folder else ()
    return mentions(file.path.name) or any(map(mentions, quoted))


def _data_prompts(document: Document, mentions: Callable[[str], bool]) -> Iterator[Leaf]:
    file = document.file
    is_named = mentions(file.path.name)
    if _NOT_SETTINGS.search(file.name.lower()) and not _is_called_after_prompts(file):
        return
    is_loaded = is_named or any(mentions(f"{file.path.parent.name}{end}") for end in "\"'/")
    holds_prompts = is_loaded and _is_called_after_prompts(file)
    found = [
        leaf
        for leaf in document.leaves.values()
        if _is_agent_field(leaf)
        or (
            _is_prompt(leaf, holds_prompts)
            and (is_loaded or (_key(leaf) != "prompt" and mentions(_key(leaf))))
        )
    ]
    records = Counter(map(_column, found))
    yield from (leaf for leaf in found if records[_column(leaf)] <= _MAX_RECORDS)


def _key(leaf: Leaf) -> str:
    return next((key for key in reversed(leaf.keys) if not key.isdecimal()), "")


def _column(leaf: Leaf) -> tuple[str, ...]:
    return tuple(key for key in leaf.keys if not key.isdecimal())


def _is_agent_field(leaf: Leaf) -> bool:
    """CrewAI and ADK load their own files, which the code need not name."""
    if not isinstance(leaf.parent, ast.Dict) or leaf.keys[-1] not in {"instruction"}.union(*_CREW_FIELDS):
        return False
    key, beside = leaf.keys[-1], entries(leaf.parent).keys()
    if key == "instruction":
        return "name" in beside and bool(beside & {"model", "agent_class"})
    return any(key in fields and beside >= fields for fields in _CREW_FIELDS) and "input" not in beside


def _is_prompt(leaf: Leaf, in_prompt_file: bool) -> bool:
    text, key = string_of(leaf.node) or "", _key(leaf)
    if key in _ABOUT or wording.names_other_text(key) or any(map(wording.names_a_sample, leaf.keys)):
        return False
    is_marked = wording.names_a_prompt(key) or key.endswith("_template") or key == "system"
    is_among_prompts = in_prompt_file or any(map(wording.names_a_prompt, leaf.keys[-3:-1]))
    beside = entries(leaf.parent) if key == "content" and isinstance(leaf.parent, ast.Dict) else {}
    speaker = string_of(beside.get("role"))
    if not (is_marked or is_among_prompts or speaker == "system" or wording.addresses_a_model(text)):
        return False
    words = wording.count_words(text)
    if words < _MIN_WORDS or wording.is_code(text) or speaker in ("assistant", "tool"):
        return False
    if key in ("prompt", "prompts", "instruction", "instructions") and not in_prompt_file:
        # Examples, recipes and test cases use these words too.
        is_listed = any(each.isdecimal() for each in leaf.keys)
        is_telling = wording.has_placeholder(text) or wording.addresses_a_model(text) or words >= _LONG_WORDS
        return is_telling or not (is_listed or wording.is_question(text))
    return True
