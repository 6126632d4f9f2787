"""What a function, a class or a module leads to. These are the edges that the walk follows.

An edge is a tuple, and maps to the object that its id stands for.

    ("global", id of a namespace, path)   a global, and what the code looks up on it
    ("module", name, path)                the same in a module that may not be imported yet
    ("definition", id)                    a class of the user's, or a function that has a name
    ("attribute", id of its owner, name)  a part of such a definition in a module
    ("code", facts)                       the strings and names in a function
    ("strings", id)                       the strings in a shared value
    ("package", name, word)               something of a library's
    ("library", place)                    a setting that the script assigns in a library
    ("import", module)                    what a worker must import to read a pickle
    ("token", token)                      a class or a sentinel that travels by value
"""

import contextlib
import importlib.util
from types import FunctionType, ModuleType
from typing import Any

from pypilot._shipping import functions, ownership
from pypilot._shipping.bytecode import facts_of

Edge = tuple[Any, ...]
Edges = dict[Edge, Any]


def is_users(module: str | None) -> bool:
    return ownership.is_users(module) or functions.is_script(module)


def has_users_code(function: FunctionType) -> bool:
    return functions.has_own_globals(function) or is_users(function.__globals__.get("__name__"))


def of_name(thing: Any) -> Edges:
    """Return the edges of a class, or of anything that can be imported."""
    module = str(getattr(thing, "__module__", ""))
    if not is_users(module):
        return {("package", module.partition(".")[0], getattr(thing, "__name__", "")): None}
    edges: Edges = {("definition", id(thing)): thing}
    if functions.is_importable(thing):
        edges["module", module, tuple(thing.__qualname__.split("."))] = None
    return edges


def of_code(function: FunctionType) -> Edges:
    """Return the edges of a function's code. The data that it holds is not among them."""
    namespace = function.__globals__
    if not has_users_code(function):
        return {("package", namespace["__name__"].partition(".")[0], ""): None}
    facts = facts_of(function.__code__)
    edges: Edges = {("code", facts): None}
    if not functions.has_own_globals(function):
        edges |= {("global", id(namespace), path): namespace for path in facts.globals}
    for level, module, path in facts.imports:
        with contextlib.suppress(ImportError):
            name = importlib.util.resolve_name("." * level + module, namespace.get("__package__"))
            edges["module", name, path] = None
    for position, value in functions.cell_values(function).items():
        if isinstance(value, ModuleType):
            paths = facts.cells[function.__code__.co_freevars[position]]
            edges |= {("module", value.__name__, path): None for path in paths}
    return edges
