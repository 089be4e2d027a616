"""The structure of a model's output or a tool's arguments, reduced to what decisions need.

Classes, signatures and JSON schemas all become shapes. A shape may refer to itself.
"""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from everycall._coverage.items import Spot


@dataclass(eq=False)
class Shape:
    """What one JSON value may be: any of these."""

    values: dict[str, bool] = field(default_factory=dict)
    """The JSON text of each allowed scalar, and whether a pragma leaves it out."""
    models: "list[Model]" = field(default_factory=list)
    items: "Shape | None" = None
    entries: "Shape | None" = None
    """The values of a mapping with free keys."""

    def layers(self) -> "Iterator[Shape]":
        """This shape, and those inside its lists and mappings."""
        yield self
        for inner in (self.items, self.entries):
            if inner is not None:
                yield from inner.layers()

    def all_values(self) -> dict[str, bool]:
        return {value: left_out for layer in self.layers() for value, left_out in layer.values.items()}

    def all_models(self) -> "list[Model]":
        return [model for layer in self.layers() for model in layer.models]


@dataclass(eq=False)
class Field:
    """A field of an output class, or an argument of a tool."""

    name: str
    """The name of its decisions: `Class.field` or `tool.argument`."""
    spot: Spot
    shape: Shape
    required: bool = False


@dataclass(eq=False)
class Model:
    """A JSON object with known fields: a class such as a Pydantic model, or a tool's arguments."""

    name: str
    spot: Spot
    fields: dict[str, Field] = field(default_factory=dict)
    """By the folded form of the key on the wire."""
    description: str = ""


def fold(key: str) -> str:
    """One form for `needs_human`, `needsHuman` and whatever else an alias generator makes of it."""
    return re.sub(r"[-_ ]", "", key).lower()


def union(shapes: Iterable[Shape]) -> Shape:
    """The shape that allows whatever any of `shapes` does."""
    shapes = list(shapes)
    items = [shape.items for shape in shapes if shape.items is not None]
    entries = [shape.entries for shape in shapes if shape.entries is not None]
    return Shape(
        {value: left_out for shape in shapes for value, left_out in shape.values.items()},
        list(dict.fromkeys(model for shape in shapes for model in shape.models)),
        union(items) if items else None,
        union(entries) if entries else None,
    )


def scalars(values: Iterable[object], *, left_out: bool = False) -> Shape:
    """The shape that allows just these values. `left_out` says that a pragma excludes them."""
    return Shape({text: left_out for text in map(literal, values) if text is not None})


def models_in(shapes: Iterable[Shape]) -> list[Model]:
    """Every model that the shapes can hold, at any depth, other than through a field that is left out."""
    found: dict[Model, None] = {}
    pending = [model for shape in shapes for model in shape.all_models()]
    while pending:
        model = pending.pop()
        if model not in found:
            found[model] = None
            kept = (each for each in model.fields.values() if not each.spot.excluded)
            pending += (inner for each in kept for inner in each.shape.all_models())
    return list(found)


def chosen(shape: Shape, value: object, owner: Field | None = None) -> Iterator[tuple[Field, str]]:
    """Each field that `value` sets to one of its allowed values, with that value's JSON text."""
    if isinstance(value, list):
        for each in value if shape.items is not None else ():
            yield from chosen(shape.items or shape, each, owner)
    elif isinstance(value, dict):
        models = shape.models if len(shape.models) == 1 else best_fits(shape.models, value)
        for key, each in value.items():
            if models and (known := models[0].fields.get(fold(key))):
                yield from chosen(known.shape, each, known)
            elif shape.entries is not None:
                yield from chosen(shape.entries, each, owner)
    elif owner is not None and (text := literal(value)) in shape.values:
        yield owner, text


def best_fits(models: Collection[Model], value: dict[str, Any]) -> list[Model]:
    """Those of `models` that `value` is most likely an instance of."""
    given = {fold(key): each for key, each in value.items()}
    scores = {}
    for model in models:
        shared = [(known, given[key]) for key, known in model.fields.items() if key in given]
        absent = sum(known.required for key, known in model.fields.items() if key not in given)
        wrong = sum(
            bool(known.shape.values) and literal(each) not in (None, *known.shape.values)
            for known, each in shared
        )
        if shared and not absent:
            scores[model] = (-wrong, len(shared), -len(model.fields))
    best = max(scores.values(), default=None)
    return [model for model, score in scores.items() if score == best]


def literal(value: object) -> str | None:
    """A scalar as canonical JSON text; `None` for anything that cannot be a decision's value."""
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        value = int(value) if value.is_integer() else value
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | int | float) else None
