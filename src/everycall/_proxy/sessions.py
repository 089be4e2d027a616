"""Turns the headers by which coding agents name their sessions and sub-agents into steps.

No request says that a session is over. Its step ends once it has been idle for long, or the proxy stops, and
is dated to the end of its last request. A session that comes back gets a new step with the same `session_id`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from everycall._runtime import native
from everycall._runtime.context import Context
from everycall._runtime.endings import OK
from everycall._runtime.steps import ActiveStep, Tags, start_step

_IDLE_S = 3600.0
_DEEPEST = 32


class _Agent(NamedTuple):
    """An agent's name, and the headers that hold the ids of a session, of a sub-agent and of its parent."""

    name: str
    session: str
    own: str
    parent: str


# opencode sends `session-id` too, so it comes before Codex.
_AGENTS = (
    _Agent("claude", "x-claude-code-session-id", "x-claude-code-agent-id", "x-claude-code-parent-agent-id"),
    _Agent("opencode", "x-opencode-session-id", "x-opencode-session-id", "x-parent-session-id"),
    _Agent("codex", "session-id", "thread-id", "x-codex-parent-thread-id"),
)


@dataclass
class _Open:
    step: ActiveStep
    lineage: "tuple[_Open, ...]"
    """The steps above it."""
    last_seen: float = 0.0
    requests: int = 0
    """How many are in flight, in it or beneath it."""


class Sessions:
    """For the proxy's event loop alone."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._open: dict[tuple[str, str], _Open] = {}

    @contextmanager
    def context_of(self, headers: Mapping[str, str]) -> Iterator[Context]:
        """Give the context in which to send a request with these headers."""
        if (found := self._find(headers)) is None:
            yield self._context
            return
        for each in (found, *found.lineage):
            each.requests += 1
        try:
            yield self._context.with_step(found.step)
        finally:
            for each in (found, *found.lineage):
                each.requests, each.last_seen = each.requests - 1, native.time()

    def end_idle(self, idle_s: float = _IDLE_S) -> None:
        for key, each in reversed(list(self._open.items())):
            if not each.requests and native.time() - each.last_seen >= idle_s:
                self._open.pop(key).step.end(OK, at=each.last_seen)

    def _find(self, headers: Mapping[str, str]) -> _Open | None:
        agent = next((each for each in _AGENTS if headers.get(each.session)), None)
        if agent is None:
            return None
        session = headers[agent.session]
        own, parent = headers.get(agent.own) or session, headers.get(agent.parent)
        if found := self._open.get((agent.name, own)):
            return found
        self.end_idle()
        if own == session and not parent:
            return self._session(agent, session)
        # For opencode, a sub-agent is a session that names another as its parent.
        above = self._open.get((agent.name, parent or "")) or self._session(
            agent, parent if parent and own == session else session
        )
        above = above if len(above.lineage) < _DEEPEST else above.lineage[0]
        step = start_step(self._context.with_step(above.step), "sub-agent", "agent", {"agent_id": own})
        return self._open.setdefault((agent.name, own), _Open(step, (above, *above.lineage)))

    def _session(self, agent: _Agent, session: str) -> _Open:
        key = agent.name, session
        if key not in self._open:
            self._open[key] = _Open(start_step(self._context, agent.name, "agent", {}, Tags(session)), ())
        return self._open[key]
