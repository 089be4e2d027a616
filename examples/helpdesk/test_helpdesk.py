"""One ordinary test, from which `pytest examples/helpdesk --fault-sweep` finds the agent's weaknesses."""

import helpdesk
import openai
import pytest

from everycall import ToolCall
from everycall.testing import script


@pytest.fixture(scope="module")
def client():
    # Nothing listens here: every answer comes from the script.
    with openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="unused") as client:
        yield client


def test_a_late_order(client):
    look_up = ToolCall(id="1", name="look_up_order", arguments='{"order_id": "A-1002"}')
    with script("shipping", look_up, "Sorry for the wait. Your order is due on Friday."):
        assert "due on Friday" in helpdesk.handle(client, "Where is order A-1002?")
