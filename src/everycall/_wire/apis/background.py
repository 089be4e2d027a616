"""Background responses: the request is only queued, and its reply is polled for, streamed or cancelled."""

import re

from everycall._wire.apis import interactions, responses
from everycall._wire.apis.finish_reasons import PENDING
from everycall._wire.fetch import Fetch
from everycall._wire.parsed import Reply
from everycall._wire.routes import Route

UNFINISHED = (*PENDING, "cancelling")
"""The statuses, given as finish reasons, of a reply that is still being made."""
CANCELLED = "cancelled"

# Quotes within a JSON string are escaped, so these match only the document's own keys.
_NAMES_ITS_MAKER = re.compile(rb'"(model|agent)"\s*:\s*"')
_IN_FOREGROUND = re.compile(rb'"background"\s*:\s*false')


def is_finished(reply: Reply, body: bytes) -> bool:
    """Whether this is a model's final reply. Other services have `/responses/{id}` and a `status` too."""
    if reply.outcome == "abandoned" or reply.provider_finish_reason in (None, *UNFINISHED):
        return False
    return reply.usage is not None or _NAMES_ITS_MAKER.search(body) is not None


def was_answered_at_once(body: bytes) -> bool:
    """Whether the reply says that its own request waited for it, as stored history does."""
    return _IN_FOREGROUND.search(body) is not None


def _routes(api: str, collection: str) -> tuple[Route, Route]:
    one = rf"/{collection}/([^/:]+)"
    return (
        Route(api, "", fetch=Fetch(re.compile(rf"{one}$"))),
        Route(api, "", fetch=Fetch(re.compile(rf"{one}[/:]cancel$"), method="POST")),
    )


ROUTES = (*_routes(responses.API.name, "responses"), *_routes(interactions.API.name, "interactions"))
APIS = frozenset(route.api for route in ROUTES)
"""The APIs whose replies can be fetched again."""
