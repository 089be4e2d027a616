"""The one adapter to genai-prices: reads its price list without importing it.

Importing the package brings in pydantic and an HTTP client, which takes a third of a second and can collide
with the program's own imports. Where no bytecode is cached, compiling its list stops every thread for as long
again. But the list is one generated Python expression, so it is cut here into providers and models, and a
provider's models are evaluated, one at a time, when it is first asked for.

The entries have the attributes of genai-prices' own objects, so those can stand in for them: where the
program has installed a snapshot of its own, and where the file is missing or not laid out as expected.
"""

import datetime
import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

Entry = Any
"""A provider, model, price or condition, in the shape that `genai_prices.types` gives it."""

_PROVIDER = b"\n    Provider(\n"
_MODELS = b"\n        models=[\n"
_END_OF_MODELS = b"\n        ],\n"
_BEFORE_MODEL = re.compile(rb"\n(?= {12}ModelInfo\()")
_PLAIN_TYPES = """
    ArrayMatch ClauseAnd ClauseContains ClauseEndsWith ClauseEquals ClauseOr ClauseRegex ClauseStartsWith
    ConditionalPrice ModelInfo ModelPrice PriceVariant StartDateConstraint Tier TieredPrices
    TimeOfDateConstraint UsageExtractor UsageExtractorMapping
"""


def providers() -> Sequence[Entry]:
    """Those of the snapshot that the program installed, as `UpdatePrices` does, or else the file's."""
    # The public `get_snapshot()` would import the bundled list where there is no other.
    snapshot = getattr(sys.modules.get("genai_prices.data_snapshot"), "_custom_snapshot", None)
    return bundled_providers() if snapshot is None else snapshot.providers


@cache
def bundled_providers() -> Sequence[Entry]:
    try:
        return read_providers(_source())
    except (OSError, SyntaxError, NameError, ValueError):
        return _imported_providers()


def read_providers(source: bytes) -> list[Entry]:
    """Raises ValueError, SyntaxError or NameError if `source` is not laid out as expected."""
    _, *blocks = source.replace(b"\r\n", b"\n").split(_PROVIDER)
    if not blocks:
        raise ValueError("The price list has no providers.")
    return [_Provider(block) for block in blocks]


class _Fields:
    """A call of one of genai-prices' constructors. An argument that was left out reads as `None`."""

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        return None


_NAMES = {"__builtins__": {}, "datetime": datetime, "Decimal": float}
_NAMES.update(dict.fromkeys(_PLAIN_TYPES.split(), _Fields))


def _evaluate(source: bytes) -> Any:
    # Given source, `eval` makes Python forget an unhandled Ctrl-C, so the program would exit with 1.
    return eval(compile(source, "<prices>", "eval"), _NAMES)


class _Provider(_Fields):
    def __init__(self, block: bytes) -> None:
        heading, rest = block.split(_MODELS)
        self._source, ending = rest.split(_END_OF_MODELS)
        if ending.strip(b" \n),]"):
            raise ValueError("A provider has fields after its models.")
        super().__init__(**vars(_evaluate(b"ModelInfo(%s)" % heading)))
        self._models: list[Entry] | None = None

    @property
    def models(self) -> list[Entry]:
        # Threads that race both do the work. A lock could be left held by a fork.
        if self._models is None:
            blocks = _BEFORE_MODEL.split(self._source)
            try:
                self._models = [model for block in blocks for model in _evaluate(b"[%s]" % block)]
            except (SyntaxError, NameError):
                self._models = next(each.models for each in _imported_providers() if each.id == self.id)
        return self._models


def _source() -> bytes:
    spec = importlib.util.find_spec("genai_prices")
    # Through the loader, since the package may lie in a zip file.
    if spec is None or spec.origin is None or not hasattr(spec.loader, "get_data"):
        raise FileNotFoundError("genai-prices has no source.")
    source: bytes = spec.loader.get_data(os.path.join(os.path.dirname(spec.origin), "data.py"))  # type: ignore[union-attr]
    return source


def _imported_providers() -> Sequence[Entry]:
    from genai_prices.data import providers

    return providers
