"""The hashes that name parts, which rows hold end to end."""

HASH_BYTES = 16


def split(hashes: bytes) -> list[bytes]:
    return [hashes[at : at + HASH_BYTES] for at in range(0, len(hashes), HASH_BYTES)]
