"""Carries the settings that the script assigns in a library, as in `mpmath.mp.dps = 50`."""

import ast
import contextlib
import functools
import importlib
import sys
from collections import defaultdict
from typing import Any

from pypilot._shipping import ownership, sources
from pypilot._shipping.bytecode import Path
from pypilot._shipping.functions import ATOMS

Place = tuple[str, Path]
"""A module, and the attributes and keys that lead from it to a setting."""


def places_in(package: str) -> list[Place]:
    return _assigned_places().get(package, [])


def value_at(place: Place) -> object:
    """Return a setting, or `...` unless it is a number or a string."""
    with contextlib.suppress(Exception):
        if type(value := functools.reduce(_step, place[1], sys.modules[place[0]])) in ATOMS:
            return value
    return ...


def assign(place: Place, value: object) -> None:
    *path, last = place[1]
    owner: Any = functools.reduce(_step, path, importlib.import_module(place[0]))
    if value_at(place) == value:
        return
    if type(last) is str:
        setattr(owner, last, value)
    else:
        owner[last[0]] = value


def _step(owner: Any, step: Any) -> Any:
    return getattr(owner, step) if type(step) is str else owner[step[0]]


@functools.cache
def _assigned_places() -> dict[str, list[Place]]:
    nodes = list(ast.walk(sources.tree_of("__main__") or ast.Pass()))
    imported: dict[str, Place] = {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imported |= {a.asname or a.name: (node.module, (a.name,)) for a in node.names}
        elif isinstance(node, ast.Import):
            for alias in node.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                imported[alias.asname or module] = module, ()
    found = defaultdict(list)
    for node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            root, *path = _path(node)
            if path and root in imported:
                module, start = imported[root]
                package = module.partition(".")[0]
                if package not in sys.stdlib_module_names and not ownership.is_users(package):
                    found[package].append((module, (*start, *path)))
    return dict(found)


def _path(node: ast.AST) -> Path:
    if isinstance(node, ast.Attribute):
        return *_path(node.value), node.attr
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return *_path(node.value), (node.slice.value,)
    return (getattr(node, "id", ""),)
