"""What everycall adds to the start of a program, and to the whole of a short one.

python benchmarks/startup.py [ROUNDS]

Each figure is the median, over the rounds, of a program's time less that of the same program without
everycall. Its CPU is also given in units of `python -c pass` and of `import openai`, from the same rounds.
Bytecode is compiled beforehand, as in an installed wheel, and the store exists.

The CPU until the first line is the command's until it starts the program, plus the program's until then.
What the command does meanwhile is in the CPU of the whole, and delays the first line only on a single core.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PYTHON = sys.executable
# The installed command's own script, with a note of the CPU that it has used when it starts the program.
COMMAND = """
import os, sys, time
from everycall.__main__ import main
def note(event, arguments):
    if event == "subprocess.Popen" and arguments[3] is not None:
        os.write(1, b"0 %f\\n" % time.process_time())
sys.addaudithook(note)
main()
"""
FIRST_LINE = "import time; print(time.time(), time.process_time())"
CLIENT = """
import httpx2, openai
reply = {"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
http = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply)))
client = openai.OpenAI(api_key="none", http_client=http)
"""
CALL = "client.chat.completions.create(model='gpt-4o-mini', messages=[{'role': 'user', 'content': 'Hi'}])"
TIMED = """
import time
{before}
wall, cpu = time.time(), time.process_time()
{timed}
print(time.time() - wall, time.process_time() - cpu)
"""
RECORD = "import everycall; everycall.record({}).__enter__()"


class Times(NamedTuple):
    wall: float
    cpu: float

    def less(self, other):
        return Times(self.wall - other.wall, self.cpu - other.cpu)


def printed(argv):
    """The sums of the pairs of times that a command prints."""
    lines = subprocess.run(argv, check=True, capture_output=True, text=True).stdout.splitlines()
    return Times(*map(sum, zip(*(map(float, line.split()) for line in lines), strict=True)))


def until_first_line(*argv):
    began = Times(time.time(), 0.0)
    return printed(argv).less(began)


def whole(*argv):
    def now():
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Times(time.time(), used.ru_utime + used.ru_stime)

    began = now()
    subprocess.run(argv, check=True, capture_output=True)
    return now().less(began)


def in_program(timed, before=""):
    return printed([PYTHON, "-c", TIMED.format(before=before, timed=timed)])


def one_round():
    run = (PYTHON, "-c", COMMAND, "run")
    bare, script = whole(PYTHON, "-c", "pass"), until_first_line(PYTHON, "first.py")
    stored = RECORD.format("'runs.db'")
    return {
        "python -c pass": bare,
        "import openai": whole(PYTHON, "-c", "import openai").less(bare),
        "first line: run script.py": until_first_line(*run, "first.py").less(script),
        "first line: run python script.py": until_first_line(*run, "python", "first.py").less(script),
        "first line: run -m module": until_first_line(*run, "-m", "first").less(
            until_first_line(PYTHON, "-m", "first")
        ),
        "first line: run --name n script.py": until_first_line(*run, "--name", "n", "first.py").less(script),
        "whole: run, no call": whole(*run, "first.py").less(whole(PYTHON, "first.py")),
        "whole: run, openai and one call": whole(*run, "call.py").less(whole(PYTHON, "call.py")),
        "import everycall": in_program("import everycall"),
        "first record()": in_program(RECORD.format("")),
        "first record(store)": in_program(stored),
        "first record(), after openai": in_program(RECORD.format(""), CLIENT),
        "first record(store), after openai": in_program(stored, CLIENT),
        "the first call in that": in_program(CALL, CLIENT + stored).less(in_program(CALL, CLIENT)),
    }


def main(count):
    Path("first.py").write_text(FIRST_LINE)
    Path("call.py").write_text(CLIENT + CALL)
    one_round()  # This compiles the bytecode, and makes the stores.
    rounds = [one_round() for _ in range(count)]
    medians = {
        title: Times(*map(statistics.median, zip(*(each[title] for each in rounds), strict=True)))
        for title in rounds[0]
    }
    python, openai = medians["python -c pass"].cpu, medians["import openai"].cpu
    print(f"{'':<36}{'wall ms':>9}{'CPU ms':>9}{'pythons':>9}{'openais':>9}")
    for title, (wall, cpu) in medians.items():
        print(f"{title:<36}{wall * 1e3:>9.1f}{cpu * 1e3:>9.1f}{cpu / python:>9.2f}{cpu / openai:>9.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in ("PYTHONDONTWRITEBYTECODE", "EVERYCALL_STORE"):
            os.environ.pop(name, None)
        os.environ["PYTHONPYCACHEPREFIX"] = os.path.join(folder, "bytecode")
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(PYTHON), os.environ["PATH"]])
        main(int(sys.argv[1]) if sys.argv[1:] else 9)
