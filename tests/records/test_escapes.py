from hypothesis import given
from hypothesis import strategies as st

from everycall._records.detection import escapes


@given(
    st.lists(
        st.sampled_from(
            [b"\\", b"\\n", b'\\"', b"n", b'"', b"a", b"\\u0041", b"t", b"r", b"\\u005c", b"x5c", b"\n"]
        )
    ).map(b"".join)
)
def test_the_fast_way_to_decode_agrees_with_the_map_back(written):
    """Positions are mapped back by the general decoder, whichever way gave the text."""
    for step in escapes.decodings(written):
        assert step.text == b"".join(step._parts()[1])  # noqa: SLF001
