import pytest

from everycall._records.events import RecoverEvent
from tests.coverage.records import attempt, function, output


def prompt(name):
    return f'{name}_PROMPT = "The text of the {name} prompt."\n'


def test_the_project_is_never_run(project):
    """A script that writes a file and exits is read, and does neither."""
    project.write(script=f"open('ran', 'w').close()\nraise SystemExit(3)\n{prompt('LATE')}")
    assert project.covered() == {"LATE_PROMPT": False}
    assert not (project.root / "ran").exists()


def test_environments_hidden_folders_and_tests_are_left_out(project):
    """Unless one is named as the source."""
    foreign = [
        "env/a.py",
        ".git/a.py",
        "node_modules/a.py",
        "build/lib/a.py",
        "tests/a.py",
        "test_a.py",
        "conftest.py",
    ]
    project.write(dict.fromkeys(foreign, prompt("FOREIGN")) | {"env/pyvenv.cfg": ""})
    project.write({"shop/build/__init__.py": prompt("OWN"), "shop/latest.py": prompt("LATEST")})
    assert list(project.covered()) == ["OWN_PROMPT", "LATEST_PROMPT"]
    assert list(project.covered(agent_source_dir=["tests", "tests/a.py"])) == ["FOREIGN_PROMPT"]


def test_source_encodings_are_honoured(project):
    """A declared encoding, a byte order mark and Windows line ends change nothing."""
    project.write(
        {
            "a.py": '# coding: latin-1\nA_PROMPT = "Répondez en français."'.encode("latin-1"),
            "b.py": 'import re\r\nB_PROMPT = """Grüße\r\nden Kunden \\d."""'.encode("utf-8-sig"),
        }
    )
    found = project.covered(attempt("Répondez en français.", "Grüße\nden Kunden \\d."))
    assert found == {"A_PROMPT": True, "B_PROMPT": True}


@pytest.mark.parametrize(
    "content",
    [b"x = 1\ndef broken(:\n", b"x = '\xff'", b"x = 1\0", b"x = " + b"(" * 500, b"# coding: nope\n"],
)
def test_a_file_that_does_not_parse_is_reported_and_skipped(project, content):
    """The rest of the project is still measured, a file that imports from it included."""
    report = project.write(
        {"bad.py": content}, good=f"from bad import x\n{prompt('GOOD')}Agent(tools=[x])"
    ).measure()
    assert [item.name for item in report.items] == ["GOOD_PROMPT"]
    [warning, _] = report.warnings
    assert warning.startswith("Skipped bad.py")


def test_cycles_and_long_chains_end(project):
    """Names that refer to each other, and a sum of hundreds of strings, are read in bounded time."""
    doubling = "".join(f"X{n + 1} = X{n} + X{n}\n" for n in range(60))
    project.write(
        a="from b import *\nfrom b import B\nA = B\nclass C(C): x: 'C'\n"
        "Agent(output_type=[A, C], tools=A, instructions=A)",
        b="from a import *\nfrom a import A\nB = A\nT = [T]\nAgent(tools=T, output_type=T)",
        c=f"X0 = 'word '\n{doubling}BIG_PROMPT = X60\nLONG_PROMPT = " + " + ".join(["'word '"] * 400),
    )
    assert list(project.covered()) == ["BIG_PROMPT", "LONG_PROMPT"]


def test_a_module_named_like_a_framework_does_not_hide_it(project):
    """`shop/agents.py` may import the Agents SDK, which is also called `agents`."""
    project.write(
        {
            "shop/__init__.py": "",
            "shop/agents.py": "import agents\n@agents.function_tool\ndef first(): ...",
            "shop/more.py": "from agents import function_tool\n@function_tool\ndef second(): ...",
            "shop/kit/__init__.py": "from .base import tool\n",
            "shop/kit/base.py": "from langchain_core.tools import tool\n",
            "shop/kit/uses.py": "from ..kit import tool\n@tool\ndef third(): ...",
        }
    )
    assert set(project.covered()) == {"first", "second", "third"}


LEFT_OUT = '''
import enum, everycall
from typing import Literal
from langchain_core.tools import tool
A_PROMPT = "Left out on one line."  # pragma: no agent cover
B_PROMPT = """Left out
at its end."""  # pragma: no agent cover
C_PROMPT = (  # noqa # pragma: no agent cover
    "Left out at its start."
)
KEPT_PROMPT = "Says # pragma: no agent cover in its text."
if debug:  # pragma: no agent cover
    D_PROMPT = "Left out with its block."
@tool  # pragma: no agent cover
def hidden(dry: bool): ...
@tool
def kept(
    dry: bool,  # pragma: no agent cover
): ...
class Mode(enum.Enum):
    ON = "on"
    OFF = "off"  # pragma: no agent cover
class Out:
    mode: Mode
    flag: bool  # pragma: no agent cover
Agent(output_type=Out)
llm = everycall.Fallback(legs)  # pragma: no agent cover
'''
BOOL = {"type": "boolean"}
WIRE = attempt(
    tools=[function("hidden", dry=BOOL), function("kept", dry=BOOL)],
    params=output({"title": "Out", "properties": {"mode": {"enum": ["on", "off"]}, "flag": BOOL}}),
)


def test_a_pragma_leaves_out_what_it_marks(project):
    """The wire does not bring it back."""
    assert list(project.write(app=LEFT_OUT).covered(WIRE)) == ["KEPT_PROMPT", "kept", 'Out.mode = "on"']


@pytest.mark.parametrize(
    "pattern", ["old", "src/old/", "src/old/*", "*/old/*", "**/app.py", "app.py", r".\src\old"]
)
def test_omit_leaves_out_files(project, pattern):
    """The wire does not bring their items back."""
    project.write({"src/old/app.py": LEFT_OUT, "src/older.py": prompt("NEW")})
    assert list(project.covered(WIRE, omit=[pattern])) == ["NEW_PROMPT"]


def test_omit_leaves_out_items_by_kind_and_name(project):
    """Which is the only handle on what has no line of its own."""
    project.write(app="import everycall\nllm = everycall.Fallback(legs)")
    found = project.covered(attempt(tools=[function("mcp_a")]), omit=["tool:mcp_*", "recovery:llm.retry"])
    assert list(found) == ["llm.degrade", "llm.recover"]


def test_each_fallback_has_its_own_recoveries(project):
    """Events find their instance by its name, or else by its file and line."""
    project.write(
        app="""
        from everycall import Fallback
        first = Fallback(legs)
        second = Fallback(
            legs,
        )
        third = Fallback(legs, name="chat")
        def make(region): return Fallback(legs, name=f"chat-{region}")
        """
    )
    for instance, label in [("app.py:3", "second"), ("chat", "chat"), ("chat-eu", "make")]:
        same = dict.fromkeys(["leg", "model", "call_id", "run_id", "step_id"], "x")
        event = RecoverEvent(name="recover", fallback=instance, streaming=False, at=0, down_s=1, **same)
        found = project.covered(event)
        assert len(found) == 12
        assert [name for name in found if found[name]] == [f"{label}.recover"]
