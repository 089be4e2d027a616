"""Holds records against the inventory. pytest and `everycall coverage` both come here.

An agent resends its history and its tools with every call, so each distinct message, tool and set of
parameters is read once. Give a meter a run's attempts in start order.
"""

import fnmatch
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from everycall._coverage import traffic
from everycall._coverage.decisions import Decisions
from everycall._coverage.items import KINDS, Item, Report, Tests
from everycall._coverage.matching import Matcher, Pattern
from everycall._coverage.rules import Rule
from everycall._coverage.schemas import WRAPPER_KEY, shape_of
from everycall._coverage.settings import Settings
from everycall._coverage.shapes import Shape
from everycall._coverage.source.inventory import RECOVERIES, Inventory
from everycall._coverage.toolbox import Offered, Toolbox
from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent
from everycall._records.jsontext import loads
from everycall._records.redaction import Redactor
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._store.queries import Queries

_CACHED = 20_000

Record = Attempt | Step | FallbackEvent


class _Message(NamedTuple):
    patterns: list[Pattern]
    calls: list[tuple[str | None, str]]
    results: list[traffic.Result]


class _Params(NamedTuple):
    patterns: list[Pattern]
    output: Shape | None
    is_bare: bool
    """The output is a lone value or a list of them, which has been given a wrapper."""
    forced_tool: str | None


class Meter:
    def __init__(self, settings: Settings, rules: list[Rule]) -> None:
        self._settings = settings
        self._inventory = inventory = Inventory(settings)
        self._matcher = Matcher(inventory.prompts)
        self._decisions = Decisions(rules, inventory.outputs.shapes)
        self._toolbox = Toolbox(inventory, self._decisions)
        self._called: dict[str | None, str] = {}
        """Tool names by call id, for a result whose call the provider remembers and the request does not."""
        self._ran: set[tuple[str, Tests, bool]] = set()
        """Tool steps wait for the report, when every tool that any process offered is known."""
        self._warnings: dict[str, None] = {}
        self._attempts = 0
        cached = lru_cache(_CACHED)
        self._system_prompt, self._message = cached(self._matcher.search), cached(self._read_message)
        self._tool, self._params = cached(self._read_tool), cached(self._read_params)

    def read(self, records: Iterable[Record], tests_of: Callable[[Record], Tests] = lambda _: ()) -> None:
        for record in records:
            if isinstance(record, Attempt):
                try:
                    self._attempt(record, tests_of(record))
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
            *(prompt.item for prompt in inventory.prompts),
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
        if items and not self._attempts:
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

    def _read_message(self, data: bytes) -> _Message:
        message = loads(data)
        patterns = self._matcher.search(traffic.text_of(message))
        return _Message(patterns, *traffic.tool_traffic(message))

    def _read_tool(self, data: bytes) -> tuple[list[Pattern], dict[str, Offered]]:
        tool = loads(data)
        offered = {offer.name: self._toolbox.offered(offer) for offer in traffic.offers(tool)}
        return self._matcher.search(traffic.text_of(tool)), offered

    def _read_params(self, data: bytes) -> _Params:
        params = loads(data)
        output = traffic.output_format(params)
        patterns = self._matcher.search(traffic.text_of(params))
        is_bare = output is not None and bool(shape_of(output.schema, "").all_values())
        if output is not None and is_bare:
            output = output._replace(schema={"properties": {WRAPPER_KEY: output.schema}})
        return _Params(
            patterns, output and self._toolbox.output(output), is_bare, traffic.forced_tool(params)
        )

    def _attempt(self, attempt: Attempt, tests: Tests) -> None:
        self._attempts += 1
        if attempt.encoded.messages is None and attempt.message_count:
            self._warn("Some attempts were recorded without content, so they cover no prompt or decision.")
        messages = list(map(self._message, attempt.encoded.messages or ()))
        tools = list(map(self._tool, attempt.encoded.tools))
        params = self._params(attempt.encoded.params)
        offered = {name: each for _, by_name in tools for name, each in by_name.items()}
        for name, each in offered.items():
            if each.tool is not None and (name != params.forced_tool or len(offered) > 1):
                self._toolbox.optional(each.tool)
        # An attempt that failed with no status may never have reached the provider.
        if attempt.status is not None or attempt.outcome != "error":
            found = set(params.patterns).union(
                *(each.patterns for each in messages), *(each for each, _ in tools)
            )
            found.update(self._system_prompt(attempt.system_prompt) if attempt.system_prompt else ())
            for prompt in self._matcher.sent(found):
                prompt.item.cover(tests)
            self._results(messages, offered, tests)
        if attempt.outcome != "error":
            self._reply(attempt, params, offered, tests)

    def _results(self, messages: list[_Message], offered: dict[str, Offered], tests: Tests) -> None:
        called: dict[str | None, str] = {}
        for message in messages:
            called.update(message.calls)
            for result in message.results:
                name = called.get(result.call_id) if result.call_id or not result.name else None
                name = name or result.name or self._called.get(result.call_id)
                # A model may ask for a tool that it was not offered, and be told so in a result.
                if name and (name in offered or not offered):
                    tool = offered[name].tool if offered else None
                    self._toolbox.finished(name, "returned", tests, failed=result.failed, tool=tool)

    def _reply(self, attempt: Attempt, params: _Params, offered: dict[str, Offered], tests: Tests) -> None:
        calls = [(call.id, call.name, call.arguments) for call in attempt.tool_calls]
        text = attempt.text or ""
        if action := traffic.react_action(text):
            calls, text = [*calls, (None, *action)], ""
        for call_id, name, arguments in calls:
            tool, shape = offered.get(name) or self._toolbox.unoffered(name)
            if call_id:
                self._called[call_id] = name
            if tool is not None:
                self._toolbox.requested(tool, name, tests)
            for data in traffic.json_in(arguments or ""):
                self._decisions.saw_json(data, shape, tests)
        for data in traffic.json_in(text):
            self._decisions.saw_json(data, params.output, tests)
            if params.output is None:
                self._decisions.saw_prompted(data, attempt.system_prompt or "", tests)
        # A reply that was cut short may be the start of another value.
        if text and attempt.outcome == "ok" and attempt.finish_reason != "length":
            self._decisions.saw_text(text, tests)
            if params.is_bare:
                self._decisions.saw_json({WRAPPER_KEY: traffic.bare_value(text)}, params.output, tests)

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
