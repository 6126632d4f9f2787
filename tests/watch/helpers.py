import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests import support

PROGRAMS = Path(__file__).parent / "programs"
# How pypilot is asked to watch: by its own command, or after any launcher.
WAYS = ("run", "module")


def start(program, *args, ranks=3, way="run", cwd=None, **options):
    words = [PROGRAMS / program if str(program).endswith(".py") else program, *args]
    if way == "run":
        command = [support.BIN / "pypilot", "run", "-n", ranks, *words]
        return support.start(command, cwd=cwd, **options)
    watch = ["-m", "pypilot.watch"] * (way == "module")
    return support.start([sys.executable, *watch, *words], ranks=ranks, cwd=cwd, **options)


def run(program, *args, deadline=60, **options):
    return support.finish(start(program, *args, **options), deadline=deadline)


def side_by_side(function, cases):
    """Most of each launch is a wait, so two at a time take little longer than one."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, cases))
