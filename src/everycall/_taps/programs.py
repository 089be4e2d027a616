"""Notices the programs, not in Python, that are started to call a model.

Their connections cannot be seen from here, so they are known by their command lines: a coding agent by its
name, `curl` by its URL, and a JavaScript program by the SDK that its script imports.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from everycall._records.unrecorded import Clue
from everycall._runtime import proxies, sightings
from everycall._runtime.sightings import Sighting
from everycall._wire.hosts import address_of


class _Provider(NamedTuple):
    variable: str
    host: str
    mention: str
    """A pattern for the packages and the variable by which a script would use it."""


_OPENAI = _Provider(
    "OPENAI_BASE_URL", "api.openai.com", r"""["'](@ai-sdk/|@langchain/)?openai["'/]|["']@openai/"""
)
_ANTHROPIC = _Provider(
    "ANTHROPIC_BASE_URL", "api.anthropic.com", r"""["']@(anthropic-ai/|[\w-]+/anthropic)"""
)
_GEMINI = _Provider(
    "GOOGLE_GEMINI_BASE_URL", "generativelanguage.googleapis.com", r"""["']@(google/gen|ai-sdk/google)"""
)
_AGENTS = {
    **dict.fromkeys(("claude", "claude-code"), _ANTHROPIC),
    **dict.fromkeys(("codex", "opencode", "opencode-ai"), _OPENAI),
    **dict.fromkeys(("gemini", "gemini-cli"), _GEMINI),
}
_JAVASCRIPT = ("node", "nodejs", "bun", "deno", "tsx", "ts-node", "npx", "bunx")
_OTHER_LANGUAGES = (*_JAVASCRIPT, "npm", "pnpm", "yarn", "go", "cargo", "java", "dotnet", "ruby", "php")
_SHELLS = ("sh", "bash", "zsh", "dash")
_CALLS_NOTHING = {"-v", "-V", "--version", "-h", "--help"}
_SCRIPT = re.compile(r"\.[cm]?[jt]s\Z")
_URL = re.compile(r"https?://[^\s\"'`/$]+")
_SCRIPT_BYTES = 64 * 2**10
_COMMAND_CHARACTERS = 4096


def note(command: object, options: Mapping[str, Any]) -> None:
    """Tell the recordings of a program that was started. The arguments are as `Popen` takes them."""
    given = command if isinstance(command, list | tuple) else [command]
    words = [os.fsdecode(word) for word in given if isinstance(word, str | bytes | os.PathLike)]
    environment = os.environ if options.get("env") is None else options["env"]
    folder = os.fsdecode(options.get("cwd") or "")
    for news in examine(["sh", "-c", *words] if options.get("shell") else words, environment, folder):
        sightings.tell(news)


def examine(
    words: Sequence[str], environment: Mapping[str, str], folder: str = ""
) -> Iterator[Sighting | Clue]:
    """What a command line says of model calls that will not be recorded."""
    if not words or _CALLS_NOTHING.issuperset(words[1:] or [""]):
        return
    name, arguments = _name(words[0]), words[1:]
    if name in _SHELLS and len(arguments) > 1 and re.fullmatch(r"-\w*c", arguments[0]):
        for command in _commands(arguments[1]):
            yield from examine(command, environment, folder)
        return
    if name.startswith("python") and arguments and re.fullmatch(r"-[a-zB]*[IES][a-zBIES]*", arguments[0]):
        yield Clue("isolated_python", arguments[0])
    if name in _OTHER_LANGUAGES and not proxies.inherited():
        yield Clue("program", name)
    if name in _JAVASCRIPT:
        name = next((each for each in map(_name, arguments[:2]) if each in _AGENTS), name)
    for address in dict.fromkeys(_addresses(name, arguments, environment, folder)):
        if address and (found := sightings.sighting(address, name, "program", environment)):
            yield found


def _name(word: str) -> str:
    """The name of a program or an npm package, without its folder, extension or version."""
    return re.split(r"[.@]", os.path.basename(word))[0].lower()


def _commands(script: str) -> Iterator[list[str]]:
    """The simple commands at the start of a shell's script."""
    lexer = shlex.shlex(script[:_COMMAND_CHARACTERS], posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    words: list[str] = []
    with suppress(ValueError):  # A quotation does not end.
        words.extend(lexer)
    for is_operator, command in groupby(words, key=lambda word: not word.strip(";&|()")):
        if not is_operator:
            yield [word for word in command if not re.match(r"\w+=|(exec|env)\Z", word)]


def _addresses(
    name: str, arguments: Sequence[str], environment: Mapping[str, str], folder: str
) -> Iterator[str | None]:
    def base(provider: _Provider) -> str | None:
        return address_of(environment.get(provider.variable) or provider.host)

    if name in _AGENTS:
        # Under the proxy, an agent may have been pointed to it by a flag of its own.
        if not any(proxy.url in word for proxy in proxies.inherited() for word in arguments):
            yield base(_AGENTS[name])
    elif name in ("curl", "wget"):
        yield from (address_of(url[0]) for word in arguments if (url := _URL.match(word)))
    elif name in _JAVASCRIPT:
        source = " ".join([*arguments, _script(arguments, folder)])
        yield from map(address_of, _URL.findall(source))
        for provider in (_OPENAI, _ANTHROPIC, _GEMINI):
            if re.search(f"{provider.mention}|{provider.variable}", source):
                yield base(provider)


def _script(arguments: Sequence[str], folder: str) -> str:
    """The start of the script that a JavaScript runtime was given, where its imports are."""
    path = os.path.join(folder, next(filter(_SCRIPT.search, arguments), ""))
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(_SCRIPT_BYTES).decode(errors="replace")
    return ""
