"""Every form of a table gives the answers of the clean file."""

import pytest

from pypilot_apps.bang import parts
from pypilot_apps.bang.reader import Reader
from pypilot_apps.common import compiled
from tests import support
from tests.bang import reference
from tests.bang.forms import FORMS, halves
from tests.bang.helpers import ALL_QUERIES, bang, results, solve, table, write

both_editions = pytest.mark.parametrize("with_case", [False, True], ids=["original", "with-case"])


@both_editions
@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_clean_answer(tmp_path, small_blocks, form, with_case):
    rows = table(60, with_case=with_case)
    expected = reference.answers([write(tmp_path / "clean.csv", rows)])
    path = write(tmp_path / "form", FORMS[form](rows))
    assert solve([path]) == expected
    assert solve([path], 4) == expected


@pytest.mark.parametrize("ranks", [None, 4])
def test_all_forms_together_are_one_database(tmp_path, ranks):
    header, *rows = table(40, with_case=True)
    paths, clean = [], []
    for number, (name, form) in enumerate(FORMS.items()):
        own = [header, *([*row[:-1], str(int(row[-1]) + 100 * number)] for row in rows)]
        paths.append(write(tmp_path / name, form(own)))
        clean.append(write(tmp_path / f"clean-{name}", own))
    expected = reference.answers(clean)
    outcome = bang(*paths, *ALL_QUERIES, ranks=ranks)
    assert results(outcome) == expected
    assert outcome.stderr.count("is skipped") == 3
    assert "zip-with-notes[readme.txt] has no header and no record" in outcome.stderr


@pytest.mark.long
@pytest.mark.parametrize("form", FORMS)
def test_form_alone_on_real_ranks(tmp_path, form):
    rows = table(300, seed=1)
    expected = reference.answers([write(tmp_path / "clean.csv", rows)])
    path = write(tmp_path / "form", FORMS[form](rows))
    assert results(bang(path, *ALL_QUERIES)) == expected
    assert results(bang(path, *ALL_QUERIES, ranks=4)) == expected


@both_editions
@pytest.mark.parametrize(
    "form",
    [
        *(
            "quoted",
            "r-csv",
            "cr",
            "wide-spaces",
            "mixed-line-ends",
            "floats",
            "spaces",
            "mixed-spellings",
            "column-added",
        ),
        *("clean", "lf", "semicolons", "tabs", "zeros-stripped", "pandas", "lower-case"),
        *("reordered", "reordered-stripped", "padded-case", "empty-vehicle-counts", "french", "gz"),
    ],
)
def test_only_the_top_of_a_plain_file_is_parsed(
    tmp_path, small_blocks, monkeypatch, form, with_case
):
    support.need(compiled.scanner_class(), "the scanner is not compiled")
    parsed = []
    parse = Reader.parse
    monkeypatch.setattr(Reader, "parse", lambda *args: parsed.append(args) or parse(*args))
    solve([write(tmp_path / "form", FORMS[form](table(100, with_case=with_case)))])
    assert sum(len(block.raw.splitlines()) for _, block in parsed) <= 6


def test_a_repeated_title_is_no_record_wherever_a_block_ends(tmp_path, monkeypatch):
    first, second = halves(table(6))
    expected = reference.answers([write(tmp_path / "clean.csv", table(6))])
    title = ["2001"] + [""] * 21
    path = write(tmp_path / "form", [title, *first, title, *second])
    for size in range(200, 1000, 20):
        monkeypatch.setattr(parts, "_BLOCK_BYTES", size)
        assert solve([path]) == expected
