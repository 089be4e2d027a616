"""What `everycall run` says of its program: the name of its run, and why it may not have worked."""

import ast
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import click

from everycall._launch import command_line as launching

_LONGEST_NAME = 500
# A setting such as `--api-key=...`, `PASSWORD=...`, `X-Api-Key: ...` or, with its value to follow, `--token`.
_SETTING = re.compile(r"([\w.-]+)(=|: ?|\Z)(.*)", re.DOTALL)


class NotFound(click.ClickException):
    exit_code = 127


def command_line(words: Sequence[str]) -> list[str]:
    """The program's arguments, or an error for the user."""
    own = words[1:] if words and words[0] == "--" else words
    try:
        return launching.command_line(words)
    except launching.NoSuchProgram:
        raise NotFound(
            f"There is no script or command {name(own[:1], content=True)!r}. Check its path."
        ) from None
    except launching.NotPython as error:
        raise click.UsageError(
            f"{name(own[:1], content=True)} is not a Python script. Record it through the proxy:\n"
            f"  everycall run --proxy -- {error.interpreter} {name(own, content=True)}"
        ) from None
    except launching.CannotRun:
        raise click.UsageError("Name what to run: script.py, -m module, or -- any command.") from None


def other_python(argv: Sequence[str]) -> list[str]:
    """For a program that has failed: lines with the cure, if the cause may be that it ran on our Python."""
    if argv[0] != sys.executable or len(argv) < 2:
        return []
    python, missing = _projects_python(), _missing_import(argv[1:])
    if python is None and missing is None:
        return []
    fault = f"cannot import {missing}" if missing else "is not the project's"
    return [
        f"It ran on everycall's own Python, {sys.executable}, which {fault}. To use the project's:",
        f"  everycall run --proxy -- {name([python or 'python', *argv[1:]], content=True)}",
    ]


def _projects_python() -> str | None:
    """That of the active environment, or else of the nearest one. `None` if it is the one that runs us."""
    folders = (Path.cwd(), *Path.cwd().parents)
    nearby = [folder / each for folder in folders for each in (".venv", "venv")]
    for environment in filter(None, (os.environ.get("VIRTUAL_ENV"), *nearby)):
        if python := shutil.which("python", path=Path(environment, "Scripts" if os.name == "nt" else "bin")):
            if os.path.samefile(environment, sys.prefix):
                return None
            return os.path.relpath(python) if Path(python).is_relative_to(Path.cwd()) else python
    return None


def _missing_import(words: Sequence[str]) -> str | None:
    """A package that the script imports at its top, or that `-m` names, and that this Python lacks."""
    try:
        if words[0].startswith("-m"):
            folder, modules = Path(), [words[0][2:] or words[1]]
        else:
            folder, modules = Path(words[0]).resolve().parent, []
            for node in ast.parse(Path(words[0]).read_bytes()).body:
                if isinstance(node, ast.Import):
                    modules += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    modules.append(node.module)
        packages = (module.partition(".")[0] for module in modules)
        beside = {path.name.partition(".")[0] for path in folder.iterdir()}
        return next((each for each in packages if each not in beside and find_spec(each) is None), None)
    except (OSError, SyntaxError, ValueError):
        return None


def name(words: Sequence[str], *, content: bool) -> str:
    """The command line without credentials. Without content, arguments go too, since one may be a prompt."""
    from everycall._records.redaction import REDACTED, Redactor, is_credential_header

    words = words[1:] if words[0] == "--" else words
    if not content:
        ends = (
            at
            for at, word in enumerate(words[:3])
            if word.endswith(launching.SCRIPTS) or words[at - 1] == "-m"
        )
        words = words[: next(ends, 0) + 1]
    redactor = Redactor()
    for variable, value in os.environ.items():
        if is_credential_header(variable) and any(value in word for word in words):
            redactor.learn(value)
    clean: list[str] = []
    value_follows = False
    for word in words:
        setting = _SETTING.fullmatch(word)
        secret = setting is not None and is_credential_header(setting[1])
        if value_follows:
            clean.append(REDACTED)
        elif setting and secret and setting[3]:
            clean.append(setting[1] + setting[2] + REDACTED)
        else:
            clean.append(shlex.quote(redactor.text(word)))
        value_follows = bool(setting and secret and word.startswith("-") and not setting[2])
    return " ".join(clean)[:_LONGEST_NAME]
