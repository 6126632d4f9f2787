"""Pickles instances of the script's classes inside a farm's task.

A task has copies of those classes, which plain `pickle` refuses, since their names lead to the
originals. This pickler is slower, so a message comes here only after that refusal.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any

from pypilot._format import tensors

reducers: list[Callable[[Any], Any]] = []
"""One for each worker in this process. It reduces that worker's copies, and else gives None."""


class _Pickler(pickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        for reducer in tuple(reducers):
            if reduced := reducer(thing):
                return reduced
        if type(thing).__module__ == "torch" and tensors.is_tensor(thing):
            return pickle.loads, (tensors.pickled_with(thing, None),)
        return NotImplemented


def dump(value: Any, file: Any) -> None:
    _Pickler(file, 5).dump(value) if reducers else tensors.dump(value, file)


def dumps(value: Any) -> bytes:
    dump(value, file := io.BytesIO())
    return file.getvalue()
