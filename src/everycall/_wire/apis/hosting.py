"""The routes of platforms that serve any model: Databricks, SageMaker and Cloudflare.

The first two serve tabular models at the same paths, so the body must show that the input is language.
"""

from collections.abc import Callable
from dataclasses import replace

from msgspec import Raw

from everycall._wire.apis import bedrock
from everycall._wire.framing import PAYLOAD_PARTS
from everycall._wire.routes import Candidate, Route


def invocation_routes(api: str, accepts: Callable[[Candidate], bool]) -> list[Route]:
    """The routes of Databricks and SageMaker, for an API whose requests `accepts` knows."""
    databricks = Route(api, "/invocations", within="/serving-endpoints/", names_model=True, accepts=accepts)
    sagemaker = replace(databricks, within="/endpoints/", errors=bedrock.ERRORS)
    return [
        databricks,
        sagemaker,
        replace(sagemaker, suffix="/invocations-response-stream", streaming=True, framing=PAYLOAD_PARTS),
    ]


def has_messages(request: Candidate) -> bool:
    return isinstance(request.fields.get("messages"), list)


def has_text(request: Candidate) -> bool:
    """Whether the body's input is text or a conversation, as opposed to rows of features."""
    return any(_is_text(request.fields.get(name)) for name in ("prompt", "input", "inputs", "text_inputs"))


def _is_text(value: object) -> bool:
    if isinstance(value, list) and value and isinstance(value[0], Raw):
        item = bytes(value[0])
        return item.startswith(b'"') or b'"role"' in item
    return isinstance(value, str)


def cloudflare_routes(api: str) -> list[Route]:
    """Workers AI has the model in the path or in the body, and its gateway has a path of its own."""
    return [
        Route(api, "/run", within="/ai/run/", is_followed=True, names_model=True, accepts=_is_cloudflare),
        Route(api, "/run", ("input",), within="/ai/run"),
        Route(api, "/workers-ai", within="/workers-ai/@", is_followed=True, names_model=True),
    ]


def _is_cloudflare(request: Candidate) -> bool:
    return "/accounts/" in request.endpoint.base_url or (request.endpoint.model or "").startswith("@")
