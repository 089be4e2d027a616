"""One provider and model in a `Fallback`."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from urllib.parse import urlsplit

from everycall._fallback import settings

if TYPE_CHECKING:
    import typing_extensions

    ClientT = typing_extensions.TypeVar("ClientT", covariant=True, default=Any)
else:
    ClientT = TypeVar("ClientT", covariant=True)


@dataclass(frozen=True, repr=False, eq=False)
class Leg(Generic[ClientT]):
    """A client, or an address and key, and the model to ask there.

    The leg that a `Fallback` hands to your function is a copy: it has its `name`, and its `client` has
    the SDK's own retries turned off.
    """

    client: ClientT = None  # type: ignore[assignment]
    """Any object: an SDK's client, or something of your own."""
    _: KW_ONLY
    # With `Any`, `model=leg.model` passes a type checker where an SDK wants a string.
    model: str | Any = None
    name: str | Any = None
    """By default `primary`, `fallback`, `fallback2` and so on, by position."""
    base_url: str | None = None
    api_key: str | None = None
    max_attempts: int | None = None
    """Requests a call may send to this leg, the first included. By default the `Fallback`'s."""

    def __post_init__(self) -> None:
        settings.text("name", self.name)
        settings.text("api_key", self.api_key)
        if self.api_key is not None and not self.api_key.isprintable():
            raise ValueError("`api_key` holds a line break or a control character. Strip it first.")
        if self.max_attempts is not None:
            settings.count("max_attempts", self.max_attempts)
        if self.base_url is not None:
            # SDKs give their address as a URL object.
            object.__setattr__(self, "base_url", _address(str(self.base_url)))

    def __repr__(self) -> str:
        client = None if self.client is None else f"<{type(self.client).__name__}>"
        return f"Leg({client}, model={self.model!r}, name={self.name!r})"


def _address(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("`base_url` must be a whole http or https address, such as https://example.com/v1.")


def default_name(position: int) -> str:
    return ("primary", "fallback")[position] if position < 2 else f"fallback{position}"


def model_label(leg: Leg[Any]) -> str:
    """The leg's model, or else the one that its client names just now, or else the empty string."""
    if leg.model is not None:
        return str(leg.model.value if isinstance(leg.model, Enum) else leg.model)
    for name in ("model", "model_name", "model_id"):
        # A property of the user's may raise anything.
        with suppress(Exception):
            if isinstance(found := getattr(leg.client, name), str):
                return found
    return ""
