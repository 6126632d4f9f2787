"""The start-up of `pypilot run`, against MPI's own launcher."""

import sys
from pathlib import Path

from benchmarks.harness import BIN, compare, run

TINY = Path(__file__).parent.parent / "examples" / "hello.py"


def main() -> None:
    contenders = {
        "mpiexec -n 2": lambda: run([sys.executable, TINY], ranks=2),
        "pypilot run -n 2": lambda: run([BIN / "pypilot", "run", "-n", 2, TINY]),
    }
    compare("A tiny program, whole", contenders, repeats=31)
