import asyncio
import copy
import importlib
import inspect
import itertools
import os
import pickle
import socket
import sys
import threading
import types
from contextlib import contextmanager
from unittest import mock

import pytest
import wrapt

import everycall
from everycall import patch
from everycall._runtime import guard
from everycall._runtime.imports import when_imported
from everycall._runtime.patches import hook, patch_method


def tagging(tag):
    return lambda wrapped, instance, args, kwargs: f"{tag}({wrapped(*args, **kwargs)})"


@pytest.fixture
def owner():
    class Base:
        def inherited(self):
            return "x"

    class Owner(Base):
        def method(self):
            return "x"

        @classmethod
        def of_class(cls):
            return "x"

        @staticmethod
        def static():
            return "x"

    return Owner


@pytest.mark.parametrize("name", ["method", "of_class", "static", "inherited"])
@pytest.mark.parametrize("on_instance", [False, True])
def test_the_very_same_attributes_come_back(owner, name, on_instance):
    """Even after an exception, and an inherited attribute is not left copied."""
    instance = owner()
    target = instance if on_instance else owner
    before = dict(vars(target))
    with pytest.raises(KeyError), patch(target, name, tagging("a")):
        assert getattr(instance, name)() == "a(x)"
        raise KeyError
    assert vars(target).keys() == before.keys() and all(vars(target)[key] is before[key] for key in before)


def test_slots_and_modules_can_be_patched():
    """An attribute need not live in a class's dictionary."""

    class Slotted:
        __slots__ = ("function",)

    for target in (Slotted(), types.ModuleType("module")):
        target.function = str
        with patch(target, "function", tagging("a")):
            assert target.function(1) == "a(1)"
        assert target.function is str


def test_the_wrapper_has_wrapts_signature(owner):
    """It gets the bound function, the instance, and the arguments without it."""
    instance = owner()
    with patch(owner, "method", tagging("a")), patch(owner, "method", lambda *given: given):
        wrapped, *rest = instance.method(1, b=2)
    assert rest == [instance, (1,), {"b": 2}] and wrapped() == "a(x)"


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_overlapping_scopes_end_in_any_order(owner, order):
    """A wrapper held twice runs once, and no scope undoes another."""
    original, a = vars(owner)["method"], tagging("a")
    scopes = [patch(owner, "method", wrapper) for wrapper in (a, a, tagging("b"))]
    for scope in scopes:
        scope.__enter__()
    held = {0: "a", 1: "a", 2: "b"}
    for index in order:
        assert sorted(owner().method().replace("(", "").replace(")", "")) == sorted({*held.values(), "x"})
        scopes[index].__exit__(None, None, None)
        del held[index]
    assert vars(owner)["method"] is original


def test_a_patch_over_ours_survives_and_ours_goes_inert(owner):
    """When they later put ours back, the next scope clears it away."""
    original = vars(owner)["method"]
    with patch(owner, "method", tagging("a")):
        ours = owner.method
        theirs = mock.patch.object(owner, "method", lambda self: f"theirs({ours(self)})")
        theirs.start()
        with patch(owner, "method", tagging("b")):
            assert owner().method() == "b(theirs(a(x)))"
    assert owner().method() == "theirs(x)"
    theirs.stop()
    assert owner().method() == "x"
    with patch(owner, "method", tagging("c")):
        assert owner().method() == "c(x)"
    assert vars(owner)["method"] is original


def bracketing(beneath, gate):
    return lambda instance: f"[{beneath(instance)}]" if gate else beneath(instance)


@pytest.mark.parametrize("opening", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("closing", list(itertools.permutations(range(3))))
def test_plain_methods_and_wrappers_mix_in_any_order(owner, opening, closing):
    """Each runs once while a scope holds it, and nothing is left."""
    before = vars(owner)["method"]
    scopes = [patch_method(owner, "method", bracketing) for _ in range(2)]
    scopes.append(patch(owner, "method", tagging("a")))
    held = set()
    for at in (*opening, *closing):
        scopes[at].__exit__(None, None, None) if at in held else scopes[at].__enter__()
        held ^= {at}
        result = owner().method()
        assert (result.count("["), result.count("a")) == (bool(held & {0, 1}), 2 in held)
    assert vars(owner)["method"] is before


def test_a_plain_method_over_a_mock_and_under_one(owner):
    """A mock is called as it was. A method left beneath another patch is inert, and is cleared later."""
    before = vars(owner)["method"]
    with mock.patch.object(owner, "method", return_value="m") as mocked:
        with patch_method(owner, "method", bracketing):
            assert owner().method() == "[m]"
    mocked.assert_called_once_with()
    theirs = mock.patch.object(owner, "method")
    with patch_method(owner, "method", bracketing):
        theirs.start()
    theirs.stop()
    assert owner().method() == "x"
    with patch_method(owner, "method", bracketing):
        assert owner().method() == "[x]"
    assert vars(owner)["method"] is before


def test_bad_targets_are_refused(owner):
    """The error names the cause, and nothing is changed."""
    with pytest.raises(AttributeError, match="Owner has no such attribute"), patch(owner, "nope", print):
        pass
    with pytest.raises(TypeError, match="not callable"), patch(owner, "__module__", print):
        pass
    with pytest.raises(TypeError, match="wrapped, instance, args, kwargs"), patch(owner, "method", None):
        pass
    assert isinstance(vars(owner)["method"], types.FunctionType)


@pytest.fixture
def late_module(tmp_path, monkeypatch):
    (tmp_path / "late_module.py").write_text("def function():\n    return 'x'\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield "late_module"
    sys.modules.pop("late_module", None)


def test_a_module_imported_later_is_hooked_and_shows_no_trace(late_module):
    """Its loader is its own, and `sys.meta_path` is the very list that it was."""
    meta_path, finders = sys.meta_path, list(sys.meta_path)
    hook = {late_module: lambda module: patch(module, "function", tagging("a"))}
    with when_imported(hook), when_imported({late_module: lambda m: patch(m, "function", tagging("b"))}):
        assert late_module not in sys.modules
        module = importlib.import_module(late_module)
        assert sorted(module.function()) == sorted("a(b(x))")
    assert module.function() == "x"
    assert type(module.__loader__) is type(module.__spec__.loader) is importlib.machinery.SourceFileLoader
    assert sys.meta_path is meta_path and meta_path == finders


def test_a_failing_hook_does_not_fail_the_import(late_module):
    """The fault is reported instead."""

    @contextmanager
    def broken(module):
        raise RuntimeError
        yield

    with guard.strict() as faults, when_imported({late_module: broken}):
        assert importlib.import_module(late_module).function() == "x"
    assert len(faults) == 1 and "hooking late_module" in faults[0]


def peel(owner, name):
    """Undo a patch as OpenTelemetry and ddtrace do."""
    setattr(owner, name, getattr(owner, name).__wrapped__)


def tagging_method(beneath, gate):
    return lambda self: f"ours({beneath(self)})" if gate else beneath(self)


@pytest.mark.parametrize("as_method", [False, True])
@pytest.mark.parametrize("ours_first", [False, True])
@pytest.mark.parametrize("theirs_ends_first", [False, True])
def test_a_hook_and_a_tracers_wrapper_come_and_go_in_any_order(
    owner, as_method, ours_first, theirs_ends_first
):
    """Each works for just as long as it is on, and nothing is left."""
    original = vars(owner)["method"]
    ours = (
        patch_method(owner, "method", tagging_method) if as_method else hook(owner, "method", tagging("ours"))
    )
    if not ours_first:
        wrapt.wrap_function_wrapper(owner, "method", tagging("theirs"))
    with ours:
        if ours_first:
            wrapt.wrap_function_wrapper(owner, "method", tagging("theirs"))
        assert owner().method() == "theirs(ours(x))"
        if theirs_ends_first:
            peel(owner, "method")
            assert owner().method() == "ours(x)"
    if not theirs_ends_first:
        assert owner().method() == "theirs(x)"
        peel(owner, "method")
    assert vars(owner)["method"] is original


def test_our_hooks_on_the_standard_library_pass_for_its_functions():
    """A built-in one is not bound by a class that holds it, and all are pickled by reference."""
    with everycall.record():

        class Holder:
            kill = os.kill

        assert hasattr(os.kill, "__wrapped__") and Holder().kill(os.getpid(), 0) is None
        for function in (os.system, socket.getaddrinfo, threading.Thread.start):
            assert pickle.loads(pickle.dumps(function)) is function is copy.deepcopy(function)
        connect = asyncio.SelectorEventLoop.sock_connect
        assert hasattr(connect, "__wrapped__") and inspect.iscoroutinefunction(connect)
