"""Which headers cross the proxy: all but those that describe one connection."""

from base64 import b64encode

from multidict import CIMultiDict, MultiMapping

from everycall._proxy.upstreams import Upstream

_HOP_BY_HOP = {
    *("connection", "expect", "host", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *(f"proxy-{name}" for name in ("authenticate", "authorization", "connection")),
    *(f"sec-websocket-{name}" for name in ("accept", "extensions", "key", "protocol", "version")),
}


def end_to_end(headers: MultiMapping[str]) -> CIMultiDict[str]:
    listed = {name.strip().lower() for value in headers.getall("connection", ()) for name in value.split(",")}
    dropped = _HOP_BY_HOP | listed
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def for_upstream(headers: MultiMapping[str], upstream: Upstream) -> CIMultiDict[str]:
    """A password in the upstream's URL is sent as the client would send it, given that URL."""
    onward, url = end_to_end(headers), upstream.url
    if url.user or url.password:
        onward["Authorization"] = (
            "Basic " + b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
        )
    return onward
