"""A scripted model provider on loopback, independent of everycall.

    def test_retry(provider):                       # fixtures: `provider`, and `make_provider()` for more
        provider.script(Failure(429), Drop(), Answer("Hi", usage=Usage(10, 2)))
        client = OpenAI(base_url=provider.url + "/v1", api_key="key")
        ...
        assert [request.status for request in provider.requests] == [429, None, 200]

Provider
--------
`with Provider(port=0) as provider:` serves HTTP/1.1 on 127.0.0.1, a thread a connection.

    .url                "http://127.0.0.1:PORT", with no "/v1"
    .script(*replies)   queues replies, one a request
    .default            answers when the queue is empty; at first `Answer()`
    .requests           every request in order of arrival; set `.keep = False` for long runs
    .count              how many requests have arrived
    .connections        how many connections are open now
    .wait_for(n)        blocks until n requests have arrived, and returns the nth
    .release()          ends every `hold`, `stall_after` and `ping_after`, present and future

Wherever a reply goes, a string stands for `Answer(text)` and a function `request -> reply` may stand too.

A request has `method`, `path` (with the query), `headers` (lower-case names), `body`, `json`, `api`, `model`
and `streaming`; then `reply` (the object that answered it) and `status` (None if none was sent). Its
`done` is a threading.Event, set when the reply has been written or given up; `hung_up` then says whether
the client closed the connection first.

The path picks the format: `/chat/completions`, `/responses`, `/embeddings`, `/messages` (and Vertex's
`:rawPredict`, Bedrock's `/invoke`), `:generateContent`, `/converse`. A reply is streamed if the request
asks for it. OpenAI chat streams carry usage only under `stream_options.include_usage`, or with
`Answer(always_usage=True)`. Any other path gets `{"ok": true}`.

Replies
-------
    Answer(text="Hello world",                    a list gives the stream's deltas; a string is split in words
           tool_calls=[ToolCall("add", {"a": 1})],    with tool calls, the default text is none
           usage=Usage(input=10, output=5, cache_read=0, cache_write=0, reasoning=0),   or None. `input`
                                                      includes the cache, `output` the reasoning
           finish="stop",                         or "length", "content_filter"; "tool_calls" is implied
           model=None)                            the request's own by default
    Failure(429, code=None, message=None, type=None)    the provider's own error body for that status
    Raw(b"..." or [chunks], status=200, content_type="application/json", abrupt=False)
    Drop()                                        closes the connection without a reply

Every reply also takes:

    delay=0.1          seconds before the status line
    hold=True          waits before the status line until `release()`; or pass your own threading.Event
    headers={...}      more reply headers, such as {"retry-after": "2"}
    gap=0.01           seconds between chunks
    encoding="gzip"    or "deflate", "br", "zstd"
    split=7            at most this many bytes a chunk

An `Answer` can go wrong after n deltas. The stream's opening events come first even with 0; -1 is before
any event. A plain reply is cut or stalls in the middle of its body, or is an error body with status 200.

    cut_after=n        the body ends cleanly; with `abrupt=True` the connection drops instead
    error_after=n      the provider's in-stream "overloaded" error, then the end
    stall_after=n      silence until `release()`, then the rest
    ping_after=n       pings until `release()`, then the rest

A wait also ends when the client hangs up or the provider stops. `unused_url()` refuses connections.
"""

from tests.support.provider.replies import Answer, Drop, Failure, Raw, Request, ToolCall, Usage
from tests.support.provider.server import Provider, unused_url

__all__ = ["Answer", "Drop", "Failure", "Provider", "Raw", "Request", "ToolCall", "Usage", "unused_url"]
