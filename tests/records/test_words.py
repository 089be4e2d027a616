import sys
import threading

from hypothesis import given
from hypothesis import strategies as st

from everycall._records import words
from everycall._records.redaction import Redactor
from everycall._records.words import Words

TEXT = st.lists(st.sampled_from([b"a", b"k", b"e", b"\\", b".", b"\n", b"\xff", b"]"]), max_size=30).map(
    b"".join
)


@given(st.lists(TEXT.map(lambda text: text[:4]).filter(bool), min_size=1, unique=True), TEXT)
def test_short_and_long_texts_give_every_word_in_the_same_order(listed, text):
    everywhere = [
        (index, end - len(word), end)
        for end in range(len(text) + 1)
        for index, word in sorted(enumerate(listed), key=lambda each: -len(each[1]))
        if text[:end].endswith(word)
    ]
    assert Words(listed).find(text) == everywhere
    assert Words(listed).find(text + b" " * (words.SHORT_BYTES + 1)) == everywhere


def test_redacting_short_texts_keeps_the_gil():
    """Beside a busy thread, each time that it let go would cost the worker 5 ms."""
    redactor, turns, stop = Redactor(), [], threading.Event()
    for number in range(20):
        redactor.learn(f"Zq7Xw9y{number:05}")
    message = b'{"content":"%b api_key = Zq7Xw9y00003"}' % (b"for key in keys:\\n" * 20)
    expected = redactor.json(message)

    def take_turns():
        while not stop.wait(1e-5):
            turns.append(None)

    interval, other = sys.getswitchinterval(), threading.Thread(target=take_turns)
    sys.setswitchinterval(100)
    try:
        other.start()
        before = len(turns)
        results = {redactor.json(message) for _ in range(200)}
        taken = len(turns) - before
    finally:
        stop.set()
        sys.setswitchinterval(interval)
        other.join()
    assert results == {expected} and b"Zq7" not in expected
    assert taken == 0 or not getattr(sys, "_is_gil_enabled", lambda: True)()
