"""Runs a program so that, to whoever signals or waits for us, we are that program.

- The program shares our process group, terminal and open files.
- A signal sent to us alone is passed on. One sent to the group, as Ctrl-C is, has reached the program
  already, and a second would break into its clean-up. Nothing in a signal says which kind it is, so a
  witness stands in the group with those signals blocked, and is asked whether it got one too.
- SIGKILL cannot be passed on. If we vanish, the witness kills the program.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import NoReturn

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")
# A supervisor may signal a group's members one by one.
_SETTLE_S = 0.02
_WAKE_S = 0.2

_WITNESS = """\
import os, signal, sys
program = int(input())
for line in sys.stdin:
    number = int(line)
    seen = number in signal.sigpending() and signal.sigwait([number])
    print(int(seen), flush=True)
os.kill(program, signal.SIGKILL)
"""


class _Witness:
    def __init__(self, numbers: Sequence[int]) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _WITNESS],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def tell(self, number: int) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):
            self._process.stdin.write(b"%d\n" % number)

    def saw(self, number: int) -> bool:
        assert self._process.stdout
        time.sleep(_SETTLE_S)
        self.tell(number)
        with suppress(OSError, ValueError):
            return bool(self._process.stdout.readline() == b"%d\n" % number)
        return False

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()


class Signals:
    """The signals that this process has caught."""

    def __init__(self) -> None:
        found = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
        # What we inherited as ignored, as under nohup, the program must inherit as ignored.
        self.numbers = [number for number in found if signal.getsignal(number) is not signal.SIG_IGN]
        self.caught: SimpleQueue[int | None] = SimpleQueue()


@contextmanager
def catching_signals() -> Iterator[Signals]:
    """No signal that can be passed on ends this process inside the block."""
    signals = Signals()
    with ExitStack() as handlers:
        for number in signals.numbers:
            previous = signal.signal(number, lambda caught, _: signals.caught.put(caught))
            handlers.callback(signal.signal, number, previous)
        yield signals


class Program:
    """Starts at once, and is given our signals from then on. Raises `OSError` if it cannot start."""

    def __init__(self, argv: Sequence[str], environment: Mapping[str, str], signals: Signals) -> None:
        self._passing_on = ExitStack()
        if sys.platform == "win32":  # There, the console tells every process, and nothing else can signal.
            self._process = subprocess.Popen(argv, env=environment)
            return
        with ExitStack() as stack:
            witness = _Witness(signals.numbers)
            stack.callback(witness.dismiss)
            stack.callback(signals.caught.put, None)
            early = [signals.caught.get() for _ in range(signals.caught.qsize())]
            self._process = process = subprocess.Popen(argv, env=environment, close_fds=False)
            witness.tell(process.pid)
            for number in filter(None, early):
                witness.saw(number)
                process.send_signal(number)
            threading.Thread(target=_pass_on, args=(signals, witness, process), daemon=True).start()
            self._passing_on = stack.pop_all()

    def wait(self) -> int:
        """Return the exit status, or minus the fatal signal."""
        with self._passing_on:
            return _wait(self._process)


def _wait(program: "subprocess.Popen[bytes]") -> int:
    """Handlers run only on this thread, and a signal that lands on another does not wake it."""
    waiter = threading.Thread(target=program.wait, daemon=True)
    waiter.start()
    while waiter.is_alive():
        waiter.join(_WAKE_S)
    return program.wait()


def _pass_on(signals: Signals, witness: _Witness, program: "subprocess.Popen[bytes]") -> None:
    while (number := signals.caught.get()) is not None:
        with suppress(OSError):
            if not witness.saw(number) or os.getpgid(program.pid) != os.getpgrp():
                program.send_signal(number)


def exit_like(status: int) -> NoReturn:
    """End this process as the program ended: a shell treats death by a signal unlike any exit status."""
    if status < 0 and sys.platform != "win32":
        import resource

        # A core dump of ours would overwrite the program's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
        status = 128 - status
    sys.exit(status)
