"""Holds records against the inventory. pytest and `everycall coverage` both come here.

An agent resends its history and its tools with every call, so each distinct message, tool and output
format is read once. Give a meter a run's attempts in start order.
"""

import fnmatch
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from everycall._coverage.decisions import Decisions
from everycall._coverage.items import KINDS, Item, Report, Tests
from everycall._coverage.model_calls import CACHED, AttemptReader, ModelCall, tool_parts
from everycall._coverage.replies import bare_value, json_in, react_action
from everycall._coverage.rules import Rule
from everycall._coverage.schemas import WRAPPER_KEY, Offer, shape_of
from everycall._coverage.sent_prompts import SentPrompts
from everycall._coverage.settings import Settings
from everycall._coverage.shapes import Shape
from everycall._coverage.source.inventory import RECOVERIES, Inventory
from everycall._coverage.toolbox import Offered, Toolbox
from everycall._records.attempts import Attempt
from everycall._records.conversation import Message, OutputFormat, Tool, ToolUse
from everycall._records.events import FallbackEvent
from everycall._records.redaction import Redactor
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._store.queries import Queries

Record = Attempt | Step | FallbackEvent


class _Output(NamedTuple):
    """The form that a request wants its reply's text to take."""

    shape: Shape
    is_bare: bool
    """It is a lone value or a list of them, and `shape` is that of a wrapper around it."""


class Meter:
    def __init__(self, settings: Settings, rules: list[Rule]) -> None:
        self._settings = settings
        self._inventory = inventory = Inventory(settings)
        self._reader = AttemptReader()
        self._prompts = SentPrompts(inventory)
        self._decisions = Decisions(rules, inventory.outputs.shapes)
        self._toolbox = Toolbox(inventory, self._decisions)
        self._called: dict[str | None, str] = {}
        """Tool names by call id, for a result whose call the provider remembers and the request does not."""
        self._ran: set[tuple[str, Tests, bool]] = set()
        """Tool steps wait for the report, when every tool that any process offered is known."""
        self._warnings: dict[str, None] = {}
        self._calls = 0
        cached = lru_cache(CACHED)
        self._offered, self._output = cached(self._read_tool), cached(self._read_output)
        self._tool_parts = cached(tool_parts)

    def read(self, records: Iterable[Record], tests_of: Callable[[Record], Tests] = lambda _: ()) -> None:
        for record in records:
            if isinstance(record, Attempt):
                if record.encoded.messages is None and record.message_count:
                    self._warn(
                        "Some attempts were recorded without content, so they cover no prompt or decision."
                    )
                try:
                    self._call(self._reader.read(record), tests_of(record))
                except RecursionError:
                    self._warn("Some attempts hold JSON that nests too deep to be read to its end.")
            elif isinstance(record, Step):
                if record.kind == "tool":
                    self._ran.add((record.name, tests_of(record), record.outcome == "error"))
            elif record.name in RECOVERIES:
                self._recovery(record, tests_of(record))

    def read_run(self, store: Queries, run: Run, tests_of: Callable[[Record], Tests] = lambda _: ()) -> None:
        self.read(chain(store.attempts(run.id), store.steps(run.id), store.fallback_events(run.id)), tests_of)
        if run.dropped:
            self._warn(f"{run.dropped:,} records were lost, so some items may wrongly show as missing.")

    def report(self) -> Report:
        inventory, settings = self._inventory, self._settings
        for name, tests, failed in self._ran:
            self._toolbox.finished(name, "ran", tests, failed=failed)
        found = [
            *self._prompts.items(),
            *self._toolbox.items(),
            *self._decisions.items(),
            *(item for recovery in inventory.recoveries for item in recovery.items.values()),
        ]
        items = [item for item in found if not item.spot.excluded and not self._is_omitted(item)]
        # The sort is stable, which keeps a field's values in the order in which they are written.
        items.sort(key=lambda each: (KINDS.index(each.kind), *_place(each)))
        redact = Redactor().text
        for item in items:
            item.description = _shortened(redact(item.description))
        for name in sorted(self._toolbox.in_doubt):
            self._warn(f"Several files have a tool {name!r}, and a record did not tell which. Rename one.")
        if items and not self._calls:
            self._warn(
                "No model call was recorded. A mock above the HTTP client hides calls; a replay does not."
            )
        where = ", ".join(map(str, settings.sources))
        why_empty = (
            f"Nothing to measure: `omit` and pragmas leave out all {len(found)} items."
            if found
            else f"Nothing to measure: no prompt, tool, decision or Fallback was found in the "
            f"{inventory.file_count} source files under {where}, or on the wire. "
            "Check --agent-source-dir, --prompt-prefixes and --prompt-suffixes."
        )
        return Report(settings.root, items, [*inventory.warnings, *self._warnings], why_empty)

    def _warn(self, warning: str) -> None:
        self._warnings[warning] = None

    def _is_omitted(self, item: Item) -> bool:
        return any(
            fnmatch.fnmatchcase(f"{item.kind}:{item.name}", each)
            for each in self._settings.omit
            if ":" in each
        )

    def _call(self, call: ModelCall, tests: Tests) -> None:
        self._calls += 1
        offered = {
            tool.name: self._offered(tool) for tool in call.tools if tool.name and not tool.by_provider
        }
        for name, each in offered.items():
            if each.tool is not None and (name != call.settings.forced_tool or len(offered) > 1):
                self._toolbox.optional(each.tool)
        output = self._output(call.settings.output_format)
        if call.delivered:
            self._prompts.saw(call, tests)
            self._results(call.messages, offered, tests)
        for reply in call.replies:
            self._reply(reply, call, offered, output, tests)

    def _read_tool(self, tool: Tool) -> Offered:
        return self._toolbox.offered(Offer(tool.name, tool.description or "", bare_value(tool.schema or "")))

    def _read_output(self, wanted: OutputFormat | None) -> _Output | None:
        if wanted is None:
            return None
        schema = bare_value(wanted.schema)
        if is_bare := bool(shape_of(schema, "").all_values()):
            schema = {"properties": {WRAPPER_KEY: schema}}
        return _Output(self._toolbox.output(Offer(wanted.name or "output", "", schema)), is_bare)

    def _results(self, messages: Iterable[Message], offered: dict[str, Offered], tests: Tests) -> None:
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
                self._toolbox.finished(name, "returned", tests, failed=part.failed, tool=tool)

    def _reply(
        self,
        reply: Message,
        call: ModelCall,
        offered: dict[str, Offered],
        output: _Output | None,
        tests: Tests,
    ) -> None:
        """Note the tools that a reply asks for, and the values that it chooses."""
        uses = [part for part in tool_parts(reply) if isinstance(part, ToolUse)]
        for use in uses:
            name = use.name or ""
            tool, shape = offered.get(name) or self._toolbox.unoffered(name)
            if use.id:
                self._called[use.id] = name
            if tool is not None:
                self._toolbox.requested(tool, name, tests)
            for data in json_in(use.arguments or ""):
                self._decisions.saw_json(data, shape, tests)
        if not (text := reply.text) or react_action(text):
            return
        for data in json_in(text):
            self._decisions.saw_json(data, output.shape if output else None, tests)
            if output is None:
                self._decisions.saw_prompted(data, call.instructions, tests)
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


def _place(item: Item) -> tuple[bool, str, int, str]:
    name = "" if item.kind == "recovery" else item.name
    return item.spot.file is None, item.spot.file or "", item.spot.line or 0, name


def _shortened(text: str) -> str:
    text = " ".join(text.split("\n\n")[0].split())
    return text if len(text) <= 160 else text[:159] + "\u2026"
