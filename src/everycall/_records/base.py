"""What every record type has in common."""

from typing import Any

from msgspec import Struct, structs


class Record(Struct, frozen=True, gc=False):
    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON's own types, with records as dicts and tuples as lists."""
        return {name: _as_json(value) for name, value in structs.asdict(self).items()}


def _as_json(value: object) -> object:
    if isinstance(value, Record):
        return value.to_dict()
    return list(map(_as_json, value)) if isinstance(value, tuple) else value
