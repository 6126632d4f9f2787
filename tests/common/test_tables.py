import pytest

from pypilot_apps.common.blocks import read_blocks
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.tables import read_rows, sniff_delimiter


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("a,b\n1,2\n", ","),
        ("a\tb\n1\t2\n", "\t"),
        ("a|b\n1|2\n", "|"),
        ("one column\n1\n", ","),
        ("a;b\n1,5;2,5\n", ";"),
        ("Saved on Monday, May 2, 2011, at noon\na;b\n1;2\n", ";"),
        ('"a;b;c",d\n"1;2;3",4\n', ","),
        ("sep=;\na,b;c\n", ";"),
        ("", ","),
    ],
)
def test_delimiter(text, delimiter):
    assert sniff_delimiter(text) == delimiter


@pytest.mark.parametrize("block_bytes", [2, 1000])
def test_rows_carry_the_line_on_which_they_start(source_of, block_bytes):
    source = source_of(b'sep=;\r\n a ; "b;""c""" \r\n\r\n;;\r\n"x\r\ny";\x0c2\r\nlast')
    assert list(read_rows(read_blocks(source, block_bytes=block_bytes), ";")) == [
        (2, ["a", 'b;"c"']),
        (5, ["x\ny", "2"]),
        (7, ["last"]),
    ]


@pytest.mark.parametrize(
    ("text", "multiline"),
    [
        (b'a,b\n1,"2\n3,4\n', True),
        (b'a,b\n1,"2\n' + b"3,4\n" * 50_000, True),
        (b'a,b\n1,"2\n3,"4\n', False),
    ],
    ids=["short", "long", "two stray quotes"],
)
def test_an_open_quote_swallows_nothing(source_of, text, multiline):
    with pytest.raises(InputError, match=r"line 2: .*quote"):
        list(read_rows(read_blocks(source_of(text)), ",", multiline=multiline))
