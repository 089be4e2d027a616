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


SIGNALLED_INSIDE = """
import os, signal, sys, threading, time
from ask import ask

def signal_on_entering(name):
    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_qualname == name:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGTERM)
    sys.setprofile(watch)

class Hashed(threading.Thread):
    def __hash__(self):
        return 0
"""


@pytest.mark.parametrize(
    "last_lines",
    [
        "ask(); signal_on_entering('PathFinder.find_spec'); import colorsys",
        "thread = Hashed(); ask(); signal_on_entering('Hashed.__hash__'); thread.start()",
        "ask(); signal_on_entering('Condition.wait_for'); os.execv(sys.executable, ['python', '-V'])",
        "ask(); time.sleep(1); ask(); signal_on_entering('Sink.after_fork'); os.fork() or os._exit(0)",
    ],
    ids=["an import", "a thread's start", "a flush", "a fork"],
)
def test_sigterm_loses_nothing_wherever_it_lands(everycall, write, provider, last_lines):
    """The handler waits for our threads, and the code that it interrupted holds a lock that they need."""
    write("app.py", SIGNALLED_INSIDE + last_lines)
    done = everycall("run", "app.py")
    run, attempts = stored()
    assert (done.returncode, run.dropped) == (-signal.SIGTERM, 0)
    assert [attempt.outcome for attempt in attempts] == ["ok"] * provider.count


def test_a_handler_of_the_programs_may_exit_during_an_import(everycall, write):
    """`os._exit` waits for our threads as our own handler does."""
    write(
        "app.py",
        SIGNALLED_INSIDE
        + "signal.signal(signal.SIGTERM, lambda *_: os._exit(3))\n"
        + "ask(); signal_on_entering('PathFinder.find_spec'); import colorsys",
    )
    assert everycall("run", "app.py").returncode == 3
    assert [attempt.outcome for attempt in stored()[1]] == ["ok"]


def test_a_child_forked_during_a_flush_heeds_sigterm(everycall, write):
    """The parent's main thread was putting the signal off, and in the child that thread is gone."""
    write(
        "app.py",
        """
        import os, signal, threading
        from everycall._recording.process import sigterm_deferred

        def fork():
            if (child := os.fork()) == 0:
                signal.raise_signal(signal.SIGTERM)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

        with sigterm_deferred():
            (thread := threading.Thread(target=fork)).start()
            thread.join()
        """,
    )
    assert everycall("run", "app.py").stdout == f"{-signal.SIGTERM}\n"
