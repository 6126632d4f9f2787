"""Finds in a function's bytecode which variables it only reads, and which it assigns."""

import dis
import functools
import itertools
from collections import defaultdict
from types import CodeType
from typing import NamedTuple

_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
_ITEM_STORES = ("STORE_SUBSCR", "STORE_SLICE")
_PADDING = ("EXTENDED_ARG", "PUSH_NULL")
_METHOD_LOADS = ("LOAD_METHOD", "LOAD_ATTR")
# NumPy's methods that change their array, and its functions that change their first argument.
_CHANGING_METHODS = ("fill", "sort", "partition", "put", "resize")
_CHANGING_FUNCTIONS = ("copyto", "put", "putmask", "place", "fill_diagonal", "at")


class Variables(NamedTuple):
    # Those that it reads and never assigns, in whole or in part.
    globals: tuple[str, ...]
    attributes: tuple[str, ...]
    # The captured variables to which it gives a new value.
    rebound: set[str]
    # The names in `name[...] = x`, `out=name`, `name.fill(x)` and the like.
    filled: set[str]
    # The globals that it changes in any of these ways.
    assigned: set[str]
    returns_a_value: bool


@functools.lru_cache(maxsize=256)
def variables_of(code: CodeType) -> Variables:
    names: defaultdict[str, set[str]] = defaultdict(set)
    filled: set[str] = set()
    # Lambdas and comprehensions inside it have code of their own.
    codes = [code]
    for part in codes:
        codes += [constant for constant in part.co_consts if isinstance(constant, CodeType)]
        steps = [step for step in dis.get_instructions(part) if step.opname not in _PADDING]
        for step in steps:
            if isinstance(step.argval, str):
                names[step.opname].add(step.argval)
        filled |= _filled(part, steps)

    def only_read(kind: str) -> tuple[str, ...]:
        return tuple(sorted(names[f"LOAD_{kind}"] - names[f"STORE_{kind}"] - filled))

    assigned = names["STORE_GLOBAL"] | (filled & names["LOAD_GLOBAL"])
    read = only_read("GLOBAL"), only_read("ATTR")
    return Variables(*read, names["STORE_DEREF"], filled, assigned, _returns_a_value(code))


def _returns_a_value(code: CodeType) -> bool:
    return any(
        step.argval is not None
        if step.opname == "RETURN_CONST"
        else step.opname == "RETURN_VALUE" and (last.opname, last.argval) != ("LOAD_CONST", None)
        for last, step in itertools.pairwise(dis.get_instructions(code))
    )


def _filled(code: CodeType, steps: list[dis.Instruction]) -> set[str]:
    # In the source, an assignment to an item begins just where the name of its array does.
    targets = {_start(step) for step in steps if step.opname in _ITEM_STORES}
    loads = [step for step in steps if _start(step) in targets]
    for at, step in enumerate(steps):
        if step.opname in _METHOD_LOADS and step.argval in _CHANGING_METHODS:
            loads.append(steps[at - 1])
        if step.opname in _METHOD_LOADS and step.argval in _CHANGING_FUNCTIONS:
            loads += [load for load in steps if _start(load) == _start(steps[at + 1])]
        # The keywords of a call follow its arguments. Each is taken to be one instruction.
        if step.opname in ("KW_NAMES", "LOAD_CONST"):
            keywords = code.co_consts[step.arg or 0]
            if isinstance(keywords, tuple) and "out" in keywords:
                loads.append(steps[max(at - len(keywords) + keywords.index("out"), 0)])
    return {step.argval for step in loads if step.opname in _VARIABLE_LOADS}


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)
