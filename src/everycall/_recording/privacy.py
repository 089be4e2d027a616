"""One recording's rules for what may be kept: our redaction, the user's, and `content=False`."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Raw
from msgspec.structs import replace

from everycall._recording.redaction_cache import RedactionCache, Rule
from everycall._records.attempts import Choice, Encoded, ReplyBlock, ToolCall
from everycall._records.cache import Cache
from everycall._records.detection.scanning import utf8
from everycall._records.jsontext import dumps, loads, plain
from everycall._records.redaction import Redactor
from everycall._runtime.context import PrivacyRules
from everycall._runtime.guard import log
from everycall._runtime.snapshots import Snapshot, trimmed
from everycall._wire.apis.fields import without_content
from everycall._wire.parsed import Reply, Request
from everycall._wire.resent import KnownHistory

MAX_ERROR_CHARS = 4000
_REMEMBERED_BYTES, _ENTRY_BYTES = 2**20, 200
_MAX_STRICTER = 8
_more_than_text = attrgetter(
    "reasoning", "refusal", "tool_calls", "server_tool_calls", "other_choices", "blocks"
)


class Privacy:
    """For the recording's worker alone."""

    def __init__(self, rules: PrivacyRules, sharing: Redactor | None = None) -> None:
        """`sharing` is a redactor whose knowledge of credentials this one shares."""
        self.content, self.has_custom_redaction = rules.content, bool(rules.redact)
        self._custom = _FailingClosed(rules.redact) if rules.redact else None
        self._redactor = redactor = (sharing or Redactor()).with_custom(self._custom)
        self._key = _identity(rules)
        self._stricter: Cache[Hashable, Privacy] = Cache(_MAX_STRICTER)
        self._cache = RedactionCache(redactor)
        self._as_message = Rule(0, redactor.json, redactor.suspects)
        self._as_tool = Rule(1, partial(redactor.json, settings=True))
        self._as_params = Rule(2, partial(_params, redactor, rules.content))
        self._as_text = Rule(3, partial(_text, redactor))
        self._forget_results()

    def under(self, rules: PrivacyRules | None) -> "Privacy":
        """The privacy for work that must also obey the program's own recordings."""
        privacy = self
        if rules is not None and (key := _identity(rules)) != self._key:
            privacy = self._stricter.get(key) or self._stricter.put(key, Privacy(rules, self._redactor))
        privacy.learn()  # Another may have met a credential since this one was last used.
        return privacy

    def _forget_results(self) -> None:
        self._learnt = self._redactor.learnt
        self.label = _Remembered(self._redactor.label).__getitem__
        """Redacts a recurring name, such as a model's, that the user's own redaction should not disturb."""
        self.name = _Remembered(partial(_name, self._cache, self._as_text)).__getitem__
        """Redacts recurring text of the user's, such as a step's name or a system prompt."""
        self._histories: WeakKeyDictionary[KnownHistory, tuple[bytes, ...]] = WeakKeyDictionary()

    def learn(self, credentials: Iterable[str] = ()) -> None:
        """Note a request's credentials, ahead of redacting anything that belongs to it."""
        for credential in credentials:
            self._redactor.learn(credential)
        if self._learnt != self._redactor.learnt:
            self._forget_results()

    def id(self, text: str | None) -> str | None:
        """As `label`, for a name that does not recur and so is not worth remembering."""
        return text and self._redactor.label(text)

    def requests(self, requests: Sequence[Request], known: Sequence[KnownHistory | None]) -> list[Encoded]:
        """The content of each request. `known` has the history that each begins with."""
        # Settings come first, so that a credential among them is known for the rest.
        settings = list(map(self._settings, requests))
        self.learn()
        if not self.content:
            return [Encoded(None, tools, params) for params, tools in settings]
        # A last message is nearly always new, and new ones cost less together.
        last_messages = [request.messages[-1] for request in requests if request.messages]
        lasts = iter(self._cache.redact_each(self._as_message, last_messages))
        contents = []
        for request, history, (params, tools) in zip(requests, known, settings, strict=True):
            messages: tuple[bytes, ...] | None = None if request.messages is None else ()
            if request.messages:
                messages = (*self._history(request.messages[:-1], history), next(lasts))
            system = self._parts(request.system) if request.system else ()
            contents.append(Encoded(messages, tools, params, system=system))
        return contents

    def _settings(self, request: Request) -> tuple[bytes, tuple[bytes, ...]]:
        """Its params and tools."""
        params = request.params
        if params != b"{}":
            params = self._cache.redact(self._as_params, params)
        return params, self._cache.redact_all(self._as_tool, request.tools) if request.tools else ()

    def _parts(self, messages: Sequence[Raw]) -> tuple[bytes, ...]:
        return self._cache.redact_all(self._as_message, messages)

    def _history(self, messages: list[Raw], known: KnownHistory | None) -> tuple[bytes, ...]:
        """Those of the messages that are `known` are not even looked up a second time."""
        if known is None or messages[: (count := len(known.messages))] != known.messages:
            return self._cache.redact_all(self._as_message, messages)
        if (settled := self._histories.get(known)) is None:
            parts = self._parts(messages)
            self._histories[known] = parts[:count]
            return parts
        return settled + self._parts(messages[count:])

    def replies(self, replies: Sequence[Reply]) -> list[Reply]:
        """With all that they say redacted, but for their errors. One look at them all clears most."""
        clean = list(replies) if self.content else [replace(reply, text=None) for reply in replies]
        for at in self._redactor.suspects(list(map(_text_and_ids, clean))):
            reply = clean[at]
            limits, label = reply.rate_limit, self._redactor.label
            clean[at] = replace(
                reply,
                text=self.text(reply.text),
                provider_request_id=self.id(reply.provider_request_id),
                response_id=self.id(reply.response_id),
                rate_limit=limits and {name: label(value) for name, value in limits.items()},
            )
        return [self._beyond_text(reply) if any(_more_than_text(reply)) else reply for reply in clean]

    def _beyond_text(self, reply: Reply) -> Reply:
        return replace(
            reply,
            reasoning=self.text(reply.reasoning),
            refusal=self.text(reply.refusal),
            tool_calls=self.tool_calls(reply.tool_calls),
            server_tool_calls=self.tool_calls(reply.server_tool_calls),
            other_choices=tuple(map(self.choice, reply.other_choices)),
            blocks=tuple(map(self._block, reply.blocks)) if self.content else (),
        )

    def _block(self, block: ReplyBlock) -> ReplyBlock:
        extra = block.extra and self._redactor.json(block.extra.encode()).decode()
        return replace(
            block, item_id=self.id(block.item_id), signature=self.text(block.signature), extra=extra
        )

    def text(self, text: str | None) -> str | None:
        return text and self._redactor.text(text) if self.content else None

    def error(self, text: str | None) -> str | None:
        # Cut last: half a credential would not be recognised.
        return text and self._redactor.error(text)[:MAX_ERROR_CHARS] if self.content else None

    def tool_calls(self, calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(self.id(call.id), self.label(call.name) or "", self.text(call.arguments))
            for call in calls
        )

    def tool_content(self, content: Snapshot | None) -> str | None:
        """A tool's arguments or result: a text as it is, and any other value as JSON."""
        if content is None or not self.content:
            return None
        value = trimmed(self._redactor.value(content.value))
        return value if isinstance(value, str) else dumps(value).decode()

    def choice(self, choice: Choice) -> Choice:
        return Choice(
            text=self.text(choice.text),
            reasoning=self.text(choice.reasoning),
            refusal=self.text(choice.refusal),
            tool_calls=self.tool_calls(choice.tool_calls),
            finish_reason=choice.finish_reason,
        )

    def attributes(self, *outermost_first: Mapping[str, Any]) -> bytes:
        merged = {name: value for attributes in outermost_first for name, value in attributes.items()}
        return self._cache.redact(self._as_message, dumps(plain(merged))) if merged else b"{}"


class _Remembered(dict[str | None, str | None]):
    """What a function makes of each text. Unlike a `Cache`, it runs no Python for one that it knows."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact, self._size = redact, 0

    def __missing__(self, text: str | None) -> str | None:
        clean, size = text and self._redact(text), _ENTRY_BYTES + 2 * len(text or "")
        if size <= _REMEMBERED_BYTES:
            if self._size + size > _REMEMBERED_BYTES:
                self.clear()
                self._size = 0
            self[text] = clean
            self._size += size
        return clean


def _name(cache: RedactionCache, rule: Rule, text: str) -> str:
    clean = cache.redact(rule, encoded := utf8(text))
    return text if clean == encoded else clean.decode("utf-8", "surrogatepass")


def _text_and_ids(reply: Reply) -> bytes:
    limits = reply.rate_limit.values() if reply.rate_limit else ()
    texts = (reply.text or "", reply.provider_request_id or "", reply.response_id or "", *limits)
    return "\n".join(texts).encode("utf-8", "surrogatepass")


def _identity(rules: PrivacyRules) -> Hashable:
    """A user's function need not be hashable. Its id is safe to use for as long as a `Privacy` holds it."""
    return rules.content, *map(id, rules.redact)


class _FailingClosed:
    """The user's redaction. Text that it could not check is not kept."""

    def __init__(self, functions: Sequence[Callable[[str], object]]) -> None:
        self._functions = functions
        self._has_failed = False

    def __call__(self, text: str) -> str:
        for redact in self._functions:
            text = self._apply(redact, text)
        return text

    def _apply(self, redact: Callable[[str], object], text: str) -> str:
        try:
            clean = redact(text)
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


def _text(redactor: Redactor, encoded: bytes) -> bytes:
    return redactor.text(encoded.decode("utf-8", "surrogatepass")).encode("utf-8", "surrogatepass")


def _params(redactor: Redactor, content: bool, params: bytes) -> bytes:
    clean = redactor.json(params, settings=True)
    if not clean.startswith(b"{"):
        return b"{}"
    return clean if content else dumps(without_content(loads(clean)))
