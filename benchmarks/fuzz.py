"""Coverage-guided fuzzing of the parsers, under caps on memory and time. Needs atheris (Linux or macOS).

    pip install atheris
    python -m benchmarks.fuzz apis --cpu-seconds 480

Further arguments go to libFuzzer. An input that fails is saved as `crash-TARGET`: name it to run it again.
The targets are in tests/fuzz, with their quick, seeded form. Keep each find as a test.
"""

import argparse
import os
import random
import resource
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["everycall"]):
    from everycall._runtime import guard
    from tests.fuzz.mutation import SCRAPS, Mutator
    from tests.fuzz.targets import TARGETS

CAPS = ["-rss_limit_mb=1024", "-timeout=10", "-max_len=8192"]


def libfuzzer_arguments(folder, seeds, given):
    if any(not each.startswith("-") for each in given):
        return [*CAPS, *given]
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in scrap) for scrap in SCRAPS)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))
    return [*CAPS, f"-dict={folder / 'words'}", "-len_control=0", *given, str(corpus)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--cpu-seconds", type=float, default=180)
    options, for_libfuzzer = parser.parse_known_args()
    target = TARGETS[options.target]
    seeds = target.seeds() + getattr(target, "recorded_seeds", list)()
    mutator, stack, inputs = Mutator(seeds), ExitStack(), 0

    def mutate(data, max_size, seed):
        chance = random.Random(seed)
        return (
            atheris.Mutate(data, max_size)
            if chance.random() < 0.3
            else mutator.mutate(data, chance)[:max_size]
        )

    def run_one(data):
        nonlocal inputs
        try:
            with guard.strict() as faults:
                check(data)
            assert not faults, "\n".join(faults)
        except Exception:
            Path(f"crash-{options.target}").write_bytes(data)
            stack.close()
            raise
        inputs += 1
        if time.process_time() > deadline:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
                20 if sys.platform == "darwin" else 10
            )
            print(f"{options.target}: {inputs:,} inputs passed, in {peak:.0f} MiB at most", flush=True)
            stack.close()
            os._exit(0)  # libFuzzer takes any other exit from a target for a crash.

    folder, check = (
        Path(stack.enter_context(tempfile.TemporaryDirectory())),
        stack.enter_context(target.checking()),
    )
    atheris.Setup(
        [sys.argv[0], *libfuzzer_arguments(folder, seeds, for_libfuzzer)], run_one, custom_mutator=mutate
    )
    deadline = time.process_time() + options.cpu_seconds
    atheris.Fuzz()


if __name__ == "__main__":
    main()
