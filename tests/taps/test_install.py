"""The taps come on whenever a library is imported, and come off without a trace."""

import http.client
import inspect
from unittest import mock

import aiohttp
import httpx
import httpx2
import urllib3

import everycall
from everycall._taps import survey
from everycall.testing import inject
from tests.support.programs import run_program

OWNERS = [
    *(
        getattr(module, name)
        for module in (httpx, httpx2)
        for name in ("Client", "AsyncClient", "HTTPTransport", "AsyncHTTPTransport", "MockTransport")
    ),
    aiohttp.BaseConnector,
    aiohttp.StreamReader,
    urllib3.HTTPConnectionPool,
    urllib3.HTTPResponse,
    http.client.HTTPConnection,
]


def attributes():
    return {(owner, name): id(value) for owner in OWNERS for name, value in vars(owner).items()}


def test_attributes_are_restored():
    """After overlapping scopes every attribute is the object it was, and httpx's `send` is never touched."""
    before = attributes()
    with everycall.record(), inject("quota"), everycall.record():
        patched = [place for place, _ in attributes().items() - before.items()]
    changed = {name for owner, name in patched if owner is not http.client.HTTPConnection}
    assert (http.client.HTTPConnection, "getresponse") in patched
    assert {"handle_request", "connect", "_make_request"} <= changed
    assert "send" not in changed
    assert attributes() == before


def test_tapped_methods_look_the_same():
    """Mocking libraries choose by these what to put in a method's place."""

    def looks():
        methods = (httpx2.HTTPTransport.handle_request, httpx2.AsyncHTTPTransport.handle_async_request)
        return [(m.__qualname__, inspect.signature(m), inspect.iscoroutinefunction(m)) for m in methods]

    before = looks()
    with everycall.record():
        assert looks() == before


def test_a_tap_that_another_patch_brings_back_hides_no_call(provider):
    """The other library saved an earlier scope's tap, and restores it in the middle of this scope."""
    before = attributes()
    theirs = mock.patch.object(httpx2.HTTPTransport, "handle_request")
    with everycall.record():
        theirs.start()
    with everycall.record() as run:
        theirs.stop()
        httpx2.post(provider.url + "/v1/chat/completions", json={"model": "m"})
    assert len(run.attempts) == provider.count == 1
    assert attributes() == before


def test_imported_after_the_scope_opens(provider, tmp_path):
    """The taps and the survey import no HTTP library, and each is tapped when the program imports it."""
    source = """
        import asyncio, sys
        import everycall
        from everycall._taps.survey import survey

        url, body = sys.argv[1] + "/v1/chat/completions", {"model": "m", "messages": []}

        async def through_aiohttp():
            import aiohttp
            async with aiohttp.request("POST", url, json=body) as reply:
                await reply.read()

        survey()
        print({"httpx", "httpx2", "aiohttp", "urllib3"} & set(sys.modules))
        with everycall.record() as run:
            for name in ("httpx", "httpx2", "requests"):
                __import__(name).post(url, json=body)
            asyncio.run(through_aiohttp())
        print([attempt.outcome for attempt in run.attempts])
    """
    assert run_program(source, provider.url, cwd=tmp_path).stdout == f"set()\n{['ok'] * 4}\n"


def test_httpx_aliased_to_httpx2(provider, tmp_path):
    """A module that has both names is tapped once."""
    source = """
        import sys, httpx2, everycall
        httpx2.alias_httpx()
        import httpx
        with everycall.record() as run:
            httpx.post(sys.argv[1] + "/v1/chat/completions", json={"model": "m"})
        print(httpx is httpx2, len(run.attempts))
    """
    assert run_program(source, provider.url, cwd=tmp_path).stdout == "True 1\n"


def test_survey():
    """The survey gives installed versions, and says what is not covered."""
    rows = {row.name: row for row in survey.survey()}
    assert (rows["httpx2"].version, rows["httpx2"].covered) == (httpx2.__version__, True)
    assert not rows["grpcio"].covered and rows["websockets"].covered
    assert rows["http.client"].covered and rows["dspy"].covered
