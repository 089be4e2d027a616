import os
import signal
import sys
from contextlib import suppress

import pytest

from everycall import StoreError
from tests.cli.stores import stored
from tests.support.programs import eventually
from tests.support.provider import Answer

BUSY = """
from ask import ask
for _ in range(21):
    ask()
"""
COUNTING = """
import signal
watched = [signal.SIGINT, signal.SIGHUP, signal.SIGUSR1]
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
print("ready", flush=True)
while True:
    print(signal.Signals(signal.sigwait(watched)).name, flush=True)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to us", "to the group"])
@pytest.mark.parametrize(
    ("number", "outcome"),
    [(signal.SIGINT, "cancelled"), (signal.SIGTERM, "interrupted")],
    ids=["INT", "TERM"],
)
def test_ctrl_c_and_sigterm_lose_nothing(start, write, provider, send, number, outcome):
    """Every call is stored, the one in flight too; the summary is printed; we die as the program did."""
    write("app.py", BUSY)
    provider.script(*["fine"] * 20, Answer(hold=True))
    process = start("run", "app.py")
    provider.wait_for(21)
    send(process.pid, number)
    _, err = process.communicate(timeout=120)
    run, attempts = stored()
    assert [attempt.outcome for attempt in attempts] == ["ok"] * 20 + [outcome]
    assert (process.returncode, run.outcome, run.dropped) == (-number, outcome, 0)
    assert "21 attempts" in err


def test_each_signal_arrives_once(start, write):
    """One sent to the group, as a terminal's Ctrl-C is, is not passed on as well."""
    write("app.py", COUNTING)
    process = start("run", "app.py")
    assert process.stdout.readline() == "ready\n"
    for send, name in [
        (os.killpg, "SIGINT"),
        (os.kill, "SIGINT"),
        (os.killpg, "SIGHUP"),
        (os.kill, "SIGHUP"),
    ]:
        send(process.pid, getattr(signal, name))
        assert process.stdout.readline() == f"{name}\n"
        # Signals are passed on in order, so a double would come before this one.
        os.kill(process.pid, signal.SIGUSR1)
        assert process.stdout.readline() == "SIGUSR1\n"


def is_stored():
    """The program starts before its run is stored."""
    with suppress(StoreError, ValueError):
        return stored()


def test_killing_us_kills_the_program(start, write):
    """SIGKILL leaves nothing running, and the run reads as interrupted."""
    write("app.py", COUNTING)
    process = start("run", "app.py")
    assert process.stdout.readline() == "ready\n"
    eventually(is_stored)
    process.kill()
    # The pipes close only when the program has gone too.
    process.communicate(timeout=120)
    assert stored()[0].outcome == "interrupted"


def test_an_ignored_signal_stays_ignored(everycall, write):
    """Under nohup, the program is immune to a hang-up as it would be without us."""
    write("app.py", "import signal; print(signal.getsignal(signal.SIGHUP).name)")
    assert everycall("run", "app.py", before=["nohup"]).stdout == "SIG_IGN\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a signal be aimed at a thread")
def test_a_signal_that_lands_on_another_thread_is_passed_on(start, write):
    """The kernel picks any thread when the main one is busy with an earlier signal."""
    write("app.py", COUNTING)
    process = start("run", "app.py")
    assert process.stdout.readline() == "ready\n"
    os.kill(process.pid, signal.SIGHUP)
    assert process.stdout.readline() == "SIGHUP\n"
    threads = sorted(map(int, os.listdir(f"/proc/{process.pid}/task")))
    os.kill(next(each for each in reversed(threads) if each != process.pid), signal.SIGUSR1)
    assert process.stdout.readline() == "SIGUSR1\n"


@pytest.mark.skipif(sys.platform != "linux", reason="The wait that loses the signal is glibc's.")
def test_sigterm_ends_a_pool_worker_whose_wait_it_did_not_interrupt(start, write):
    """A signal to another thread stands for one that comes just as the worker loses a race for the lock."""
    write(
        "app.py",
        """
        import multiprocessing, signal, threading

        lock = multiprocessing.Lock()
        with lock:
            threading.Timer(0.3, signal.raise_signal, [signal.SIGTERM]).start()
            with lock:
                print("It took a lock that was held.")
        """,
    )
    process = start("run", "app.py")
    out, _ = process.communicate(timeout=30)
    assert (out, abs(process.returncode) % 128) == ("", signal.SIGTERM)
