"""Tells the watch of each mpi4py communicator that a team gives to the program."""

from collections.abc import Callable
from typing import Any

# Each is given the communicator and a name for it. One of them may add another, which is told too.
listeners: list[Callable[[Any, str], None]] = []
