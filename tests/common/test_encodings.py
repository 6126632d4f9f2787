import subprocess
import sys

import pytest

from pypilot_apps.common.blocks import read_blocks
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.encodings import codec_name
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import divide
from pypilot_apps.common.unpack import encoding_of
from tests.common.packing import gzipped, workbook

RUSSIAN = "город,x\nМосква,1\nКазань,2\n"  # noqa: RUF001


def text_of(what):
    return "".join(block.text for block in read_blocks(what))


@pytest.mark.parametrize(
    ("text", "encoding", "sure"),
    [
        (RUSSIAN, "cp1251", False),
        (RUSSIAN, "utf-8", True),
        (RUSSIAN, "utf-16-le", True),
        ("name\nMuñoz\n", "cp1252", False),
        ("名前,x\n東京,1\n大阪,2\n", "shift_jis", False),
        ("a,+AGE-,~{abcd~}\n", "ascii", True),
    ],
)
def test_the_guess_says_whether_it_is_sure(source_of, text, encoding, sure):
    for data in (text.encode(encoding), gzipped(text.encode(encoding))):
        source = source_of(data)
        assert (text_of(source), encoding_of(source).sure) == (text, sure)


def test_every_share_is_read_in_the_files_encoding(source_of):
    # Alone, the last letter would pass for a Western one.
    text = "1,2\n" * 100_000 + RUSSIAN + "1,2\n" * 100_000 + "я,3\n"
    shares = divide([source_of(text.encode("cp1251"))], 5)
    parts = []
    for [piece] in shares:
        encoding_of.cache_clear()
        parts.append(text_of(piece))
    assert "".join(parts) == text


@pytest.mark.parametrize("encoding", ["cp850", "mac-roman", "utf-16-be", "cp500", "utf-7"])
def test_a_given_encoding_holds_for_all_but_marked_files_and_workbooks(tmp_path, encoding):
    files = [*map("é\n".encode, (encoding, "utf-8-sig", "utf-16")), workbook({"a": [["é"]]})]
    for data in files:
        (tmp_path / "f").write_bytes(data)
        [source] = find_sources([tmp_path / "f"], encoding=codec_name(encoding))
        assert (text_of(source), encoding_of(source).sure) == ("é\n", True)


def test_text_in_a_second_encoding_is_refused_at_its_line(source_of):
    source = source_of("é\n\n".encode("utf-8-sig") + "é\n".encode("cp1252"))
    with pytest.raises(InputError, match="input, line 3: the byte 0xe9 is no text in utf-8"):
        text_of(source)
    assert text_of(source._replace(lenient=True)) == "é\n\n\ufffd\n"


@pytest.mark.parametrize("name", ["cp9999", "base64", "", "a\0"])
def test_names_of_no_encoding(name):
    with pytest.raises(ValueError, match="is not an encoding"):
        codec_name(name)


def test_plain_ascii_does_not_load_the_library(tmp_path):
    (tmp_path / "f").write_text("a,b\n")
    program = (
        "import sys; from pypilot_apps.common.blocks import read_text;"
        "print(read_text(sys.argv[1], 99), 'chardet' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "f"], text=True)
    assert output == "a,b\n False\n"
