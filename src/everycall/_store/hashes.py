"""The hashes that name parts, which rows hold end to end."""

import re
from collections.abc import Callable

HASH_BYTES = 16

split: Callable[[bytes], list[bytes]] = re.compile(rb".{16}", re.DOTALL).findall
