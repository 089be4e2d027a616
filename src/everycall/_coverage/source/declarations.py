"""Recognises a tool or an output format that the source writes out as a dictionary, for any provider.

The values come from syntax trees, so any of them may be missing, or be a `Shape` in place of a schema.
"""

from collections.abc import Iterator

from everycall._coverage.replies import json_in
from everycall._coverage.schemas import Offer
from everycall._wire.apis import gemini, messages
from everycall._wire.apis.reading import as_list, first, object_in, string

_ARGUMENTS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def offers(entry: object) -> Iterator[Offer]:
    """The client-side tools in one entry of a request's list. The provider runs the others itself."""
    tool = object_in(entry)
    if group := first(tool, "functionDeclarations", "function_declarations", "tools"):
        for member in as_list(group):
            yield from offers(member)
        return
    spec = object_in(first(tool, "function", "custom", "toolSpec") or tool)
    kind, name = str(tool.get("type") or "function"), string(spec, "name")
    if name and (kind in ("function", "custom") or kind.startswith(messages.CLIENT_TOOLS)):
        schema = first(spec, *_ARGUMENTS)
        yield Offer(name, string(spec, "description") or "", object_in(schema).get("json") or schema)


def output_format(written: object) -> Offer | None:
    """The schema that the reply's text must follow."""
    pending = [written]
    for node in map(object_in, pending):
        if (schema := first(node, "schema", *gemini.SCHEMA_FIELDS)) is not None:
            # Bedrock sends the schema as JSON text.
            schema = next(json_in(schema), None) if isinstance(schema, str) else schema
            return Offer(string(node, "name") or "output", "", schema)
        pending += node.values()
    return None
