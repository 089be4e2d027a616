"""Follows a page of the manual as a reader would: it saves its files, and runs its programs and commands.

    python tests/support/manual.py PAGE...    # in an empty folder, with the environment to try activated

- A `python` block whose first line is `# NAME.py` is saved as that file.
- The page's other `python` blocks run as one script, at the place of the last one.
- Each `$` line of a `console` block runs in a shell. It must succeed, unless its comment says "exits with N".
  The lines shown under it must be in its output, apart from their numbers. `...` stands for a line's end.
- `$GOOD` is the id of the oldest stored run, and `$RUN` that of the newest.

`.ci/install-check` runs this file outside the checkout, so it uses the standard library alone.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
TIMEOUT_S = 150

# Runs in place of a coding agent. With -I, everycall cannot record it from within, so only the proxy does.
STAND_IN_AGENT = """#!{python} -I
import json, os, urllib.request
body = json.dumps(dict(model="gpt-4o-mini", messages=[dict(role="user", content="Hi")])).encode()
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
urllib.request.urlopen(urllib.request.Request(url, body, {{"content-type": "application/json"}})).read()
"""


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def follow(page, folder):
    """Follow `page` in `folder`, with the programs that are installed beside this Python."""
    shutil.copytree(EXAMPLES, folder / "examples", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    found = blocks(page)
    files = {text: name[1] for _, text in found if (name := re.match(r"# (\w+\.py)\n", text))}
    script = [text for language, text in found if language == "python" and text not in files]
    with _environment(folder) as env:
        for language, text in found:
            if text in files:
                (folder / files[text]).write_text(text)
            elif script and text is script[-1]:
                (folder / "script.py").write_text("\n".join(script))
                _run("python script.py", folder, env)
            elif language == "console":
                for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                    _check(command, shown, folder, env)


@contextmanager
def _environment(folder):
    """A new user's variables, with the examples' scripted provider in place of a real one."""
    home = folder / ".home"
    home.mkdir()
    (home / "claude").write_text(STAND_IN_AGENT.format(python=sys.executable))
    (home / "claude").chmod(0o700)
    env = {name: value for name, value in os.environ.items() if name in ("EVERYCALL_FAULT_LOG", "LANG")}
    env |= {
        "HOME": str(home),
        "PATH": os.pathsep.join([str(home), str(Path(sys.executable).parent), os.defpath]),
    }
    with _serving("python examples/scripted_provider.py", folder, env) as first_line:
        yield env | dict(re.findall(r"(\w+)=(\S+)", first_line))


@contextmanager
def _serving(command, folder, env):
    """Run a server until the block ends, and give the first line that it prints."""
    with subprocess.Popen(command.split(), cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            first_line = server.stdout.readline()
            assert first_line, f"`{command}` did not start."
            yield first_line
        finally:
            server.send_signal(signal.SIGTERM)


def _run(command, folder, env):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    result = subprocess.run(command, shell=True, cwd=folder, env=env, timeout=TIMEOUT_S, **options)
    status = re.search(r"# exits with (\d+)|$", command)[1] or 0
    assert result.returncode == int(status), f"`{command}` exited with {result.returncode}:\n{result.stdout}"
    return result.stdout


def _check(command, shown, folder, env):
    if command.startswith("everycall view"):
        with _serving("everycall view --port 0", folder, env) as first_line:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(re.search(r"http://\S+", first_line)[0], timeout=TIMEOUT_S) as reply:
                assert b"<html" in reply.read()
        return
    if "$" in command:
        newest_first = [run["id"] for run in json.loads(_run("everycall runs --json", folder, env))]
        env = env | {"RUN": newest_first[0], "GOOD": newest_first[-1]}
    output = _run(command, folder, env)
    if command.startswith("everycall run "):
        assert re.search(r"^everycall: [1-9]\d* call", output, re.MULTILINE), f"No call was seen:\n{output}"
    missing = [line for line in shown.splitlines() if line and not _is_printed(line, output)]
    assert not missing, f"`{command}` did not print {missing}, but:\n{output}"


def _is_printed(line, output):
    pattern = re.escape(_steady(line.removesuffix("..."))) + (".*" if line.endswith("...") else "")
    return any(re.fullmatch(pattern, _steady(printed)) for printed in output.splitlines())


def _steady(line):
    """A line without what changes from run to run: ids, numbers, times, spacing and the length of rules."""
    return " ".join(re.sub(r"\b[0-9a-f]{16}\b|\d[\d,.]*( m?s\b)?|=+", "", line).split())


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:]):
        Path(page.stem).mkdir()
        follow(page, Path(page.stem).resolve())
        print(f"The examples of {page.name} ran.")
