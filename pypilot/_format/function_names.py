"""Names the function of a team's reduction, so that members can tell whether they gave the same."""

import contextlib
import dis
import functools
import zlib
from types import CodeType, FunctionType, MethodType
from typing import Any

from pypilot._base.quoting import clipped

# A function may capture itself.
_DEEPEST = 4


def name_of(function: Any) -> str:
    """Return its name, and a digest that tells functions of one name apart, as all lambdas are."""
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    name, traits = _own_name(inner), _traits(function, _DEEPEST)
    if traits == name:
        return name
    return f"{name}#{zlib.crc32(ascii(traits).encode()):08x}"


def _own_name(function: Any) -> str:
    name = getattr(function, "__name__", None)
    if name is None:
        # A constant of a library, such as MPI.SUM, is pickled as its name.
        with contextlib.suppress(Exception):
            name = function.__reduce__()
    return clipped(name if isinstance(name, str) else type(function).__name__)


def _traits(value: Any, depth: int) -> object:
    """Leave out other objects, whose texts may hold an address or a set's order."""
    if isinstance(value, (int, float)):
        return value.hex() if isinstance(value, float) else hex(value)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, CodeType):
        return _code_digest(value)
    if depth == 0:
        return None
    if isinstance(value, tuple):
        return [_traits(item, depth - 1) for item in value]
    if isinstance(value, functools.partial):
        held = [value.func, *value.args, *sorted(value.keywords.items())]
    elif isinstance(value, MethodType):
        held = [value.__func__]
    elif isinstance(value, FunctionType):
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        held = [value.__code__, *defaults, *_captured(value)]
    else:
        return _own_name(value) if callable(value) else None
    return [_traits(item, depth - 1) for item in held]


def _captured(function: FunctionType) -> list[Any]:
    values = []
    for place in _settings_of(function.__code__):
        # A variable may have no value yet.
        with contextlib.suppress(ValueError):
            values.append((function.__closure__ or ())[place].cell_contents)
    return values


@functools.lru_cache(maxsize=256)
def _settings_of(code: CodeType) -> list[int]:
    """Return the captured variables that it only reads. A count of its calls may well differ."""
    changed = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}
    return [place for place, name in enumerate(code.co_freevars) if name not in changed]


@functools.lru_cache(maxsize=256)
def _code_digest(code: CodeType) -> int:
    constants = _traits(code.co_consts, _DEEPEST)
    return zlib.crc32(code.co_code + ascii((constants, code.co_names)).encode())
