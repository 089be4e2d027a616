"""`caller` names the line of the user's own code that made a call, wherever the call is sent from."""

import asyncio
import gc
import inspect
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from click.testing import CliRunner

import everycall
from everycall._cli import main
from tests.support.programs import run_program

FIELDS = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def next_line():
    frame = inspect.currentframe().f_back
    path = os.path.abspath(__file__).removeprefix(os.getcwd() + os.sep)
    return f"{path}:{frame.f_lineno + 1} {frame.f_code.co_name}"


def callers(run):
    return [attempt.caller for attempt in run.attempts]


@pytest.fixture
def create(provider):
    with openai.OpenAI(base_url=provider.url + "/v1", api_key="k") as client:
        yield client.chat.completions.create


def test_plain_pooled_and_manual_calls(create, tmp_path):
    with everycall.record(tmp_path / "runs.db") as run, ThreadPoolExecutor() as pool:
        expected = [next_line()]
        create(**FIELDS)
        expected.append(next_line())
        pool.submit(create, **FIELDS).result()
        expected.append(next_line())
        with everycall.attempt("m"):
            pass
    assert callers(run) == expected
    assert expected[0] in CliRunner().invoke(main, ["show", "--store", str(tmp_path / "runs.db")]).output


def test_lines_that_take_turns_are_told_apart_at_any_depth(create):
    """A line that has called an SDK before is known without a walk."""
    expected = []

    def beneath(depth):
        if depth:
            return beneath(depth - 1)
        expected.append(next_line())
        create(**FIELDS)

    with everycall.record() as run:
        for depth in (0, 0, 1, 5, 0):
            expected.append(next_line())
            create(**FIELDS)
            expected.append(next_line())
            create(**FIELDS)
            beneath(depth)
    assert callers(run) == expected


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_task_without_the_users_frames_has_the_line_that_made_it(loop, provider, create):
    async def ask():
        async with openai.AsyncOpenAI(base_url=provider.url + "/v1", api_key="k") as client:
            expected = [next_line()]
            await client.chat.completions.create(**FIELDS)
            expected += [next_line()] * 2
            await asyncio.gather(*[client.chat.completions.create(**FIELDS) for _ in range(2)])
            expected.append(next_line())
            await asyncio.to_thread(create, **FIELDS)
        return expected

    with everycall.record() as run:
        expected = pytest.importorskip(loop).run(ask())
    assert callers(run) == expected


def test_a_fallbacks_stream_thread(provider):
    """The SDK's generator sends its request when it is first read, which the stream's own thread does."""
    genai = pytest.importorskip("google.genai")
    client = genai.Client(api_key="k", http_options={"base_url": provider.url})
    fallback = everycall.Fallback(everycall.Leg(model="a"), everycall.Leg(model="b"), first_chunk_seconds=30)
    stream = fallback.stream(
        lambda leg: client.models.generate_content_stream(model=leg.model, contents="Hi")
    )
    with everycall.record(process=True) as run:
        expected = next_line()
        list(stream)
    assert callers(run) == [expected]


def test_without_the_users_frames_it_is_the_package_that_called_the_sdk(provider, tmp_path):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "agent.py").write_text(
        "import openai\ndef work(url):\n"
        f"    openai.OpenAI(base_url=url, api_key='k').chat.completions.create(**{FIELDS})"
    )
    source = """
        import sys, threading, agent, everycall
        with everycall.record() as run:
            thread = threading.Thread(target=agent.work, args=sys.argv[1:])
            thread.start(), thread.join()
            agent.work(sys.argv[1])
        print([attempt.caller for attempt in run.attempts])
    """
    done = run_program(source, provider.url + "/v1", cwd=tmp_path, env={"PYTHONPATH": str(folder)})
    assert done.stdout == "['agent.py:3 work', 'program.py:6 <module>']\n"


def test_no_frame_is_kept_alive():
    class Local:
        pass

    def ask():
        local = Local()
        with everycall.attempt("m"):
            return weakref.ref(local)

    gc.disable()
    try:
        with everycall.record():
            assert ask()() is None
    finally:
        gc.enable()
