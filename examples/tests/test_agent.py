"""The example agent's tests. They run offline, from the files in replays/.

    pytest examples --agent-cov --agent-source-dir examples/agent.py

They leave some items uncovered, so that the report has something to show. `--replay-mode=rewrite` records
the files again, from the scripted provider.
"""

import agent
import pytest
from scripted_provider import MODEL, scripted

from everycall.testing import inject

pytestmark = pytest.mark.replay

SPARE_MODEL = "gpt-4.1-nano"


@pytest.fixture
def client(pytestconfig):
    if pytestconfig.getoption("replay_mode") == "rewrite":
        with scripted() as base_url:
            yield agent.connect(base_url, "scripted-provider-key", MODEL, SPARE_MODEL)
    else:
        # Nothing listens here: every answer comes from a file.
        yield agent.connect("http://127.0.0.1:9/v1", "scripted-provider-key", MODEL, SPARE_MODEL)


def handle(client, ticket):
    topic = agent.triage(client, MODEL, ticket)
    return topic, "".join(agent.reply(client, MODEL, ticket, topic))


def test_a_broken_item_is_refunded(client):
    """The agent pays the order back in full."""
    topic, answer = handle(client, "The kettle from order A-1001 arrived broken. I would like a refund.")
    assert topic is agent.Topic.REFUND
    assert "refunded $39" in answer


def test_a_late_order_is_looked_up(client):
    """The customer is told when it will come."""
    topic, answer = handle(client, "Where is order A-1002? The shipping is slow.")
    assert topic is agent.Topic.SHIPPING
    assert "due on Friday" in answer


def test_the_spare_model_answers_when_the_first_is_down(client, everycall_run):
    """After one retry the call moves on, and the customer notices nothing."""
    with inject("server_error", times=None, model=MODEL):
        assert agent.triage(client, MODEL, "The shipping is slow.") is agent.Topic.SHIPPING
    assert [(attempt.model, attempt.outcome) for attempt in everycall_run.attempts] == [
        (MODEL, "error"),
        (MODEL, "error"),
        (SPARE_MODEL, "ok"),
    ]
