"""The records complete the source."""

from everycall._coverage.reports.page import page
from everycall._coverage.reports.terminal import lines
from tests.coverage.records import attempt

GREETING = "Greet every caller warmly, and never promise a refund before you have seen the order."
FAREWELL = "Wish the caller a pleasant day, and remind them of our opening hours on Saturdays."
APP = f"""
def texts():
    return [{GREETING!r},
            {FAREWELL!r}]
"""


def system(text):
    return {"role": "system", "content": text}


def prompts(report):
    return [(item.where, item.covered) for item in report.items]


def test_text_of_the_project_that_was_sent_is_an_item(project):
    """Though nothing in the source shows that it reaches a model. Its unsent neighbour stays unknown."""
    project.write(app=APP)
    assert prompts(project.measure(attempt("Hi"))) == []
    report = project.measure(attempt(system(f"Today is Monday.\n{GREETING}")))
    assert (prompts(report), report.unmatched, report.warnings) == ([("app.py:2", True)], [], [])


def test_text_that_a_tool_or_the_model_said_is_no_prompt(project):
    """Nor is text that a pragma leaves out, which is then not listed as unknown either."""
    project.write(app=APP)
    result = {"role": "tool", "tool_call_id": "1", "content": GREETING}
    assert prompts(project.measure(attempt(result, {"role": "assistant", "content": FAREWELL}))) == []
    project.write(app=APP.replace("texts():", "texts():  # pragma: no agent cover"))
    report = project.measure(attempt(system(GREETING)))
    assert (report.items, report.unmatched) == ([], [])


def test_instructions_that_match_nothing_are_listed(project):
    """Once each, in every form of the report. They are no items, and a user's message is not listed."""
    project.write(app='A_PROMPT = "Say alpha."')
    fetched = "You are <b>fetched</b>\n\nfrom a service."
    report = project.measure(
        attempt(system("Say alpha."), "An unknown question?"),
        attempt(system(fetched)),
        attempt(system_prompt=fetched),
    )
    shown = "You are <b>fetched</b> from a service."
    assert report.tally == (1, 1)
    assert report.to_dict()["unmatched_instructions"] == [{"text": shown, "tests": []}]
    assert [line.text for line in lines(report, verbose=False, threshold=None)][:2] == [
        "Instructions that were sent, and match nothing in the source (1)",
        f'  "{shown}"',
    ]
    assert "You are &lt;b&gt;fetched" in page(report, None)


def test_a_request_that_a_budget_refused_was_not_sent(project):
    """So it covers no prompt."""
    project.write(app='A_PROMPT = "Say alpha."')
    assert project.covered(attempt("Say alpha.", outcome="refused", status=None)) == {"A_PROMPT": False}
