"""The store under load and kill -9, through `everycall.record()`. The tests hold the short forms.

python benchmarks/store_faults.py [--rounds 100]
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.store.programs import crowd, kill_round
from tests.store.samples import sql
from tests.support.postgres import Server, find_binaries

PROMISED_S = 0.3


def kills(path, rounds):
    moments = random.Random(0)
    ages = [kill_round(path, f"round {number}", moments.uniform(0, 0.8)) for number in range(rounds)]
    late = sum(age > PROMISED_S for age in ages)
    print(
        f"{rounds} rounds of kill -9: the store opened each time. The oldest call lost was "
        f"{statistics.median(ages) * 1000:.0f} ms old in the median round and {max(ages) * 1000:.0f} ms "
        f"in the worst; {late} rounds lost one older than {PROMISED_S} s."
    )
    return not late and sql(path, "PRAGMA integrity_check") == [("ok",)]


def load(name, where, calls, **options):
    missing, doubled = crowd(where, calls, **options)
    print(f"8 processes, {8 * calls:,} attempts, {name}: {missing} missing, {doubled} doubled.")
    return not missing and not doubled


def restarts():
    with Server() as server:

        def restart():
            for mode in ("immediate", "fast") * 5:
                time.sleep(1.5)
                server.stop(mode)
                server.start()

        return load(
            "PostgreSQL restarted 10 times", server.url("postgres"), 5000, pause=0.04, meanwhile=restart
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            kills(Path(folder, "kills.db"), rounds),
            load("one SQLite file", Path(folder, "8.db"), 20_000),
        ]
    if find_binaries():
        passed.append(restarts())
    else:
        print("PostgreSQL is not installed, so it was not tried.")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
