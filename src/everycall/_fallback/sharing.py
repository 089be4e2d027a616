"""Keeps the cooldowns of one `Fallback` in step with those of other processes, through a store.

- A thread does all of it, so a call never waits for the store. It publishes what changed here, and otherwise
  adopts what changed there.
- One instance at a time has the right to probe a leg that is down, and has it before the cooldown ends. All
  others are barred for a moment at a time, so they go on alone soon after the store stops answering.
- An instance with a call to probe with asks for that right, and an idle holder hands it over. Each unused
  turn lasts twice as long as the one before, so that instances with few calls cannot pass it round for ever.
"""

import atexit
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from everycall._fallback.chain import lock
from everycall._fallback.clients import log
from everycall._fallback.clock import monotonic
from everycall._fallback.machine import LegState, Machine
from everycall._runtime import native
from everycall._runtime.guard import fault
from everycall._runtime.ids import new_id
from everycall._runtime.locks import at_fork
from everycall._runtime.threads import spawn
from everycall._store import cooldowns
from everycall._store.cooldowns import Cooldown
from everycall._store.errors import StoreError
from everycall._store.link import Link
from everycall._store.location import Where, checked
from everycall._store.rows import printable

POLL_S = 0.2
BARRED_S = 2.0
"""How long one look at the store keeps an instance from probing. A holder that is silent so long is gone."""
_FIRST_TURN_S = 0.25
_QUIET_S = 2.0
_EXIT_WAIT_S = 1.0

_open: "weakref.WeakSet[Sharing]" = weakref.WeakSet()


class _Cooling(NamedTuple):
    """The part of a leg's state that is shared."""

    is_healthy: bool
    until: float
    held_until: float


class _Known(NamedTuple):
    """A leg's state when it was last in step with the store, and the row's version then."""

    state: _Cooling
    version: int


def _state_of(leg: LegState) -> _Cooling:
    return _Cooling(leg.down_since is None, leg.until, leg.held_until)


class Sharing:
    def __init__(self, where: Where, name: str, leg_names: Sequence[str], machine: Machine) -> None:
        self._link, self._name = Link(checked(where)), printable(name)
        self._leg_names, self._machine = [printable(each) for each in leg_names], machine
        self._known = [_Known(_state_of(leg), 0) for leg in machine.legs]
        self._is_closing = False
        self.start()
        _open.add(self)

    def start(self) -> None:
        """Start the thread, as a forked child must again."""
        self._id = new_id()
        self._wakes: native.SimpleQueue[native.Latch | None] = native.SimpleQueue()
        self._thread: native.Thread | None = None
        with suppress(RuntimeError):  # No thread can start while the interpreter exits.
            self._thread = spawn("cooldowns", self._work)

    def wake(self) -> None:
        """Publish now, if a call has changed a leg's state."""
        if any(
            _state_of(leg) != known.state for leg, known in zip(self._machine.legs, self._known, strict=True)
        ):
            self._wakes.put(None)

    def flush(self, timeout: float) -> bool:
        self._wakes.put(done := native.Latch())
        return done.wait(timeout)

    def close(self) -> None:
        """Publish once more, give up the right to probe, and end the thread. This does not wait."""
        self._is_closing = True
        self._wakes.put(None)

    def finish(self, timeout: float) -> None:
        self.close()
        if self._thread is not None:
            self._thread.join(timeout)

    def _work(self) -> None:
        waiting: list[native.Latch] = []
        failing_since, has_warned = None, False
        while True:
            is_last = self._is_closing
            try:
                self._exchange()
                failing_since, has_warned = None, False
                while waiting:
                    waiting.pop().open()
            except StoreError as error:
                failing_since = failing_since or native.monotonic()
                if not has_warned and native.monotonic() > failing_since + _QUIET_S:
                    has_warned = True
                    log.warning("%s: cooldowns are not shared for now. %s", self._name, error)
            except Exception:
                fault("sharing cooldowns")
            if is_last:
                break
            with suppress(native.Empty):
                waiting += filter(None, [self._wakes.get(timeout=POLL_S)])
                while True:
                    waiting += filter(None, [self._wakes.get_nowait()])
        self._link.close()
        _open.discard(self)

    def _exchange(self) -> None:
        with self._link.transaction("read") as connection:
            rows, there = cooldowns.read(connection, self._name), cooldowns.now(connection)
        if not self._has_news(rows, there):
            self._commit(self._merge(rows, there, may_write=False))
            return
        with self._link.transaction("write") as connection:
            cooldowns.lock(connection, self._name, self._leg_names[0])
            rows = cooldowns.read(connection, self._name)
            merged = self._merge(rows, cooldowns.now(connection), may_write=True)
            cooldowns.write(connection, self._name, [row for row, _ in merged])
        self._commit(merged)

    def _has_news(self, rows: dict[str, Cooldown], there: float) -> bool:
        for name, leg, known in zip(self._leg_names, self._machine.legs, self._known, strict=True):
            row = rows.get(name)
            is_down = row is not None and row.down_since is not None
            if _state_of(leg) != known.state or (
                row and is_down and (row.prober == self._id or leg.wants_probe or _is_vacant(row, there))
            ):
                return True
        return False

    def _merge(
        self, rows: dict[str, Cooldown], there: float, *, may_write: bool
    ) -> list[tuple[Cooldown, _Known]]:
        """Change the rows or the machine, whichever is behind. `there` is the time by the store's clock."""
        merged = []
        with lock:
            here = monotonic()
            for at, (name, leg) in enumerate(zip(self._leg_names, self._machine.legs, strict=True)):
                row, known = rows.get(name) or Cooldown(name), self._known[at]
                if _state_of(leg) != known.state:
                    if may_write:
                        _publish(leg, row, there - here)
                        known = _Known(_state_of(leg), row.version)
                elif row.version != known.version:
                    _adopt(self._machine, at, row, here - there)
                    known = self._known[at] = _Known(_state_of(leg), row.version)
                if may_write and row.down_since is not None:
                    self._pass_right_to_probe(leg, row, there)
                if row.prober != self._id:
                    leg.barred_until = here + BARRED_S
                merged.append((row, known))
        return merged

    def _pass_right_to_probe(self, leg: LegState, row: Cooldown, there: float) -> None:
        if _is_vacant(row, there):
            row.prober, row.prober_since, row.wanted_by = self._id, there, None
        if row.prober != self._id:
            row.wanted_by = self._id if leg.wants_probe else row.wanted_by
        elif self._is_closing:
            row.prober = None
        else:
            row.prober_seen_at = there
            turn_ends = max(row.prober_since, row.until) + _FIRST_TURN_S * 2 ** min(row.handovers, 20)
            if row.wanted_by and leg.probe is None and there > turn_ends:
                row.prober, row.prober_since, row.wanted_by = row.wanted_by, there, None
                row.handovers += 1
        leg.wants_probe = False

    def _commit(self, merged: list[tuple[Cooldown, _Known]]) -> None:
        """What holds only once the store has it."""
        with lock:
            for at, (leg, (row, known)) in enumerate(zip(self._machine.legs, merged, strict=True)):
                self._known[at] = known
                if row.prober == self._id:
                    leg.barred_until = float("-inf")


def _is_vacant(row: Cooldown, there: float) -> bool:
    return row.prober is None or there > row.prober_seen_at + BARRED_S


def _publish(leg: LegState, row: Cooldown, offset: float) -> None:
    """`offset` turns our clock's times into the store's."""
    row.version += 1
    row.wanted_by, row.handovers = None, 0
    if leg.down_since is None:
        row.down_since, row.until, row.held_until, row.prober = None, 0.0, 0.0, None
        return
    row.down_since = row.down_since or leg.down_since + offset
    row.held_until = max(row.held_until, leg.held_until + offset)
    if leg.until + offset >= row.until:
        row.until, row.cooldown_s = leg.until + offset, leg.cooldown_s


def _adopt(machine: Machine, at: int, row: Cooldown, offset: float) -> None:
    down_since = None if row.down_since is None else row.down_since + offset
    machine.adopt(at, down_since, row.until + offset, row.held_until + offset, row.cooldown_s)


@atexit.register
def _publish_at_exit() -> None:
    deadline = native.monotonic() + _EXIT_WAIT_S
    for sharing in list(_open):
        sharing.finish(deadline - native.monotonic())


def _restart_in_child() -> None:
    for sharing in _open:
        sharing.start()


at_fork(after_in_child=_restart_in_child)
