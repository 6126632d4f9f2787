"""Copies small values that are built of Python's own types, which is quicker than pickling them.

Such a copy shares nothing changeable with any other. So many can travel in one pickle, and each
task still has its own.
"""

import time
from collections.abc import Iterator
from itertools import chain
from typing import Any

_MOST_BYTES = 1024
_ITEM_BYTES = 16


class Copier:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._bytes_left = 0
        self._seen: list[object] = []
        self.rows_size = 0

    def copy(self, value: Any) -> Any:
        """Return a copy. It counts only if `size` then gives one."""
        self._bytes_left = _MOST_BYTES
        result = self._copy(value)
        if self._seen:
            self._seen.clear()
        return result

    def size(self) -> int:
        """Return about how many bytes the last value takes, or 0 if it is large or not plain."""
        return _MOST_BYTES - self._bytes_left if self._bytes_left >= 0 else 0

    def copy_rows(
        self, source: Iterator[Any], rows: list[Any], until: float
    ) -> Iterator[Any] | None:
        """Add copies to `rows` until the time has come, and return None, or while they are plain.

        What is returned then gives the rest of the source.
        """
        clock = time.monotonic
        for row in source:
            copy = self.copy(row)
            if not self.size():
                return chain([row], source)
            rows.append(copy)
            self.rows_size += self.size()
            if clock() > until:
                return None
        return source

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        self._bytes_left -= _ITEM_BYTES
        if kind is float or kind is bool or value is None or kind is complex:
            return value
        if kind is int:
            if not -(2**30) < value < 2**30:
                self._bytes_left -= value.bit_length() // 8
            return value
        if kind is str or kind is bytes:
            self._bytes_left -= len(value)
            return value
        if (kind is tuple or kind is list or kind is dict) and len(
            value
        ) * _ITEM_BYTES < self._bytes_left:
            if kind is tuple:
                return self._copy_tuple(value)
            if self._is_new(value):
                return self._copy_list(value) if kind is list else self._copy_dict(value)
        self._bytes_left = -1
        return None

    def _is_new(self, value: object) -> bool:
        """Only a pickle keeps two references to one list as such."""
        for other in self._seen:
            if other is value:
                return False
        self._seen.append(value)
        return True

    def _copy_tuple(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        changed = None
        for place in range(len(items)):
            item = self._copy(items[place])
            if item is not items[place]:
                changed = changed or list(items)
                changed[place] = item
        return tuple(changed) if changed else items

    def _copy_list(self, items: list[Any]) -> list[Any]:
        result = []
        for item in items:
            result.append(self._copy(item))
        return result

    def _copy_dict(self, items: dict[Any, Any]) -> dict[Any, Any]:
        result = items.copy()
        for key, value in result.items():
            self._copy(key)  # A plain key cannot change.
            item = self._copy(value)
            if item is not value:
                result[key] = item
        return result
