"""`pytest --fault-sweep`, from its options to its report."""

import shlex
import shutil
from pathlib import Path

import pytest

from everycall.testing._faults import FAULTS
from tests.support.provider import Answer, Failure

HELPDESK = Path(__file__).parents[2] / "examples/helpdesk"
ONE_CALL = """
    from prelude import *

    def test_one():
        assert ask() == "Hello world"
"""


def test_the_three_planted_weaknesses_are_found_and_no_others(sweep, pytester):
    shutil.copytree(HELPDESK, pytester.path / "helpdesk", ignore=shutil.ignore_patterns("__pycache__"))
    run, report = sweep(None, "--fault-sweep", "helpdesk")
    broken = [each for each in report["results"] if each["verdict"] != "survived"]
    assert [(each["caller"].split()[1], each["call"], each["fault"], each["verdict"]) for each in broken] == [
        ("classify", 1, "rate_limit", "runaway"),
        ("research", 2, "unknown_tool", "raised"),
        ("write_answer", 3, "truncated", "wrong"),
    ]
    # Only the second call offers tools.
    assert (report["version"], len(report["results"])) == (1, 3 * len(FAULTS) - 4)
    assert (run.ret, run.parseoutcomes()) == (0, {"passed": 1})
    run.stdout.fnmatch_lines(
        ["helpdesk/helpdesk.py:* research", "  raised    unknown_tool", "* helpdesk/helpdesk.py:*: KeyError"],
        consecutive=True,
    )

    command = [line for line in run.outlines if line.startswith("  rerun")][1]
    again = sweep(None, *shlex.split(command)[2:])
    assert again.verdicts == {("a_late_order", 2, "unknown_tool"): "raised"}
    again.run.stdout.fnmatch_lines(["KeyError: 'no_such_tool'"])


def test_the_five_verdicts(sweep, provider):
    """Whatever a rerun does, the provider sees only the first run."""
    swept = sweep(
        """
        from prelude import *

        def ask_or(recover):
            try:
                return ask()
            except httpx2.HTTPError:
                return recover()

        def test_retries(): assert ask_or(ask) == "Hello world"
        def test_moves_on(): assert ask_or(lambda: ask(model="spare")) == "Hello world"
        def test_raises(): ask()
        def test_goes_on(): assert ask_or(str) == "Hello world"
        def test_rephrases(): ask_or(lambda: ask("Please?"))
        def test_hangs(): ask_or(lambda: time.sleep(1000))

        def test_hangs_in_a_task():
            async def main():
                if not ask_or(str):
                    await asyncio.Event().wait()
            asyncio.run(main())

        def test_swallows_everything():
            while True:
                try:
                    return ask() and None
                except:
                    time.sleep(30)

        def test_gives_up():
            for wait in (10, 20, 40):
                if ask_or(str):
                    return
                time.sleep(wait)
            raise RuntimeError
        """,
        "--fault-sweep=server_error",
        "--fault-sweep-timeout=1.5",
    )
    assert {name: verdict for (name, _, _), verdict in swept.verdicts.items()} == {
        "retries": "survived",
        "moves_on": "survived",
        "gives_up": "survived",
        "raises": "raised",
        "goes_on": "wrong",
        "rephrases": "diverged",
        "hangs": "runaway",
        "hangs_in_a_task": "runaway",
        "swallows_everything": "runaway",
    }
    assert (provider.count, swept.run.ret) == (9, 0)


def test_a_fault_outlasts_each_sdks_own_retries_whose_sleeps_are_skipped(sweep, provider):
    """The back-offs alone would pass the time limit."""
    import anthropic  # noqa: F401
    import boto3  # noqa: F401
    from google import genai  # noqa: F401

    swept = sweep(
        """
        import asyncio, os
        import anthropic, boto3, openai
        from botocore.config import Config
        from google import genai

        URL, HI = os.environ["PROVIDER_URL"], [{"role": "user", "content": "Hi"}]

        def test_openai():
            async def main():
                async with openai.AsyncOpenAI(base_url=URL, api_key="k", max_retries=7) as client:
                    await client.chat.completions.create(model="m", messages=HI)
            asyncio.run(main())

        def test_anthropic():
            with anthropic.Anthropic(base_url=URL, api_key="k", max_retries=7) as client:
                client.messages.create(model="m", messages=HI, max_tokens=9)

        def test_gemini():
            options = {"base_url": URL, "retry_options": {"attempts": 7}}
            with genai.Client(api_key="k", http_options=options) as client:
                client.models.generate_content(model="m", contents="Hi")

        def test_boto3():
            config = Config(retries={"max_attempts": 9})
            client = boto3.client("bedrock-runtime", endpoint_url=URL, config=config)
            client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "Hi"}]}])
        """,
        "--fault-sweep=server_error",
    )
    assert (list(swept.verdicts.values()), provider.count) == (["raised"] * 4, 4)


def test_a_fallback_to_another_provider_gets_the_recorded_answer(sweep, provider):
    """It is written in the other API, and no cooldown outlives its rerun."""
    swept = sweep(
        """
        from prelude import *

        llm = everycall.Fallback(
            everycall.Leg(model="m"), everycall.Leg(model="claude"), backoff_seconds=30, max_wait_seconds=60
        )

        def send(leg, text):
            if leg.model == "m":
                return ask(text)
            content = [{"type": "text", "text": text}]
            body = {"model": leg.model, "messages": [{"role": "user", "content": content}]}
            return http.post("/v1/messages", json=body).json()["content"][0]["text"]

        def test_two_calls():
            assert llm.state()["primary"]["health"] == "healthy"
            assert [llm.call(lambda leg: send(leg, text)) for text in "ab"] == ["Hello world"] * 2
        """,
        "--fault-sweep=auth,server_error",
    )
    assert (list(swept.verdicts.values()), provider.count) == (["survived"] * 4, 2)


def test_text_that_changes_from_run_to_run_is_no_divergence(sweep, provider):
    provider.script(Answer("one"), Answer("two"))
    swept = sweep(
        """
        from prelude import *

        def patiently(text):
            try:
                return ask(text)
            except httpx2.HTTPError:
                return ask(text)

        def test_ids():
            assert [patiently(f"Ticket {uuid.uuid4()}") for _ in range(2)] == ["one", "two"]
        """,
        "--fault-sweep=timeout",
    )
    assert swept.verdicts == {("ids", 1, "timeout"): "survived", ("ids", 2, "timeout"): "survived"}


def test_a_retry_in_the_first_run_is_part_of_its_call(sweep, provider):
    provider.script(Failure(500))
    swept = sweep(
        """
        from prelude import *

        def test_retried():
            with pytest.raises(httpx2.HTTPError):
                ask()
            assert ask() == "Hello world"
        """,
        "--fault-sweep=quota",
    )
    assert swept.verdicts == {("retried", 1, "quota"): "survived"}


def test_fixtures_are_set_up_again_and_send_nothing(sweep, provider):
    """Only the calls of a test and of its own fixtures are faulted."""
    swept = sweep(
        """
        import unittest
        from prelude import *

        @pytest.fixture(scope="session")
        def warm():
            yield ask("Warm up")
            ask("Goodbye")

        @pytest.fixture
        def greeting(warm, tmp_path):
            return ask("Greet")

        def test_fixture(greeting, caplog):
            assert ask() == greeting

        class TestOld(unittest.TestCase):
            def test_unittest(self):
                self.assertEqual(ask(), "Hello world")
        """,
        "--fault-sweep=refusal,auth",
    )
    assert swept.verdicts == {
        ("fixture", 1, "auth"): "raised",
        ("fixture", 1, "refusal"): "wrong",
        ("fixture", 2, "auth"): "raised",
        ("fixture", 2, "refusal"): "wrong",
        ("unittest", 1, "auth"): "raised",
        ("unittest", 1, "refusal"): "wrong",
    }
    assert (provider.count, swept.run.parseoutcomes()) == (5, {"passed": 2})


def test_tests_that_cannot_be_swept(sweep, provider):
    swept = sweep(
        """
        from prelude import *

        runs = []

        def test_fails(): assert not ask()
        def test_makes_no_call(): pass

        @pytest.mark.xfail
        def test_expected_to_fail(): ask()

        def test_runs_only_once():
            runs.append(ask())
            assert len(runs) == 1

        def test_parts(subtests):
            with subtests.test():
                ask()

        def test_manual():
            with everycall.attempt(provider="own", model="m"):
                ask()
        """,
        "--fault-sweep",
    )
    assert (swept.verdicts, swept.run.ret, provider.count) == ({}, 1, 5)
    swept.run.stdout.fnmatch_lines(
        [
            "Not swept: *test_manual: *attempt()*",
            "Not swept: *only_once: *no fault: AssertionError at test_agent.py:*",
        ]
    )
    assert len(swept.report["not_swept"]) == 3


def test_a_replay_file_that_the_first_run_recorded_is_kept(sweep, pytester, provider):
    source = ONE_CALL.replace("    def", "    @pytest.mark.replay\n    def")
    recorded = sweep(source, "--fault-sweep=truncated", "--replay-mode=rewrite")
    played = sweep(None, "--fault-sweep=truncated", "--replay-mode=none")
    assert recorded.verdicts == played.verdicts == {("one", 1, "truncated"): "wrong"}
    assert provider.count == 1


def test_the_table_stays_short_when_many_tests_break_at_one_call(sweep):
    tests = "".join(f"def test_{number}(): assert ask()\n" for number in range(6))
    run = sweep(f"from prelude import *\n{tests}", "--fault-sweep=empty_reply").run
    lines = ["prelude.py:* ask", "  wrong     empty_reply", *["*: AssertionError"] * 3, "* and 3 more lines"]
    run.stdout.fnmatch_lines(lines, consecutive=True)


def test_reruns_add_nothing_to_agent_coverage(sweep, pytester):
    """Only a rerun reaches the apology, which is sent and diverges."""
    pytester.makepyfile(
        agent="""
        from prelude import ask

        APOLOGY_PROMPT = "Write the customer a short apology for the delay."

        def answer():
            return ask() or ask(APOLOGY_PROMPT)
        """
    )
    source = "import agent\ndef test_it(): agent.answer()"
    swept = sweep(source, "--fault-sweep=empty_reply", "--agent-cov", "--agent-source-dir=agent.py")
    assert swept.verdicts == {("it", 1, "empty_reply"): "diverged"}
    swept.run.stdout.fnmatch_lines(["prompt * 0 of 1 *"])


@pytest.mark.parametrize(("fail_on", "status"), [("raised, runaway", 1), ("wrong", 0)])
def test_fail_on(sweep, fail_on, status):
    assert sweep(ONE_CALL, "--fault-sweep=auth", f"--fault-sweep-fail-on={fail_on}").run.ret == status


def test_xdist(sweep, provider):
    source = ONE_CALL + "\n    def test_two(): test_one()"
    arguments = ("-p", "xdist", "-n2", "--fault-sweep=auth,empty_reply", "--fault-sweep-fail-on=wrong")
    swept = sweep(source, *arguments, in_child=True)
    assert list(swept.verdicts.values()) == ["raised", "wrong"] * 2
    assert (swept.run.ret, swept.run.parseoutcomes(), provider.count) == (1, {"passed": 2}, 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--fault-sweep=ratelimit", "*does not know 'ratelimit'. Use any of: rate_limit, *"),
        ("--fault-sweep=", "*does not know ''*"),
        ("--fault-sweep --fault-sweep-fail-on=broken", "*Use any of: survived, raised*"),
        ("--fault-sweep --fault-sweep-call=0", "*from 1*"),
        ("--fault-sweep --fault-sweep-timeout=nan", "*above 0*"),
        ("--fault-sweep --fault-sweep-json=.", "*is a folder*"),
        ("", "*--fault-sweep-json does nothing by itself. Add --fault-sweep."),
    ],
)
def test_bad_options(sweep, arguments, words):
    run = sweep(ONE_CALL, *arguments.split()).run
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines([words])
