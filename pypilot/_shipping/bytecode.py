"""Reads from a function's code which globals, modules and strings it uses."""

import dis
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

import xxhash

Path = tuple[Any, ...]
"""A name and what is looked up on it: an attribute as a string, a constant key as a 1-tuple."""

# These come and go with the layout of the lines.
_FILLERS = {"NOP", "EXTENDED_ARG", "NOT_TAKEN"}
_HAS_DOCSTRING = 0x4000000
_CLASS_NOTES = ("__firstlineno__", "__doc__")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR")
_GLOBALS = {
    *("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL"),
    *("LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"),
}
_CELLS = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
RESEEDING = {"seed", "setstate", "set_state"}


class Import(NamedTuple):
    level: int
    module: str
    path: Path
    """What the code looks up in the module. Empty if it hands the module on, as a value."""


@dataclass(frozen=True, eq=False)
class Facts:
    """What holds of a function's code, and of the code that is nested in it."""

    digest: bytes
    """Unchanged by comments, docstrings, line numbers and the name of the file."""
    globals: tuple[Path, ...]
    cells: dict[str, list[Path]]
    """What is looked up on each variable of the closure, without that variable's own name."""
    imports: tuple[Import, ...]
    strings: frozenset[str]
    words: frozenset[str]
    """The names of globals, attributes and modules."""
    reseeds: bool
    """Whether it seeds a random generator other than the global ones."""


class _Step(NamedTuple):
    operation: str
    value: Any
    is_method: bool = False


@functools.lru_cache(maxsize=8192)
def facts_of(code: CodeType) -> Facts:
    paths: dict[str, defaultdict[str, dict[Path, None]]] = {
        kind: defaultdict(dict) for kind in ("global", "cell", "local")
    }
    bound: list[tuple[str, Import]] = []
    strings: set[str] = set()
    words: set[str] = set()
    reseeds = False
    for body in nested(code):
        steps = _steps(body)
        words.update(body.co_names)
        for at, (operation, value, is_method) in enumerate(steps):
            if kind := _kind_of_variable(operation):
                paths[kind][value][_path(steps, at + 1)] = None
            elif operation == "IMPORT_NAME":
                bound += _bound_by_import(steps, at)
            elif operation.endswith("_CONST"):
                strings.update(_strings(value))
            reseeds |= is_method and value in RESEEDING and steps[at - 1].value != "random"
    if words & {"query", "eval"}:  # pandas looks up @name among its caller's variables.
        for name in re.findall(r"@([^\W\d]\w*)", " ".join(sorted(strings))):
            if not any(name in body.co_varnames for body in nested(code)):
                paths["global"][name][()] = None
    imports = [
        found._replace(path=found.path + path)
        for name, found in bound
        for path in [p for kind in paths.values() for p in kind.get(name, ())] or [("__name__",)]
    ]
    return Facts(
        xxhash.xxh3_128_digest(ascii(_form(code)).encode()),
        tuple((name, *path) for name, found in paths["global"].items() for path in found),
        {name: list(paths["cell"].get(name, [()])) for name in code.co_freevars},
        tuple(dict.fromkeys(imports)),
        frozenset(strings),
        frozenset(words),
        reseeds or {"bit_generator", "state"} <= words,
    )


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def spelled(path: Path) -> str:
    return "".join(f".{step}" if type(step) is str else f"[{step[0]!r}]" for step in path)


def _steps(code: CodeType) -> list[_Step]:
    """Return the instructions, with constants by value and jumps by the number of their target."""
    kept: list[dis.Instruction] = []
    numbers = {}
    for step in dis.get_instructions(code):
        numbers[step.offset] = len(kept)
        if step.opname == "STORE_NAME" and step.argval in _CLASS_NOTES:
            kept.pop()
        elif step.opname not in _FILLERS:
            kept.append(step)
    steps = []
    for step in kept:
        operation, value = step.opname, step.argval
        if step.opcode in dis.hasjrel:
            value = numbers.get(value)
        elif operation == "KW_NAMES":
            value = code.co_consts[step.arg or 0]
        elif operation == "BINARY_OP" and step.argrepr == "[]":
            operation = "BINARY_SUBSCR"
        elif "_FAST" in operation and type(value) is tuple:  # two instructions in one
            second = max(operation.rfind("LOAD_"), operation.rfind("STORE_"))
            steps.append(_Step(operation[: second - 1], value[0]))
            operation, value = operation[second:], value[1]
        steps.append(_Step(operation, value, operation == "LOAD_METHOD" or "|self" in step.argrepr))
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        steps.append(_Step("HANDLER", [numbers.get(offset) for offset in entry[:3]]))
    return steps


def _kind_of_variable(operation: str) -> str | None:
    if operation.startswith("LOAD_FAST"):
        return "local"
    return "global" if operation in _GLOBALS else "cell" if operation in _CELLS else None


def _path(steps: list[_Step], at: int) -> Path:
    path: list[Any] = []
    while at + 1 < len(steps):
        operation, value, _ = steps[at]
        if operation in _ATTRIBUTES:
            path.append(value)
            if not operation.startswith("LOAD"):
                break
        elif operation in _CONSTANTS and steps[at + 1].operation == "BINARY_SUBSCR":
            if type(value) not in (str, int):
                break
            path.append((value,))
            at += 1
        else:
            break
        at += 1
    return tuple(path)


def _bound_by_import(steps: list[_Step], at: int) -> Iterator[tuple[str, Import]]:
    """Yield each variable that an import statement sets, with what it is set to."""
    level, names, module = steps[at - 2].value, steps[at - 1].value, steps[at].value
    stores = (step.value for step in steps[at:] if step.operation.startswith("STORE_"))
    if names:
        for name, variable in zip(names, stores, strict=False):
            yield variable, Import(level, module, (name,))
    elif steps[at + 1].operation == "IMPORT_FROM":  # import a.b as c
        yield next(stores), Import(0, module, ())
    else:
        yield next(stores), Import(0, module.partition(".")[0], ())
        yield "", Import(0, module, ())


def _strings(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for item in constant:
            yield from _strings(item)


def _form(value: Any) -> object:
    if isinstance(value, CodeType):
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        steps = [(operation, _form(operand)) for operation, operand, _ in _steps(value)]
        names = value.co_name, value.co_varnames, value.co_freevars
        return counts, value.co_flags & ~_HAS_DOCSTRING, names, steps
    if isinstance(value, frozenset):
        return ["set", *sorted(ascii(_form(item)) for item in value)]
    if isinstance(value, tuple):
        return tuple(map(_form, value))
    # Python refuses to print a very long integer in decimal.
    return ["int", hex(value)] if type(value) is int else value
