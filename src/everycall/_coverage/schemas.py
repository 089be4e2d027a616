"""Turns a JSON schema into a shape whose fields are those of the source, wherever the source has them.

That is what makes a decision one item, whether it was found in the source, on the wire or in both.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from everycall._coverage.items import NOWHERE, Spot
from everycall._coverage.shapes import Field, Model, Shape, fold, scalars, union
from everycall._wire.apis.reading import as_list

_MAX_DEPTH = 64
WRAPPER_KEY = "response"
"""Frameworks send a bare enum, literal or bool as this one field of an object."""

Lookup = Callable[[str | None], Sequence[Model]]
"""The project's models of one name; for `None`, those that are known to be used as outputs."""


class Offer(NamedTuple):
    """A tool or an output format, as a request or the source describes it to a model."""

    name: str
    description: str
    schema: Any
    """Its JSON Schema, decoded."""


class WrittenDict(dict[str, Any]):
    """A dictionary that was read from source, and knows where."""

    spot = NOWHERE


def shape_of(
    schema: object,
    name: str,
    hints: Sequence[Model] = (),
    lookup: Lookup = lambda _: (),
    spot: Spot = NOWHERE,
) -> Shape:
    """`hints` are the models that the root is expected to be. If it is none, it gets `name` and `spot`."""
    return _Builder(schema, lookup, spot).shape(schema, name, hints, 0)


class _Builder:
    def __init__(self, root: object, lookup: Lookup, spot: Spot) -> None:
        self._root, self._lookup, self._spot = root, lookup, spot
        self._models: dict[int, Model] = {}
        self._following: set[str] = set()

    def shape(self, node: object, name: str, hints: Sequence[Model], depth: int) -> Shape:
        if isinstance(node, Shape):
            return node
        if not isinstance(node, dict) or depth > _MAX_DEPTH:
            return Shape()
        parts = [_choices(node)]
        if isinstance(reference := node.get("$ref") or node.get("ref"), str):
            parts.append(self._follow(reference, name, hints, depth))
        for key in ("anyOf", "any_of", "oneOf", "allOf"):
            parts += (self.shape(each, name, hints, depth + 1) for each in as_list(node.get(key)))
        if inner := as_list(node.get("items")) + as_list(node.get("prefixItems")):
            parts.append(Shape(items=union(self.shape(each, name, hints, depth + 1) for each in inner)))
        if isinstance(node.get("additionalProperties"), dict):
            parts.append(Shape(entries=self.shape(node["additionalProperties"], name, hints, depth + 1)))
        if isinstance(node.get("properties"), dict):
            parts.append(Shape(models=[self._model(node, name, hints, depth)]))
        return union(parts)

    def _follow(self, reference: str, name: str, hints: Sequence[Model], depth: int) -> Shape:
        target, steps = self._root, unquote(reference).split("/")[1:]
        for step in steps:
            target = (
                target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
            )
        if id(target) in self._models:
            return Shape(models=[self._models[id(target)]])
        if reference in self._following:
            return Shape()
        self._following.add(reference)
        shape = self.shape(target, steps[-1] if len(steps) == 2 else name, hints, depth + 1)
        self._following.discard(reference)
        return shape

    def _model(self, node: dict[str, Any], name: str, hints: Sequence[Model], depth: int) -> Model:
        title = re.sub(r"\[.*", "", node["title"]) if isinstance(node.get("title"), str) else None
        is_root = not (title or depth or hints or self._spot.file)
        is_wrapper = not hints and list(node["properties"]) == [WRAPPER_KEY]
        source = (
            self._closest([each for each in hints if each.name == title] or hints, node)
            or self._closest(self._lookup(title or name), node)
            or self._closest(self._lookup(None) if is_root or is_wrapper else (), node, exact=True)
        )
        if source is not None:
            name = source.name
        elif title is not None and title != f"{name}_args":
            name = title
        model = self._models[id(node)] = Model(name, source.spot if source else _spot(node, self._spot))
        required = as_list(node.get("required"))
        member = None if source else self._tagged_member(node["properties"])
        for key, child in node["properties"].items():
            known = source.fields.get(fold(key)) if source else None
            label = known.name if known else f"{name}.{key}"
            shape = self.shape(child, label, known.shape.all_models() if known else member or (), depth + 1)
            spot = known.spot if known else _spot(child, model.spot)
            left_out = known.shape.all_values() if known else {}
            for layer in shape.layers():
                layer.values.update((value, left_out[value]) for value in layer.values.keys() & left_out)
            spot = spot.excluded_if(member is not None and key == "kind")
            model.fields[fold(key)] = Field(label, spot, shape, key in required)
        return model

    def _tagged_member(self, properties: dict[str, Any]) -> Sequence[Model] | None:
        """Pydantic AI sends each member of a union as `data`, with its class's name as `kind`."""
        tag = properties.get("kind") if properties.keys() == {"kind", "data"} else None
        names = as_list(tag.get("const") or tag.get("enum")) if isinstance(tag, dict) else []
        return self._lookup(str(names[0])) if len(names) == 1 else None

    def _closest(self, models: Sequence[Model], node: dict[str, Any], *, exact: bool = False) -> Model | None:
        """The model that an object's schema was made from. With `exact`, only its structure says so."""
        properties = {fold(key): child for key, child in node["properties"].items()}
        scores = {}
        for model in models:
            shared = properties.keys() & model.fields.keys()
            if not shared or len(shared) < min(len(properties), len(model.fields)):
                continue
            unshared = len(properties.keys() ^ model.fields.keys())
            compared = shared if exact or len(models) > 1 else ()
            differing = sum(self._differs(model.fields[key], properties[key]) for key in compared)
            if not (exact and unshared + differing):
                described = same_description(model.description, node.get("description"))
                scores[model] = (-unshared, -differing, described)
        return max(scores, key=scores.__getitem__, default=None)

    def _differs(self, known: Field, node: object) -> bool:
        values = known.shape.all_values().keys()
        unbound = _Builder(self._root, lambda _: (), NOWHERE)
        return bool(values) and values != unbound.shape(node, "", (), 0).all_values().keys()


def _spot(node: object, otherwise: Spot) -> Spot:
    return node.spot if isinstance(node, WrittenDict) else otherwise


def _choices(node: dict[str, Any]) -> Shape:
    if "const" in node or "enum" in node:
        return scalars([node["const"]] if "const" in node else as_list(node["enum"]))
    boolean = any(str(each).lower() == "boolean" for each in as_list(node.get("type")))
    return scalars([True, False] if boolean else [])


def same_description(docstring: str, sent: object) -> bool:
    """Frameworks send a docstring whole, or cut before its sections, or after the signature."""
    summary = " ".join(docstring.split("\n\n")[0].split())
    return bool(summary) and isinstance(sent, str) and summary in " ".join(sent.split())
