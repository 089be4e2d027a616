import pytest

pytest.importorskip("llama_index.core")

from llama_index.core.tools import FunctionTool

import everycall
from tests.integrations.trees import assert_tree


async def test_function_tools(models):
    """Each way of calling a tool is one step, named as the model sees it, and the class is restored."""
    before = dict(vars(FunctionTool))
    look = FunctionTool.from_defaults(models.ask, name="look")
    with everycall.record() as run:
        assert look(model="called").content == "One two three"
        await look.acall(model="awaited")
        with pytest.raises(TypeError):
            look.call()

    assert_tree(run, "tool look\n  > awaited\ntool look\n  > called\ntool look error TypeError")
    assert all(vars(FunctionTool)[name] is value for name, value in before.items())
