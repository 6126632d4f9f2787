"""The installed command, on real ranks."""

import csv
import gzip
import json
import os
import random
import re
import shlex
import subprocess

import pytest

from pypilot_apps.gtrace.sample import write_sample
from tests import support
from tests.common.packing import gzipped
from tests.gtrace.forms import FORMS, counts_of, job_rows, task_rows, text
from tests.gtrace.test_counting import damage, reference

long = pytest.mark.long
ROWS = job_rows(60)
PARTS_0_TO_15 = """\
Event Type        Count
SUBMIT            22394
SCHEDULE          22392
EVICT                 1
FAIL                265
FINISH            11434
KILL               6597
LOST                  0
UPDATE_PENDING        0
UPDATE_RUNNING        0
"""


@pytest.fixture
def gtrace(tmp_path):
    def gtrace(*words, **options):
        return support.run([support.BIN / "gtrace", *words], cwd=tmp_path, **options)

    return gtrace


def counts(outcome):
    assert outcome.status == 0, outcome.stderr
    return [int(line.split()[1]) for line in outcome.stdout.splitlines()[1:]]


def only_message(outcome):
    assert (outcome.status, outcome.stdout) == (1, ""), outcome.stderr
    assert "Traceback" not in outcome.stderr
    # A launcher may add lines of its own about the status.
    [message] = re.findall(r"^gtrace: (.*)", outcome.stderr, re.MULTILINE)
    return message


@pytest.mark.parametrize(
    "ranks", [None, 3, *(pytest.param(ranks, marks=long) for ranks in (1, 2, 4, 8, 16, 19))]
)
def test_the_real_parts(gtrace, data, ranks):
    outcome = gtrace(data / "gtrace/job_events", ranks=ranks, deadline=120)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, PARTS_0_TO_15, "")


# 120 is Python's status for output that could not be written.
@pytest.mark.parametrize(("redirection", "status"), [("2>&-", 0), ("2</dev/null", 120)])
def test_a_useless_stderr_does_not_cost_the_answer(tmp_path, redirection, status):
    (tmp_path / "events").write_text(text(ROWS))
    line = f"gtrace events --verbose --progress {redirection}"
    outcome = support.run(["sh", "-c", line], cwd=tmp_path)
    assert outcome.status == status
    assert outcome.stdout.split()[4::2] == list(map(str, counts_of(ROWS)))


def test_real_task_events_as_json_shared_by_byte_ranges(gtrace, data):
    [part] = (data / "gtrace/task_events").iterdir()
    outcome = gtrace(part, "--json", "--verbose", "--progress", "-picheck=2", ranks=2)
    report = json.loads(outcome.stdout)
    rows = list(csv.reader(part.read_text().splitlines()))
    assert list(report["counts"].values()) == counts_of(rows, 5)
    assert list(report["counts"]) == PARTS_0_TO_15.split()[3::2]
    assert report["processes"] == 2
    assert report["seconds"] > 0
    assert len(re.findall(r"process [01] of 2 on .*\(bytes \d+ to \d+\)\n", outcome.stderr)) == 2
    assert outcome.stderr.count("gtrace: counting: 100%") == 1


@pytest.mark.parametrize("ranks", [None, 4])
def test_all_forms_together(gtrace, tmp_path, ranks):
    for name, form in FORMS.items():
        (tmp_path / name).write_bytes(form(ROWS))
    assert counts(gtrace(*FORMS, ranks=ranks)) == counts_of(ROWS * len(FORMS))


@long
@pytest.mark.parametrize("form", FORMS)
def test_each_form_alone_on_four_ranks(gtrace, tmp_path, form):
    (tmp_path / "events").write_bytes(FORMS[form](ROWS))
    assert counts(gtrace("events", ranks=4)) == counts_of(ROWS)


@long
@pytest.mark.parametrize("seed", range(16))
def test_random_damage_on_real_ranks(gtrace, tmp_path, seed):
    data = damage(text(ROWS).encode(), random.Random(seed))
    (tmp_path / "events").write_bytes(data)
    outcome = gtrace("events", ranks=4)
    if expected := reference(data):
        assert counts(outcome) == expected
    else:
        assert only_message(outcome).startswith("events, line ")


@pytest.mark.parametrize("ranks", [None, 3])
def test_of_several_faults_the_earliest_is_told_once(gtrace, tmp_path, ranks):
    (tmp_path / "good").write_text(text(ROWS))
    (tmp_path / "cut").write_bytes(gzipped(text(ROWS).encode())[:-8])
    (tmp_path / "bad").write_text(text([*ROWS, ["1", "2"]]))
    message = only_message(gtrace("good", "cut", "bad", ranks=ranks))
    assert message.startswith("cut, line 61: the compressed data is cut off")


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_mix_of_tables_is_refused(gtrace, tmp_path, ranks):
    (tmp_path / "jobs").write_bytes(gzipped(text(ROWS).encode()))
    (tmp_path / "tasks").write_bytes(gzipped(text(task_rows(9)).encode()))
    assert only_message(gtrace("tasks", "jobs", ranks=ranks)) == (
        "jobs: this is job_events (8 fields), but tasks is task_events (13 fields); "
        "count one table at a time"
    )


def test_a_missing_file_and_no_file(gtrace):
    assert only_message(gtrace("absent", ranks=2)) == "absent: no such file or directory"
    assert gtrace().status == 2


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("part-00001-of-00500.csv.gz.crdownload", b"\x1f", "is an unfinished or renamed part"),
        ("Copy of part-00001-of-00500.csv", b"1", "is an unfinished or renamed part"),
        ("part-00001-of-00500.csv", b"", "the file is empty"),
    ],
)
def test_a_lost_part_is_refused_unless_allowed(gtrace, tmp_path, name, content, problem):
    (tmp_path / "part-00000-of-00500.csv").write_text(text(ROWS))
    (tmp_path / "part-00000-of-00500.csv.md5").write_text("0")
    (tmp_path / name).write_bytes(content)
    refused = gtrace(".")
    assert (refused.status, refused.stdout) == (1, "")
    assert name in refused.stderr and f"{problem}; replace it" in refused.stderr
    allowed = gtrace(".", "--allow-incomplete", ranks=2)
    assert counts(allowed) == counts_of(ROWS)
    assert allowed.stderr.count(f"{problem}, and is left out") == 1


def test_an_empty_download_may_be_left_out(gtrace, tmp_path):
    (tmp_path / "part-00000-of-00500.csv").write_text(text(ROWS))
    (tmp_path / "part-00001-of-00500.csv.gz").touch()
    assert gtrace(".").status == 1
    allowed = gtrace(".", "--allow-incomplete")
    assert counts(allowed) == counts_of(ROWS)
    assert "the file is empty, and is left out" in allowed.stderr


def test_a_gap_is_refused_only_in_a_table_that_is_nearly_whole(gtrace, tmp_path):
    names = [f"part-{number:05}-of-00020.csv" for number in range(20)]
    for name in names:
        (tmp_path / name).write_text(text(ROWS))
    assert counts(gtrace(*names[:19])) == counts_of(ROWS * 19)
    assert counts(gtrace(*names[::2])) == counts_of(ROWS * 10)
    (tmp_path / names[7]).unlink()
    refused = gtrace(".")
    assert (refused.status, refused.stdout) == (1, "")
    assert "part-00007-of-00020 is missing" in refused.stderr
    assert counts(gtrace(".", "--allow-incomplete")) == counts_of(ROWS * 19)


def test_an_empty_table_warns_and_a_full_disk_gets_a_message(gtrace, tmp_path):
    (tmp_path / "events").write_bytes(gzipped(b""))
    outcome = gtrace("events")
    assert counts(outcome) == [0] * 9
    assert "events is empty" in outcome.stderr
    assert "there are no events" in outcome.stderr

    support.need(os.path.exists("/dev/full"), "there is no /dev/full")
    with open("/dev/full", "w") as full:
        outcome = gtrace("events", stdout=full)
    assert outcome.status != 0
    assert "No space left" in outcome.stderr
    assert "Traceback" not in outcome.stderr


def test_processes_that_see_different_files_give_no_table(tmp_path):
    for rank, rows in enumerate([ROWS, ROWS[:30]]):
        (tmp_path / str(rank)).mkdir()
        (tmp_path / str(rank) / "events").write_text(text(rows))
    command = [support.BIN / "gtrace", "events"]
    job = ["-wdir", tmp_path / "0", *command, ":", "-n", 1, "-wdir", tmp_path / "1", *command]
    assert "the processes saw different files" in only_message(support.run(job, ranks=1))


@pytest.mark.parametrize(("ranks", "name"), [(None, "-"), (2, "/dev/stdin")])
def test_standard_input(gtrace, tmp_path, ranks, name):
    (tmp_path / "events").write_bytes(FORMS["semicolons"](ROWS))
    with subprocess.Popen(["cat", tmp_path / "events"], stdout=subprocess.PIPE) as cat:
        outcome = gtrace(name, ranks=ranks, stdin=cat.stdout)
    if ranks and support.OPEN_MPI:
        assert "cannot be read under Open MPI's launcher" in only_message(outcome)
    else:
        assert counts(outcome) == counts_of(ROWS)


@pytest.mark.long
def test_the_sample_depends_only_on_its_size_and_seed(gtrace, tmp_path):
    def contents(folder):
        return {part.name: part.read_bytes() for part in (tmp_path / folder).iterdir()}

    made = gtrace("--make-sample", "new/a", "--rows", 9000, "--seed", 5, ranks=2)
    assert (made.status, made.stdout) == (0, "Wrote 9,000 rows in 3 parts to new/a\n")
    write_sample(tmp_path / "same", 9000, 5)
    write_sample(tmp_path / "other", 9000, 6)
    assert contents("new/a") == contents("same") != contents("other")

    expected = reference(b"".join(map(gzip.decompress, contents("same").values())))
    assert sum(expected) == 9000
    assert counts(gtrace("same")) == expected

    assert "already holds parts" in only_message(gtrace("--make-sample", "same"))
    assert "cannot write here" in only_message(
        gtrace("--make-sample", f"same/{min(contents('same'))}")
    )
    assert contents("same") == contents("new/a")


def test_the_manuals_example(gtrace):
    manual = (support.ROOT / "docs/gtrace.md").read_text(encoding="utf-8")
    session = re.search(r"```console\n(.*?)```", manual, re.DOTALL)[1]
    steps = re.findall(r"^\$ (?:mpiexec -n (\d+) )?gtrace (.*)\n([^$]*)", session, re.MULTILINE)
    assert len(steps) == 2
    for ranks, words, printed in steps:
        assert gtrace(*shlex.split(words), ranks=ranks).stdout == printed
