"""Finds in a function's bytecode which variables it only reads, and which it assigns."""

import dis
import functools
from collections import defaultdict
from types import CodeType
from typing import NamedTuple

_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
_ITEM_STORES = ("STORE_SUBSCR", "STORE_SLICE")


class Variables(NamedTuple):
    # Those that it reads and never assigns, in whole or in part.
    globals: tuple[str, ...]
    attributes: tuple[str, ...]
    # The captured variables to which it gives a new value.
    rebound: set[str]
    # The names in `name[...] = x` and `out=name`.
    filled: set[str]


@functools.lru_cache(maxsize=256)
def variables_of(code: CodeType) -> Variables:
    names: defaultdict[str, set[str]] = defaultdict(set)
    filled: set[str] = set()
    # Lambdas and comprehensions inside it have code of their own.
    codes = [code]
    for part in codes:
        codes += [constant for constant in part.co_consts if isinstance(constant, CodeType)]
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for step in steps:
            if isinstance(step.argval, str):
                names[step.opname].add(step.argval)
        filled |= _filled(part, steps)

    def only_read(kind: str) -> tuple[str, ...]:
        return tuple(sorted(names[f"LOAD_{kind}"] - names[f"STORE_{kind}"] - filled))

    return Variables(only_read("GLOBAL"), only_read("ATTR"), names["STORE_DEREF"], filled)


def _filled(code: CodeType, steps: list[dis.Instruction]) -> set[str]:
    # In the source, an assignment to an item begins just where the name of its array does.
    targets = {_start(step) for step in steps if step.opname in _ITEM_STORES}
    loads = [step for step in steps if _start(step) in targets]
    for at, step in enumerate(steps):
        # The keywords of a call follow its arguments. Each is taken to be one instruction.
        if step.opname in ("KW_NAMES", "LOAD_CONST"):
            keywords = code.co_consts[step.arg or 0]
            if isinstance(keywords, tuple) and "out" in keywords:
                loads.append(steps[max(at - len(keywords) + keywords.index("out"), 0)])
    return {step.argval for step in loads if step.opname in _VARIABLE_LOADS}


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)
