"""`replay`: record model calls once, then answer them from a file.

A block either records or plays, never both, so a test that plays cannot spend money.
"""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from everycall._records.redaction import Redactor
from everycall._runtime import native
from everycall._runtime.endings import Ending
from everycall._runtime.interceptors import FakeReply, Interception, Stage
from everycall._taps import intercepting
from everycall.testing import _file
from everycall.testing._file import Asked, Entry, NotKept
from everycall.testing._keys import placeholder_keys
from everycall.testing._matching import Ignored, Matcher
from everycall.testing._misses import Misses
from everycall.testing._playing import play, with_new_values
from everycall.testing._replies import LiveExchange
from everycall.testing._requests import describe
from everycall.testing._rerunning import is_rerunning
from everycall.testing._scope import Scope

log = logging.getLogger("everycall.testing")

MODES = ("once", "none", "rewrite")
MODE_VARIABLE = "EVERYCALL_REPLAY_MODE"
_RECORD_AGAIN = 'record it again with mode="rewrite" (pytest: --replay-mode=rewrite)'

Pattern = str | re.Pattern[str]


def replay(
    path: str | os.PathLike[str],
    mode: str | None = None,
    ignore: Pattern | Iterable[Pattern] = (),
    *,
    ignore_fields: str | Iterable[str] = (),
) -> Scope[None]:
    """Answer every model call of this process from the file at `path`, or record them to it.

    `mode` is `once` (play the file, or record it if there is none), `none` (never record) or `rewrite`
    (always record). The default is `EVERYCALL_REPLAY_MODE`, else `once`, or `none` when `CI` is set.
    `ignore` holds regular expressions for text, such as dates and ids, that may differ between runs.
    `ignore_fields` names whole fields of the body that may, such as `seed` or `metadata.trace_id`.

    A request that the file does not hold raises `ReplayMiss`, and so does the end of the block. A block that
    raises while it records leaves the file as it was.
    """
    origin = f"The replay mode for {path}"
    if mode is None:
        in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        origin, mode = MODE_VARIABLE, os.environ.get(MODE_VARIABLE) or ("none" if in_ci else "once")
    if mode not in MODES:
        raise ValueError(f"{origin} must be one of {', '.join(MODES)}, not {mode!r}.")
    several = [ignore] if isinstance(ignore, str | bytes | re.Pattern) else ignore or ()
    ignored = Ignored([_compile(each) for each in several], _field_paths(ignore_fields))
    return Scope(_replaying(Path(os.path.realpath(path)), mode, ignored))


def _field_paths(given: str | Iterable[str]) -> list[str]:
    paths = [given] if isinstance(given, str) else list(given or ())
    if not all(isinstance(path, str) for path in paths):
        raise TypeError(f'ignore_fields takes the names of fields, such as "seed", not {given!r}.')
    # A miss shows paths with indexes, and people copy them from there.
    return [re.sub(r"\[\d*\]", "", path.strip()) for path in paths]


def _compile(pattern: object) -> re.Pattern[str]:
    if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
        return pattern
    if not isinstance(pattern, str):
        raise TypeError(f"ignore takes regular expressions, as text or compiled, not {pattern!r}.")
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(
            f"{pattern!r} in ignore is not a regular expression: {error}. Use re.escape() for plain text."
        ) from None


@contextmanager
def _replaying(path: Path, mode: str, ignored: Ignored) -> Iterator[None]:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give replay() a file's name, such as refund.jsonl.")
    records = mode == "rewrite" or (mode == "once" and not path.exists())
    with _recording(path) if records else _playing(path, ignored):
        yield


@contextmanager
def _recording(path: Path) -> Iterator[None]:
    # Checked first, so that no paid call is made for nothing.
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"Cannot record to {path}: its folder is not writable.")
    recorder = _Recorder()
    try:
        with intercepting(recorder, process=True):
            yield
    except BaseException:
        if recorder.sent() and not is_rerunning():
            log.warning("%s was not written, because the block that recorded it raised an exception.", path)
        raise
    if is_rerunning() or not (recorder.sent() or path.exists()):
        return
    entries = recorder.entries()
    _file.write(path, entries)
    if entries and all(map(_is_failure, entries)):
        last = entries[-1]
        ending = last.head.status if last.head and last.how == "complete" else last.how
        log.warning(
            "%s holds no successful reply (the last: %s), and will play those failures. "
            "If that is not meant, check the key and the provider, and %s.",
            path,
            ending,
            _RECORD_AGAIN,
        )


def _is_failure(entry: Entry) -> bool:
    return entry.how in ("refused", "disconnect", "timeout") or (
        entry.head is not None and entry.head.status >= 400
    )


@contextmanager
def _playing(path: Path, ignored: Ignored) -> Iterator[None]:
    player = _Player(path, ignored)
    keys = placeholder_keys(entry.asked for entry in player.entries)
    with player.misses.raised_at_the_end(), keys, intercepting(player, process=True):
        yield


def _has_inner_replay(request: Interception) -> bool:
    """Where replay blocks nest, the innermost is asked first, and the others stand aside."""
    return any(isinstance(each, _Recorder | _Player) for each in request.asked[:-1])


class _Recorder:
    stage = Stage.REPLIES

    def __init__(self) -> None:
        self._exchanges: dict[Interception, LiveExchange] = {}

    def intercept(self, request: Interception) -> None:
        if not _has_inner_replay(request):
            self._exchanges[request] = LiveExchange(request)

    def ended(self, request: Interception, ending: Ending, error: BaseException | None) -> None:
        if exchange := self._exchanges.get(request):
            exchange.end(ending, error)

    def sent(self) -> list[Interception]:
        """Return the requests that went to the provider. A later interceptor may have stopped others."""
        return [request for request in self._exchanges.copy() if request.is_sent]

    def entries(self) -> list[Entry]:
        redactor, requests = Redactor(), self.sent()
        # A credential that one request carries may stand in the text of an earlier one.
        for request in requests:
            describe(request, redactor)
        return [self._exchanges[request].entry(redactor) for request in requests]


class _Player:
    stage = Stage.REPLIES

    def __init__(self, path: Path, ignored: Ignored) -> None:
        self._path = path
        self.entries = _file.read(path) if path.exists() else []
        self._matcher = Matcher(self.entries, ignored)
        self._played: set[int] = set()
        self._lock = native.Lock()
        self._new_values: dict[str, str] = {}
        self.misses = Misses()

    def intercept(self, request: Interception) -> FakeReply | None:
        if _has_inner_replay(request):
            return None
        with self._lock:
            asked, alike = self._matcher.find(request)
            waiting = [entry for entry in alike if entry.line not in self._played]
            if not waiting:
                message = self._used_up(asked, alike) if alike else self._not_held(request, asked)
                return self.misses.answer(message, request)
            entry = max(
                waiting, key=lambda each: (each.asked.url == asked.url, each.asked.body == asked.body)
            )
            if isinstance(entry.stored, NotKept):
                return self.misses.answer(self._not_kept(entry, entry.stored.why), request)
            self._played.add(entry.line)
            # They are remembered, since a provider that keeps the history may repeat one much later.
            self._new_values = values = self._new_values | self._matcher.new_values(entry, asked)
        fake = play(entry, request.parsed, lambda: self.misses.note(self._read_too_far(entry)))
        return with_new_values(fake, request.parsed, values)

    def ended(self, *_: object) -> None:
        pass

    def _not_held(self, request: Interception, asked: Asked) -> str:
        if not self.entries:
            state = "holds no requests" if self._path.exists() else "does not exist"
            return (
                f"{self._path} {state}, so it cannot answer {_name(asked)}. "
                'Record it with mode="rewrite" (pytest: --replay-mode=rewrite).'
            )
        unplayed_first = sorted(self.entries, key=lambda entry: entry.line in self._played)
        nearest = self._matcher.nearest(request, unplayed_first)
        return (
            f"{self._path} does not hold {_name(asked)}. "
            f"The nearest, on line {nearest.entry.line}, differs in:\n{nearest.difference}\n"
            f"If the change is meant, {_RECORD_AGAIN}. "
            "If the text varies, add a pattern to ignore=; if a field does, name it in ignore_fields=."
        )

    def _used_up(self, asked: Asked, alike: list[Entry]) -> str:
        times = "once" if len(alike) == 1 else f"{len(alike)} times"
        return (
            f"{self._path} holds {_name(asked)} {times} (line {alike[0].line}), and it has now been made "
            f"more often. If that is meant, {_RECORD_AGAIN}."
        )

    def _not_kept(self, entry: Entry, why: str) -> str:
        return (
            f"{self._path}, line {entry.line}: the stored run has no answer to {_name(entry.asked)}, "
            f"because {why}. To get one, {_RECORD_AGAIN}."
        )

    def _read_too_far(self, entry: Entry) -> str:
        return (
            f"{self._path}, line {entry.line}: this reply was {entry.how} while it was recorded, and is now "
            f"read further. If that is meant, {_RECORD_AGAIN}."
        )


def _name(asked: Asked) -> str:
    return f"this request to {asked.endpoint}" + (f" for {asked.model!r}" if asked.model else "")
