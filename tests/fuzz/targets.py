"""The fuzz targets. Each has `seeds()`, and `checking()`, which gives a function that checks one input."""

from tests.fuzz import apis, framing, proxy, redaction, replay_files, sockets

TARGETS = {
    "framing": framing,
    "apis": apis,
    "websockets": sockets,
    "replay": replay_files,
    "proxy": proxy,
    "redaction": redaction,
}
