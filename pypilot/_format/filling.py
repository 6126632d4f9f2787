"""Reads a message of one array into an array that the program already has: `out=`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pypilot._base.errors import FormatError, FormatMismatch
from pypilot._base.mismatch import side_by_side
from pypilot._base.place import user_place
from pypilot._base.quoting import shown
from pypilot._format.array_traits import in_order
from pypilot._format.codec import Codec
from pypilot._format.layout import Part, buffers_for, enclosed_parts, split
from pypilot._format.out_arrays import require_array
from pypilot._format.padding import bytes_of
from pypilot._format.tensors import is_tensor, outline_of


class Filling:
    def __init__(self, codec: Codec, out: Any, source: object) -> None:
        """Refuse what no message could fill. `source` names the channel in an error."""
        self._field = field = codec.fields[0]
        self._given = out
        self._source = source
        if codec.count != 1 or not field.is_array:
            raise FormatError(
                f'out= is for a message of one array, which "{codec.note.text}" is not. Leave it '
                "out, and use what the call returns."
            )
        if is_tensor(out):
            out = require_array(out, "out=", True)
        self._out = out
        # A view of `out` whose items, in C order, are as the message has them.
        self._target = out
        # A mask would stay as it was, and hide or show the wrong items.
        if not isinstance(out, np.ndarray) or hasattr(out, "mask"):
            raise FormatError(f"out= takes a NumPy array without a mask, not {shown(out)}.")
        if not out.flags.writeable:
            raise FormatError("the array in out= is read-only. Give one that can be filled.")
        # The items of a tensor whose dtype NumPy lacks may pass for integers.
        held = out.dtype if out is self._given else outline_of(self._given)[0]
        dtype = getattr(field, "dtype", out.dtype)
        if out.dtype != dtype or (out is not self._given and held != str(dtype)):
            raise FormatError(
                f'the array in out= holds {held}, but "{codec.note.text}" brings {dtype}. '
                "Give an array of that dtype."
            )

    def buffers(self, content: bytes) -> list[Part]:
        """Return where the separate parts go, which is `out` itself if that lies as they do."""
        out, outline = self._out, self._field.outline(enclosed_parts(content))
        if outline is None or outline[:2] != (out.shape, out.dtype):
            sent = "an array that cannot be read into another"
            if outline:
                sent = f"an array of {np.dtype(outline.dtype)} with shape {outline.shape}"
            heading = f"out= does not match the message on {self._source}"
            wanted = f"out= is an array of {out.dtype} with shape {out.shape}, at {user_place()}"
            advice = (
                "Give an array of the same shape and dtype, or read without out=. "
                "The message is still there."
            )
            sides = [[f"the message is {sent}"], [wanted]]
            raise FormatMismatch(side_by_side(heading, sides, advice))
        buffers = buffers_for(content)
        self._target = target = in_order(out, outline.order)
        return [bytes_of(np.asarray(target))] if buffers and target.flags.c_contiguous else buffers

    def finish(self, content: bytes, separate: Sequence[Part]) -> Any:
        target = self._target
        if not (separate and target.flags.c_contiguous):
            items = np.frombuffer(split(content, separate)[-1], target.dtype)
            target[...] = items.reshape(target.shape)
        return self._given
