"""Holds the values that models chose against the decisions of schemas and rules."""

from collections.abc import Iterable

from everycall._coverage.items import Item, Tests
from everycall._coverage.replies import json_in
from everycall._coverage.rules import Rule
from everycall._coverage.shapes import Field, Model, Shape, best_fits, chosen, models_in


class Decisions:
    """Keeps one item for each value that a field or a rule allows, and covers it when a model chooses it."""

    def __init__(self, rules: list[Rule], outputs: list[Shape]) -> None:
        self._rules = {rule.id: (rule, rule.items()) for rule in rules}
        self._items: dict[tuple[str, str | None, str], Item] = {}
        self._outputs = list(dict.fromkeys(model for shape in outputs for model in shape.all_models()))
        self.add(outputs)

    def items(self) -> list[Item]:
        """Every decision. Where a rule has a field's name as its id, its items replace that field's."""
        ruled = [item for _, items in self._rules.values() for item in items.values()]
        taken = {(item.name, item.value) for item in ruled}
        return ruled + [item for item in self._items.values() if (item.name, item.value) not in taken]

    def add(self, shapes: Iterable[Shape]) -> None:
        """Make an item of each value that these shapes allow, unless it is one already."""
        for model in models_in(shapes):
            for field in model.fields.values():
                for value, left_out in field.shape.all_values().items():
                    spot = field.spot.excluded_if(left_out)
                    self._items.setdefault(_key(field, value), Item("decision", field.name, spot, value))

    def saw_json(self, data: object, shape: Shape | None, tests: Tests) -> None:
        """Cover what a reply or a tool call's arguments chose. `shape` is what the request asked for."""
        if shape is not None:
            self._cover(shape, data, tests)
        for rule, items in self._rules.values():
            for value in rule.chosen_in(data):
                items[value].cover(tests)

    def saw_text(self, reply: str, tests: Tests) -> None:
        """Cover a rule's value if the reply is that value and nothing else."""
        for rule, items in self._rules.values():
            for value in rule.chosen_by_text(reply):
                items[value].cover(tests)

    def saw_json_without_schema(self, data: object, system_prompt: str, tests: Tests) -> None:
        """Cover what JSON chose that no schema asked for, in the one output class that fits it best."""
        if isinstance(data, str | list):
            for each in json_in(data) if isinstance(data, str) else data:
                self.saw_json_without_schema(each, system_prompt, tests)
        elif isinstance(data, dict):
            fits: list[Model] = best_fits(self._outputs, data)
            if not fits and data.keys() == {"kind", "data"}:  # Pydantic AI's member of a union.
                named = [model for model in self._outputs if model.name == data["kind"]]
                self._cover(Shape(models=named), data["data"], tests)
            elif not fits and len(data) == 1:  # A wrapper.
                self.saw_json_without_schema(next(iter(data.values())), system_prompt, tests)
            if len(fits) > 1:
                fits = [model for model in fits if model.name in system_prompt]
            if len(fits) == 1:
                self._cover(Shape(models=fits), data, tests)

    def _cover(self, shape: Shape, data: object, tests: Tests) -> None:
        for field, value in chosen(shape, data):
            if item := self._items.get(_key(field, value)):
                item.cover(tests)


def _key(field: Field, value: str) -> tuple[str, str | None, str]:
    return field.name, field.spot.file, value
