"""One recording's rules for what may be kept: our redaction, the user's, and `content=False`.

An agent sends the same messages, tools and settings again and again, so each distinct one is redacted
once, and every attempt shares the resulting bytes. A new credential has each redacted again, but only
until the redactor is full: some clients send a new token or cookie every time.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Raw
from xxhash import xxh3_128_digest

from everycall._records.attempts import ToolCall
from everycall._records.jsontext import dumps, loads, plain
from everycall._records.redaction import Redactor
from everycall._runtime.guard import log
from everycall._wire.parsed import Reply, Request

MAX_ERROR_CHARS = 4000
_CACHE_ENTRIES = 8192
_CACHE_BYTES = 32 * 2**20

# Without content, settings keep their numbers and flags, and these, which hold no conversation.
_SETTINGS_WITHOUT_CONTENT = frozenset(
    """
    encoding_format generationConfig generation_config inferenceConfig modalities outputConfig output_config
    output_format reasoning reasoning_effort response_format service_tier stream_options thinking toolChoice
    toolConfig tool_choice tool_config truncation verbosity
    """.split()  # noqa: SIM905
)


class _Cache(dict[Any, Any]):
    """Forgets everything when it is full: what is still in use comes back with the next request."""

    size = 0

    def keep(self, key: Any, value: Any, size: int) -> Any:
        if len(self) >= _CACHE_ENTRIES or self.size > _CACHE_BYTES:
            self.forget()
        self[key] = value
        self.size += size
        return value

    def forget(self) -> None:
        self.clear()
        self.size = 0


class _Memo(_Cache):
    """A cache of one function, whose hits cost no Python call. Empty values and `None` pass through."""

    def __init__(self, redact: Callable[[Any], Any]) -> None:
        self._redact = redact

    def __missing__(self, key: Any) -> Any:
        return self.keep(key, self._redact(key), 2 * len(key)) if key else self.keep(key, key, 0)


class Privacy:
    """For the recording's worker alone."""

    def __init__(self, content: bool, redact: Callable[[str], str] | None) -> None:
        self.content, self.has_custom_redaction = content, redact is not None
        self._custom = None if redact is None else _FailingClosed(redact)
        self._redactor = redactor = Redactor(self._custom)
        self._known = redactor.known
        self._parts = _Cache()
        self._params = _Memo(partial(_params, redactor, content))
        labels, names = _Memo(redactor.label), _Memo(redactor.text)
        self._caches = (self._parts, self._params, labels, names)
        self.label: Callable[[str | None], str | None] = labels.__getitem__
        """A recurring name that the user's own redaction should not disturb."""
        self.name: Callable[[str | None], str | None] = names.__getitem__
        """Recurring text of the user's."""

    def learn(self, credentials: Iterable[str] = ()) -> None:
        """Note a request's credentials, ahead of redacting anything that belongs to it."""
        for credential in credentials:
            self._redactor.learn(credential)
        if self._known != self._redactor.known:
            self._known = self._redactor.known
            for cache in self._caches:
                cache.forget()

    def settings(self, request: Request) -> tuple[bytes, tuple[bytes, ...]]:
        """Its params and tools. Call this first, so that a credential among them is known for the rest."""
        params = self._params[request.params]
        tools = self.parts(request.tools, settings=True) if request.tools else ()
        if self._known != self._redactor.known:
            self.learn()
        return params, tools

    def reply(self, reply: Reply) -> tuple[str | None, str | None, dict[str, str] | None]:
        """Its text, request id and rate limits. Most hold no credential, which one look at all can tell."""
        text, request_id, limits = (
            reply.text if self.content else None,
            reply.provider_request_id,
            reply.rate_limit,
        )
        label = self._redactor.label
        together = "\n".join((text or "", request_id or "", *(limits.values() if limits else ())))
        if label(together) != together:
            text, request_id = text and label(text), request_id and label(request_id)
            limits = limits and {name: label(value) for name, value in limits.items()}
        return self._custom(text) if self._custom and text else text, request_id, limits

    def text(self, text: str | None) -> str | None:
        return text and self._redactor.text(text) if self.content else None

    def error(self, text: str | None) -> str | None:
        # Cut last: half a credential would not be recognised.
        return text and self._redactor.error(text)[:MAX_ERROR_CHARS] if self.content else None

    def tool_calls(self, calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
        label = self._redactor.label
        return tuple(
            ToolCall(call.id and label(call.id), self.label(call.name) or "", self.text(call.arguments))
            for call in calls
        )

    def parts(self, raws: Sequence[Raw], *, settings: bool = False) -> tuple[bytes, ...]:
        """Messages, or with `settings` tool schemas."""
        parts: list[Any] = list(map(self._parts.get, map(xxh3_128_digest, raws)))
        at = -1
        for _ in range(parts.count(None)):
            at = parts.index(None, at + 1)
            raw = bytes(raws[at])
            clean = self._redactor.json(raw, settings=settings)
            parts[at] = self._parts.keep(xxh3_128_digest(raw), clean, len(clean))
        return tuple(parts)

    def attributes(self, *outermost_first: Mapping[str, Any]) -> bytes:
        merged = {name: value for attributes in outermost_first for name, value in attributes.items()}
        return self._redactor.json(dumps(plain(merged))) if merged else b"{}"


class _FailingClosed:
    """The user's redaction. Text that it could not check is not kept."""

    def __init__(self, redact: Callable[[str], object]) -> None:
        self._redact = redact
        self._has_failed = False

    def __call__(self, text: str) -> str:
        try:
            clean = self._redact(text)
            if isinstance(clean, str):
                return str.__str__(clean)
            trouble = f"returned {type(clean).__name__}, not str"
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            trouble = f"raised {type(error).__name__}"
        if not self._has_failed:
            self._has_failed = True
            log.warning("The `redact` function given to everycall %s, so that text is left out.", trouble)
        return "[redaction failed]"


def _params(redactor: Redactor, content: bool, params: bytes) -> bytes:
    clean = redactor.json(params, settings=True)
    if not clean.startswith(b"{"):
        return b"{}"
    return clean if content else dumps({k: v for k, v in loads(clean).items() if _is_setting(k, v)})


def _is_setting(key: str, value: object) -> bool:
    if key == "text":  # Responses keeps its output format here; other APIs, what is to be spoken.
        return isinstance(value, dict)
    return key in _SETTINGS_WITHOUT_CONTENT or isinstance(value, int | float | None)
