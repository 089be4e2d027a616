import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from everycall._records.cache import Cache


def hit_rate(loop, capacity=1000):
    cache, hits = Cache(capacity), 0
    for turn in range(30):
        for key in range(loop):
            if cache.get(key) is None:
                cache.put(key, "value")
            elif turn >= 10:
                hits += 1
    return hits / (20 * loop)


@pytest.mark.parametrize(("loop", "at_least"), [(1000, 1), (1010, 0.9), (1100, 0.7), (1500, 0.3)])
def test_hits_fall_off_gradually_in_a_loop_longer_than_the_cache(loop, at_least):
    """Dropping the least recently used entry would give no hit at all."""
    assert hit_rate(loop) >= at_least


def test_entries_and_bytes_are_both_bounded():
    """Replacing or removing an entry frees its bytes, and a value larger than the cache evicts nothing."""
    cache = Cache(10, 100)
    for _ in range(50):
        cache.put("same", "value", 60)
    assert (cache.put("huge", "other", 101), cache.get("huge"), cache.pop("same")) == ("other", None, "value")
    for size, held in ((25, 4), (1, 10)):
        for key in range(500):
            cache.put((size, key), "value", size)
        assert len(cache) == held


def test_recent_entries_stay_and_the_programs_random_numbers_are_untouched():
    """Retries and nested recordings rely on finding what was put a moment ago."""
    cache, state = Cache(1000), random.getstate()
    for key in range(5000):
        assert cache.setdefault(key, key) == key == cache.setdefault(key, "later")
        assert key < 180 or cache.get(key - 180) == key - 180
    assert 950 <= len(cache) <= 1000 and random.getstate() == state


def test_threads_share_a_full_cache():
    """One may add an entry while another is choosing those to drop."""
    cache, interval = Cache(2000), sys.getswitchinterval()

    def fill(thread):
        for key in range(50_000):
            cache.put((thread, key), key)

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert 0 < len(cache) <= 2000
