"""Counts the model calls that the taps saw, and that were in no recording's context."""

from everycall._runtime.context import current_context

calls = 0


def note_call() -> None:
    global calls
    calls += not current_context().muted
