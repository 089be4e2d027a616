"""Where one library sends through another, both taps see the request. This decides which one records it."""

from contextvars import ContextVar

from everycall._runtime.context import restore
from everycall._wire.routes import Route


class Sending:
    """The block in which an outer tap's library is sending, as the taps beneath it see it.

    An outer tap that has started an attempt gives its `route` and `body`, so that the same request is not
    another attempt beneath. An outer tap that gives neither records afterwards, unless `is_seen_beneath` has
    been set. `has_asked` says that the interceptors have had their turn.
    """

    def __init__(
        self, route: Route | None = None, body: bytes | None = None, has_asked: bool = False
    ) -> None:
        self._route, self._body, self.has_asked = route, body, has_asked
        self.is_seen_beneath = self.is_over = False

    def records(self, route: Route, body: bytes | None) -> bool:
        return self._route is route and (body is None or self._body is None or self._body == body)

    def __enter__(self) -> None:
        self._token = _sending.set(self)

    def __exit__(self, *_: object) -> None:
        # Tasks and callbacks that were made in the block keep this object for as long as they live.
        self.is_over, self._body = True, None
        restore(self._token)
        del self._token


_sending: ContextVar[Sending | None] = ContextVar("everycall.sending", default=None)


def outer_send() -> Sending | None:
    outer = _sending.get()
    return None if outer is None or outer.is_over else outer
