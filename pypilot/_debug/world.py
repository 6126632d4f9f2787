"""Stops a program that uses mpi4py's COMM_WORLD where pypilot stands in for MPI.

Each rank would start an MPI of its own there, and think itself alone. Libraries import mpi4py and
name COMM_WORLD without talking through it, so it is replaced by an object that refuses to be used.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from pypilot._base.place import user_place

_MODULE = "mpi4py.MPI"
_ADVICE = (
    "Only pypilot's own calls are simulated or replayed, so each rank would think itself alone. "
    "Use a team's calls in its place, or run the program with `pypilot run`."
)


class WorldGuard:
    def __init__(
        self, refuse: Callable[[str], NoReturn], is_wrong: Callable[[], bool] | None = None
    ) -> None:
        """`refuse` ends the job, since the program might catch an exception and go on alone.

        With `is_wrong`, COMM_WORLD works as usual whenever that gives False.
        """
        self._refuse = refuse
        self._is_wrong = is_wrong
        self._is_taken = False

    def install(self) -> None:
        if module := sys.modules.get(_MODULE):
            self._replace_world(module)
        else:
            sys.meta_path.insert(0, self)

    @property
    def hint(self) -> str:
        """A line for a failure's report. C code can only be given a communicator that is null."""
        is_suspect = self._is_taken and self._is_wrong is None
        return f"\nThe program has taken mpi4py's COMM_WORLD. {_ADVICE}" if is_suspect else ""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _MODULE:
            return None
        # mpi4py has a finder of its own, which chooses the build for the MPI library.
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_guard(module: ModuleType) -> None:
                execute(module)
                self._replace_world(module)

            spec.loader.exec_module = execute_and_guard  # type: ignore[method-assign]
        return spec

    def _replace_world(self, mpi: Any) -> None:
        is_wrong, refuse = self._is_wrong, self._refuse

        class World(mpi.Intracomm):  # type: ignore[misc]
            def __getattribute__(self, name: str) -> Any:
                if not name.startswith("_") and (is_wrong is None or is_wrong()):
                    refuse(f"uses mpi4py's COMM_WORLD.{name} at {user_place()}. {_ADVICE}")
                return super().__getattribute__(name)

            def __bool__(self) -> bool:
                return True

            def __eq__(self, other: object) -> bool:
                return other is self

            def __ne__(self, other: object) -> bool:
                return other is not self

            def __reduce__(self) -> str:
                return "COMM_WORLD"

        World.__module__ = _MODULE
        world = vars(mpi)["COMM_WORLD"] = World(mpi.COMM_WORLD if is_wrong else mpi.COMM_NULL)

        def take(_: ModuleType) -> Any:
            self._is_taken = True
            return world

        mpi.__class__ = type("module", (ModuleType,), {"COMM_WORLD": property(take)})
