"""One recording's rules for what may be kept: our redaction, the user's, and `content=False`."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Raw
from msgspec.structs import replace

from everycall._recording.redaction_cache import RedactionCache, Rule
from everycall._records.attempts import Choice, ReplyBlock, ToolCall
from everycall._records.cache import Cache
from everycall._records.jsontext import dumps, loads, plain
from everycall._records.redaction import Redactor
from everycall._runtime.context import PrivacyRules
from everycall._runtime.guard import log
from everycall._runtime.snapshots import Snapshot, trimmed
from everycall._wire.apis.fields import without_content
from everycall._wire.parsed import Reply, Request
from everycall._wire.resent import KnownHistory

MAX_ERROR_CHARS = 4000
_NAMES_BYTES = 2**20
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
        if rules is None or (key := _identity(rules)) == self._key:
            return self
        return self._stricter.get(key) or self._stricter.put(key, Privacy(rules, self._redactor))

    def _forget_results(self) -> None:
        self._learnt = self._redactor.learnt
        self._labels: Cache[str, str] = Cache(1000, _NAMES_BYTES)
        self._names: Cache[str, str] = Cache(1000, _NAMES_BYTES)
        self._histories: WeakKeyDictionary[KnownHistory, tuple[bytes, ...]] = WeakKeyDictionary()

    def learn(self, credentials: Iterable[str] = ()) -> None:
        """Note a request's credentials, ahead of redacting anything that belongs to it."""
        for credential in credentials:
            self._redactor.learn(credential)
        if self._learnt != self._redactor.learnt:
            self._forget_results()

    def label(self, text: str | None) -> str | None:
        """A recurring name, such as a model's, that the user's own redaction should not disturb."""
        if not text:
            return text
        return self._labels.get(text) or self._labels.put(text, self._redactor.label(text), 2 * len(text))

    def id(self, text: str | None) -> str | None:
        """As `label`, for a name that does not recur and so is not worth remembering."""
        return text and self._redactor.label(text)

    def name(self, text: str | None) -> str | None:
        """Recurring text of the user's, such as a step's name or a system prompt."""
        if not text:
            return text
        self.learn()  # Another `Privacy` may have met a credential since this name was redacted.
        return self._names.get(text) or self._names.put(text, self._new_name(text), 2 * len(text))

    def _new_name(self, text: str) -> str:
        encoded = text.encode("utf-8", "surrogatepass")
        clean = self._cache.redact(self._as_text, encoded)
        return text if clean == encoded else clean.decode("utf-8", "surrogatepass")

    def settings(self, request: Request) -> tuple[bytes, tuple[bytes, ...]]:
        """Its params and tools. Call this first, so that a credential among them is known for the rest."""
        if request.params == b"{}" and not request.tools:
            return request.params, ()
        params = self._cache.redact(self._as_params, request.params)
        tools = self._cache.redact_all(self._as_tool, request.tools) if request.tools else ()
        self.learn()
        return params, tools

    def reply(self, reply: Reply) -> Reply:
        """With all that it says redacted, but for its error. One look at them all clears most replies."""
        text, limits, label = reply.text if self.content else None, reply.rate_limit, self._redactor.label
        ids = reply.provider_request_id or "", reply.response_id or ""
        together = "\n".join((text or "", *ids, *(limits.values() if limits else ())))
        if label(together) is not together:
            text = text and label(text)
            reply = replace(
                reply,
                provider_request_id=self.id(reply.provider_request_id),
                response_id=self.id(reply.response_id),
                rate_limit=limits and {name: label(value) for name, value in limits.items()},
            )
        text = self._custom(text) if self._custom and text else text
        reply = reply if text is reply.text else replace(reply, text=text)
        return self._beyond_text(reply) if any(_more_than_text(reply)) else reply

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

    def parts(self, messages: Sequence[Raw]) -> tuple[bytes, ...]:
        return self._cache.redact_all(self._as_message, messages)

    def history(self, messages: list[Raw], known: KnownHistory | None) -> tuple[bytes, ...]:
        """As `parts`. Those of the messages that are `known` are not even looked up a second time."""
        if known is None or messages[: (count := len(known.messages))] != known.messages:
            return self.parts(messages)
        if (settled := self._histories.get(known)) is None:
            parts = self.parts(messages)
            self._histories[known] = parts[:count]
            return parts
        return settled + self.parts(messages[count:])

    def attributes(self, *outermost_first: Mapping[str, Any]) -> bytes:
        merged = {name: value for attributes in outermost_first for name, value in attributes.items()}
        return self._cache.redact(self._as_message, dumps(plain(merged))) if merged else b"{}"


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
