"""A fake reply as HTTP/1.1, for a library's own parser to read."""

from http import HTTPStatus

from everycall._runtime.interceptors import FakeReply


def framed_headers(reply: FakeReply) -> list[tuple[str, str]]:
    """The reply's headers, and last the one that says how its body ends."""
    if reply.failure is None and len(reply.chunks) == 1:
        return [*reply.headers, ("content-length", str(len(reply.chunks[0])))]
    return [*reply.headers, ("transfer-encoding", "chunked")]


def packets(reply: FakeReply) -> list[bytes]:
    if reply.status is None:
        return []
    headers = framed_headers(reply)
    phrase = next((each.phrase for each in HTTPStatus if each == reply.status), "")
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers)
    head = f"HTTP/1.1 {reply.status} {phrase}\r\n{lines}\r\n".encode()
    if headers[-1][0] == "content-length":
        return [head, *filter(None, reply.chunks)]
    chunks = [b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in reply.chunks if chunk]
    return [head, *chunks] if reply.failure else [head, *chunks, b"0\r\n\r\n"]
