"""`--prices`, `--redact`, and the privacy settings of the program's own recordings."""

import json
import sys

import pytest

from tests.cli.stores import stored
from tests.support.provider import Answer, Failure

ADDRESS = "ann@example.com"
SCRUB = f"def scrub(text):\n    return text.replace({ADDRESS!r}, '[email]')\n"
RATES = {
    "rates.json": '\ufeff{"mine-*":\r\n {"input": 1000, "output": 2000}}\r\n',
    "rates.toml": '["mine-*"]\ninput = 1000\noutput = 2000\n',
    "rates.YML": "mine-*: {input: 1000, output: 2000}\n",
}


def on_disk(folder):
    return b"".join(path.read_bytes() for path in (folder / ".everycall").iterdir())


@pytest.mark.parametrize("name", RATES)
def test_own_rates_price_a_childs_calls(everycall, write, name):
    write(name, RATES[name])
    write("app.py", "from ask import ask\nask(model='mine-1')")
    assert everycall("run", "--prices", name, "app.py").returncode == 0
    assert stored()[0].totals.cost_usd == pytest.approx(0.02)


@pytest.mark.parametrize("prices", ['"rates.toml"', '{"mine-*" = {input = 1000, output = 2000}}'])
def test_the_table_holds_in_a_subfolder(everycall, write, folder, provider, prices):
    """Beside coverage's keys. The redaction reaches the run's name, the prompt and the reply."""
    write("pyproject.toml", f'[tool.everycall]\nfail-under = 80\nprices = {prices}\nredact = "privacy:scrub"')
    write("rates.toml", RATES["rates.toml"])
    write("privacy.py", SCRUB)
    write("sub/keep", "")
    write("app.py", "import sys\nfrom ask import ask\nask(sys.argv[1], model='mine-1')")
    provider.default = Answer(f"Hello {ADDRESS}")
    done = everycall("run", "--store", "../.everycall/runs.db", "../app.py", ADDRESS, cwd=folder / "sub")
    assert done.returncode == 0, done.stderr
    run, [attempt] = stored()
    assert (attempt.text, run.totals.cost_usd) == ("Hello [email]", pytest.approx(0.02))
    assert ADDRESS.encode() not in on_disk(folder)


@pytest.mark.parametrize(
    ("files", "words", "said"),
    [
        ({}, ["--prices", "absent.json"], "absent.json cannot be read"),
        ({"p.json": "{"}, ["--prices", "p.json"], "p.json is not valid JSON"),
        ({"p.yaml": ""}, ["--prices", "p.yaml"], "p.yaml holds no rates"),
        ({"p.csv": "a,b"}, ["--prices", "p.csv"], "End its name with .json"),
        ({"p.json": '{"m": {"input": -1}}'}, ["--prices", "p.json"], "not negative"),
        ({"p.toml": "[gpt-4.1]\ninput = 1"}, ["--prices", "p.toml"], "quote a name with a dot"),
        (
            {"p.json": json.dumps({n: {"input": 1} for n in range(9999)})},
            ["--prices", "p.json"],
            "over 48,000",
        ),
        ({}, ["--redact", "scrub"], "Write module:function"),
        ({}, ["--redact", "absent:scrub"], "No module named 'absent'"),
        ({}, ["--redact", "builtins:len"], "must return the redacted text"),
        ({"pyproject.toml": "[tool.everycall]\nredcat = 'a:b'"}, [], "Did you mean 'redact'?"),
    ],
)
def test_a_bad_setting_stops_the_command_before_the_program(cli, write, folder, files, words, said):
    for name, text in files.items():
        write(name, text)
    assert said in cli("run", *words, "--", sys.executable, "-c", "open('ran', 'w')", status=2)
    assert not (folder / "ran").exists()


def test_a_broken_pyproject_that_is_not_ours_is_left_alone(everycall, write):
    write("pyproject.toml", "[project")
    assert everycall("run", "--", sys.executable, "-c", "").returncode == 0


def test_a_process_that_cannot_load_the_redaction_keeps_no_content(everycall, write, folder):
    write("privacy.py", SCRUB)
    child = f"from ask import ask; ask({ADDRESS!r})"
    write(
        "app.py",
        f"""
        import os, subprocess, sys
        os.remove("privacy.py")
        subprocess.run([sys.executable, "-c", {child!r}])
        """,
    )
    assert "is recorded without content" in everycall("run", "--redact", "privacy:scrub", "app.py").stderr
    assert stored()[0].totals.attempts == 1 and ADDRESS.encode() not in on_disk(folder)


@pytest.mark.parametrize("process", [False, True])
@pytest.mark.parametrize("setting", ["content=False", "redact=scrub"])
def test_the_programs_own_privacy_binds_the_command(everycall, write, folder, provider, setting, process):
    """In messages, replies, errors, steps and fallback events; and only inside the program's block."""
    write("privacy.py", SCRUB)
    provider.script(Failure(400, message=f"No such user {ADDRESS}"), Answer(f"Hello {ADDRESS}"))
    program = f"""
        import contextlib, everycall, privacy
        from ask import ask
        from privacy import scrub

        def send(leg):
            if "error" in (reply := ask("I am {ADDRESS}")):
                raise ConnectionError(reply["error"]["message"])

        with everycall.record({setting}, process={process}):
            everycall.Fallback(everycall.Leg(), everycall.Leg(), max_attempts=1).call(send)
            with contextlib.suppress(KeyError), everycall.step("look up"):
                raise KeyError("{ADDRESS}")
        ask("Public and secret")
    """
    write("app.py", program)
    write("command.py", "def scrub(text):\n    return text.replace('secret', '*').replace('ann', '*')")
    done = everycall("run", "--redact", "command:scrub", "app.py")
    run, attempts = stored()
    assert [each.outcome for each in attempts] == ["error", "ok", "ok"], done.stderr
    assert run.totals.usage.input_tokens == 20 and attempts[2].messages[0]["content"] == "Public and *"
    assert b"@example.com" not in on_disk(folder)
