"""A reply while it is being read: what each API's parser fills in, from a document or from events."""

from typing import Any, TypeVar

from msgspec import Raw, Struct, structs

from everycall._records.attempts import ToolCall, Usage
from everycall._wire.apis import finish_reasons
from everycall._wire.apis.errors import NO_ERROR, ErrorObject, ReplyFailure, describe
from everycall._wire.arguments import Leaf, assemble, is_whole, join
from everycall._wire.parsed import Billing, Incomplete

MAX_TOOL_CALLS = 10_000
MAX_CHOICES = 1000

State = TypeVar("State")
CallKey = int | str | None
"""How a stream's later events name a tool call: mostly by an index."""
_STANDARD_BILLING = Billing()
_STANDARD_CONDITIONS = frozenset(
    (None, "", "auto", "default", "standard", "on_demand", "global", "not_available")
)


class ToolCallDraft(Struct, gc=False):
    """A tool call whose arguments may still be arriving."""

    id: str | None
    name: str
    pieces: list[str]
    """The arguments' JSON text."""
    initial: str = ""
    """The arguments if no piece follows."""
    leaves: dict[str, Leaf] | None = None
    """The arguments by JSON path, where they come that way."""

    def freeze(self, whole: bool) -> ToolCall:
        """`whole` says that the reply ended well, so that a call with no arguments took none."""
        arguments = assemble(self.leaves) if self.leaves else join(self.pieces) or self.initial
        return ToolCall(self.id or None, self.name, arguments or ("{}" if whole else ""))

    def is_usable(self) -> bool:
        return bool(self.name) and is_whole(self.freeze(whole=True).arguments or "")


class Draft(Struct, gc=False):
    """What is known of a reply so far. The API's parser fills in the first two groups of fields."""

    text: list[str] = []
    reasoning: list[str] = []
    """What can be read of it. Signatures and encrypted blocks are left out."""
    refusal: list[str] = []
    calls: list[ToolCallDraft] = []
    """The calls that the client is to run."""
    server_calls: list[ToolCallDraft] = []
    """The calls that the provider ran itself."""
    open_calls: dict[CallKey, ToolCallDraft] = {}
    """The latest call, of either sort, at each of the stream's own indexes."""
    other_choices: "dict[int, Draft]" = {}
    """The answers after the first, by their index."""
    response_id: str | None = None
    model: str | None = None
    finish: str | None = None
    usage: Usage | None = None
    billing: Billing | None = None
    state: Any = None
    """What a parser keeps between batches of events."""

    recognised: bool = False
    """Something in the body had this API's shape."""
    may_end: bool = False
    """If the body ends here, the reply is whole."""
    ended: bool = False
    """The API's last event has arrived."""
    answered: bool = False
    """The answer is all there, and only the usage or an empty last event is still to come."""
    blocked: bool = False
    """A filter refused the prompt, whatever `finish` calls the reason."""
    failure: ReplyFailure | None = None
    incomplete: Incomplete | None = None

    # What the framing showed.
    whole: bool = False
    """The body is one whole JSON document."""
    is_blank: bool = False
    """The body is empty, or JSON with nothing in it."""
    streamed: bool = False
    """A parser may set this too, for a document that turns out to be one event of a stream."""
    has_done_mark: bool = False
    """The stream had OpenAI's `[DONE]`."""
    slow_objects: int = 0
    """Roughly, the objects in events that were decoded one by one."""
    junk: int = 0
    """Events that could not be read."""
    ends_in_junk: bool = False
    """The last of them looks like an event that was cut short."""

    def call(self, index: CallKey, id: str | None, name: str | None, initial: str = "") -> ToolCallDraft:
        """Begin a tool call that the client is to run. Later events find it in `open_calls` by `index`."""
        return self._begin(self.calls, index, ToolCallDraft(id, name or "", [], initial))

    def server_call(
        self, index: CallKey, id: str | None, name: str | None, initial: str = ""
    ) -> ToolCallDraft:
        """As `call`, for a tool that the provider runs."""
        return self._begin(self.server_calls, index, ToolCallDraft(id, name or "", [], initial))

    def _begin(self, calls: list[ToolCallDraft], index: CallKey, call: ToolCallDraft) -> ToolCallDraft:
        if len(calls) < MAX_TOOL_CALLS:
            calls.append(call)
            self.open_calls[index] = call
        else:
            self.incomplete = "too_large"
        return call

    def choice(self, index: int | None) -> "Draft":
        """Where the answer at `index` goes: the first into this draft, and each other into one of its own."""
        if not index:
            return self
        if (other := self.other_choices.get(index)) is None:
            other = Draft()
            if len(self.other_choices) < MAX_CHOICES:
                self.other_choices[index] = other
            else:
                self.incomplete = "too_large"
        return other

    def has_output(self) -> bool:
        """Whether the model has written anything in this choice."""
        return (
            any(self.text)
            or any(self.reasoning)
            or any(self.refusal)
            or bool(self.calls or self.server_calls)
        )

    def choices_have_finished(self) -> bool:
        """Whether some choice has begun, and each that has begun has its finish reason."""
        begun = [each for each in (self, *self.other_choices.values()) if each.finish or each.has_output()]
        return bool(begun) and all(each.finish for each in begun)

    def update_usage(self, usage: Usage | None) -> None:
        """Take a stream's later counts. An input or output of 0 is a placeholder, and erases nothing."""
        if (earlier := self.usage) and usage:
            given = earlier if earlier.input_tokens and not usage.input_tokens else usage
            made = earlier if earlier.output_tokens and not usage.output_tokens else usage
            usage = structs.replace(
                given, output_tokens=made.output_tokens, reasoning_tokens=made.reasoning_tokens
            )
        self.usage = usage or earlier

    def bill(self, **fields: Any) -> None:
        """Set some fields of `billing`, and leave the others as they are."""
        self.billing = structs.replace(self.billing or _STANDARD_BILLING, **fields)

    def bill_units(self, **counts: int | None) -> None:
        """Set these counts of `Billing.units`. One that is `None` or 0 is left out."""
        if self.billing or any(counts.values()):
            units = dict((self.billing or _STANDARD_BILLING).units) | counts
            self.bill(units=tuple((name, count) for name, count in units.items() if count))

    def bill_one_more(self, unit: str) -> None:
        self.bill_units(**{unit: dict((self.billing or _STANDARD_BILLING).units).get(unit, 0) + 1})

    def bill_context(self, **conditions: str | None) -> None:
        """Set these conditions of `Billing.context`. One that means the standard rates is left out."""
        if self.billing or not _STANDARD_CONDITIONS.issuperset(conditions.values()):
            context = dict((self.billing or _STANDARD_BILLING).context) | conditions
            self.bill(context=tuple(each for each in context.items() if each[1] not in _STANDARD_CONDITIONS))

    def fail(self, error: ErrorObject | str) -> None:
        if error and error != NO_ERROR and self.failure is None:
            self.failure = describe(error)

    def state_of(self, kind: type[State]) -> State:
        """`state`, made on first use. Another parser's is dropped: a Bedrock stream can reach several."""
        state = self.state
        if not isinstance(state, kind):
            self.state = state = kind()
        return state

    def stated_failure(self) -> ReplyFailure | None:
        """The failure that the body tells of, in an error object or in its finish reason."""
        if self.failure or not self.finish:
            return self.failure
        # Gemini's Chat endpoint writes `function_call_filter: MALFORMED_FUNCTION_CALL`.
        word = self.finish.rpartition(" ")[2]
        if (lower := word.lower()) in finish_reasons.FAILURES or (
            lower in finish_reasons.BAD_OUTPUT and not any(call.is_usable() for call in self.calls)
        ):
            return ReplyFailure(None if lower == "error" else word, f"The reply's finish reason is {word}.")
        return None


def text_of(raw: Raw) -> str:
    """JSON as sent. An absent or null value gives the empty string."""
    text = bytes(raw).decode("utf-8", "replace")
    return "" if text == "null" else text


def usage_of(
    input: int | None,
    output: int | None,
    cache_read: int | None = None,
    cache_write: int | None = None,
    reasoning: int | None = None,
) -> Usage | None:
    if input is None and output is None and cache_read is None and cache_write is None and reasoning is None:
        return None
    return Usage(input, output, cache_read, cache_write, reasoning)


def add(*counts: int | None) -> int | None:
    """The sum of the counts that were reported; `None` if none was."""
    total = None
    for count in counts:
        if count is not None:
            total = count if total is None else total + count
    return total
