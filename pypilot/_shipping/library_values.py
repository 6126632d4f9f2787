"""What counts of those library objects whose pickle holds too much, or hides a file."""

import gc
import glob
import os
import re
import sys
from typing import Any

from pypilot._shipping import canonical

_TABLE_SUFFIX = re.compile(rb"\.(csv|tsv|txt|dat|gz|zst|parquet|pq|ipc|arrow|feather|\w*jsonl?)")
_LONGEST_PATH = 1024


def of_array(array: Any) -> tuple[object, ...]:
    """Leave out padding, which holds whatever was in that memory before."""
    if array.dtype.names:
        return repr(array.dtype), array.shape, [of_array(array[name]) for name in array.dtype.names]
    numpy = sys.modules["numpy"]
    if array.dtype.char in "gG" and numpy.finfo(array.dtype).nmant == 63:  # x86's 80 bits
        numbers = numpy.frombuffer(array.tobytes(), "B").reshape(-1, numpy.longdouble().itemsize)
        return repr(array.dtype), array.shape, numbers[:, :10].tobytes()
    return canonical.of_array(array)


def of_tree(value: Any) -> object:
    """Return what makes up one of SciPy's k-d trees, whose nodes hold addresses."""
    if _is_a(value, "scipy.spatial", "cKDTree"):
        extra = getattr(value, "__dict__", None)
        return type(value), value.data, value.indices, value.leafsize, value.boxsize, extra
    return None


def scanned_files(value: Any) -> list[str]:
    """Return the files that a lazy Polars query will read. Only its serialized plan has all."""
    if not _is_a(value, "polars", "LazyFrame"):
        return []
    plan, files = value.serialize(), set()
    for end in {suffix.end() for suffix in _TABLE_SUFFIX.finditer(plan)}:
        for size in range(1, min(end, _LONGEST_PATH)):
            if plan.endswith(_string_header(size), 0, end - size):
                name = os.fsdecode(plan[end - size : end].replace(b"\0", b""))
                files.update([name] if os.path.isfile(name) else glob.glob(name, recursive=True))
    return sorted(files)


def cached_results(function: Any) -> list[object]:
    """Return what a function under `functools.cache` has stored. Only the collector sees that."""
    if not function.cache_info().currsize:
        return []
    own = vars(function), function.__wrapped__
    held = [
        part
        for part in gc.get_referents(function)
        if type(part) is not object and not isinstance(part, type)
        if all(part is not other for other in own)
    ]
    # A bounded cache gives its keys and results, and then a dict of its own links.
    return [part for part in held if not _holds_links(part)]


def _is_a(value: object, module: str, name: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def _holds_links(part: object) -> bool:
    first = next(iter(part.values()), None) if type(part) is dict else None
    return type(first).__name__ == "_lru_list_elem"


def _string_header(size: int) -> bytes:
    """MessagePack puts this before a string."""
    if size < 32:
        return bytes([0xA0 + size])
    return b"\xd9%c" % size if size < 256 else b"\xda" + size.to_bytes(2)
