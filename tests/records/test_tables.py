import pytest

from everycall._cli.terminal import shorten
from everycall._records.formats import format_bytes
from everycall._records.tables import Cell, align


def lines(*rows, **options):
    return list(align([list(map(Cell, row)) for row in rows], **options))


def test_columns_line_up_as_a_terminal_draws_them():
    """Wide signs fill two columns, accents none, and a control character as many as it is spelt with."""
    assert lines(("通义", "1"), ("e\u0301", "22"), ("\x1b", "333"), left=[0]) == [
        "通义    1",
        "e\u0301      22",
        "\\x1b  333",
    ]


def test_a_cell_past_the_widest_is_kept_whole():
    """It pushes its own line along, and no other."""
    assert lines(("a", "1"), ("long name", "2"), left=[0], widest=3) == ["a    1", "long name  2"]


@pytest.mark.parametrize(
    ("text", "short"), [("abcdefgh", "abcdefgh"), ("abcdefghi", "abcde..."), ("通义千问大模型", "通义...")]
)
def test_shortened_text_fits(text, short):
    """A wide sign that would straddle the cut is left out."""
    assert shorten(text, 8) == short


def test_sizes_take_the_unit_that_suits():
    """Nothing rounds up to 1,000 kB."""
    assert list(map(format_bytes, (4200, 999_499, 999_500))) == ["4 kB", "999 kB", "1.00 MB"]
