"""A coding agent's headers give sessions and sub-agents."""

import time

import pytest

import everycall
from everycall._proxy.sessions import Sessions
from everycall._runtime.context import current_context

CLAUDE = {"x-claude-code-session-id": "s1"}
AGENTS = {
    "claude": (CLAUDE, {**CLAUDE, "x-claude-code-agent-id": "a1"}),
    "codex": (
        {"session-id": "s1", "thread-id": "s1"},
        {"session-id": "s1", "thread-id": "a1", "x-codex-parent-thread-id": "s1"},
    ),
    "opencode": (
        {"session-id": "s1", "x-opencode-session-id": "s1"},
        {"session-id": "a1", "x-opencode-session-id": "a1", "x-parent-session-id": "s1"},
    ),
}


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("sub_agent_first", [False, True])
def test_a_sub_agent_is_a_step_in_its_session(proxy, name, sub_agent_first):
    main, sub = AGENTS[name]
    order = [sub, main, sub] if sub_agent_first else [main, sub, main]
    for headers in (*order, {}):
        proxy.ask(headers=headers)
    *attempts, outside = proxy.stop()
    session, agent = proxy.run.steps
    assert [(each.name, each.kind, each.parent_id, each.outcome) for each in (session, agent)] == [
        (name, "agent", None, "ok"),
        ("sub-agent", "agent", session.id, "ok"),
    ]
    assert agent.attributes == {"agent_id": "a1"}
    assert [(each.session_id, each.step_id) for each in attempts] == [
        ("s1", agent.id if headers is sub else session.id) for headers in order
    ]
    assert (outside.session_id, outside.step_id) == (None, None)


def test_a_sub_agent_may_have_its_own(proxy):
    for own, parent in (("a1", "s1"), ("a2", "a1")):
        proxy.ask(headers={"x-opencode-session-id": own, "x-parent-session-id": parent})
    assert [each.session_id for each in proxy.stop()] == ["s1", "s1"]
    session, child, grandchild = proxy.run.steps
    assert (child.parent_id, grandchild.parent_id) == (session.id, child.id)


def test_an_idle_session_ends_at_its_last_request():
    with everycall.record() as run:
        sessions = Sessions(current_context())
        with sessions.context_of(CLAUDE):
            sessions.end_idle(0)
            assert [step.outcome for step in run.steps] == ["running"]
        idle_since = time.time()
        sessions.end_idle(0)
        with sessions.context_of(CLAUDE):
            first, second = run.steps
    assert (first.outcome, second.session_id) == ("ok", "s1") and first.ended_at <= idle_since
