"""`inject`: fail the next model calls without sending them."""

from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from everycall._runtime import native
from everycall._runtime.interceptors import FakeReply, Interception, Stage
from everycall._taps import intercepting
from everycall.testing._faults import FAULTS, Fault, can_fail, fault_reply
from everycall.testing._scope import Scope


class Injection:
    """What `with inject(...) as injection` gives."""

    def __init__(self) -> None:
        self.count = 0
        """How many attempts have been failed so far."""


def inject(
    fault: str, times: int | None = 1, model: str | None = None, *, after: int = 0
) -> Scope[Injection]:
    """Fail the next `times` attempts in this process, or all of them with `None`, as the provider would.

    `fault` is an error (`rate_limit`, `quota`, `server_error`, `stream_error`, `auth`, `context_length`,
    `content_filter`), a broken connection (`timeout`, `disconnect`, `cut_stream`) or a bad answer
    (`empty_reply`, `truncated`, `refusal`, `bad_tool_arguments`, `unknown_tool`).

    `model` is a shell pattern, such as `"gpt-5*"`; attempts for other models pass, and are not counted.
    `after` lets that many attempts pass first. An SDK's own retries are attempts too.
    Nothing is sent for a failed attempt, and its record has the source `injected`.
    """
    if fault not in FAULTS:
        raise ValueError(f"inject() knows no fault {fault!r}. Use one of: {', '.join(FAULTS)}.")
    if times is not None and type(times) is not int:
        raise TypeError(f"times must be a whole number, or None for every attempt, not {times!r}.")
    if times is not None and times < 0:
        raise ValueError(f"times must be 0 or more, or None for every attempt, not {times}.")
    if model is not None and not isinstance(model, str):
        raise TypeError(f'model must be a pattern such as "gpt-5*", or None for any model, not {model!r}.')
    if type(after) is not int:
        raise TypeError(f"after must be a whole number of attempts, not {after!r}.")
    if after < 0:
        raise ValueError(f"after must be 0 or more, not {after}.")
    return Scope(_injecting(_Injector(fault, times, model, after)))


@contextmanager
def _injecting(injector: "_Injector") -> Iterator[Injection]:
    with intercepting(injector, process=True):
        yield injector.injection


class _Injector:
    stage = Stage.FAULTS

    def __init__(self, fault: Fault, times: int | None, model: str | None, after: int) -> None:
        self._fault, self._times, self._model = fault, times, model
        self._left_to_pass = after
        self._lock = native.Lock()
        self.injection = Injection()

    def intercept(self, request: Interception) -> FakeReply | None:
        if not self._is_for(request.parsed.model or "") or not can_fail(self._fault, request.parsed):
            return None
        with self._lock:
            if self._left_to_pass:
                self._left_to_pass -= 1
                return None
            if self.injection.count == self._times:
                return None
            self.injection.count += 1
        return fault_reply(self._fault, request.parsed)

    def ended(self, *_: object) -> None:
        pass

    def _is_for(self, model: str) -> bool:
        # A name such as "opus[1m]" is not a pattern that matches itself.
        return self._model in (None, model) or fnmatchcase(model, self._model or "")
