import json
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict

import pytest

from pypilot._launch.launcher import LaunchError, available_cores, family_of, launcher_for
from pypilot._transport.probe import Library, NoLibrary, loaded_library
from tests import support
from tests.cli.helpers import PROGRAMS, SLEEPER, SUM, WAITER, assert_gone


def test_a_script_runs_on_more_ranks_than_cores(pypilot, tmp_path):
    (tmp_path / "sum.py").write_text(SUM)
    ranks = min(available_cores() + 1, 9)
    outcome = pypilot("run", "-n", ranks, "sum.py")
    assert (outcome.status, outcome.stdout) == (0, f"sum {sum(range(ranks))} of {ranks}\n")


def test_arguments_arrive_as_typed(pypilot):
    arguments = [
        "-n",
        "7",
        ":",
        "",
        "a  b",
        "--map-by",
        "--help",
        "--",
        "it's",
        "$HOME",
        "*",
        "é\n",
    ]
    source = "import json, sys; print(json.dumps([sys.prefix, *sys.argv[1:]]))"
    outcome = pypilot("run", "-n", 1, "python", "-c", source, *arguments)
    assert json.loads(outcome.stdout) == [sys.prefix, *arguments]


def test_a_program_never_meets_the_pi_options_and_its_children_do_not_get_them(pypilot, tmp_path):
    source = """import subprocess, sys
print(sys.argv[1:])
import pypilot as pi
pi.spmd(id)
subprocess.run([sys.executable, "-c", "import pypilot; pypilot.spmd(id)"], cwd="child", check=True)
"""
    (tmp_path / "early.py").write_text(source)
    (tmp_path / "child").mkdir()
    outcome = pypilot("run", "-n", 2, "early.py", "-pisvc=j", "-pixels", "-pilog=my run")
    assert (outcome.status, outcome.stdout) == (0, "['-pixels']\n" * 2)
    assert (tmp_path / "my run.trace").exists() and not list((tmp_path / "child").iterdir())


@pytest.mark.parametrize("options", [["-u"], []])
def test_lines_stay_whole(pypilot, options):
    outcome = pypilot("run", "-n", 3, "python", *options, PROGRAMS / "talker.py")
    for text in (outcome.stdout, outcome.stderr):
        numbers = defaultdict(list)
        for name, number, filling, end in map(str.split, text.splitlines()):
            assert (filling.replace(name, ""), end) == ("", "end")
            numbers[name].append(int(number))
        assert list(numbers.values()) == [list(range(1500))] * 3


def test_a_prompt_is_shown_and_a_last_unfinished_line_is_kept(start_pypilot):
    source = """import pypilot as pi
pi.spmd(lambda team: team.index or print(input("name? ").upper(), end=""))"""
    process = start_pypilot("run", "-n", 2, "python", "-c", source, stdin=subprocess.PIPE)
    assert process.stdout.read(6) == "name? "
    assert process.communicate("ada\n", timeout=60)[0] == "ADA"


def test_output_that_cannot_be_written_fails_the_job(pypilot):
    with open("/dev/full", "w") as full:
        outcome = pypilot("run", "-n", 2, "echo", "result", stdout=full)
    assert outcome.status == 1 and "cannot write the output: No space" in outcome.stderr


def test_a_job_ends_when_its_reader_has_gone(start_pypilot):
    process = start_pypilot("run", "-n", 2, "yes")
    assert process.stdout.readline() == "y\n"
    process.stdout.close()
    assert support.finish(process).status != 0


def test_a_launcher_that_labels_lines_keeps_the_output(pypilot):
    option = "--output tag" if support.OPEN_MPI else "-prepend-rank"
    outcome = pypilot("run", "-n", 2, "echo", "up", env={"PYPILOT_LAUNCHER": f"mpiexec {option}"})
    assert "1]" in outcome.stdout


def test_commands_of_an_unactivated_environment_are_found(pypilot):
    outcome = pypilot("run", "-n", 1, "pypilot", "--version")
    assert outcome.stdout.startswith("pypilot, version")


def test_status_stdin_and_the_users_mpi_settings_are_passed_on(start_pypilot, tmp_path):
    (tmp_path / "job").write_text('#!/bin/sh\nread word; echo "$word $OMPI_MCA_mine"; exit 7\n')
    (tmp_path / "job").chmod(0o755)
    batch_job = {"SLURM_PROCID": "0", "OMPI_MCA_mine": "b"}
    process = start_pypilot("run", "-n1", "job", stdin=subprocess.PIPE, env=batch_job)
    stdout, _ = process.communicate("a\n", timeout=60)
    assert (process.returncode, stdout) == (7, "a b\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_every_rank(start_pypilot, number):
    process = start_pypilot("run", "-n", 2, "python", "-c", SLEEPER)
    pids = [int(process.stdout.readline().split()[1]) for _ in range(2)]
    process.send_signal(number)
    assert support.finish(process).status != 0
    assert_gone(pids)


def test_ctrl_c_gives_pypilots_report(start_pypilot):
    process = start_pypilot("run", "-n", 2, "python", "-c", WAITER, start_new_session=True)
    assert process.stdout.readline() == "ready\n"
    os.killpg(process.pid, signal.SIGINT)
    outcome = support.finish(process)
    assert outcome.status == 130
    assert "Where the processes were" in outcome.stderr


def test_a_program_may_catch_ctrl_c_and_a_second_ends_it(start_pypilot):
    catch = r"import os, signal; signal.signal(signal.SIGINT, lambda *_: os.write(1, b'caught\n'))"
    process = start_pypilot("run", "-n", 1, "python", "-c", f"{catch}\n{SLEEPER}")
    pid = int(process.stdout.readline().split()[1])
    process.send_signal(signal.SIGINT)
    assert "caught\n" in iter(process.stdout.readline, "")
    time.sleep(0.5)  # Sooner, it would pass for an echo of the first.
    process.send_signal(signal.SIGINT)
    status = support.finish(process).status
    assert status == 130 or not support.OPEN_MPI  # MPICH's launcher gives its own, which may be 0.
    assert_gone([pid])


def test_with_no_input_no_rank_waits_for_some(pypilot):
    assert pypilot("run", "-n", 2, "wc", "-c").stdout.split() == ["0", "0"]


def test_a_missing_program_is_named(pypilot):
    outcome = pypilot("run", "-n", 2, "absent.py")
    assert outcome.status == 127
    assert "'absent.py' is neither a file nor a command" in outcome.stderr


def test_without_a_library_one_process_runs_and_more_are_refused(pypilot, tmp_path, no_library):
    (tmp_path / "sum.py").write_text(SUM)
    assert pypilot("run", "-n", 1, "sum.py", env=no_library).stdout == "sum 0 of 1\n"
    outcome = pypilot("run", "-n", 2, "sum.py", env=no_library)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "pip install 'pypilot[mpich]'" in outcome.stderr


def test_another_mpis_launcher_on_path_is_passed_over(pypilot, foreign_mpiexec):
    path = f"{foreign_mpiexec.parent}{os.pathsep}{os.defpath}"
    assert pypilot("run", "-n", 2, "echo", "up", env={"PATH": path}).stdout == "up\nup\n"


def test_the_user_may_name_a_launcher_but_not_a_wrong_one(pypilot, foreign_mpiexec):
    outcome = pypilot("run", "-n", 3, "/bin/true", env={"PYPILOT_LAUNCHER": "echo --mpi=pmix"})
    assert outcome.stdout == "--mpi=pmix -n 3 /bin/true\n"
    outcome = pypilot("run", "-n", 3, "true", env={"PYPILOT_LAUNCHER": str(foreign_mpiexec)})
    assert outcome.status == 1
    assert f"names {foreign_mpiexec}, which belongs to" in outcome.stderr


def test_a_sites_launcher_is_looked_for_on_path(monkeypatch, tmp_path, foreign_mpiexec):
    real = loaded_library()
    assert family_of(real) == ("Open MPI" if support.OPEN_MPI else "MPICH")
    assert real.path.is_relative_to(support.BIN.parent.resolve())
    library = Library(real.vendor, real.version, tmp_path / "site" / "lib" / "libmpi.so")
    monkeypatch.setenv("PATH", f"{foreign_mpiexec.parent}{os.pathsep}{support.BIN}")
    assert launcher_for(library).words == (str(support.BIN / "mpiexec"),)
    monkeypatch.setenv("PATH", str(foreign_mpiexec.parent))
    with pytest.raises(LaunchError, match=r"(?s)no launcher for it.*foreign/mpiexec belongs to"):
        launcher_for(library)


def test_the_library_is_remembered_until_its_circumstances_change(monkeypatch, tmp_path):
    cache, link = tmp_path / "home" / "jobs" / "library", tmp_path / "lib"
    real = loaded_library(cache)
    cache.write_bytes(cache.read_bytes().replace(real.version.encode(), b"0.0", 1))
    assert loaded_library(cache) == real._replace(version="0.0")
    link.symlink_to(real.path.parent)
    monkeypatch.setenv("MPI4PY_LIBMPI", str(link / real.path.name))
    assert loaded_library(cache) == real
    link.unlink()
    with pytest.raises(NoLibrary):
        loaded_library(cache)


def test_a_batch_job_gives_the_number_of_cores(monkeypatch, tmp_path):
    (tmp_path / "nodes").write_text("a\na\na\nb\nb\n")
    monkeypatch.delenv("SLURM_NTASKS", raising=False)
    monkeypatch.setenv("PBS_NODEFILE", str(tmp_path / "nodes"))
    assert available_cores() == 5
    monkeypatch.setenv("SLURM_NTASKS", "48")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert available_cores() == 96


def test_the_module_is_the_command():
    outcome = support.run([sys.executable, "-m", "pypilot", "--help"])
    listed = [line.split()[0] for line in outcome.stdout.partition("Commands:\n")[2].splitlines()]
    assert " ".join(listed) == (
        "check doctor export replay results run scale simulate status stop submit summary view"
    )
