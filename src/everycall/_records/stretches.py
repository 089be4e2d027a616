"""Cuts a history by content, not position, so that one which grows or slides keeps most of its cuts."""

import re

# After a digest that begins with a low byte: from 4 to 32 of them, about 16, then whatever is left.
_STRETCH = re.compile(rb"(?:.{16}){3,30}?[\x00-\x0f].{15}|.{1,512}", re.DOTALL)


def stretches_of(digests: bytes) -> list[bytes]:
    """Cut the 16-byte digests of messages, which stand end to end. The last stretch may still grow."""
    return _STRETCH.findall(digests)
