import sys

import pytest

from pypilot_apps.common.errors import InputError
from tests import support
from tests.common.packing import gzipped, workbook

PROGRAMS = support.ROOT / "tests/common/programs"
APP = [sys.executable, PROGRAMS / "failing_app.py"]


@pytest.mark.parametrize(
    ("words", "status", "stream", "text"),
    [
        (["fail", "--help"], 0, "stdout", "Fails on every worker."),
        (["fail", "--wrong", "-picheck=1"], 2, "stderr", "No such option"),
        (["fail", "-picheck=1"], 1, "stderr", "app: data.csv, line 98, column C_MNTH: bad\n"),
    ],
)
def test_three_ranks_say_it_once(words, status, stream, text):
    outcome = support.run([*APP, *words], ranks=3)
    assert outcome.status == status
    assert getattr(outcome, stream).count(text) == 1
    assert "Traceback" not in outcome.stderr
    assert "later" not in outcome.stderr


def test_a_bad_pilot_option_gets_a_message():
    outcome = support.run([*APP, "fail", "-picheck=9"])
    assert outcome.status != 0
    assert "-picheck" in outcome.stderr
    assert "Traceback" not in outcome.stderr


def test_csv_and_gzip_need_no_extra_and_a_workbook_names_it(tmp_path):
    (tmp_path / "a").write_bytes(gzipped(b"1,2\n"))
    (tmp_path / "b").write_bytes(workbook({"data": [[1]]}))
    outcome = support.run([sys.executable, PROGRAMS / "without_extras.py"], cwd=tmp_path)
    rows, message = outcome.stdout.splitlines()
    assert rows == "[(1, ['1', '2'])]"
    assert message.startswith("b: reading a workbook needs the 'files' extra")


def test_a_file_name_cannot_forge_a_line():
    assert str(InputError("bad", "a\n$Q1.csv", 3)) == "a\\n$Q1.csv, line 3: bad"


@pytest.mark.parametrize(
    ("variables", "transports"),
    [
        ({"MPI_LOCALNRANKS": "2", "PMI_SIZE": "2"}, "self,sm"),
        ({"MPI_LOCALNRANKS": "2", "PMI_SIZE": "4"}, None),
        ({"MPI_LOCALNRANKS": "2", "PMI_SIZE": "2", "UCX_TLS": "tcp"}, "tcp"),
        ({"MPI_LOCALNRANKS": "2", "PMI_SIZE": "2", "I_MPI_ROOT": "/opt/intel"}, None),
        ({"PMI_SIZE": "2"}, None),
        ({}, None),
    ],
)
def test_only_an_untuned_mpich_on_one_host_does_without_the_network(variables, transports):
    program = (
        "import os; from pypilot_apps.common.entry import hasten_start_and_exit as hasten;"
        f"os.environ = {variables}; hasten(); print(os.environ.get('UCX_TLS'))"
    )
    assert support.run([sys.executable, "-c", program]).stdout == f"{transports}\n"
