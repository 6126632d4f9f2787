"""Writes a task's arguments briefly, and keeps the parts in which they differ from other calls'."""

import contextlib
import operator
import sys
from collections.abc import Iterable, Sequence
from itertools import compress, count, islice
from typing import Any, NamedTuple

from pypilot._base.words import abridged, without_middle

Arguments = tuple[tuple[Any, ...], dict[str, Any] | None]

_LONGEST = 900
_MOST_VALUES = 400
_DEEPEST = 12
_FEW = 8
_LONG_TEXT = 1000
_LARGEST_COMPARED_ARRAY = 2**20
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}"}


class _Limits(NamedTuple):
    items: int
    keys: int
    differences: int
    levels: int
    characters: int


_LIMITS = _Limits(12, 64, 12, 3, 200), _Limits(2, 2, 12, 1, 40), _Limits(0, 0, 3, 0, 12)


def input_text(arguments: Arguments, neighbours: Sequence[Arguments] = ()) -> str:
    args, keywords = arguments
    is_small = not keywords and len(args) <= _FEW and all(map(_is_small, args))
    if is_small and len(text := ", ".join(map(repr, args))) <= _LONGEST:
        return text
    for limits in _LIMITS:
        writer = _Writer(limits)
        words = [
            writer.write(value, [other[n] for other, _ in neighbours if n < len(other)])
            for n, value in enumerate(args)
        ]
        for key, value in (keywords or {}).items():
            others = [other[key] for _, other in neighbours if other and key in other]
            words.append(f"{key}={writer.write(value, others)}")
        if len(text := ", ".join(words)) <= _LONGEST:
            return text
    return without_middle(text, _LONGEST)


class _Writer:
    def __init__(self, limits: _Limits) -> None:
        self._limits, self._values_left = limits, _MOST_VALUES

    def write(self, value: Any, others: list[Any], level: int = 0) -> str:
        kind = type(value)
        self._values_left -= 1
        if _is_short(value):
            return repr(value)
        try:
            others = [other for other in others if other is not value and type(other) is kind]
            if kind in _BRACKETS and value:
                return self._container(value, others, level)
            return self._single(value, others)
        except (Exception, SystemExit):
            return f"<{kind.__name__}>"

    def _container(self, value: Any, others: list[Any], level: int) -> str:
        kind, limits = type(value), self._limits
        opening, closing = _BRACKETS[kind][0], _BRACKETS[kind][1]
        if level >= _DEEPEST or (level and self._values_left <= 0):
            return f"{opening}...{closing}"
        fits = level < limits.levels and len(value) <= limits.items
        if fits and kind in (list, tuple) and all(map(_is_short, value)):
            self._values_left -= len(value)
            return repr(value)
        keys = list(value) if kind is dict else []
        if kind is dict:
            columns = [list(map(each.get, keys)) for each in (value, *others)]
        else:
            columns = [e if kind in (list, tuple) else _ordered(e) for e in (value, *others)]
        items, *others = columns
        leading = 0 if level >= limits.levels else limits.keys if keys else limits.items
        shown = set(range(min(leading, len(items))))
        if len(shown) < len(items):
            for other in others:
                shown.update(_differences(items, other, limits.differences))
        words, expected = [], 0
        for n in sorted(shown):
            word = self.write(items[n], [other[n] for other in others if n < len(other)], level + 1)
            if keys:
                word = f"{self.write(keys[n], [], level + 1)}: {word}"
            elif n > expected and kind in (list, tuple):
                word = f"[{n}]={word}"
            words += ["...", word] if n > expected else [word]
            expected = n + 1
        words += ["..."] * (expected < len(items))
        text = opening + ", ".join(words) + "," * (kind is tuple and len(items) == 1) + closing
        return f"frozenset({text})" if kind is frozenset else text

    def _single(self, value: Any, others: list[Any]) -> str:
        most = self._limits.characters
        if isinstance(value, str | bytes) and len(value) > 3 * _LONG_TEXT:
            value, *others = _excerpts([value, *others])
        text = _in_one_line(value)
        if type(value) is getattr(sys.modules.get("numpy"), "ndarray", None):
            text = without_middle(text, most)
            return text + _array_difference(value, others) if "..." in text else text
        if len(text) <= most:
            return text
        return abridged([text, *map(_in_one_line, others)], most)[text]


def _is_small(value: Any) -> bool:
    if type(value) not in (list, tuple, dict):
        return _is_short(value)
    items = (*value, *value.values()) if type(value) is dict and len(value) <= _FEW else value
    return len(value) <= _FEW and all(map(_is_short, items))


def _is_short(value: Any) -> bool:
    """Such a value is never cut, so it needs no look at the neighbours."""
    kind = type(value)
    if kind is int:
        return bool(value.bit_length() <= 64)
    return len(value) <= 20 if kind is str else kind is float or kind is bool or value is None


def _in_one_line(value: object) -> str:
    text = repr(value)
    return text if text.isprintable() else " ".join(line.strip() for line in text.splitlines())


def _ordered(members: Iterable[Any]) -> list[Any]:
    with contextlib.suppress(TypeError):
        return sorted(members)
    return list(members)


def _differences(these: Sequence[Any], those: Sequence[Any], most: int) -> list[int]:
    try:
        found = list(islice(compress(count(), map(operator.ne, these, those)), most))
    except Exception:  # as when an array is asked whether it is true
        found = list(islice(compress(count(), map(operator.is_not, these, those)), most))
    return found + [len(these) - 1] * (len(these) != len(those))


def _excerpts(texts: list[Any]) -> list[Any]:
    """Reduce long strings to their ends, and the first stretch in which they differ."""
    size, gap = _LONG_TEXT, "..." if isinstance(texts[0], str) else b"..."
    starts = range(size, len(texts[0]), size) if len(texts) > 1 else ()
    at = next((n for n in starts if len({text[n : n + size] for text in texts}) > 1), size)
    return [gap.join([text[:size], text[at : at + size], text[-size:]]) for text in texts]


def _array_difference(array: Any, others: list[Any]) -> str:
    """Name the first item in which an array differs, unless that is its very first."""
    if array.dtype.kind not in "biufc" or not 0 < array.size <= _LARGEST_COMPARED_ARRAY:
        return ""
    numpy = sys.modules["numpy"]
    firsts = {
        ((array != other) & ((array == array) | (other == other))).argmax()  # NaN equals NaN here.
        for other in others
        if other.shape == array.shape
    }
    places = [numpy.unravel_index(first, array.shape) for first in sorted(firsts - {0})]
    return "".join(f" with {list(map(int, place))}={array[place]}" for place in places)
