"""The ways of starting a program under a real Slurm, and the loss of one of its nodes."""

import contextlib
import functools
import json
import os
import pty
import select
import shlex
import sys

import pytest

from tests import support

pytestmark = [pytest.mark.long, pytest.mark.uses_mpi]
RIGHT, WRONG = ("pmix", "pmi2") if support.OPEN_MPI else ("pmi2", "pmix")
ALONE = (0, "MAIN of 1 on north")
ADVICE = (1, f"it needs `srun --mpi={RIGHT} -n ")


def check(cluster, opener, rows):
    """Type each row's command into the shell that `opener` starts, on a terminal."""
    lines = [f"({line}) >{n}.out 2>&1; echo $? >{n}.status" for n, line in enumerate(rows)]
    (cluster.folder / "typed").write_text("\n".join(lines))
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shell = cluster.start(shlex.split(opener), env={"PS1": "prompt>"}, **streams)
    os.close(theirs)
    screen = b""
    with contextlib.suppress(OSError):  # The terminal closes with the shell.
        while select.select([ours], [], [], 60)[0]:
            had_prompt = b"prompt>" in screen
            screen += os.read(ours, 4096)
            if b"prompt>" in screen and not had_prompt:
                os.write(ours, b". ./typed; exit\n")
    os.close(ours)
    support.finish(shell, deadline=10)
    for n, (line, (status, text)) in enumerate(rows.items()):
        output = (cluster.folder / f"{n}.out").read_text()
        found = int((cluster.folder / f"{n}.status").read_text())
        assert (found, output.count(text)) == (status, 1), f"{opener}: {line}\n{output}\n{screen}"
        assert output.count("MAIN of") <= (status == 0)


def batch(options, line):
    return f"sbatch -Q -W -o job.out {options} --wrap '{line}'; s=$?; cat job.out; exit $s"


def test_in_salloc(slurm):
    rows = {
        "python size.py": ALONE,
        "srun -n 3 python size.py": ADVICE,
        f"srun --mpi={WRONG} -n 2 python size.py": ADVICE,
        f"srun --mpi={RIGHT} -n 3 python size.py": (0, "MAIN of 3 on north south"),
        "pypilot run size.py": (0, "MAIN of 3 on north south"),
        f"PYPILOT_LAUNCHER='srun --mpi={RIGHT}' pypilot run faulty.py kill 2 1": (
            137,
            "'W2' (rank 2) on south was lost",
        ),
        "srun -n 2 pypilot run size.py": (1, "Leave srun out: pypilot run -n 2"),
    }
    shell = "srun --interactive --preserve-env --pty bash --norc"
    check(slurm, f"setsid --ctty --wait salloc -N 2 -n 3 {shell}", rows)


def test_in_a_shell_that_is_itself_a_step(slurm):
    rows = {
        "python size.py": ALONE,
        "echo $(python size.py)": ALONE,
        "bang --help": (0, "Usage: bang"),
        "pypilot run size.py": (0, "MAIN of 2 on north"),
        batch("-w south -n 3", "srun --mpi=none python size.py"): ADVICE,
        batch("-w south -n 3", "python size.py"): (0, "MAIN of 1 on south"),
    }
    check(slurm, f"srun -w north -n 2 --mpi={RIGHT} --pty bash --norc", rows)


def test_in_a_shell_that_holds_the_cores(slurm):
    rows = {
        "pypilot run -n 2 size.py": (0, "MAIN of 2 on north"),
        "pypilot doctor": (0, "No problems found"),
        batch("-w south -N 1 --exclusive", "pypilot run size.py"): (0, "MAIN of 4 on south"),
    }
    check(slurm, "srun -w north -c 2 --pty bash --norc", rows)
    twice = ["srun", f"--mpi={RIGHT}", "sh", "-c", "python size.py; python size.py"]
    assert slurm.ask(*twice).count("MAIN of 1") == 2


def test_srun_starts_a_rank_on_each_core_of_a_job_whose_tasks_have_several(slurm):
    # This variable makes srun inherit the tasks' size, as it does by itself from Slurm 23.11.
    variables = {"SRUN_CPUS_PER_TASK": "2", "PYPILOT_LAUNCHER": f"srun --mpi={RIGHT}"}
    job = ["salloc", "-w", "north", "-n", 2, "-c", 2, "pypilot", "run", "size.py"]
    assert slurm.ask(*job, env=variables) == "MAIN of 4 on north\n"


@pytest.mark.parametrize("fault", ["killed", "cut off"])
def test_a_farm_goes_on_with_the_node_that_still_answers(slurm, fault):
    run = [sys.executable, "-m", "pypilot", "run", "--restarts", 1, "--lost-after", "3s"]
    job = slurm.start(["salloc", "-N", 2, "-n", 4, "--no-kill", *run, "-n", 4, "sweep.py", 2000])
    has_begun = (slurm.folder / "ran-on-south").exists
    support.eventually(lambda: has_begun() or job.poll() is not None, 60)
    assert has_begun(), support.finish(job, deadline=1).stderr
    if fault == "killed":
        slurm.kill("south")
    else:
        slurm.ask("ip", "address", "flush", "dev", "eth0", node="south")
    (slurm.folder / "enough").touch()
    outcome = support.finish(job, deadline=90)
    assert f"sum {sum(n**2 for n in range(2000))} failed {{}}\n" in outcome.stdout, outcome
    assert outcome.status == 0 and "on south was lost" in outcome.stderr
    assert "no answer from south; going on with north" in outcome.stderr
    assert slurm.ask("ls", "/dev/shm") == ""
    if fault == "cut off":
        assert "sweep.py" not in slurm.ask("ps", "-e", "-o", "args", node="south")


def test_status_from_outside_the_job_and_from_the_other_node(slurm):
    home = {"HOME": str(slurm.folder), "PYPILOT_JOBS": ""}
    options = ["--parsable", "-N", 2, "-n", 3, "-o", "job.out", "--wrap", "pypilot run stuck.py"]
    job = slurm.ask("sbatch", *options, env=home).strip()
    assert support.eventually((slurm.folder / "holding").exists, 60)

    def shows_the_cause(node):
        answer = json.loads(slurm.ask("pypilot", "status", job, "--json", node=node, env=home))
        main, _, last = answer["processes"]
        found = main["waits_for"], last["host"], last["state"], last["place"]
        line = support.line_of(slurm.folder / "stuck.py", "PyDLL")
        return found == (["P2"], "south", "computing", f"stuck.py:{line}")

    for node in ("north", "south"):
        assert support.eventually(functools.partial(shows_the_cause, node), 30)
    slurm.ask("scancel", job)
    assert support.eventually(lambda: slurm.run(["pypilot", "status"], env=home).status == 1, 60)
