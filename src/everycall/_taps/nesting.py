"""Where one library sends through another, both taps see the request. This decides which one records it."""

from contextvars import ContextVar, Token

from msgspec import Struct

from everycall._runtime.context import restore
from everycall._wire.routes import Route


class Sending(Struct, eq=False):
    """The block in which an outer tap's library is sending, as the taps beneath it see it.

    An outer tap that has started an attempt gives its `route` and `body`, so that the same request is not
    another attempt beneath. An outer tap that gives neither records afterwards, unless `is_seen_beneath` has
    been set. `has_asked` says that the interceptors have had their turn.
    """

    route: Route | None = None
    body: bytes | None = None
    has_asked: bool = False
    is_seen_beneath: bool = False
    _token: "Token[Sending | None] | None" = None

    def records(self, route: Route, body: bytes | None) -> bool:
        return self.route is route and (body is None or self.body is None or self.body == body)

    @property
    def is_over(self) -> bool:
        return self._token is None

    def __enter__(self) -> None:
        self._token = _sending.set(self)

    def __exit__(self, *_: object) -> None:
        # Tasks and callbacks that were made in the block keep this object for as long as they live.
        token, self._token, self.body = self._token, None, None
        if token is not None:
            restore(token)


_sending: ContextVar[Sending | None] = ContextVar("everycall.sending", default=None)


def outer_send() -> Sending | None:
    outer = _sending.get()
    return None if outer is None or outer.is_over else outer
