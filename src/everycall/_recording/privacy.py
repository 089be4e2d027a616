"""One recording's rules for what may be kept: our redaction, the user's, and `content=False`.

An agent sends the same messages, tools and settings again and again, so each distinct one is redacted
once, and every attempt shares the resulting bytes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Raw
from xxhash import xxh3_128_digest

from everycall._records.attempts import ToolCall
from everycall._records.jsontext import dumps, loads, plain
from everycall._records.redaction import Redactor, is_credential_header
from everycall._runtime.guard import log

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

    def keep(self, key: Any, value: Any) -> Any:
        if len(self) >= _CACHE_ENTRIES or self.size > _CACHE_BYTES:
            self.clear()
            self.size = 0
        self[key] = value
        self.size += len(value)
        return value


class Privacy:
    """For the recording's worker alone."""

    def __init__(self, content: bool, redact: Callable[[str], str] | None) -> None:
        self.content = content
        self._custom = redact
        self._custom_failed = False
        self._redactor = Redactor(self._apply_custom if redact else None)
        self._parts, self._params, self._texts, self._labels = _Cache(), _Cache(), _Cache(), _Cache()
        self._credential_headers = _Cache()
        self._last_credentials: object = None

    def learn(self, url: str, headers: Mapping[str, str]) -> None:
        """Note a request's credentials, ahead of redacting anything that belongs to it."""
        names = tuple(headers)
        telling = self._credential_headers.get(names)
        if telling is None:
            telling = self._credential_headers.keep(names, tuple(filter(is_credential_header, names)))
        credentials = (url, *map(headers.get, telling))
        if credentials != self._last_credentials:
            self._last_credentials = credentials
            self._redactor.learn_request(url, {name: headers[name] for name in telling})

    def label(self, text: str | None) -> str | None:
        """A recurring name that the user's own redaction should not disturb."""
        return text and (self._labels.get(text) or self._labels.keep(text, self._redactor.label(text)))

    def rare_label(self, text: str | None) -> str | None:
        return text and self._redactor.label(text)

    def name(self, text: str | None) -> str | None:
        """Recurring text of the user's."""
        return text and (self._texts.get(text) or self._texts.keep(text, self._redactor.text(text)))

    def text(self, text: str | None) -> str | None:
        return text and self._redactor.text(text) if self.content else None

    def error(self, text: str | None) -> str | None:
        # Cut last: half a credential would not be recognised.
        return text and self._redactor.error(text)[:MAX_ERROR_CHARS] if self.content else None

    def tool_calls(self, calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(self.rare_label(call.id), self.label(call.name) or "", self.text(call.arguments))
            for call in calls
        )

    def parts(self, raws: Sequence[Raw], *, settings: bool = False) -> tuple[bytes, ...]:
        """Messages, or with `settings` tool schemas."""
        keys = list(map(xxh3_128_digest, raws))
        parts: list[Any] = list(map(self._parts.get, keys))
        at = -1
        for _ in range(parts.count(None)):
            at = parts.index(None, at + 1)
            parts[at] = self._parts.keep(keys[at], self._redactor.json(bytes(raws[at]), settings=settings))
        return tuple(parts)

    def params(self, params: bytes) -> bytes:
        clean: bytes | None = self._params.get(params)
        if clean is None:
            clean = self._redactor.json(params, settings=True)
            if not clean.startswith(b"{"):
                clean = b"{}"
            elif not self.content:
                clean = dumps({key: value for key, value in loads(clean).items() if _is_setting(key, value)})
            if len(params) <= 2 * len(clean) + 1024:
                self._params.keep(params, clean)
        return clean

    def attributes(self, attributes: Mapping[str, Any]) -> bytes:
        return self._redactor.json(dumps(plain(attributes))) if attributes else b"{}"

    def headers(self, headers: dict[str, str]) -> bytes:
        data = dumps(headers)
        if self._redactor.suspects(data):
            return dumps({name: self._redactor.label(value) for name, value in headers.items()})
        return data

    def _apply_custom(self, text: str) -> str:
        """The user's redaction fails closed: text that it could not check is not kept."""
        try:
            clean = self._custom(text) if self._custom else text
            if isinstance(clean, str):
                return str.__str__(clean)
            trouble = f"returned {type(clean).__name__}, not str"
        except Exception as error:
            trouble = f"raised {type(error).__name__}"
        if not self._custom_failed:
            self._custom_failed = True
            log.warning("The `redact` function given to everycall %s, so that text is left out.", trouble)
        return "[redaction failed]"


def _is_setting(key: str, value: object) -> bool:
    if key == "text":  # Responses keeps its output format here; other APIs, what is to be spoken.
        return isinstance(value, dict)
    return key in _SETTINGS_WITHOUT_CONTENT or isinstance(value, int | float | None)
