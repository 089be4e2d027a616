"""Which requests may be model calls, judged by method and path alone.

`match` runs on the calling thread for every HTTP request of the process, so it keeps no state and this
module imports nothing. A route is only a candidate: `read_request` has the last word, and names the API.
"""

CHAT = "openai.chat"
RESPONSES = "openai.responses"
EMBEDDINGS = "openai.embeddings"
MESSAGES = "anthropic.messages"
GENERATE = "gemini.generate"
CONVERSE = "bedrock.converse"
OTHER = "other"


class Route:
    """One kind of model endpoint."""

    __slots__ = ("api", "marks", "streaming", "suffix")

    def __init__(self, api: str, suffix: str, *marks: str, streaming: bool = False) -> None:
        self.api = api
        self.suffix = suffix
        self.marks = marks
        """For a suffix that other services use too: a model call's body has one of these fields."""
        self.streaming = streaming
        """Whether the reply streams when the body does not say."""

    def __repr__(self) -> str:
        return f"Route({self.api!r}, {self.suffix!r})"


INVOKE = Route(OTHER, "/invoke")
INVOKE_STREAM = Route(OTHER, "/invoke-with-response-stream", streaming=True)
PREDICT = Route(OTHER, ":predict")

# Of two suffixes with the same last segment, the longer comes first.
_SUFFIXES = (
    Route(CHAT, "/chat/completions"),
    Route(RESPONSES, "/responses", "input", "previous_response_id", "conversation", "prompt", "instructions"),
    Route(EMBEDDINGS, "/embeddings", "input", "prompt"),
    Route(MESSAGES, "/messages", "messages"),
    Route(OTHER, "/completions", "prompt"),
    Route(OTHER, "/v1/complete", "prompt"),
    Route(OTHER, "/responses/compact"),
    Route(OTHER, "/images/generations"),
    Route(OTHER, "/images/edits"),
    Route(OTHER, "/images/variations"),
    Route(OTHER, "/audio/speech"),
    Route(OTHER, "/audio/transcriptions"),
    Route(OTHER, "/audio/translations"),
    Route(OTHER, "/moderations", "input"),
    Route(OTHER, "/decisions", "questions"),
    Route(OTHER, "/videos", "prompt"),
    Route(OTHER, "/videos/edits", "prompt"),
    Route(OTHER, "/videos/extensions", "prompt"),
    Route(OTHER, "/remix", "prompt"),
    Route(OTHER, "/interactions", "input"),
    Route(OTHER, "/rerank", "documents"),
    Route(OTHER, "/api/chat", "messages", streaming=True),
    Route(OTHER, "/api/generate", "prompt", streaming=True),
    Route(OTHER, "/api/embed", "input"),
)
_BEDROCK = (
    Route(CONVERSE, "/converse"),
    Route(CONVERSE, "/converse-stream", streaming=True),
    INVOKE,
    INVOKE_STREAM,
)
_GOOGLE = {
    route.suffix[1:]: route
    for route in (
        Route(GENERATE, ":generateContent"),
        Route(GENERATE, ":streamGenerateContent", streaming=True),
        Route(MESSAGES, ":rawPredict"),
        Route(MESSAGES, ":streamRawPredict", streaming=True),
        Route(OTHER, ":embedContent"),
        Route(OTHER, ":batchEmbedContents"),
        Route(OTHER, ":predictLongRunning"),
        PREDICT,
    )
}
_BY_LAST_SEGMENT = {
    last: tuple(route for route in _SUFFIXES + _BEDROCK if route.suffix.endswith("/" + last))
    for last in (route.suffix.rpartition("/")[2] for route in _SUFFIXES + _BEDROCK)
}


def match(method: str, path: str) -> Route | None:
    """The route of a request, if it may be a model call. `path` may still have its query and fragment."""
    if method != "POST" and method != "post":
        return None
    if "?" in path:
        path = path.partition("?")[0]
    if "#" in path:
        path = path.partition("#")[0]
    path = path.rstrip("/")
    last = path.rpartition("/")[2]
    if last in _BY_LAST_SEGMENT:
        for route in _BY_LAST_SEGMENT[last]:
            if path.endswith(route.suffix):
                if route.api is MESSAGES and "/threads/" in path:
                    return None
                return None if route in _BEDROCK and "/model/" not in path else route
    elif ":" in last or "%3" in last:
        model, _, verb = last.replace("%3A", ":").replace("%3a", ":").rpartition(":")
        if verb.endswith("awPredict") and (model == "count-tokens" or "/publishers/" not in path):
            return None
        return _GOOGLE.get(verb)
    return None
