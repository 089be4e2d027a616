"""Holds records against the inventory. pytest and `everycall coverage` both come here.

The meter hands each model call to the keepers of the kinds of item: `SentPrompts`, `Toolbox`, `Decisions` and
`Handoffs`. Give it any evidence first, then a run's steps, and then its attempts in start order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from everycall._coverage.decisions import Decisions
from everycall._coverage.evidence import AGENT_STEPS, Evidence, FakeCall, FileLoaded, ToolCode
from everycall._coverage.handoffs import Handoffs
from everycall._coverage.items import KINDS, Instructions, Item, Origin, Report, Tests
from everycall._coverage.model_calls import CACHED, AttemptReader, ModelCall, read_fake_call, tool_parts
from everycall._coverage.replies import bare_value, json_in, react_action
from everycall._coverage.rules import Rule
from everycall._coverage.schemas import WRAPPER_KEY, Offer, shape_of
from everycall._coverage.sent_prompts import SentPrompts
from everycall._coverage.settings import Settings
from everycall._coverage.shapes import Shape
from everycall._coverage.source.inventory import RECOVERIES, Inventory
from everycall._coverage.toolbox import Finish, Offered, Toolbox
from everycall._coverage.unused_settings import omits, settings_warnings
from everycall._records.attempts import Attempt
from everycall._records.conversation import Message, OutputFormat, Tool, ToolUse
from everycall._records.events import FallbackEvent
from everycall._records.memory import AnyRecord
from everycall._records.redaction import Redactor
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._store.queries import Queries

OriginOf = Callable[[AnyRecord], Origin]

# The tools through which smolagents and ADK take an agent's last answer.
_ANSWER_TOOLS = ("final_answer", "set_model_response")
_NO_CALL = (
    "No model call was seen, so no prompt or decision can be covered. A mock of your own function, or "
    "a fake in a form that everycall does not know, hides its calls. Mock the SDK's method, use the "
    "framework's fake model, or replay."
)
_NO_PROMPT = (
    "No prompt was found, though the project calls a model, so the total leaves its prompts out. Name each "
    "constant like SUPPORT_PROMPT, or give your own endings with --prompt-suffixes or starts with "
    "--prompt-prefixes, and check --agent-source-dir."
)


class _Output(NamedTuple):
    """The form that a request wants its reply's text to take."""

    shape: Shape
    is_bare: bool
    """It is a lone value or a list of them, and `shape` is that of a wrapper around it."""


class Meter:
    """Reads the source when it is made, then any amount of records, and then makes one report."""

    def __init__(self, settings: Settings, rules: list[Rule]) -> None:
        self._settings = settings
        self._inventory = inventory = Inventory(settings)
        self._reader = AttemptReader()
        self._prompts = SentPrompts(inventory)
        self._decisions = Decisions(rules, inventory.outputs.shapes)
        self._toolbox = Toolbox(inventory, self._decisions)
        self._handoffs = Handoffs(inventory.delegations)
        self._called: dict[str | None, str] = {}
        """Tool names by call id, for a result whose call the provider remembers and the request does not."""
        self._agents_in: dict[str | None, tuple[str, ...]] = {}
        """By a step's id, the names of the agents that it is or lies in, innermost first."""
        self._warnings: dict[str, None] = {}
        self._calls = 0
        cached = lru_cache(CACHED)
        self._offered, self._output = cached(self._read_tool), cached(self._read_output)
        self._tool_parts = cached(tool_parts)

    @property
    def tool_functions(self) -> list[ToolCode]:
        """The functions in which a test process is to put probes."""
        return self._toolbox.functions

    def read_evidence(self, evidence: Iterable[tuple[Evidence, Tests]]) -> None:
        """Read what the test processes saw beside their records."""
        # Which files were loaded decides what the names in the calls stand for.
        for each, tests in sorted(evidence, key=lambda pair: not isinstance(pair[0], FileLoaded)):
            if isinstance(each, FakeCall):
                self._call(read_fake_call(each), Origin(tests, watched=True))
            elif isinstance(each, FileLoaded):
                self._toolbox.file_loaded(each)
            elif isinstance(each, ToolCode):
                self._toolbox.code_ran(each, tests)
            else:
                self._warn(
                    f"Some calls of {each.model} could not be read ({each.problem}), so what they were given "
                    "or what they answered may wrongly show as missing."
                )

    def read(self, records: Iterable[AnyRecord], origin_of: OriginOf = lambda _: Origin()) -> None:
        for record in records:
            origin = origin_of(record)
            if isinstance(record, Attempt):
                if record.encoded.messages is None and record.message_count:
                    self._warn(
                        "Some attempts were recorded without content, so they cover no prompt or decision."
                    )
                self._call(self._reader.read(record, self._agents_in.get(record.step_id, ())), origin)
            elif isinstance(record, Step):
                self._step(record, origin)
            elif record.name in RECOVERIES:
                self._recovery(record, origin.tests)

    def read_run(self, store: Queries, run: Run, origin_of: OriginOf = lambda _: Origin()) -> None:
        self.read(
            chain(store.steps(run.id), store.attempts(run.id), store.fallback_events(run.id)), origin_of
        )
        if run.dropped:
            self._warn(f"{run.dropped:,} records were lost, so some items may wrongly show as missing.")

    def report(self, *, had_records: bool = True) -> Report:
        """`had_records` is false where the items are only listed, and no call was to be expected."""
        inventory, settings = self._inventory, self._settings
        found = [
            *self._prompts.items(),
            *self._toolbox.items(),
            *self._decisions.items(),
            *(item for recovery in inventory.recoveries for item in recovery.items.values()),
            *self._handoffs.items(),
        ]
        items = [
            item
            for item in found
            if not item.spot.excluded and not any(omits(pattern, item) for pattern in settings.omit)
        ]
        # The sort is stable, which keeps a field's values in the order in which they are written.
        items.sort(key=lambda each: (KINDS.index(each.kind), *_position(each)))
        redact = Redactor().text
        for item in items:
            item.description = _shortened(redact(item.description))
        unmatched: dict[str, set[str]] = defaultdict(set)
        for text, tests in self._prompts.unmatched.items():
            unmatched[_shortened(" ".join(text.split()))] |= tests
        warnings = [
            *inventory.warnings,
            *settings_warnings(settings, found),
            *self._warnings,
            *self._doubts(),
        ]
        if had_records and not self._calls and items:
            warnings.append(_NO_CALL)
        if (self._calls or inventory.calls_models) and not any(item.kind == "prompt" for item in found):
            warnings.append(_NO_PROMPT)
        listed = [Instructions(text, sorted(tests)) for text, tests in sorted(unmatched.items())]
        return Report(settings.root, items, warnings, self._why_empty(found), listed, settings.delegations)

    def _doubts(self) -> Iterator[str]:
        for name in sorted(self._toolbox.in_doubt):
            yield f"Several files have a tool {name!r}, and a record did not tell which. Rename one."
        for name in sorted(self._handoffs.in_doubt):
            yield f"Several agents may hand off to {name!r}, and a record did not tell which of them did."

    def _why_empty(self, found: list[Item]) -> str:
        if counted := sum(item.kind != "delegation" or self._settings.delegations for item in found):
            return f"Nothing to measure: `omit` and pragmas leave out all {counted} items."
        return (
            f"Nothing to measure: no prompt, tool, decision or Fallback was found in the "
            f"{self._inventory.file_count} source files under {', '.join(map(str, self._settings.sources))}, "
            "or on the wire. Check --agent-source-dir, --prompt-prefixes and --prompt-suffixes."
        )

    def _warn(self, warning: str) -> None:
        self._warnings[warning] = None

    def _step(self, step: Step, origin: Origin) -> None:
        agents = self._agents_in.get(step.parent_id, ())
        if agents := (step.name, *agents) if step.kind in AGENT_STEPS else agents:
            self._agents_in[step.id] = agents
        if step.kind == "tool":
            self._toolbox.finished(Finish(step.name, "ran", step.outcome == "error", origin))

    def _call(self, call: ModelCall, origin: Origin) -> None:
        self._calls += 1
        try:
            offered = {
                tool.name: self._offered(tool, origin.watched, call.is_fake)
                for tool in call.tools
                if tool.name and not tool.by_provider
            }
            for name, each in offered.items():
                if each.tool is not None and (name != call.settings.forced_tool or len(offered) > 1):
                    self._toolbox.optional(each.tool)
            output = self._output(call.settings.output_format, call.is_fake)
            self._handoffs.saw_request(call, origin.tests)
            if call.delivered:
                self._prompts.saw(call, origin.tests)
                self._results(call.messages, offered, origin)
            for reply in call.replies:
                uses = [part for part in tool_parts(reply) if isinstance(part, ToolUse)]
                self._handoffs.saw_reply(uses, call, origin.tests)
                self._tool_uses(uses, offered, origin)
                self._reply_text(reply.text, call, output, origin.tests)
        except RecursionError:
            self._warn("Some attempts hold JSON that nests too deep to be read to its end.")

    def _read_tool(self, tool: Tool, watched: bool, to_fake: bool) -> Offered:
        belongs_to_framework = tool.name in _ANSWER_TOOLS or self._handoffs.is_handoff(tool)
        if belongs_to_framework and not self._toolbox.knows(tool.name):
            return Offered()
        offer = Offer(tool.name, tool.description or "", bare_value(tool.schema or ""))
        return self._toolbox.offered(offer, watched=watched, to_fake=to_fake)

    def _read_output(self, wanted: OutputFormat | None, to_fake: bool) -> _Output | None:
        if wanted is None:
            return None
        schema = bare_value(wanted.schema)
        if is_bare := bool(shape_of(schema, "").all_values()):
            schema = {"properties": {WRAPPER_KEY: schema}}
        offer = Offer(wanted.name or "output", "", schema)
        return _Output(self._toolbox.output(offer, to_fake=to_fake), is_bare)

    def _results(self, messages: Iterable[Message], offered: dict[str, Offered], origin: Origin) -> None:
        """Note each tool whose result a request takes back to the model."""
        called: dict[str | None, str | None] = {}
        for part in chain.from_iterable(map(self._tool_parts, messages)):
            if isinstance(part, ToolUse):
                called[part.id] = part.name
                continue
            name = called.get(part.id) if part.id or not part.name else None
            name = name or part.name or self._called.get(part.id)
            # A model may ask for a tool that it was not offered, and be told so in a result.
            if name and (name in offered or not offered):
                tool = offered[name].tool if offered else None
                self._toolbox.finished(Finish(name, "returned", part.failed, origin, tool))

    def _tool_uses(self, uses: Iterable[ToolUse], offered: dict[str, Offered], origin: Origin) -> None:
        """Note the tools that a reply asks for, and the values that it chooses for their arguments."""
        for use in uses:
            name = use.name or ""
            tool, shape = offered.get(name) or self._toolbox.unoffered(name, watched=origin.watched)
            if use.id:
                self._called[use.id] = name
            if tool is not None:
                self._toolbox.requested(tool, name, origin.tests)
            for data in json_in(use.arguments or ""):
                self._decisions.saw_json(data, shape, origin.tests)
                if tool is None and name in _ANSWER_TOOLS:
                    self._decisions.saw_json_without_schema(data, "", origin.tests)

    def _reply_text(self, text: str, call: ModelCall, output: _Output | None, tests: Tests) -> None:
        """Note the values that a reply's text chooses."""
        if not text or react_action(text):
            return
        for data in json_in(text):
            self._decisions.saw_json(data, output.shape if output else None, tests)
            if output is None:
                self._decisions.saw_json_without_schema(data, call.instructions, tests)
        # A reply that was cut short may be the start of another value.
        if call.ended:
            self._decisions.saw_text(text, tests)
            if output is not None and output.is_bare:
                self._decisions.saw_json({WRAPPER_KEY: bare_value(text)}, output.shape, tests)

    def _recovery(self, event: FallbackEvent, tests: Tests) -> None:
        fitting = [each for each in self._inventory.recoveries if each.instance.fullmatch(event.fallback)]
        # A name that the source spells out beats one that it computes.
        fitting = [each for each in fitting if not each.instance.fullmatch(event.fallback + "\0")] or fitting
        if len(fitting) == 1:
            fitting[0].items[event.name].cover(tests)
        elif fitting:
            self._warn(
                f"Several Fallbacks may be named {event.fallback!r}. Give each a literal name of its own."
            )


def _position(item: Item) -> tuple[bool, str, int, str]:
    name = "" if item.kind == "recovery" else item.name
    return item.spot.file is None, item.spot.file or "", item.spot.line or 0, name


def _shortened(text: str) -> str:
    text = " ".join(text.split("\n\n")[0].split())
    return text if len(text) <= 160 else text[:159] + "\u2026"
