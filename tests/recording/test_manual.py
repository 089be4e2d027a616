import pytest

from everycall import ToolCall, Usage, attempt, record


async def test_a_manual_attempt_is_recorded_and_priced():
    """Reports add up, and it counts as spend."""
    with record() as run:
        async with attempt(model="gpt-4o", provider="openai", messages=[{"role": "user"}]) as manual:
            manual.report(text="Hi", tool_calls=[{"name": "add", "arguments": {"a": 1}}])
            manual.report(usage={"input_tokens": 1000, "output_tokens": 0})
    [got] = run.attempts
    assert (got.source, got.outcome, got.text, got.messages) == ("manual", "ok", "Hi", [{"role": "user"}])
    assert (got.usage, got.tool_calls) == (Usage(1000, 0), (ToolCall(None, "add", '{"a":1}'),))
    assert got.cost_usd == run.totals.cost_usd == pytest.approx(0.0025)


def test_an_exception_fails_it_and_what_was_reported_stays():
    """A reported cost is taken as it is."""
    with record() as run, pytest.raises(OSError), attempt(model="local") as manual:
        manual.report(usage=Usage(output_tokens=3), cost_usd=0.5)
        raise OSError("out of memory")
    [got] = run.attempts
    assert (got.outcome, got.error_type, got.error, got.cost_usd) == (
        "error",
        "OSError",
        "out of memory",
        0.5,
    )


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"usage": {"prompt_tokens": 1}}, "input_tokens, output_tokens"),
        ({"usage": {"input_tokens": -1}}, "whole number"),
        ({"usage": {"input_tokens": "1"}}, "whole number"),
        ({"text": b"x"}, "takes a string"),
        ({"cost_usd": float("nan")}, "dollars"),
        ({"tool_calls": ["add"]}, "dict with a name"),
    ],
)
def test_a_bad_report_is_refused_with_or_without_a_recording(report, message):
    """So that it is found before production."""
    with attempt(model="m") as manual, pytest.raises((TypeError, ValueError), match=message):
        manual.report(**report)
