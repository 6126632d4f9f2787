"""Imports, once in the server, what every rank would import for itself.

Only libraries that are known to keep no state that ranks could share are taken: pypilot, NumPy,
pytest and the standard library. Each rank seeds NumPy's global generator again.
"""

import ast
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterable

# Every rank needs these.
import pypilot._job.pilot
import pypilot._runtime.c_exit  # noqa: F401

# NumPy makes each fork dearer, but above this size the risk that all ranks import it is worse.
_FEW_RANKS = 8
# These act as they are imported.
_NEVER = {"antigravity", "this", "readline", "rlcompleter", "turtle", "tkinter", "idlelib"}
_KNOWN = {*sys.stdlib_module_names, "pypilot", "numpy", "pytest"} - _NEVER


class Preloader:
    def __init__(self, source: bytes, folder: str, size: int) -> None:
        """`folder` holds the program, whose own modules may shadow a library."""
        self._folder = folder
        names = _imports(source)
        if ("numpy" in names or size > _FEW_RANKS) and not self._is_shadowed("numpy"):
            with contextlib.suppress(Exception):
                from pypilot._format import array_combiner, arrays  # noqa: F401
        self.load(names)

    def load(self, names: Iterable[str]) -> None:
        for name in names:
            package = name.partition(".")[0]
            if package in _KNOWN and name not in sys.modules and not self._is_shadowed(package):
                # A rank that needs it will meet the same error.
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
        # A collection in a rank would otherwise touch, and so copy, every object of the server.
        gc.freeze()

    def _is_shadowed(self, package: str) -> bool:
        path = os.path.join(self._folder, package)
        has_own = os.path.exists(f"{path}.py") or os.path.exists(f"{path}/__init__.py")
        return has_own and package != "pypilot"


def _imports(source: bytes) -> list[str]:
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return []
    names = []
    for statement in statements:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            names.append(statement.module)
    return names
