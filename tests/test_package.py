import asyncio

import pytest

import everycall
from tests.support.programs import run_program


def test_importing_changes_nothing(tmp_path):
    """No third-party module, thread, socket or import hook."""
    result = run_program(
        """
        import sys, threading
        sys.addaudithook(lambda event, _: event.startswith("socket.") and print(event))
        modules, finders = set(sys.modules), list(sys.meta_path)
        import everycall
        new = {name.partition(".")[0] for name in set(sys.modules) - modules}
        print(new - sys.stdlib_module_names, threading.active_count(), sys.meta_path == finders)
        with everycall.turn(), everycall.step("s"):
            print("msgspec" in sys.modules)
        """,
        cwd=tmp_path,
    )
    assert result.stdout == "{'everycall'} 1 True\nFalse\n"


def test_every_public_name_loads():
    """And an unknown one is an AttributeError."""
    assert [getattr(everycall, name).__name__ for name in everycall.__all__] == everycall.__all__
    assert not hasattr(everycall, "nothing")


def test_users_code_keeps_its_types(tmp_path):
    """Under mypy --strict, decorators keep signatures and records have typed fields."""
    mypy = pytest.importorskip("mypy.api")
    (program := tmp_path / "typed.py").write_text(
        """
from collections.abc import AsyncIterator
from typing import assert_type

import everycall

@everycall.step("add")
def add(a: int) -> str: return str(a)

async def reply() -> AsyncIterator[bytes]: yield b""

async def main() -> None:
    async with everycall.record() as run, everycall.turn() as turn:
        assert_type((add(1), turn.id), tuple[str, str])
        add("1")  # type: ignore[arg-type]
        async for chunk in everycall.turn().wrap(reply()):
            assert_type(chunk, bytes)
    assert_type(run.attempts[0].usage, everycall.Usage | None)
    run.attempts[0].model = ""  # type: ignore[misc]
    assert_type(everycall.Fallback(everycall.Leg(1), everycall.Leg(2)).call(lambda leg: "x"), str)
"""
    )
    report, _, status = mypy.run(["--strict", str(program)])
    assert status == 0, report


async def test_the_loop_is_the_one_asked_for(request):
    """`--uvloop` reaches async tests and `asyncio.run` alike."""

    async def maker():
        return type(asyncio.get_running_loop()).__module__.partition(".")[0]

    expected = "uvloop" if request.config.getoption("uvloop") else "asyncio"
    assert [await maker(), await asyncio.to_thread(asyncio.run, maker())] == [expected] * 2
