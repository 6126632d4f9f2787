"""`farm.share`: one buffer holds a value's pickle and its arrays, and every task maps it.

No task may see what another has done to the value. Its arrays are read-only, and whatever else
could be changed is unpickled for each task that reads it.
"""

import sys
import time
import weakref
from itertools import accumulate
from typing import Any, Generic, TypeVar, cast

from pypilot._base.errors import PilotError
from pypilot._shipping import buffers, pickling
from pypilot._shipping.functions import ATOMS, Handle
from pypilot._shipping.script import Script, running_script

_Value = TypeVar("_Value", covariant=True)

_ALIGNMENT = 64
_SLOW_PICKLE_BYTES = 2**15
_originals = weakref.WeakValueDictionary[bytes, "Shared[Any]"]()


class Shared(Handle, Generic[_Value]):
    """A handle from `farm.share`. Give it to tasks in any way, and let them read its `value`."""

    __module__ = "pypilot"

    def __init__(self, digest: bytes, sizes: tuple[int, ...], source: Any = None) -> None:
        self._digest, self._sizes, self._source = digest, sizes, source

    @property
    def value(self) -> _Value:
        """The value as it was when it was shared. Its arrays are read-only."""
        script = running_script()
        if script is None or (buffer := script.cache.get(self._digest)) is None:
            return cast(_Value, self._on_main())
        if give := script.shared.get(buffer):
            return give()  # type: ignore[no-any-return]
        if self._digest in script.scratch:
            return script.scratch[self._digest]  # type: ignore[no-any-return]
        return cast(_Value, self._load(script, buffer))

    def __reduce__(self) -> tuple[Any, ...]:
        return _handle, (self._digest, self._sizes)

    def __repr__(self) -> str:
        return f"<shared {self._source.kind}>" if self._source else "<shared value>"

    def _on_main(self) -> object:
        source = source_of(self)
        if not source.copy:
            source.copy.append(self._copy())
        return source.copy[0]

    def _copy(self) -> object:
        source = source_of(self)
        return self._unpickle(source.packer, source.buffer)

    def _load(self, script: Script, buffer: buffers.Buffer) -> object:
        began = time.perf_counter()
        value = self._unpickle(script, buffer)
        script.after_unpickling()
        if _is_read_only_array(value):
            script.shared[buffer] = value.view  # since a task could set an array's shape
            return value.view()
        if _is_immutable(value):
            script.shared[buffer] = lambda: value
        elif self._sizes[-1] > _SLOW_PICKLE_BYTES:
            advice = "Keep its data in arrays, or make it a global in the farm's initializer."
            script.stopwatch.charge(f"a shared {type(value).__name__}", began, advice)
        return script.scratch.setdefault(self._digest, value)

    def _unpickle(self, side: object, buffer: buffers.Buffer) -> Any:
        whole = buffer.view(writable=False)
        starts = accumulate((size + _padding(size) for size in self._sizes), initial=0)
        parts = [whole[at : at + size] for at, size in zip(starts, self._sizes, strict=False)]
        return pickling.loads(side, parts.pop(), parts)


class Source:
    """What MAIN keeps of a shared value."""

    def __init__(self, packer: object, kind: str, parts: list[buffers.Bytes], found: Any) -> None:
        """`parts` are the arrays and then the pickle, and `found` is what that pickle needs."""
        self.packer, self.kind, self.found = packer, kind, found
        self.sizes = tuple(map(len, parts))
        self.buffer = buffers.offer([p for x in parts for p in (x, bytes(_padding(len(x))))])
        self.buffers: list[buffers.Buffer] = [self.buffer, *found.buffers]
        self.copy: list[object] = []

    def handle(self) -> Shared[Any]:
        digest = self.buffer.address.digest
        handle = _originals.get(digest)
        if handle is None or source_of(handle).packer is not self.packer:
            handle = _originals[digest] = Shared(digest, self.sizes, self)
        return handle


def source_of(handle: Shared[Any]) -> Source:
    if handle._source is None:
        raise PilotError(
            "the value of this handle is not here\n"
            "Keep the handle that `share` returned, and give it to each task that reads it."
        )
    return cast(Source, handle._source)


def _handle(digest: bytes, sizes: tuple[int, ...]) -> Shared[Any]:
    return _originals.get(digest) or Shared(digest, sizes)


def _padding(size: int) -> int:
    return -size % _ALIGNMENT


def _is_read_only_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return bool(numpy and type(value) in (numpy.ndarray, numpy.memmap)) and not (
        value.flags.writeable or value.dtype.hasobject
    )


def _is_immutable(value: object) -> bool:
    parts: list[Any] = [value]
    for part in parts:  # which grows
        if type(part) in (tuple, frozenset):
            parts += part
        elif type(part) not in ATOMS:
            return False
    return True
