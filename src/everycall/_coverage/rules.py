"""Decisions that the user lists in agent-cover.yaml.

The file is read as nodes, not as values: nodes know their lines, and keep `no`, `on` and `007` as the
text that was written, which YAML 1.1 would turn into False, True and 7.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from everycall._coverage.items import Item, Spot
from everycall._coverage.settings import Settings
from everycall._coverage.shapes import literal
from everycall._runtime.config import SettingsError, quoted, read_config, suggest

RULE_FILES = ("agent-cover.yaml", "agent-cover.yml")
_KEYS = ("id", "description", "target_field", "expected_values")
_NULL = "tag:yaml.org,2002:null"


@dataclass(frozen=True)
class Rule:
    id: str
    description: str
    field: str
    values: dict[str, Spot]
    """By the value's JSON text."""

    def items(self) -> dict[str, Item]:
        return {
            value: Item("decision", self.id, spot, value, self.description)
            for value, spot in self.values.items()
        }

    def chosen_in(self, data: object) -> Iterator[str]:
        for found in _shallowest(data, self.field):
            for value in found if isinstance(found, list) else [found]:
                # agent-cover compares with `str(value)`, so its users' files say "True" and "3".
                for spelling in (literal(value), literal(value) and literal(str(value))):
                    if spelling in self.values:
                        yield spelling
                        break

    def chosen_by_text(self, reply: str) -> list[str]:
        """The value that a plain reply consists of, whole."""
        reply = reply.strip()
        return [value for value in (literal(reply), reply) if value in self.values][:1]


def _shallowest(data: object, field: str) -> list[Any]:
    """The values of `field`, which may be dotted, at the least depth at which it occurs."""
    level = _objects([data])
    while level:
        if found := [each[field] for each in level if field in each]:
            return found
        found = level
        for name in field.split("."):
            found = [each[name] for each in _objects(found) if name in each]
        if found:
            return found
        level = _objects([value for each in level for value in each.values()])
    return []


def _objects(values: list[Any]) -> list[dict[str, Any]]:
    flat = (each for value in values for each in (value if isinstance(value, list) else [value]))
    return [each for each in flat if isinstance(each, dict)]


def load_rules(settings: Settings) -> list[Rule]:
    """The rules in the source folders, where agent-cover looks, and in the project's root."""
    rules: dict[str, Rule] = {}
    for folder in dict.fromkeys([*settings.sources, settings.root]):
        for path in filter(Path.is_file, (folder / name for name in RULE_FILES)):
            _Reader(path, settings.relative(path)).add_to(rules)
    return list(rules.values())


class _Reader:
    def __init__(self, path: Path, file: str) -> None:
        self._path, self._file = path, file

    def add_to(self, rules: dict[str, Rule]) -> None:
        for document in self._documents():
            if document.tag == _NULL:
                continue
            listed = self._mapping(document, ("decisions",), "The file").get("decisions")
            if listed is None or listed.tag == _NULL:
                continue
            if not isinstance(listed, yaml.SequenceNode):
                self._fail(listed, "'decisions' must be a list. Start each rule with '- id: ...'.")
            for node in listed.value:
                rule = self._rule(node)
                if rules.setdefault(rule.id, rule) is not rule:
                    self._fail(node, f"another rule has the id {rule.id!r}. Give each its own.")

    def _documents(self) -> list[yaml.Node]:
        text = read_config(self._path)
        try:
            return list(yaml.compose_all(text, yaml.SafeLoader))
        except yaml.MarkedYAMLError as error:
            line, problem = error.problem_mark.line if error.problem_mark else 0, error.problem
        except yaml.reader.ReaderError as error:
            line, problem = text.count("\n", 0, error.position), error.reason
        raise SettingsError(
            f"{self._path}:{line + 1}: this is not valid YAML: {problem}.{quoted(text, line + 1)}"
        )

    def _fail(self, node: yaml.Node, problem: str) -> NoReturn:
        raise SettingsError(f"{self._path}:{node.start_mark.line + 1}: {problem}")

    def _mapping(self, node: yaml.Node, keys: tuple[str, ...], what: str) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            self._fail(node, f"{what.lower()} must be a mapping with the keys: {', '.join(keys)}.")
        merged: dict[str, yaml.Node] = {}
        own: dict[str, yaml.Node] = {}
        for key, value in node.value:
            if key.value == "<<":
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = merged if base is node else self._mapping(base, keys, what) | merged
            elif key.value not in keys:
                self._fail(key, f"unknown key {key.value!r}. {suggest(str(key.value), keys)}")
            elif key.value in own:
                self._fail(key, f"{key.value!r} is given twice. Is a '-' missing before a rule?")
            else:
                own[key.value] = value
        return merged | own

    def _rule(self, node: yaml.Node) -> Rule:
        fields = self._mapping(node, _KEYS, "A rule")
        for key in ("id", "target_field", "expected_values"):
            if key not in fields or fields[key].tag == _NULL:
                self._fail(node, f"this rule has no {key!r}.")
        listed = fields["expected_values"]
        if not isinstance(listed, yaml.SequenceNode) or not listed.value:
            self._fail(listed, "'expected_values' must be a list of values, such as [REFUND, SALES].")
        spots = {self._value(each): Spot(self._file, each.start_mark.line + 1) for each in listed.value}
        described = "description" in fields and fields["description"].value != ""
        description = self._text(fields["description"], "description") if described else ""
        return Rule(
            self._text(fields["id"], "id"),
            description,
            self._text(fields["target_field"], "target_field"),
            spots,
        )

    def _text(self, node: yaml.Node, key: str) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            self._fail(node, f"{key!r} must be text.")
        text: str = node.value.strip()
        if key != "description":
            self._check_quotes(node)
        return text

    def _check_quotes(self, node: yaml.ScalarNode) -> None:
        if not node.style and re.search("^[\u2018\u2019\u201c\u201d\xa0]|\xa0$", node.value):
            self._fail(node, f"{node.value!r} has a curly quote or a no-break space. Use plain ones.")

    def _value(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode) or node.tag == _NULL:
            self._fail(node, "an expected value must be text, a number, true or false. Put text in quotes.")
        self._check_quotes(node)
        text: str = node.value
        if not node.style and node.tag != "tag:yaml.org,2002:str":
            if text.lower() in ("true", "false"):
                return text.lower()
            with suppress(ValueError):
                if json.dumps(number := json.loads(text)) == text:
                    return literal(number) or text
        return json.dumps(text.rstrip("\n") if node.style in ("|", ">") else text, ensure_ascii=False)
