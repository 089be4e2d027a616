"""OpenAI's embeddings. The vectors are skipped, never decoded."""

from msgspec import Raw

from everycall._records.attempts import Attempt, Usage
from everycall._records.jsontext import dumps
from everycall._wire import resending
from everycall._wire.api import Api, Parser
from everycall._wire.apis import openai_errors
from everycall._wire.apis.errors import (
    ErrorObject,
    ReplyFailure,
)
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    raw_items,
)
from everycall._wire.apis.openai_usage import Counts
from everycall._wire.apis.stated_cost import read_stated_cost
from everycall._wire.decoding import WireObject
from everycall._wire.draft import Draft
from everycall._wire.resending import Resend
from everycall._wire.routes import Route

_NAME = "openai.embeddings"


class Embeddings(WireObject):
    id: str | None = None
    data: Raw = Raw()
    model: str | None = None
    usage: Counts | None = None
    error: ErrorObject | str | None = None


def _read_document(draft: Draft, reply: Embeddings) -> None:
    draft.response_id, draft.model = reply.id, reply.model
    draft.recognised = bool(reply.data)
    if counts := reply.usage:
        read_stated_cost(draft, counts)
        # Voyage reports only the total.
        given = counts.total_tokens if counts.prompt_tokens is None else counts.prompt_tokens
        draft.usage = None if given is None else Usage(given)
    if reply.error:
        draft.fail(reply.error)
    elif reply.data == Raw(b"null"):
        draft.failure = ReplyFailure("empty_reply", "The reply has no data.")


def _read_prompt(fields: Fields) -> Prompt:
    inputs = raw_items(fields.pop("input", None))
    if inputs and bytes(inputs[0]).isdigit():
        # A flat list of numbers is the tokens of one input.
        inputs = [Raw(dumps(inputs))]
    return Prompt(None, inputs, [], None)


def _write_request(attempt: Attempt) -> Resend:
    body = resending.body(attempt, model=attempt.model, input=resending.inputs(attempt))
    return resending.in_openai_style(attempt, "/embeddings", body)


API = Api(
    name=_NAME,
    operation="embeddings",
    # With a `prompt`, it is Ollama's old endpoint.
    routes=(Route(_NAME, "/embeddings", ("input",), accepts=lambda request: "prompt" not in request.fields),),
    history_field="input",
    read_prompt=_read_prompt,
    write_request=_write_request,
    parser=Parser.of_documents(Embeddings, _read_document, flat=True),
    has_output_tokens=False,
    errors=openai_errors.ERRORS,
)
