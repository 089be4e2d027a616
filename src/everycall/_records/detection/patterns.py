"""Patterns that are compiled when first needed, so that a program's start does not wait for them."""

import re
from functools import cached_property

from everycall._records.detection.escapes import QUOTES


class LazyPattern:
    """A regular expression in which QUOTES stands for the characters of every kind of quote."""

    def __init__(self, source: bytes, flags: int = 0) -> None:
        self._source, self._flags = source, flags

    @cached_property
    def compiled(self) -> re.Pattern[bytes]:
        return re.compile(self._source.replace(b"QUOTES", QUOTES), self._flags)
