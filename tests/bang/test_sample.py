import pytest

from pypilot_apps.bang.sample import write_sample
from tests.bang import reference
from tests.bang.helpers import bang, solve


@pytest.mark.parametrize("records", [0, 1, 15, 3000])
def test_sample_has_the_original_layout(tmp_path, records):
    path = tmp_path / "sample.csv"
    write_sample(path, records, 0)
    header, *lines = path.read_bytes().splitlines(keepends=True)
    assert header == reference.HEADER.encode() + b"\r\n"
    assert [len(line) for line in lines] == [63] * records
    assert solve([path], 2) == reference.answers([path])
    assert list(tmp_path.iterdir()) == [path]


def test_both_layouts_hold_the_same_realistic_records(tmp_path):
    original, modern = tmp_path / "original.csv", tmp_path / "modern.csv"
    write_sample(original, 100_000, 0)
    write_sample(modern, 100_000, 0, with_case=True)
    lines = solve([modern])
    records, _, collisions, _ = lines[0].split()
    assert 2.4 < int(records) / int(collisions) < 2.9
    assert [line.split(",")[1] for line in lines[1:15]] == list(map(str, range(1999, 2013)))
    assert lines[16] == solve([original])[16]
    assert b",01," not in modern.read_bytes()


def test_the_seed_decides(tmp_path):
    (tmp_path / "a").write_text("old")
    words = "--make-sample", "a", "--records", "500", "--seed", "7", "--overwrite"
    outcome = bang(*words, ranks=2, cwd=tmp_path)
    assert (outcome.status, outcome.stdout) == (0, "")
    write_sample(tmp_path / "b", 500, 7)
    write_sample(tmp_path / "c", 500, 8)
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c


def test_a_link_is_written_through(tmp_path):
    link = tmp_path / "link.csv"
    link.symlink_to("real.csv")
    write_sample(link, 2, 0)
    assert link.is_symlink()
    assert len(reference.read(tmp_path / "real.csv")) == 2
