"""New texts are compressed together, and all that a store promises holds for them too."""

import json
import random
import sysconfig
import zlib
from contextlib import ExitStack
from pathlib import Path

import pytest

from everycall import StoreError, open_store
from everycall._store import parts
from everycall._store.filters import parse_filter
from everycall._store.pruning import forget
from everycall._store.queries import open_queries, prune
from tests.store.samples import EPOCH, attempt, message, sql, write, writing


def said(text):
    return json.dumps({"role": "user", "content": text}).encode()


def bundled(where):
    """What the bundles hold, read without our own code."""
    return b"".join(zlib.decompress(texts) for (texts,) in sql(where, "SELECT texts FROM stored_bundles"))


def test_new_histories_of_real_code_take_less_room_than_their_text(path):
    code = "".join(file.read_text("utf-8") for file in Path(sysconfig.get_path("stdlib")).glob("*.py"))
    pages = [said(code[at : at + 1000]) for at in range(0, 2_000_000, 1000)]
    attempts = [attempt(at, messages=pages[at : at + 100]) for at in range(0, len(pages), 100)]
    write(path, attempts)
    assert list(open_store(path).attempts()) == attempts
    assert path.stat().st_size < 0.6 * sum(map(len, set(pages)))


@pytest.mark.parametrize("same_writer", [True, False])
def test_the_view_shows_a_last_message_that_was_bundled_before(where, same_writer):
    history = [message(number, 500) for number in range(40)]
    later = [attempt(end, messages=history[:end]) for end in range(1, 40)]
    with writing(where) as sink:
        sink.put([attempt(0, messages=history)])
        assert sink.flush(30) and all(each in bundled(where) for each in history[:-1])
        sink.put(later if same_writer else [])
    write(where, [] if same_writer else later)
    shown = sql(where, "SELECT last_message FROM attempts ORDER BY message_count")
    assert shown == [(each.decode(),) for each in history]


def test_a_text_is_bundled_once_however_it_is_combined_or_resent(where):
    documents, rng = [message(number, 500) for number in range(60)], random.Random(0)
    attempts = [attempt(n, messages=[*rng.sample(documents, 20), said(n)]) for n in range(12)]
    with writing(where) as sink:
        for each in attempts:
            sink.put([each])
            assert sink.flush(30)
    write(where, [attempt(n, "again", each.encoded.messages) for n, each in enumerate(attempts)], "again")
    assert list(open_store(where).attempts("run")) == attempts
    assert max(map(bundled(where).count, documents)) == 1


def test_histories_come_back_whole_whatever_came_before_them_in_a_batch(tmp_path):
    histories = [
        [message(n) for n in range(start, end)] for start in (0, 0, 5) for end in (90, 91, 140, 60, 9)
    ]
    attempts = [attempt(number, messages=history) for number, history in enumerate(histories)]
    write(tmp_path / "together.db", attempts)
    for each in attempts:
        write(tmp_path / "apart.db", [each])
    for name in ("together.db", "apart.db"):
        assert list(open_store(tmp_path / name).attempts()) == attempts


def test_a_history_that_is_all_new_takes_few_rows(path):
    """Each row is a write to a random page of an index."""
    write(path, [attempt(n, messages=[message(f"{n} {m}", 500) for m in range(100)]) for n in range(50)])
    assert sql(path, "SELECT count(*) FROM stored_parts")[0][0] < 50 * 10


def test_forgetting_takes_a_text_out_of_a_bundle_that_it_shares(where):
    hers, his = ([said(f"{who} says {n} " * 40) for n in range(30)] for who in ("Ann", "Bob"))
    kept = attempt(1, messages=[*hers, *his[:3], said("end")], session_id="ann")
    write(where, [attempt(2, messages=his, session_id="bob"), kept])
    assert sql(where, "SELECT count(*) FROM stored_bundles") == [(1,)] and his[10] in bundled(where)
    assert forget(where, parse_filter(where=["session=bob"])).messages == 27
    assert [each for each in his if each in bundled(where)] == his[:3]
    assert list(open_store(where).attempts()) == [kept]
    assert prune(where, EPOCH + 100).messages == 35 and bundled(where) == b""


@pytest.mark.parametrize("text", ["NEEDLE in", 'a "hayståck"'])
def test_search_finds_a_bundled_text_wherever_it_stands_in_a_history(where, text):
    found = said('A needle in a "Hayståck"')
    histories = [[message((at, n).__repr__(), 200) for n in range(30)] for at in range(30)]
    attempts = [
        attempt(at, messages=[*history[:at], found, *history[at:]], session_id=str(at))
        for at, history in enumerate(histories)
    ]
    write(where, [*attempts, attempt(99, messages=histories[0])])
    assert found in bundled(where)
    assert [hit.attempt_id for hit in open_queries(where).search(text)] == [each.id for each in attempts]


@pytest.mark.parametrize("damage", ["DELETE FROM stored_bundles", "UPDATE stored_bundles SET texts = hashes"])
def test_a_damaged_bundle_is_named_as_damage(where, damage):
    write(where, [attempt(1, messages=[message(number, 500) for number in range(20)])])
    sql(where, damage)
    with pytest.raises(StoreError, match=r"damaged.*Restore it"):
        list(open_store(where).attempts())


@pytest.mark.parametrize("seed", range(2))
def test_writers_that_share_texts_and_forget_them_lose_nothing_to_prunes(where, monkeypatch, seed):
    """Bundles are tiny, so that lists straddle them, and with seed 0 so is the writers' memory."""
    monkeypatch.setattr(parts, "_FULL_BUNDLE_BYTES", 1000)
    monkeypatch.setattr(parts, "_LEAST_BUNDLE_BYTES", 300)
    monkeypatch.setattr(parts, "_REMEMBERED_HASHES", 30_000 if seed else 20)
    rng, kept = random.Random(seed), []
    pool = [b'"\\ud800\xff\0"', *(message(number, 100) for number in range(900))]
    with ExitStack() as stack:
        sinks = {name: stack.enter_context(writing(where, name)) for name in "ab"}
        for number in range(60):
            start, name = rng.randrange(-20, len(pool)), rng.choice("ab")
            history = [
                *rng.sample(pool, rng.randrange(4)),
                *pool[max(start, 0) : start + rng.randrange(21, 70)],
            ]
            kept.append(attempt(number, name, history, session_id=str(number % 7)))
            sinks[name].put(kept[-1:])
            assert sinks[name].flush(30)
            if number % 20 == 19:
                forget(where, parse_filter(where=[f"session={number % 7}"]))
                kept = [each for each in kept if each.session_id != str(number % 7)]
                assert list(open_store(where).attempts()) == kept
    used, left = {part for each in kept for part in each.encoded.messages}, bundled(where)
    assert len(used) < len(pool) and [part for part in pool if part in left and part not in used] == []
