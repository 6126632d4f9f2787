import pytest

from pypilot_apps.common.errors import InputError
from tests.common.packing import gzipped, workbook

PROGRAM = """
    import sys
    import click
    from pypilot_apps.common.entry import run
    from pypilot_apps.common.errors import ErrorRelay, InputError
    from pypilot_apps.common.sources import Source

    @click.group()
    def app():
        pass

    @app.command()
    @click.pass_obj
    def fail(pilot):
        "Fails on every worker."
        def work(index):
            relay.report(InputError("bad", Source("data.csv", "", 0), 100 - index, "C_MNTH"))

        workers = [pilot.process(work, index) for index in range(1, pilot.size)]
        relay = ErrorRelay(pilot, workers)
        with pilot.start():
            error = relay.earliest(InputError("later", Source("more.csv", "", 0, 1), 1))
        raise error

    run(app, "app")
"""


@pytest.mark.parametrize(
    ("words", "status", "stream", "text"),
    [
        (["fail", "--help"], 0, "stdout", "Fails on every worker."),
        (["fail", "--wrong", "-picheck=1"], 2, "stderr", "No such option"),
        (["fail", "-picheck=1"], 1, "stderr", "app: data.csv, line 98, column C_MNTH: bad\n"),
    ],
)
def test_three_ranks_say_it_once(launch, words, status, stream, text):
    outcome = launch(PROGRAM, *words, ranks=3)
    assert outcome.status == status
    assert getattr(outcome, stream).count(text) == 1
    assert "Traceback" not in outcome.stderr
    assert "later" not in outcome.stderr


def test_a_bad_pilot_option_gets_a_message(launch):
    outcome = launch(PROGRAM, "fail", "-picheck=9")
    assert outcome.status != 0
    assert "-picheck" in outcome.stderr
    assert "Traceback" not in outcome.stderr


def test_csv_and_gzip_need_no_extra_and_a_workbook_names_it(launch, tmp_path):
    (tmp_path / "a").write_bytes(gzipped(b"1,2\n"))
    (tmp_path / "b").write_bytes(workbook({"data": [[1]]}))
    outcome = launch("""
        import sys
        sys.modules.update(dict.fromkeys(["isal", "python_calamine", "pyarrow", "numpy"]))
        from pypilot_apps.common import blocks, discovery, errors, tables

        [source] = discovery.find_sources(["a"])
        print(list(tables.read_rows(blocks.read_blocks(source), ",")))
        try:
            discovery.find_sources(["b"])
        except errors.InputError as error:
            print(error)
    """)
    rows, message = outcome.stdout.splitlines()
    assert rows == "[(1, ['1', '2'])]"
    assert message.startswith("b: reading a workbook needs the 'files' extra")


def test_a_file_name_cannot_forge_a_line():
    assert str(InputError("bad", "a\n$Q1.csv", 3)) == "a\\n$Q1.csv, line 3: bad"
