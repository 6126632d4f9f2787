"""Imports, once in the server, what every rank would import for itself.

Only libraries that are known to keep no state that ranks could share are taken: pypilot, NumPy,
pytest and the standard library.
"""

import ast
import contextlib
import gc
import importlib
import os
import sys

_ALWAYS = (
    "traceback",
    "numpy",
    "pypilot._job.pilot",
    "pypilot._format.arrays",
    "pypilot._format.array_folds",
    "pypilot._runtime.c_exit",
)
# These act as they are imported.
_NEVER = {"antigravity", "this", "readline", "rlcompleter", "turtle", "tkinter", "idlelib"}


def preload(source: bytes, folder: str) -> None:
    """`folder` holds the program, whose own modules may shadow a library."""
    known = {*sys.stdlib_module_names, "pypilot", "pytest"} - _NEVER
    names = [*_ALWAYS, *(n for n in _imports(source) if n.partition(".")[0] in known)]
    if b"random" in source:
        # Each rank seeds it again.
        names.append("numpy.random")
    for name in names:
        own = os.path.join(folder, name.partition(".")[0])
        if name in _ALWAYS or not (os.path.exists(f"{own}.py") or os.path.isdir(own)):
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
    # Importing each public name costs more than forking with them all.
    package = sys.modules["pypilot"]
    for name in package.__all__:
        if name not in ("Farm", "TaskError"):
            getattr(package, name)
    # A collection in a rank would otherwise touch, and so copy, every object of the server.
    gc.freeze()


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
