"""A large pickle, whose arrays lie apart, so that no later step has to copy them again."""

import pickle
from collections.abc import Sequence
from typing import Any

from pypilot._shipping.buffers import LARGE_BYTES


class LargePickle:
    __slots__ = ("buffers", "data")

    def __init__(self, data: Any, buffers: Sequence[Any]) -> None:
        """Nothing else may refer to the buffers."""
        self.data, self.buffers = data, buffers

    def __len__(self) -> int:
        return len(self.data) + sum(map(len, self.buffers))

    def __reduce__(self) -> tuple[Any, ...]:
        wrap = pickle.PickleBuffer
        return LargePickle, (wrap(self.data), list(map(wrap, self.buffers)))

    def copy(self) -> "LargePickle":
        return LargePickle(self.data, list(map(bytearray, self.buffers)))


Pickle = bytes | LargePickle
PICKLES = frozenset({bytes, LargePickle})


def snapshot(data: bytes, views: Sequence[Any]) -> Pickle:
    """Return a pickle that stays as it is when the arrays behind the views change."""
    return LargePickle(data, views).copy() if views or len(data) >= LARGE_BYTES else data


def load(pickled: Any) -> Any:
    """The value takes over the memory of a large pickle, which cannot be loaded again."""
    if type(pickled) is bytes:
        return pickle.loads(pickled)
    return pickle.loads(pickled.data, buffers=pickled.buffers)
