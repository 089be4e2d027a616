"""From the words after `everycall run` to a command line."""

import os
import shutil
import sys
from collections.abc import Sequence

SCRIPTS = (".py", ".pyw", ".pyz", ".pyc")
_INTERPRETERS = {
    **dict.fromkeys((".js", ".mjs", ".cjs"), "node"),
    **dict.fromkeys((".ts", ".mts", ".cts", ".tsx"), "npx tsx"),
    ".go": "go run",
    ".java": "java",
    ".php": "php",
    ".rb": "ruby",
    ".sh": "bash",
}


class CannotRun(Exception):
    """The words name nothing that can be run. It has no message, since they may hold credentials."""


class NoSuchProgram(CannotRun):
    pass


class NotPython(CannotRun):
    def __init__(self, interpreter: str) -> None:
        self.interpreter = interpreter
        """The command that runs such a script."""


def is_our_option(word: str) -> bool:
    """Everything from the script, `-m` or `--` onwards is the program's, whatever it looks like."""
    return word.startswith("-") and word != "--" and word[:2] != "-m"


def command_line(words: Sequence[str]) -> list[str]:
    """`words` start with `-m`, with `--`, or with a script or a command."""
    explicit = bool(words) and words[0] == "--"
    words = words[1:] if explicit else words
    if not words or list(words) == ["-m"]:
        raise CannotRun
    first = words[0]
    if first.startswith("-m") and not explicit:
        return [sys.executable, *words]
    runnable, exists = shutil.which(first) is not None, os.path.exists(first)
    if not runnable and not exists:
        raise NoSuchProgram
    # After `--`, Python is chosen only for a script that could not start by itself.
    named_like_one = first.endswith(SCRIPTS)
    is_script = (named_like_one and not runnable) if explicit else (named_like_one or not runnable)
    interpreter = _INTERPRETERS.get(os.path.splitext(first)[1].lower())
    if interpreter and not runnable and os.path.isfile(first):
        raise NotPython(interpreter)
    return [sys.executable, *words] if exists and is_script else list(words)
