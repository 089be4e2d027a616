"""Finds the call that each call goes on from, by their messages alone: sub-agents interleave in a run.

A call continues an earlier one of its session and side task if its history starts with that one's. Failing
that, it continues one whose last message, or whose reply, stands where its own latest reply begins, if most
of their histories agree. Calls that only share a system prompt, or a whole prompt, are not one conversation.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice

from everycall._analysis.charges import Charge
from everycall._analysis.differences import are_alike
from everycall._analysis.prompts import Piece, last_reply_at, text_of
from everycall._records.conversation import ToolUse

_MAX_CANDIDATES = 16
"""Of the calls that fit equally well, such as all that end in "Go on", only the latest are weighed."""
_MIN_SHARED = 0.3

History = tuple[Piece, ...]


def link(charges: Iterable[Charge]) -> None:
    """Set each one's `previous`, `is_branch` and `conversation`. They come in start order."""
    indexes: defaultdict[tuple[str | None, str | None], _Index] = defaultdict(_Index)
    for charge in charges:
        charge.conversation = charge.number
        if charge.prompt.history and charge.attempt.outcome == "ok":
            indexes[charge.attempt.session_id, charge.attempt.aux_task].add(charge)


def is_same_agent(first: Charge, second: Charge) -> bool:
    """False where the system prompt was replaced, and not edited: a handoff, a judge or a summariser."""
    old, new = first.prompt.system, second.prompt.system
    return old == new or are_alike(text_of(old), text_of(new))


class _Index:
    """The calls so far of one session and side task."""

    def __init__(self) -> None:
        self._by_history: defaultdict[History, dict[Hashable, list[Charge]]] = defaultdict(dict)
        self._endings: set[tuple[int, Piece]] = set()
        self._by_last_message: defaultdict[Piece, list[Charge]] = defaultdict(list)
        self._by_reply: defaultdict[tuple[int, str], list[Charge]] = defaultdict(list)
        self._continued: set[Charge] = set()

    def add(self, charge: Charge) -> None:
        if previous := self._previous(charge):
            charge.previous, charge.conversation = previous, previous.conversation
            charge.is_branch = previous in self._continued
            if is_same_agent(previous, charge):
                self._continued.add(previous)
        history = charge.prompt.history
        self._by_history[history].setdefault(_setup(charge), []).append(charge)
        self._endings.add((len(history), history[-1]))
        self._by_last_message[history[-1]].append(charge)
        if reply := _reply_of(charge):
            self._by_reply[len(history), reply].append(charge)

    def _previous(self, charge: Charge) -> Charge | None:
        history = charge.prompt.history
        reply_at = last_reply_at(history)
        for end in range(len(history) - 1, 0, -1):
            if (end, history[end - 1]) in self._endings and (found := self._extended(charge, end)):
                return found
            if end == reply_at and (found := self._edited(history, end)):
                return found
        return None

    def _extended(self, charge: Charge, end: int) -> Charge | None:
        """The call whose history is the first `end` messages of this one's."""
        history = charge.prompt.history
        by_setup = self._by_history.get(history[:end], {})
        latest = (calls[-1] for calls in reversed(by_setup.values()))
        candidates = reversed(by_setup[_setup(charge)]) if _setup(charge) in by_setup else latest
        replies = _replies_in(history[end:])
        return max(
            islice(candidates, _MAX_CANDIDATES),
            key=lambda each: (_reply_of(each) in replies, each not in self._continued),
            default=None,
        )

    def _edited(self, history: History, end: int) -> Charge | None:
        """The call whose history, edited or trimmed, is the first `end` messages of this one."""
        lists = [self._by_last_message.get(history[end - 1], [])]
        lists += [self._by_reply.get((end, reply), []) for reply in _replies_in(history[end:])]
        candidates = (each for calls in lists for each in reversed(calls[-_MAX_CANDIDATES:]))
        kept = history[:end]
        shares = {
            each: _shared(each.prompt.history, kept) for each in candidates if each not in self._continued
        }
        best = max(shares, key=shares.__getitem__, default=None)
        return best if best and shares[best] >= _MIN_SHARED else None


def _shared(old: History, new: History) -> float:
    """The share of the old history's messages that the new one still has."""
    if len(old) == len(new) == 1:
        return float(are_alike(text_of(old), text_of(new)))
    return len(set(old).intersection(new)) / len(set(old))


def _setup(charge: Charge) -> Hashable:
    return charge.attempt.model, charge.prompt.system, charge.prompt.toolset.tools


def _reply_of(charge: Charge) -> str | None:
    """What a call's reply is known by in a later history: its first tool call's id, or else its text."""
    calls = charge.attempt.tool_calls
    return (calls[0].id if calls else None) or charge.attempt.text


def _replies_in(pieces: Sequence[Piece]) -> list[str]:
    messages = [piece.message for piece in pieces if piece.message.role == "assistant"]
    ids = [part.id for message in messages for part in message.parts if isinstance(part, ToolUse)]
    return list(filter(None, (*ids, *(message.text for message in messages))))
