import json
import re
import sys

import pytest

from everycall import ToolCall, Usage
from everycall._cli import terminal
from everycall._records.attempts import Choice, Encoded
from tests.cli.stores import attempt, event, refused, step, store_run

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m[bold red]x[/]\u202e\ud83d\r\nforged"


def drawn(output):
    """The tree's lines, with the gaps between columns closed."""
    lines = output.split("\n\n")[1].splitlines()[1:]
    return [re.sub(r"(?<=[^\s│|]) {2,}", " | ", line) for line in lines]


def test_the_tree_rolls_up_and_tells_each_ending(cli):
    """Steps sum what is under them; retries, side calls and broken streams each say what they are."""
    store_run(
        [
            step("turn", 0, 5, kind="turn", session_id="s1"),
            refused(0, call_id="c", step_id="turn", error="Slow\ndown."),
            attempt(0.4, call_id="c", step_id="turn", retry_count=1, lost_s=0.4),
            step("find", 1, kind="tool", parent_id="turn", outcome="error", error_type="KeyError"),
            attempt(1.5, step_id="find", outcome="error", streaming=True, usage=None, cost_usd=None),
            step("title", 3, kind="aux", parent_id="turn"),
            attempt(3, step_id="title", aux_task="title", model="small", cost_usd=None),
        ]
    )
    assert drawn(cli("show")) == [
        "turn | 0 ms | 5.00 s | 200+ | 20+ | $0.2500+ | session s1",
        "├─ call | 0 ms | 900 ms | 100 | 10 | $0.2500 | 2 attempts, 400 ms lost",
        "│  ├─ #1 big | 0 ms | 100 ms | \u2013 | \u2013 | \u2013 | error 429 rate_limit",
        "│  │     Slow down.",
        "│  └─ #2 big | 400 ms | 500 ms | 100 | 10 | $0.2500 | retry 1 after 300 ms",
        "├─ tool find | 1.00 s | 1.00 s | ? | ? | ? | error KeyError",
        "│  └─ #3 big | 1.50 s | 500 ms | ? | ? | ? | error, broken stream",
        "└─ aux title | 3.00 s | 1.00 s | 100 | 10 | ?",
        "   └─ #4 small | 3.00 s | 500 ms | 100 | 10 | ? | aux title",
    ]


def test_fallback_events_stand_among_their_attempts(cli):
    """Moves are drawn in time order within their call, and counted in the summary."""
    moved = {"degrade_from": "primary", "degrade_to": "backup", "cooldown_seconds": 60.0, "error": ""}
    store_run(
        [
            event("request", 0, "primary", attempt=1, mode="normal"),
            refused(0, call_id="c", leg="primary"),
            event("degrade", 0.2, "backup", reason="exhausted", cooldown_remaining_s=59.0, **moved),
            attempt(0.3, call_id="c", leg="backup", retry_count=1, lost_s=0.3),
            event("success", 0.8, "backup", attempt=1, duration_s=0.5),
            event("request", 2, "primary", call_id="d", attempt=1, mode="probe"),
            event("success", 2.5, "primary", call_id="d", attempt=1, duration_s=0.5),
            event("recover", 2.5, "primary", call_id="d", down_s=2.0),
        ]
    )
    output = cli("show")
    assert drawn(output) == [
        "call through llm | 0 ms | 800 ms | 100 | 10 | $0.2500 | 2 attempts, 300 ms lost",
        "├─ #1 big | 0 ms | 100 ms | \u2013 | \u2013 | \u2013 | error 429 rate_limit, leg primary",
        "├─ degrade from primary to backup: exhausted, cooling for 59.00 s",
        "└─ #2 big | 300 ms | 500 ms | 100 | 10 | $0.2500 | retry 1 after 200 ms, leg backup",
        "call through llm | 2.00 s | 500 ms",
        "├─ probe primary",
        "├─ success on primary after 500 ms",
        "└─ recover primary after 2.00 s down",
    ]
    assert "1 degrade, 1 recover" in output


def test_orphans_are_drawn(cli):
    """A record whose step was lost, or lies outside the run, is a root and says so."""
    store_run([step("inner", parent_id="gone"), attempt(2, step_id="gone")])
    assert [line.count("its step is not in this run") for line in drawn(cli("show"))] == [1, 1]


def test_a_tree_deeper_than_the_stack(cli):
    """Depth costs neither a crash nor ever longer lines, and sums still reach the root."""
    depth = sys.getrecursionlimit() * 2
    steps = [step(f"s{n}", n / 1000, parent_id=f"s{n - 1}" if n else None) for n in range(depth)]
    store_run([*steps, attempt(3, step_id=f"s{depth - 1}")])
    lines = drawn(cli("show"))
    assert len(lines) == depth + 1
    assert lines[0].endswith("$0.2500")
    assert f"[depth {depth}] #1 big" in lines[-1]
    assert max(map(len, lines)) < 120


def test_a_cut_tree_says_so_and_its_summary_is_whole(cli):
    """`--limit` bounds the tree alone."""
    store_run([attempt(n) for n in range(5)])
    output = cli("show", "--limit", 2)
    assert "#2 " in output and "#3 " not in output
    assert "at 2 of 5 attempts" in output and "5 calls" in output
    assert "#5 " in cli("show", "--limit", 0)
    store_run([step(f"s{n}", n) for n in range(50)], id="steps", at=2e9)
    assert "s49" not in cli("show", "--limit", 2)


def test_a_run_is_named_by_any_unique_start_of_its_id(cli):
    """The default is the newest; a name that fits none or several is an error that says what to do."""
    store_run(id="abc1", name="older", at=1e9)
    store_run(id="abd2", name="newer")
    assert "newer" in cli("show") and "no model calls were seen" in cli("show")
    assert "older" in cli("show", "abc")
    assert "Several runs" in cli("show", "ab", status=1)
    assert "everycall runs" in cli("show", "zzz", status=1)
    assert "has no attempt '7'" in cli("show", "-a", 7, status=1)


def hostile_run():
    message = json.dumps({"role": HOSTILE, "content": HOSTILE}).encode()
    texts = dict.fromkeys(("model", "error", "error_type", "text", "aux_task", "leg", "session_id"), HOSTILE)
    calls = (ToolCall("1", HOSTILE, HOSTILE),)
    hostile = attempt(outcome="error", step_id="s", tool_calls=calls, encoded=Encoded((message,)), **texts)
    store_run([step(HOSTILE, id="s", error=HOSTILE), hostile], name=HOSTILE)


@pytest.mark.parametrize("charset", ["utf-8", "ascii"])
@pytest.mark.parametrize("words", ["show", "show -a 1", "runs", "costs", "costs --by step", "costs --by leg"])
def test_recorded_text_stays_text(cli, words, charset):
    """No escape code, markup or lone surrogate acts or crashes, whatever the terminal's encoding."""
    hostile_run()
    output = cli(*words.split(), charset=charset)
    assert r"\x1b]0;owned\x07" in output
    assert all(line.isprintable() for line in output.split("\n"))
    assert "\nforged" not in output


def test_a_narrow_terminal_loses_no_figure(cli, monkeypatch):
    """What does not fit moves to a line of its own."""
    monkeypatch.setattr(terminal, "columns", lambda: 10)
    store_run([attempt(outcome="abandoned", usage=Usage(1_234_567, 10))])
    assert drawn(cli("show")) == ["#1 big | 0 ms | 500 ms | 1,234,567 | 10 | $0.2500", "   abandoned"]


CONVERSATIONS = {
    "openai.chat": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Add."},
        {"role": "assistant", "tool_calls": [{"function": {"name": "add", "arguments": '{"a":1}'}}]},
        {"role": "tool", "content": "two"},
    ],
    "openai.responses": [
        "Add.",
        {"type": "function_call", "name": "add", "arguments": '{"a":1}'},
        {"type": "function_call_output", "output": "two"},
    ],
    "anthropic.messages": [
        {"role": "user", "content": [{"type": "text", "text": "Add."}]},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "add", "input": {"a": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": "two"}]}]},
    ],
    "gemini.generate": [
        {"parts": [{"text": "Add."}]},
        {"role": "model", "parts": [{"functionCall": {"name": "add", "args": {"a": 1}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "add", "response": "two"}}]},
    ],
    "bedrock.converse": [
        {"role": "user", "content": [{"text": "Add."}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "add", "input": {"a": 1}}}]},
        {"role": "user", "content": [{"toolResult": {"content": [{"text": "two"}]}}]},
    ],
}


@pytest.mark.parametrize("api", CONVERSATIONS)
def test_a_conversation_reads_alike_in_every_api(cli, api):
    """The system prompt, the history and the reply each appear once, in order, as text."""
    encoded = Encoded(tuple(json.dumps(message).encode() for message in CONVERSATIONS[api]))
    store_run([attempt(), attempt(1, api=api, system_prompt="Be brief.", text="It is 2.", encoded=encoded)])
    _, conversation = cli("show", "--attempt", 2).split("\n\n", 1)
    said = [line.strip() for line in conversation.splitlines() if line.startswith("  ")]
    assert said == ["Be brief.", "Add.", 'calls add({"a": 1})', "result: two", "It is 2."]


def test_the_whole_reply_is_shown(cli):
    """A refusal does not look like an empty answer, and each choice has its own heading."""
    store_run(
        [
            attempt(
                text=None,
                reasoning="Hm.",
                refusal="No.",
                server_tool_calls=(ToolCall("s", "search", '{"n":1.50}'),),
                other_choices=(Choice(text="Yes."),),
            )
        ]
    )
    assert cli("show", "--attempt", 1).endswith(
        'reply 1\n  reasoning: Hm.\n  the provider runs search({"n": 1.50})\n  refusal: No.\n'
        "\nreply 2\n  Yes.\n"
    )


def test_messages_of_no_known_shape_are_still_shown(cli):
    """A client may send anything, and an attempt without content says why it has none."""
    odd = [None, 7, [1], {"role": 3, "content": [{"type": "text"}, {"type": ["x"]}, 5]}, {"parts": "seen"}]
    encoded = Encoded(tuple(json.dumps(each).encode() for each in odd), tools=(b"4", b'{"function":[1]}'))
    store_run([attempt(id="odd", encoded=encoded, system_prompt="x"), attempt(1)])
    assert "seen" in cli("show", "-a", "odd")
    assert "content was not recorded" in cli("show", "-a", 2)


def test_a_tools_arguments_and_result_are_drawn_under_it(cli):
    """Each takes one line, and cannot steer the terminal."""
    store_run([step("find", 0, kind="tool", arguments='{"city":"Oslo"}', result=f"Rain\n{HOSTILE}" * 99)])
    _, arguments, result = drawn(cli("show"))
    assert arguments.strip() == 'arguments: {"city":"Oslo"}'
    assert result.strip().startswith("result: Rain ") and "\x1b" not in result and len(result) < 300
