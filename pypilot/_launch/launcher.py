"""Finds the launcher that belongs to the loaded MPI library, and builds its command line.

Libraries and launchers come in two families: Open MPI, and MPICH with its descendants (Intel MPI,
MVAPICH). A launcher of the wrong family aborts the job, or starts N jobs of one process each.
"""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pypilot._launch import rank_monitor
from pypilot._launch.job_folder import jobs_folder
from pypilot._os.bare import bare_command
from pypilot._os.cores import SHARE, THREAD_VARIABLES, core_count
from pypilot._transport.environment import without_launcher
from pypilot._transport.probe import Library, NoLibrary, loaded_library
from pypilot._transport.slurm_step import outside_step

OPEN_MPI = "Open MPI"
MPICH = "MPICH"
OVERRIDE = "PYPILOT_LAUNCHER"

HOW_TO_GET_MPI = (
    "On your own machine, install one with: pip install 'pypilot[mpich]'\n"
    "On a cluster, load the site's MPI module, or set MPI4PY_LIBMPI to its libmpi file."
)

# The specific names survive where another MPI has taken the name mpiexec.
_NAMES = {
    OPEN_MPI: ("mpiexec", "mpiexec.openmpi", "mpirun"),
    MPICH: ("mpiexec", "mpiexec.hydra", "mpiexec.mpich", "mpirun"),
}
_VERSION_MARKS = {
    OPEN_MPI: ("Open MPI", "OpenRTE", "open-mpi.org"),
    MPICH: ("HYDRA", "Intel(R) MPI"),
}
_OPEN_MPI_PERMISSIONS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
_OUTPUT_OPTION = re.compile(
    r"-l$|-[oe]($|[^a-z])|--?(label|prepend-|(out|err)file|error|xml|merge-stderr|[a-z-]*output)"
)
# Over ssh, Open MPI gives other hosts only the variables that it is told to.
_FORWARDED = (
    *("MPI4PY_LIBMPI", "MPI4PY_MPIABI", "LD_LIBRARY_PATH", "PYTHONPATH"),
    *(*THREAD_VARIABLES, SHARE),
)


class LaunchError(Exception):
    """A job cannot be started. The text says why, and what to do."""

    exit_code = 1


class ProgramNotFound(LaunchError):
    exit_code = 127


class Launcher(NamedTuple):
    words: tuple[str, ...]
    family: str | None  # None for a launcher that serves any MPI, such as srun.

    def __str__(self) -> str:
        return shlex.join(self.words)

    @property
    def is_srun(self) -> bool:
        return os.path.basename(self.words[0]) == "srun"

    @property
    def arranges_output(self) -> bool:
        """Whether the user has told it to label the ranks' lines, or to send them to files."""
        return any(map(_OUTPUT_OPTION.match, self.words[1:]))


class Plan(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    has_monitors: bool = False
    is_one_process: bool = False  # There is no launcher, and the command is the program.

    def not_started(self, error: OSError) -> LaunchError:
        return LaunchError(f"cannot run {self.command[0]}: {error.strerror}.")


def available_cores() -> int:
    """Return the size of the batch job that we are in, or else this machine's share of cores."""
    tasks, each = os.environ.get("SLURM_NTASKS", ""), os.environ.get("SLURM_CPUS_PER_TASK", "1")
    # A job that asks for no number of tasks inherits that of the job from which it was submitted.
    placed = sum(_for_each_node("SLURM_TASKS_PER_NODE"))
    if tasks.isdecimal() and each.isdecimal() and placed in (0, int(tasks)):
        return int(tasks) * int(each)
    if cores := sum(slurm_cores()):
        return cores
    if os.path.isfile(node_file := os.environ.get("PBS_NODEFILE", "")):
        return max(1, len(Path(node_file).read_bytes().split()))
    return core_count(physical=True)


def slurm_cores() -> list[int]:
    """Return the cores of each node of the Slurm job."""
    return _for_each_node("SLURM_JOB_CPUS_PER_NODE")


def _for_each_node(variable: str) -> list[int]:
    """Read a variable in which Slurm gives a count for each node, as in "16(x2),8"."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get(variable, ""))
    return [int(count) for count, nodes in groups for _ in range(int(nodes or 1))]


def family_of(library: Library) -> str:
    return OPEN_MPI if library.vendor == OPEN_MPI else MPICH


def identify(program: str, *options: str) -> Launcher:
    try:
        answer = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=30,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        answer = ""
    families = (name for name, marks in _VERSION_MARKS.items() if any(m in answer for m in marks))
    return Launcher((program, *options), next(families, None))


def launcher_for(library: Library) -> Launcher:
    if os.environ.get(OVERRIDE, "").strip():
        return _chosen_by_user(library)
    others = []
    for program in _candidates(library):
        launcher = identify(program)
        if launcher.family == family_of(library):
            return launcher
        others.append(launcher)
    for launcher in others:
        if launcher.family is None:
            return launcher
    raise LaunchError(
        f"mpi4py loads {library}, but no launcher for it is beside it or on PATH.\n"
        + "".join(f"{other} belongs to {other.family}.\n" for other in others)
        + f"Put that MPI's mpiexec on PATH, or name a launcher in {OVERRIDE}."
    )


def choose_launcher(most_ranks: int) -> Launcher | None:
    """Return the launcher for jobs of up to this size. One process can do without any."""
    cache = jobs_folder() / "library"
    try:
        return launcher_for(loaded_library(cache if cache.is_absolute() else None))
    except NoLibrary:
        if most_ranks == 1:
            return None
        raise LaunchError(
            f"{most_ranks} processes need an MPI library, and none can be loaded.\n"
            f"{HOW_TO_GET_MPI}\n"
            "With -n 1 a program runs serially, without MPI. `pypilot doctor` tells more."
        ) from None
    except LaunchError:
        if most_ranks == 1 and OVERRIDE not in os.environ:
            return None
        raise


def plan(
    launcher: Launcher | None,
    ranks: int,
    command: Sequence[str],
    *,
    has_input: bool = False,
    has_monitors: bool = False,
    variables: Mapping[str, str] | None = None,
) -> Plan:
    """Return the command that runs a script or a command on this many ranks."""
    environment = _environment() | dict(variables or {})
    program = [*find_program(command[0]), *command[1:]]
    if launcher is None:
        return Plan(program, without_launcher(environment), is_one_process=True)
    # A launcher sets its ranks' variables afresh, and other OMPI_* ones are the user's settings.
    words = list(launcher.words)
    if launcher.family == OPEN_MPI:
        environment = _OPEN_MPI_PERMISSIONS | environment
        # With its usual mapping, by core, this option would put every rank on the first host.
        is_mapped = any("mapby" in word.replace("-", "") for word in words[1:])
        words += ["--oversubscribe"] if is_mapped else ["--map-by", "slot:oversubscribe"]
        names = [n for n in dict.fromkeys([*_FORWARDED, *(variables or ())]) if n in environment]
        words += [word for name in names for word in ("-x", name)]
    if launcher.is_srun:
        words[1:1] = _cpus_for_each(ranks)  # The user's own options come later, and so win.
    if has_monitors:
        program = [*bare_command(rank_monitor.__name__), *program]
    words += ["-n", str(ranks), *_shielded(program, launcher, has_input)]
    return Plan(words, environment, has_monitors)


def _cpus_for_each(ranks: int) -> list[str]:
    """From Slurm 23.11, srun would give every rank the CPUs of a whole task of the job."""
    each = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if not each.isdecimal() or int(each) < 2:
        return []
    ranks_per_task = math.ceil(ranks / max(1, available_cores() // int(each)))
    return [f"--cpus-per-task={max(1, int(each) // ranks_per_task)}"] if ranks_per_task > 1 else []


def _chosen_by_user(library: Library) -> Launcher:
    try:
        name, *options = shlex.split(os.environ[OVERRIDE])
    except ValueError as error:
        raise LaunchError(f"{OVERRIDE} is not a command line: {error}.") from None
    program = shutil.which(name, path=_environment()["PATH"])
    if program is None:
        raise LaunchError(f"{OVERRIDE} names {name!r}, and there is no such command.")
    launcher = identify(program, *options)
    if launcher.family not in (None, family_of(library)):
        raise LaunchError(
            f"{OVERRIDE} names {program}, which belongs to {launcher.family}, "
            f"but mpi4py loads {library}.\nName that library's launcher, or unset {OVERRIDE}."
        )
    return launcher


def _candidates(library: Library) -> Iterator[str]:
    """Yield launchers, first those installed with the library (in lib/ or lib/<platform>/)."""
    beside = [str(prefix / "bin") for prefix in library.path.parents[1:3]]
    for folder in dict.fromkeys([*beside, *os.get_exec_path()]):
        for name in _NAMES[family_of(library)]:
            if program := shutil.which(name, path=folder):
                yield program


def _environment() -> dict[str, str]:
    folders = os.get_exec_path()
    # A virtual environment's commands are found even if it has not been activated.
    if (own := str(Path(sys.executable).parent)) not in folders:
        folders.insert(0, own)
    environment = outside_step(os.environ) | {"PATH": os.pathsep.join(folders)}
    if "SLURM_STEP_NUM_TASKS" in os.environ:
        # The launcher's own srun would wait for ever for the cores that our shell holds.
        environment.setdefault("SLURM_OVERLAP", "1")
    return environment


def find_program(program: str) -> list[str]:
    """Return the words that run a script or a command."""
    return _resolve(program, _environment()["PATH"])


def _resolve(program: str, path: str) -> list[str]:
    if program in ("python", "python3"):
        return [sys.executable]
    is_file = os.path.isfile(program)
    if is_file and program.endswith(".py"):
        return [sys.executable, program]
    if found := shutil.which(program, path=path):
        return [os.path.abspath(found)]
    if is_file:
        runs_itself = os.access(program, os.X_OK)
        return [os.path.abspath(program)] if runs_itself else [sys.executable, program]
    raise ProgramNotFound(f"{program!r} is neither a file nor a command on PATH.")


def _shielded(program: list[str], launcher: Launcher, has_input: bool) -> list[str]:
    """Put a shell between launcher and program where the launcher would get something wrong.

    Every mpiexec starts another program at ":", and Open MPI respells options that resemble
    its own (--map-by arrives as --mapby). Neither tells every rank that there is no input, so one
    that reads would wait for ever.
    """
    respelled = launcher.family == OPEN_MPI and any(word.startswith("-") for word in program)
    redirection = "" if has_input or launcher.family is None else " </dev/null"
    if respelled or redirection or ":" in program:
        # The leading '' changes each word for the launcher, and not for the shell.
        quoted = [f"''{shlex.quote(word)}" for word in program]
        return ["/bin/sh", "-c", f'eval "exec $*"{redirection}', "sh", *quoted]
    return program
