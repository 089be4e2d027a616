"""Where one library sends through another, both taps see the request. This decides which one records it."""

from contextvars import ContextVar, Token

from msgspec import Struct

from everycall._wire.routes import Route


class Sending(Struct, eq=False, gc=False):
    """Marks the stretch in which an outer tap's library is sending, for the taps beneath it.

    If the outer tap is `recording`, the same request seen beneath is not another attempt. If it is not, it
    records afterwards unless a tap beneath has, which `passed_on` tells. Tasks and callbacks made in that
    stretch keep this object for as long as they live, so it holds no watch.
    """

    route: Route | None
    body: bytes | None
    recording: bool = True
    asked: bool = False
    """Whether the stand-ins have had their turn."""
    passed_on: bool = False

    def unmark(self, token: "Token[Sending | None]") -> None:
        self.route = self.body = None
        try:  # noqa: SIM105 - suppress() costs a microsecond
            _sending.reset(token)
        except ValueError:
            # The collector is closing a dropped task, in another context.
            pass


_sending: ContextVar[Sending | None] = ContextVar("everycall.sending", default=None)
mark = _sending.set


def outer_send() -> Sending | None:
    outer = _sending.get()
    return outer if outer is not None and outer.route is not None else None
