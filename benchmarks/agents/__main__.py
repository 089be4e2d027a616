"""Makes the programs table of docs/measurements.md, and fails if a program's calls are not accounted for.

    python -m benchmarks.agents [NAME ...] [--keep FOLDER] [--write]

Each program is installed in its own environment, and runs in its own network namespace with a fresh home
folder and made-up keys. This needs Linux, `unshare`, uv and npm.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.agents import environments, trial
from benchmarks.agents.program import load, names

PAGE = environments.ROOT / "docs" / "measurements.md"
HEADING = "| program | version | seen by | calls | tokens | retries | tree |\n|---|---|---|--:|--:|--:|---|\n"


def measure(name, folder):
    """Return the program's version and its `Result`."""
    installed, scratch = folder / "installed" / name, folder / "runs" / name
    version = environments.install(load(name), installed)
    shutil.rmtree(scratch, ignore_errors=True)
    environments.run_isolated(["-m", trial.__name__, name, installed, scratch], scratch)
    return version, trial.Result(**json.loads((scratch / "result.json").read_text()))


def faults(program, result):
    is_whole = result.attempts >= result.requests
    checks = {
        f"it exited with {result.status}": result.status != 0,
        "it made no model call": not result.requests,
        "a call was recorded twice": result.attempts > result.requests,
        "a call was neither recorded nor warned of": not (is_whole or result.is_warned or program.limit),
        "it was warned of, though every call was recorded": is_whole and result.is_warned,
        "the tokens differ": is_whole and result.tokens_recorded != result.tokens_sent,
        f"{result.retries} retries were linked, not {program.retries}": result.retries != program.retries,
        f"its tree is {result.tree}, not {list(program.tree)}": not set(program.tree) <= set(result.tree),
    }
    return [fault for fault, is_found in checks.items() if is_found]


def row(program, version, result):
    leaves = [path for path in result.tree if not any(each.startswith(f"{path}/") for each in result.tree)]
    tree = ", ".join(f"`{path}`" for path in leaves) or "flat"
    caveat = ", with a warning" if result.is_warned else f" ({program.limit})" if program.limit else ""
    cells = (
        program.title,
        version,
        "proxy" if program.proxy else "taps",
        f"{result.attempts} of {result.requests}{caveat}",
        f"{result.tokens_recorded:,} of {result.tokens_sent:,}",
        f"{result.retries} of {program.retries}" if program.retries else "-",
        f"{tree}; sessions" if result.sessions else tree,
    )
    return f"| {' | '.join(cells)} |"


def write(rows):
    """Put rows into the page's table, in place of any that it has for the same programs."""
    before, _, rest = PAGE.read_text().partition(HEADING)
    table, _, after = f"\n{rest}".partition("\n\n")
    by_title = {line.split("|")[1]: line for line in [*table.strip().splitlines(), *rows]}
    lines = sorted(by_title.values(), key=lambda line: (line.split("|")[3], line.lower()))
    PAGE.write_text(before + HEADING + "\n".join(lines) + "\n\n" + after)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(names())}")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep installs and runs there")
    parser.add_argument("--write", action="store_true", help="put the rows in docs/measurements.md")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names()):
        parser.error(f"no such program: {', '.join(unknown)}. Choose from: {', '.join(names())}")
    rows, failed = [], False
    print(HEADING, end="")
    for name in options.names or names():
        with tempfile.TemporaryDirectory() as temporary:
            folder = (options.keep or Path(temporary)).resolve()
            program, (version, result) = load(name), measure(name, folder)
            rows.append(row(program, version, result))
            print(rows[-1], flush=True)
            if found := faults(program, result):
                failed = True
                output = (folder / "runs" / name / "output.txt").read_text(errors="replace")
                print(f"{name}: {'; '.join(found)}. Its output ends:\n{output[-2000:]}", file=sys.stderr)
    if options.write and not failed:
        write(rows)
    sys.exit(failed)


if __name__ == "__main__":
    main()
