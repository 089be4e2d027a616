"""`everycall report` as a command, and how it finds and packs what is new."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from everycall._cli import main
from everycall._view.history import History
from tests.store.samples import EPOCH, attempt, conversation, message, sliding_window, write
from tests.view.stories import encoded, said


def changing_head(calls):
    """The first message holds the time, so that no two histories share a prefix."""
    for number, record in enumerate(conversation(calls)):
        yield attempt(number, messages=(message(-1 - number), *record.encoded.messages))


@pytest.mark.parametrize("story", [conversation, sliding_window, changing_head])
def test_a_long_conversation_stays_small(store, report, story):
    """500 calls that each add 1 KB, and resend up to 125 MB, take under 2.5 KB a call."""
    write(store, list(story(500)), story.__name__, started_at=EPOCH - 9)
    assert report(story.__name__).stat().st_size - report("empty").stat().st_size < 500 * 2500


def test_recorded_text_cannot_end_the_data_block(report, store):
    """Hostile text adds no tag to the file, and the file does not say where the store is."""
    hostile, plain = report("hostile").read_text("utf-8"), report("empty").read_text("utf-8")
    assert hostile.count("<") == plain.count("<")
    assert store.parent.name not in hostile


def test_it_needs_no_extra(store):
    """Without Starlette and uvicorn, the newest run is written, here to standard output."""
    program = (
        "import sys\n"
        "sys.modules.update(starlette=None, uvicorn=None)\n"
        "from everycall._cli import main; main()"
    )
    command = [sys.executable, "-c", program, "report", "--store", store, "-o", "-"]
    html = subprocess.run(command, capture_output=True, check=True).stdout
    assert html.startswith(b"<!doctype html>")
    assert b'"name":"support agent"' in html


def test_bad_input_loses_nothing(store, tmp_path):
    """An unknown run, an unwritable place or the store's own path is one line of error."""
    old = tmp_path / "old.html"
    old.write_text("keep me")
    before = store.read_bytes()
    for arguments, words in (
        (["nope", "-o", old], "No run in"),
        (["-o", old / "run.html"], "Cannot write"),
        (["-o", store], "is the store itself"),
    ):
        result = CliRunner().invoke(main, ["report", "--store", str(store), *map(str, arguments)])
        assert result.exit_code == 1
        assert words in result.output
    assert (old.read_text(), store.read_bytes()) == ("keep me", before)


def since_previous(*attempts):
    history = History()
    for earlier in attempts[:-1]:
        history.add(earlier)
    previous = history.previous(attempts[-1])
    return previous and history.difference(attempts[-1], previous)


@pytest.mark.parametrize(
    ("histories", "previous", "new", "dropped"),
    [
        (["sa", "sx", "sabc"], "0", [2, 3], 0),
        (["sy", "syy"], "0", [2], 0),
        (["sabc", "sbcd"], "0", [3], 1),
        (["sabcd", "sZd"], "0", [1], 3),
        (["1ab", "2abc"], "0", [0, 3], 1),
        (["sa", "sb", "sc"], "1", [1], 1),
        (["sab", "sab"], "0", [], 0),
    ],
    ids=["interleaved", "repeated", "sliding", "compacted", "new head", "one-shots", "unchanged"],
)
def test_the_previous_call_shares_the_most(histories, previous, new, dropped):
    """Each letter is a message: the last history is compared with the right earlier one."""
    found = since_previous(*(attempt(n, id=str(n), messages=said(*each)) for n, each in enumerate(histories)))
    assert found == {"id": previous, "new": new, "dropped": dropped, "system_changed": False}


@pytest.mark.parametrize("other", [{"aux_task": "compression"}, {"session_id": "another"}])
def test_other_sessions_and_side_tasks_are_not_compared(other):
    """A summariser that is sent the whole history is not the conversation's previous call."""
    assert (
        since_previous(attempt(0, messages=said("a"), **other), attempt(1, messages=said("a", "b"))) is None
    )


def test_a_moved_cache_marker_is_not_news():
    """A message whose only change is its cache marker, or a block turned string, is the same message."""
    block = {"type": "text", "text": "a"}
    marked = encoded({"role": "user", "content": [block | {"cache_control": {"type": "ephemeral"}}]})
    plain = encoded({"role": "user", "content": [block]})
    for again in (plain, said("a")):
        assert since_previous(attempt(0, messages=marked), attempt(1, messages=again + said("b")))["new"] == [
            1
        ]
