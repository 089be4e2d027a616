"""From the words after `everycall run` to a command line, and to a name for its run."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence

import click

from everycall._records.redaction import REDACTED, Redactor, is_credential_header

_SCRIPTS = (".py", ".pyw", ".pyz", ".pyc")
_LONGEST_NAME = 500
# A setting such as `--api-key=...`, `PASSWORD=...`, `X-Api-Key: ...` or, with its value to follow, `--token`.
_SETTING = re.compile(r"([\w.-]+)(=|: ?|\Z)(.*)", re.DOTALL)


class NotFound(click.ClickException):
    exit_code = 127


def command_line(words: Sequence[str]) -> list[str]:
    """`words` start with `-m`, with `--`, or with a script or a command."""
    explicit = bool(words) and words[0] == "--"
    words = words[1:] if explicit else words
    if not words or list(words) == ["-m"]:
        raise click.UsageError("Name what to run: script.py, -m module, or -- any command.")
    first = words[0]
    if first.startswith("-m") and not explicit:
        return [sys.executable, *words]
    runnable, exists = shutil.which(first) is not None, os.path.exists(first)
    if not runnable and not exists:
        raise NotFound(f"There is no script or command {name([first], content=True)!r}. Check its path.")
    # After `--`, Python is chosen only for a script that could not start by itself.
    named_like_one = first.endswith(_SCRIPTS)
    is_script = (named_like_one and not runnable) if explicit else (named_like_one or not runnable)
    return [sys.executable, *words] if exists and is_script else list(words)


def name(words: Sequence[str], *, content: bool) -> str:
    """The command line without credentials. Without content, arguments go too, since one may be a prompt."""
    words = words[1:] if words[0] == "--" else words
    if not content:
        ends = (at for at, word in enumerate(words[:3]) if word.endswith(_SCRIPTS) or words[at - 1] == "-m")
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
