"""Holds the values that models chose against the decisions of schemas and rules."""

from collections.abc import Iterable

from everycall._coverage.items import Item, Tests
from everycall._coverage.rules import Rule
from everycall._coverage.shapes import Field, Model, Shape, best_fits, chosen, models_in


class Decisions:
    def __init__(self, rules: list[Rule], outputs: list[Shape]) -> None:
        self._rules = {rule.id: (rule, rule.items()) for rule in rules}
        self._items: dict[tuple[str, str | None, str], Item] = {}
        self._outputs = list(dict.fromkeys(model for shape in outputs for model in shape.all_models()))
        self.add(outputs)

    def items(self) -> list[Item]:
        """A rule whose id is a field's name speaks for that field."""
        ruled = [item for _, items in self._rules.values() for item in items.values()]
        taken = {(item.name, item.value) for item in ruled}
        return ruled + [item for item in self._items.values() if (item.name, item.value) not in taken]

    def add(self, shapes: Iterable[Shape]) -> None:
        for model in models_in(shapes):
            for field in model.fields.values():
                for value, left_out in field.shape.all_values().items():
                    spot = field.spot._replace(excluded=field.spot.excluded or left_out)
                    self._items.setdefault(_key(field, value), Item("decision", field.name, spot, value))

    def saw_json(self, data: object, shape: Shape | None, tests: Tests) -> None:
        """A reply or a tool call's arguments, with the shape that was asked for, if any."""
        for field, value in chosen(shape, data) if shape else ():
            if item := self._items.get(_key(field, value)):
                item.cover(tests)
        for rule, items in self._rules.values():
            for value in rule.chosen_in(data):
                items[value].cover(tests)

    def saw_text(self, reply: str, tests: Tests) -> None:
        for rule, items in self._rules.values():
            for value in rule.chosen_by_text(reply):
                items[value].cover(tests)

    def guess_shape(self, data: object, system_prompt: str | None) -> Shape | None:
        """The output that JSON is an instance of, where the request sent no schema. A tie is no answer."""
        sample = data[0] if isinstance(data, list) and data else data
        fits: list[Model] = best_fits(self._outputs, sample) if isinstance(sample, dict) else []
        if len(fits) > 1:
            fits = [model for model in fits if model.name in (system_prompt or "")]
        return Shape(models=fits, items=Shape(models=fits)) if len(fits) == 1 else None


def _key(field: Field, value: str) -> tuple[str, str | None, str]:
    return field.name, field.spot.file, value
