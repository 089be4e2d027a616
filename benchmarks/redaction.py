"""Measures redaction: the secrets that it removes, the code that it changes, its speed, and others' waits.

    python benchmarks/redaction.py [removed] [changed] [speed] [--show]

`--show` lists each secret that is kept and each line that is changed.
"""

import base64
import json
import random
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from everycall._records.redaction import REDACTED, Redactor
from tests.records.held_out_files import HELD_OUT
from tests.records.secret_files import TUNING, WRAPPINGS, sample, survives

SEEDS = 20
SHOW = "--show" in sys.argv


def through_a_message(text):
    return json.loads(Redactor().json(json.dumps({"role": "tool", "content": text}).encode()))["content"]


def removed():
    for title, templates in (("tuning", TUNING), ("held out", HELD_OUT)):
        samples = [(name, sample(each, seed)) for name, each in templates.items() for seed in range(SEEDS)]
        print(
            f"{title}: {len(templates)} files, {sum(each.count('«') for each in templates.values())} secrets"
        )
        for wrapping, wrap in WRAPPINGS.items():
            total = kept = 0
            for name, each in samples:
                clean = through_a_message(wrap(each.text))
                left = [secret for secret in each.secrets if survives(secret, clean)]
                total, kept = total + len(each.secrets), kept + len(left)
                for secret in left if SHOW and wrapping == "plain" else ():
                    print(
                        f"    kept in {name}:", next(line for line in each.text.split("\n") if secret in line)
                    )
            print(f"  {wrapping:20} {1 - kept / total:.1%} removed")
        lines = [
            (line, through_a_message(each.text))
            for _, each in samples[::SEEDS]
            for line in each.harmless_lines
        ]
        lost = [line for line, clean in lines if line not in clean]
        print(f"  {len(lost)} of {len(lines)} harmless lines changed", *(lost if SHOW else ()), sep="\n    ")


def sources(folder):
    root = Path(sysconfig.get_path(folder))
    for path in sorted(root.rglob("*.py")):
        if "site-packages" not in path.relative_to(root).parts:
            yield path.read_text(encoding="utf-8", errors="replace")


def changed():
    for title, folder in (("standard library", "stdlib"), ("site-packages", "purelib")):
        lines = changes = 0
        for source in sources(folder):
            clean = Redactor().text(source)
            lines += source.count("\n")
            changes += clean.count(REDACTED) - source.count(REDACTED)
            if SHOW and clean != source:
                kept = set(clean.split("\n"))
                print(
                    *(f"    {line.strip()[:140]}" for line in source.split("\n") if line not in kept),
                    sep="\n",
                )
        print(f"{title}: {changes} changes in {lines:,} lines, {changes / lines * 10_000:.2f} in 10,000")


def messages(size):
    def filled(unit):
        return {"role": "tool", "content": (unit * (size // len(unit) + 1))[:size]}

    code = "".join(
        path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    )
    image = base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()
    yield "source code", filled(code)
    yield "prose", filled("The agent read the report, and then wrote a short summary of it for the team. ")
    yield "an image", {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
    yield "only secrets", filled(sample(TUNING[".env"], 0).text)
    for unit in ("\n", "\\", "%20", "key", "key=", "password=a(", "sk-", "eyJ", "://a:", "private key--"):
        yield f"{unit!r} repeated", filled(unit)


def timed(work):
    """The CPU time of `work`, and the most CPU time that it took while another thread waited to run."""
    with ThreadPoolExecutor(1) as pool:
        clock = time.pthread_getcpuclockid(pool.submit(threading.get_ident).result())
        began = last = time.clock_gettime(clock)
        job, longest = pool.submit(work), 0.0
        while not job.done():
            time.sleep(0.001)
            now = time.clock_gettime(clock)
            longest, last = max(longest, now - last), now
        job.result()
        return time.clock_gettime(clock) - began, longest


def speed():
    for size in (2_000_000, 20_000_000):
        print(f"a message of {size // 10**6} MB")
        for index, (title, message) in enumerate(messages(size)):
            if size > 2_000_000 and index > 2:  # The rest are slow, and meet the same windows.
                break
            data = json.dumps(message).encode()
            total, longest = timed(lambda data=data: Redactor().json(data))
            print(f"  {title:26} {len(data) / total / 1e6:6.1f} MB/s, longest wait {longest * 1e3:4.1f} ms")


if __name__ == "__main__":
    parts = [part for part in (removed, changed, speed) if part.__name__ in sys.argv]
    for part in parts or (removed, changed, speed):
        part()
