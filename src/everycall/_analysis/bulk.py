"""Parts of a prompt that are sent with every call and make a large share of the bill."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress, count
from operator import attrgetter
from typing import NamedTuple

from everycall._analysis.charges import Charge, ids_of, where
from everycall._analysis.prompts import Piece, part_size, tool_size
from everycall._analysis.results import Finding
from everycall._records.conversation import Tool, ToolResult, ToolUse
from everycall._records.formats import counted

_LARGE_SHARE = 0.25
_MIN_SHARE_OF_RUN = 0.05
"""For the results of one tool together, each of which is a large share of its own conversation."""
_MIN_RESULT_TOKENS = 2000
_MIN_RESENDS = 2
_MIN_UNUSED_TOKENS = 500
_MIN_OFFERS = 5
_MAX_NAMED = 5


@dataclass(slots=True)
class _Spend:
    """Tokens, what they cost, and the attempts that paid."""

    tokens: float = 0.0
    cost_usd: float | None = None
    charges: list[Charge] = field(default_factory=list)

    def add(self, charges: Iterable[Charge], tokens: float, cost_usd: float | None) -> None:
        self.charges += charges
        self.tokens += tokens
        if cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + cost_usd

    def share_of(self, whole: "_Spend") -> float:
        """By dollars, or by tokens where there is no price."""
        if self.cost_usd is None:
            return self.tokens / whole.tokens if whole.tokens else 0.0
        return self.cost_usd / whole.cost_usd if whole.cost_usd else 0.0


class _Result(NamedTuple):
    """One tool result in a history."""

    piece: Piece
    part: int
    """Its index among the message's parts."""


def large_results(charges: Sequence[Charge], pieces: Iterable[Piece]) -> Iterator[Finding]:
    """What is wasted is each sending after the first. `pieces` are all the messages of the run."""
    large = {piece: sizes for piece in pieces if (sizes := _large_parts(piece))}
    if not large:
        return
    conversations: defaultdict[int, list[Charge]] = defaultdict(list)
    for charge in charges:
        conversations[charge.conversation].append(charge)
    by_tool: defaultdict[str, _Spend] = defaultdict(_Spend)
    for calls in conversations.values():
        bill = _bill(calls)
        for result, spend in _resends(calls, large).items():
            if len(spend.charges) >= _MIN_RESENDS and spend.share_of(bill) >= _LARGE_SHARE:
                name = _tool_of(result, spend.charges[0].prompt.history)
                by_tool[name].add(spend.charges, spend.tokens, spend.cost_usd)
    bill = _bill(charges)
    for tool, spend in by_tool.items():
        if (share := spend.share_of(bill)) >= _MIN_SHARE_OF_RUN:
            yield Finding(
                kind="large_result",
                attempt_ids=ids_of(spend.charges),
                cost_usd=spend.cost_usd,
                message=f"A result of the tool {tool}, about {spend.tokens / len(spend.charges):,.0f} "
                f"tokens, was sent again with each later call and made {share:.0%} of the bill "
                f"({where(spend.charges)}). Have the tool return less, or replace the result with a summary "
                "once it has been used.",
                tool=tool,
            )


def unused_tools(charges: Sequence[Charge], called: Container[str | None]) -> Iterator[Finding]:
    """`called` has the name of every tool that the run shows a call of."""
    by_toolset: defaultdict[tuple[Tool, ...], list[Charge]] = defaultdict(list)
    for charge in charges:
        if charge.input_tokens:
            by_toolset[charge.prompt.toolset.tools].append(charge)
    offers: defaultdict[str, int] = defaultdict(int)
    for tools, calls in by_toolset.items():
        for tool in tools:
            if not tool.by_provider and tool.name not in called:
                offers[tool.name] += len(calls)
    unused = {name: None for name, times in offers.items() if times >= _MIN_OFFERS}

    spend = _Spend()
    for tools, calls in by_toolset.items():
        size = sum(tool_size(tool) for tool in tools if tool.name in unused)
        for charge in calls:
            if min(size, tokens := size * charge.scale) >= _MIN_UNUSED_TOKENS:
                spend.add([charge], tokens, charge.cost_of(0, tokens))
    if (share := spend.share_of(_bill(charges))) >= _LARGE_SHARE:
        names = tuple(unused)
        listed = ", ".join(names[:_MAX_NAMED]) + (", ..." if len(names) > _MAX_NAMED else "")
        yield Finding(
            kind="unused_tools",
            attempt_ids=ids_of(spend.charges),
            cost_usd=spend.cost_usd,
            message=f"{counted(len(names), 'tool')} that the model never called ({listed}) made "
            f"{share:.0%} of the bill ({where(spend.charges)}). Offer only the tools that the task needs, or "
            "defer their loading.",
            tools=names,
        )


def _bill(charges: Iterable[Charge]) -> _Spend:
    bill = _Spend()
    for charge in charges:
        bill.add((), charge.input_tokens + (charge.usage.output_tokens or 0), charge.attempt.cost_usd)
    return bill


def _large_parts(piece: Piece) -> dict[int, float]:
    """The sizes of a message's large tool results, by their index among its parts."""
    if piece.results_size < _MIN_RESULT_TOKENS:
        return {}
    parts = enumerate(piece.message.parts)
    sizes = {at: part_size(part) for at, part in parts if isinstance(part, ToolResult)}
    return {at: size for at, size in sizes.items() if size >= _MIN_RESULT_TOKENS}


def _resends(calls: Sequence[Charge], large: dict[Piece, dict[int, float]]) -> dict[_Result, _Spend]:
    """What each large result of one conversation cost after the call that first sent it."""
    found: dict[_Result, _Spend] = {}
    for charge in calls:
        history = charge.prompt.history
        places = list(compress(count(), map(large.__contains__, history)))
        if not places or not charge.input_tokens:
            continue
        starts = list(accumulate(map(attrgetter("size"), history), initial=charge.preamble_size))
        for piece, start in {history[at]: starts[at] for at in reversed(places)}.items():
            for part, size in large[piece].items():
                result, tokens = _Result(piece, part), size * charge.scale
                if result in found:
                    found[result].add([charge], tokens, charge.cost_of(start * charge.scale, tokens))
                else:
                    found[result] = _Spend()
    return found


def _tool_of(result: _Result, history: Sequence[Piece]) -> str:
    """A result that does not name its tool belongs to the nearest earlier call with its id."""
    part = result.piece.message.parts[result.part]
    assert isinstance(part, ToolResult)
    earlier = reversed(history[: history.index(result.piece) + 1])
    calls = (each for piece in earlier for each in piece.message.parts if isinstance(each, ToolUse))
    return part.name or next((call.name for call in calls if call.id == part.id), None) or "(unnamed)"
