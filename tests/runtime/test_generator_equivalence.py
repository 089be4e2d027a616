"""Decorated and undecorated generators, driven through the same random sequences, are alike."""

import asyncio
import contextvars
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everycall import record, step

THROWN = [ValueError, KeyboardInterrupt, GeneratorExit, asyncio.CancelledError]
# What the body does with an exception at each of its yields.
bodies = st.lists(st.sampled_from(["carry on", "return", "raise", "raise another", "fail"]), max_size=4)
operations = st.lists(
    st.one_of(
        st.tuples(st.just("send"), st.none() | st.integers(0, 9)),
        st.tuples(st.just("throw"), st.sampled_from(THROWN)),
        st.tuples(st.just("close"), st.none()),
    ),
    max_size=7,
)


def stops(reaction, error, log):
    log.append(("caught", type(error), type(error.__context__)))
    if reaction == "raise another":
        raise KeyError
    if reaction in ("raise", "fail"):
        raise error
    return reaction == "return"


def body(reactions, log):
    for index, reaction in enumerate(reactions):
        log.append(("handling", type(sys.exception())))
        try:
            log.append((yield index))
        except BaseException as error:
            if stops(reaction, error, log):
                return "early"
        if reaction == "fail":
            raise LookupError
    return "done"


async def abody(reactions, log):
    for index, reaction in enumerate(reactions):
        await asyncio.sleep(0)
        log.append(("handling", type(sys.exception())))
        try:
            log.append((yield index))
        except BaseException as error:
            if stops(reaction, error, log):
                return
        if reaction == "fail":
            raise LookupError


async def transcript(function, reactions, sequence):
    log = []
    generator = function(reactions, log)
    prefix = "a" if hasattr(generator, "asend") else ""
    before = dict(contextvars.copy_context())
    # The last sends finish any body that is still suspended.
    for name, argument in [*sequence, *[("send", None)] * 5]:
        arguments = {"send": [argument], "close": []}.get(name) if name != "throw" else [argument()]
        try:
            result = getattr(generator, prefix + name)(*arguments)
            log.append(("gave", await result if prefix else result))
        except BaseException as error:
            log.append(("raised", type(error), error.args))
        assert dict(contextvars.copy_context()) == before
    return log


@pytest.mark.parametrize("function", [body, abody])
def test_decorated_generators_behave_like_plain_ones(function):
    """Items, sent values, return values and exceptions match, and the caller's context never changes."""

    @settings(max_examples=300)
    @given(bodies, operations)
    def check(reactions, sequence):
        expected = runner.run(transcript(function, reactions, sequence))
        decorated = transcript(step("s")(function), reactions, sequence)
        assert runner.run(decorated, context=contextvars.copy_context()) == expected

    with record() as run, asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        check()
    assert {each.outcome for each in run.steps} == {"ok", "error", "cancelled", "abandoned"}
