"""Ids that are unique across hosts and forks, and cost only a counter on the calling thread."""

import itertools
import os

from everycall._runtime.locks import at_fork

_prefix = os.urandom(8).hex()
_counter = itertools.count(1)


def new_id() -> str:
    return f"{_prefix}{next(_counter):08x}"


def new_run_id() -> str:
    """Random from the first character, so that a short prefix names a run."""
    return os.urandom(8).hex()


def _renew_prefix() -> None:
    global _prefix
    _prefix = os.urandom(8).hex()


at_fork(after_in_child=_renew_prefix)
