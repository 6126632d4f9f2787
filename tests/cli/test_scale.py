import csv
import json
import math
import os
import signal
import sys

import pytest
from click.testing import CliRunner

from pypilot._cli.scale import csv_file, graphs
from pypilot._cli.scale.command import scale
from pypilot._cli.scale.phases import PhaseError, reported_seconds
from pypilot._cli.scale.study import Run, default_phases, left_out, speedup, summarise
from pypilot._launch.attempt import Launch, capture
from tests import support
from tests.cli.helpers import assert_gone

# Rank 0 reports times that follow from the job's size, and the job fails at the size in $1.
PHASES = """
size=${PMI_SIZE:-$OMPI_COMM_WORLD_SIZE}
[ "$size" = "$1" ] && exit 5
[ "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}" = 0 ] || exit 0
echo "{\\"seconds\\": {\\"T0\\": $((12 / size)), \\"T9\\": 2}}"
"""


def study(times=None, phase="T0", command="prog", cores=2):
    times = times or {1: [9.0, 8.0, 7.5], 2: [4.0, 5.0, 3.0], 4: [4.0, 4.0, 8.0]}
    runs = [Run(n, {"wall": t + 1, phase: t}) for n, repeats in times.items() for t in repeats]
    return summarise(runs, command, cores)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_phases_are_timed_on_real_ranks(pypilot, tmp_path):
    words = ["-n", "3,1", "--repeat", 2, "-o", "g.svg", "--", "sh", "-c", PHASES, "sh", "never"]
    outcome = pypilot("scale", *words)
    assert outcome.status == 0, outcome.stderr
    columns = ("phase", "processes", "repeats", "median_seconds", "speedup", "efficiency")
    figures = [[row[name] for name in columns] for row in rows(tmp_path / "g.csv")]
    assert [row[:3] for row in figures[:2]] == [["wall", "1", "2"], ["wall", "3", "2"]]
    assert figures[2:] == [
        ["T0", "1", "2", "12", "1", "1"],
        ["T0", "3", "2", "4", "3", "1"],
        ["T9", "1", "2", "2", "1", "1"],
        ["T9", "3", "2", "2", "1", "0.333333"],
    ]
    assert (tmp_path / "g.svg").read_text().count('<g id="axes_') == 6
    assert outcome.stdout.splitlines()[-1].split() == ["T9", "3", "2", "2", "2", "1.00", "33%"]


@pytest.mark.long
def test_a_command_with_stray_bytes_can_be_drawn(pypilot, tmp_path):
    outcome = pypilot("scale", "-n", 1, "--repeat", 1, "--", "true", os.fsdecode(b"caf\xe9"))
    assert outcome.status == 0, outcome.stderr
    assert csv_file.read(tmp_path / "scale.csv").command == r"true 'caf\udce9'"


def test_a_failure_keeps_the_runs_before_it(pypilot, tmp_path):
    outcome = pypilot("scale", "-n", "1,2", "--", "sh", "-c", PHASES, "sh", "2")
    assert outcome.status == 5
    assert "the command failed at -n 2, with status 5" in outcome.stderr
    assert {row["processes"] for row in rows(tmp_path / "scale.csv")} == {"1"}


@pytest.mark.parametrize("how", ["ctrl-c", "sigterm"])
def test_a_signal_ends_the_job(start_pypilot, how):
    words = ["scale", "-n", 2, "--", "sh", "-c", "echo $$ >&2; exec sleep 300"]
    process = start_pypilot(*words, start_new_session=True)
    pids = []
    while len(pids) < 2:
        line = process.stderr.readline()
        assert line
        pids += [int(line)] if line.strip().isdecimal() else []
    if how == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.terminate()
    outcome = support.finish(process)
    assert outcome.status == (130 if how == "ctrl-c" else 143)
    assert "Traceback" not in outcome.stderr
    assert_gone(pids)


def test_a_job_that_overruns_is_stopped():
    job = Launch(None, 1, ["sh", "-c", "echo $$; exec sleep 300"], timeout=0.3)
    output = []
    with pytest.raises(TimeoutError):
        capture(job, output.append, output.append)
    assert not any(os.path.exists(f"/proc/{pid}") for pid in "".join(output).split())


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ('{"seconds": {"T0": 1.5, "T9": 2}}', {"T0": 1.5, "T9": 2}),
        ('{"seconds": 3}\r\n', {"seconds": 3}),
        ('{"a" b\n{"seconds": 1}\n{"seconds": 2}\n{"c": 3}\ndone', {"seconds": 2}),
        (json.dumps({"seconds": 1, "parts": [{"seconds": 9}]}, indent=2), {"seconds": 1}),
        ('{"seconds": {"a": true, "b": "1", "c": NaN, "d": -1, "e": 1e999, "f": 0}}', {"f": 0}),
        ('{"seconds": {"wall": 1}}', {"wall (reported)": 1}),
        (r'{"seconds": {"": 1, " \ud800\n! ": 2}}', {"unnamed": 1, r"\ud800\n!": 2}),
        ("seconds: 3", {}),
        ("$T0,2,1.5\r\n$Q2,2,7\n$T2,2,0.0\n$T9,2,3", {"T0": 1.5, "T2": 0, "T9": 3}),
        (" $Tsolve ,   2,  0.15E+01 \nsee $T1,2,3\n$T0,P,seconds", {"Tsolve": 1.5}),
        ("$T0,2,3\n$T0,2,5\n$T0,2,4", {"T0": 5}),
        ('$T0,2,0.1\n$T1,2,1\n{"seconds": {"T0": 0.125}}', {"T0": 0.125, "T1": 1}),
    ],
)
def test_reported_seconds(output, expected):
    assert reported_seconds(output, 2) == expected


@pytest.mark.parametrize("time", ["", "1,5", "-1", "nan", "****"])
def test_a_time_line_without_a_time_is_refused(time):
    with pytest.raises(PhaseError, match="does not end in seconds"):
        reported_seconds(f"$T0,2,{time}\n", 2)


@pytest.mark.long
def test_separate_copies_of_a_serial_program_are_refused(pypilot, tmp_path):
    words = ["-n", 2, "--repeat", 1, "--", "echo", "$T0,1,2.5"]
    outcome = pypilot("scale", *words)
    assert outcome.status == 1
    assert "had 2 process(es), but the line $T0,1,2.5 says 1" in outcome.stderr
    assert pypilot("scale", "--trust-phases", *words).status == 0
    assert csv_file.read(tmp_path / "scale.csv").phases["T0"][0].median == 2.5


@pytest.mark.long
def test_bangs_phases_are_timed_more_finely_than_it_prints_them(pypilot, tmp_path):
    assert pypilot("run", "-n", 1, "bang", "--make-sample", "a.csv", "--records", 500).status == 0
    outcome = pypilot("scale", "-n", "1,2", "--repeat", 1, "--", "bang", "a.csv", 2)
    assert outcome.status == 0, outcome.stderr
    phases = csv_file.read(tmp_path / "scale.csv").phases
    assert list(phases) == ["wall", "T0", "T2", "T9"]
    assert all(point.median > 0 for points in phases.values() for point in points)


def test_speedup_without_a_serial_run_or_a_measurable_time():
    base, larger, instant = study({2: [6.0], 4: [4.0], 8: [0.0]}).phases["T0"]
    assert [speedup(base, point.median) for point in (base, larger)] == [2, 3]
    assert math.isnan(speedup(base, instant.median))


def test_phases_that_only_some_have_are_left_out():
    runs = [Run(1, {"wall": 2, "a": 1}), Run(2, {"wall": 1})]
    assert list(summarise(runs, "prog", 2).phases) == ["wall"]
    assert left_out(runs) == ["Not every run reported 'a', so it is left out."]
    assert default_phases([study({1: [0.0], 2: [0.0]})]) == ["wall"]
    assert default_phases([study(), study()]) == ["T0"]
    assert default_phases([study(), study(phase="load")]) == ["wall"]


def test_the_graphs_show_the_figures():
    figure = graphs.draw({"old": study()}, ["T0"])
    time, gain, efficiency = figure.axes
    for axes, values in ((time, [8, 4, 4]), (gain, [1, 2, 2]), (efficiency, [1, 1, 0.5])):
        assert list(axes.containers[0].lines[0].get_ydata()) == values
        assert axes.get_xlabel() == "Processes"
        assert axes.get_ylabel()
        assert [patch.get_x() for patch in axes.patches] == [2]
    bars = time.containers[0].lines[2][0].get_segments()
    assert [list(bar[:, 1]) for bar in bars] == [[7.5, 9], [3, 5], [4, 8]]
    assert list(gain.lines[-1].get_ydata()) == [1, 2, 4]
    assert not graphs.draw({"old": study(cores=4)}, ["T0"]).axes[0].patches


def test_saved_tables_are_drawn_together_and_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hostile = {"phase": r"=1+$\bad{$", "command": "@SUM(A1)"}
    old, new = study(**hostile), study({2: [1.0], 8: [0.0]}, **hostile)
    csv_file.write(old, tmp_path / "_old.csv")
    csv_file.write(new, tmp_path / "new.csv")
    assert rows(tmp_path / "new.csv")[-1]["phase"].startswith("'=")
    assert rows(tmp_path / "new.csv")[-1]["command"].startswith("'@")
    assert csv_file.read(tmp_path / "_old.csv") == old
    result = CliRunner().invoke(scale, ["_old.csv", "new.csv", "-o", "both.svg"])
    assert result.exit_code == 0, result.output
    drawing = (tmp_path / "both.svg").read_text()
    assert "_old: median and range of 3 runs" in drawing
    assert "new: one run" in drawing


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_a_table_saved_by_a_spreadsheet(tmp_path, encoding):
    timed = study(phase="загрузка данных")
    csv_file.write(timed, path := tmp_path / "a.csv")
    saved = path.read_text("utf-8").replace(",", ";").replace(".", ",").replace("\n", "\r\n;;\r\n")
    path.write_bytes(f"My runs\r\n{saved}".encode(encoding))
    assert csv_file.read(path) == timed


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pypilot_scale_version", "version", "not a CSV from `pypilot scale`"),
        ("prog,1", "prog,2", "line 2: format version 2 is newer"),
        ("T0,2,3,4,", "T0,2,3,soon,", "line 6: median_seconds is 'soon'"),
        ("T0,2,3,4,", "T0,2,3,40,", "line 6: the median is not between"),
        ("T0,2,", "T0,1,", "line 6: phase 'T0' has a second row for 1"),
        ("T0,4,", 'T0,"4,000",', "line 7: processes is '4,000'"),
        ("7.5", "7,5", "line 5: 12 cells under a header of 11"),
        ("cores", "kerne", "line 2: cores is missing"),
    ],
)
def test_a_damaged_table_is_refused(tmp_path, old, new, message):
    csv_file.write(study(), path := tmp_path / "a.csv")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(csv_file.TableError, match=message):
        csv_file.read(path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-n 1,0 -- true", "not a list of process counts"),
        ("-- true", "give -n to time a command"),
        ("-n 1 -o g.csv -- true", "must end in one of"),
        ("-n 1 -o absent/g.png -- true", "absent is not a folder"),
        ("-n 1 -o data.png -- true", "The figures would overwrite it"),
        ("-n 1 -o out.png -- cp data.csv out.csv", "the command uses out.csv"),
        ("-n 1 old.csv", "Leave it out to draw"),
        ("absent.csv", "cannot read absent.csv"),
        ("--phase T1 old.csv", "cannot draw T1: old has wall, T0"),
    ],
)
def test_misuse_is_explained_and_harms_nothing(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("precious")
    csv_file.write(study(), tmp_path / "old.csv")
    result = CliRunner().invoke(scale, words.split())
    assert result.exit_code != 0
    assert message in result.stderr
    assert (tmp_path / "data.csv").read_text() == "precious"
    assert sorted(os.listdir()) == ["data.csv", "old.csv"]


def test_without_matplotlib_the_extra_is_named():
    source = "import sys; sys.modules['matplotlib'] = None; import pypilot._cli.main as m; m.main()"
    outcome = support.run([sys.executable, "-c", source, "scale", "-n", "1", "true"])
    assert outcome.status == 1
    assert "pip install 'pypilot[plot]'" in outcome.stderr
