import pytest

from pypilot.progress import format_table


def test_names_go_left_and_figures_right():
    rows = [["name", "n", "total"], ["a", 1000, 2.5]]
    assert format_table(rows) == "name     n  total\na     1000    2.5"
    assert format_table(rows, "><") == "name  n     total\n   a  1000  2.5"


def test_columns_line_up_on_a_terminal():
    rows = [["漢字", 1], ["e\u0301", 2], ["abc", 3]]
    assert format_table(rows).split("\n") == ["漢字  1", "e\u0301     2", "abc   3"]


def test_a_cell_cannot_forge_a_line():
    assert format_table([["a\nb", "\x1b[2J"]]) == r"a\nb  \x1b[2J"


def test_no_cell_is_dropped():
    assert format_table([]) == ""
    with pytest.raises(ValueError):
        format_table([["a"], ["b", "c"]])
