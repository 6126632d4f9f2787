"""Names the function of a reduction, so that processes can tell whether they gave the same."""

import contextlib
import functools
import numbers
import sys
import zlib
from types import CodeType, FunctionType, MethodType
from typing import Any

from pypilot._base.quoting import clipped
from pypilot._format import version
from pypilot._format.padding import bytes_of, without_padding
from pypilot._format.variables import variables_of

DIGEST_NOTE = (
    "A function's digest, after the #, covers its code, the values that it has captured, and the "
    "numbers, strings and arrays that it reads from its globals. If one of those is meant to "
    "differ, keep it in a list or a dict, which is not compared."
)
# A function may capture itself.
_DEEPEST = 4
_ARITHMETIC = (
    ("operator", "add", "mul"),
    ("numpy", "add", "multiply"),
    ("mpi4py.MPI", "SUM", "PROD"),
)


def name_of(function: Any) -> str:
    """Return its name, and a digest that tells functions of one name apart, as all lambdas are."""
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    name, traits = _own_name(inner), _traits(function, _DEEPEST)
    if traits == name:
        return name
    return f"{name}#{zlib.crc32(ascii(traits).encode()):08x}"


def arithmetic_of(function: Any) -> str | None:
    """Return "+" or "*" for a library's own sum or product, which is checked as ours is."""
    for module, *names in () if version.is_first else _ARITHMETIC:
        for name, symbol in zip(names, "+*", strict=True):
            if function is getattr(sys.modules.get(module), name, NotImplemented):
                return symbol
    return None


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
    if not version.is_first and (data := _data(value)) is not None:
        return data
    if depth == 0:
        return None
    if isinstance(value, tuple):
        return [_traits(item, depth - 1) for item in value]
    if isinstance(value, functools.partial):
        held = [value.func, *value.args, *sorted(value.keywords.items())]
    elif isinstance(value, MethodType):
        held = [value.__func__, *_attributes(value.__func__, value.__self__)]
    elif isinstance(value, FunctionType):
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        held = [value.__code__, *defaults, *_captured(value), *_globals(value)]
    elif not callable(value):
        return None
    elif version.is_first:
        return _own_name(value)
    elif isinstance(wrapped := getattr(value, "__wrapped__", None), FunctionType):
        held = [wrapped]
    elif isinstance(type(value).__call__, FunctionType):
        held = [_own_name(value), MethodType(type(value).__call__, value)]
    else:
        return _own_name(value)
    return [_traits(item, depth - 1) for item in held]


def _data(value: Any) -> str | None:
    """Return a text that stands for a number, a string or an array, or else None."""
    numpy = sys.modules.get("numpy")
    if isinstance(value, (int, numbers.Integral)) and hasattr(value, "__index__"):
        return hex(value)
    if isinstance(value, float):
        return value.hex()
    if isinstance(value, str):
        return str(value)
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        if value.dtype.hasobject or not value.itemsize:
            return None
        # What lies under a mask is no part of the value.
        array = numpy.asarray(value.filled() if hasattr(value, "filled") else value)
        return f"{array.dtype.str}{array.shape}{_digest(bytes_of(without_padding(array)))}"
    if isinstance(value, bytes):
        return _digest(value)
    if isinstance(value, numbers.Rational):
        return f"{value.numerator:x}/{value.denominator:x}"
    return str(value) if isinstance(value, numbers.Number) else None


def _digest(data: Any) -> str:
    import xxhash

    return xxhash.xxh3_64_hexdigest(data)


def _captured(function: FunctionType) -> list[Any]:
    """Return the captured values that it only reads. A count of its calls may well differ."""
    code, values = function.__code__, []
    variables = variables_of(code)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        # A variable may have no value yet.
        with contextlib.suppress(ValueError):
            if name not in variables.rebound:
                values.append(None if name in variables.filled else cell.cell_contents)
    return values


def _globals(function: FunctionType) -> list[str]:
    """What its helpers in the same module read counts too, unless they return nothing."""
    namespace, functions = function.__globals__, [function]
    read: set[str] = set()
    assigned: set[str] = set()
    for one in functions:
        variables = variables_of(one.__code__)
        assigned |= variables.assigned
        if one is function or variables.returns_a_value:
            read.update(variables.globals)
        for name in variables.globals:
            helper = namespace.get(name)
            is_helper = isinstance(helper, FunctionType) and helper.__globals__ is namespace
            if is_helper and helper not in functions:
                functions.append(namespace[name])
    return _data_among(namespace, tuple(sorted(read - assigned)))


def _attributes(method: Any, owner: Any) -> list[str]:
    if not isinstance(method, FunctionType):
        return []
    return _data_among(getattr(owner, "__dict__", {}), variables_of(method.__code__).attributes)


def _data_among(namespace: Any, names: tuple[str, ...]) -> list[str]:
    found = [(name, _data(namespace[name])) for name in names if name in namespace]
    return [f"{name}={data}" for name, data in found if data is not None and not version.is_first]


@functools.lru_cache(maxsize=256)
def _code_digest(code: CodeType) -> int:
    constants = _traits(code.co_consts, _DEEPEST)
    return zlib.crc32(code.co_code + ascii((constants, code.co_names)).encode())
