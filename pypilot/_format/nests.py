"""Combines tensors, and nests of lists, tuples and dicts, by way of the other combiners.

A nest's arrays of one dtype are joined into a flat one, so that many small ones cost what one large
one does. These combiners are made for one call, and hold its value.
"""

import copy
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._format import parcels, tensors
from pypilot._format.array_traits import order_of, rearranged
from pypilot._format.combiners import Combiner
from pypilot._format.out_arrays import require_like
from pypilot._format.parcels import Parcel
from pypilot._format.tensors import is_tensor

BRANCHES = (list, tuple, dict)
DEEPEST = 100
_Choose = Callable[[Any, Any], Combiner]


class _Converted(Combiner):
    """Another combiner, with a value that is ready for it and a way back from its result."""

    def __init__(self, inner: Any, value: Any, restore: Callable[[Any], Any], operand: str) -> None:
        Combiner.__init__(self, inner.function, inner.operator, operand)
        self.is_repeatable, self.is_split = inner.is_repeatable, inner.is_split
        self.flat, self._value, self._restore = inner, value, restore

    def lift(self, value: Any) -> Any:
        return self.flat.lift(self._value)

    def size_of(self, lifted: Any) -> int:
        return int(self.flat.size_of(lifted))

    def pack(self, total: Any) -> Parcel:
        parcel: Parcel = self.flat.pack(total)
        return parcel

    def unpack(self, parcel: Parcel) -> Any:
        return self.flat.unpack(parcel)

    def combine(self, left: Any, right: Any) -> Any:
        return self.flat.combine(left, right)

    def lower(self, total: Any) -> Any:
        return self._restore(self.flat.lower(total))

    def shaped(self, items: Any) -> Any:
        return self._restore(self.flat.shaped(items))


class _Nest(_Converted):
    def require_room(self, out: Any, value: Any) -> None:
        for room, leaf in _paired(out, value):
            require_like(room, leaf)

    def filled(self, out: Any, result: Any) -> Any:
        for room, leaf in _paired(out, result):
            Combiner.filled(self, room, leaf)
        return out


class _Several(Combiner):
    """Combines lists, with a combiner for each place."""

    def __init__(self, combiners: list[Combiner]) -> None:
        Combiner.__init__(self, max, "", "")
        self.is_repeatable = all(combiner.is_repeatable for combiner in combiners)
        self._combiners = combiners

    def lift(self, value: Any) -> Any:
        return [it.lift(value[place]) for place, it in enumerate(self._combiners)]

    def size_of(self, lifted: Any) -> int:
        return sum(it.size_of(lifted[place]) for place, it in enumerate(self._combiners))

    def pack(self, total: Any) -> Parcel:
        packed = [it.pack(total[place]) for place, it in enumerate(self._combiners)]
        items = [(0, 0, head, parcels.lengths_of(parts)) for head, parts in packed]
        head, first = parcels.pack_list(items)
        return head, [*first, *(part for _, parts in packed for part in parts)]

    def unpack(self, parcel: Parcel) -> Any:
        heads = [(head, len(lengths)) for _, _, head, lengths in parcels.unpack(parcel)]
        parts = iter(parcel[1][len(parcel[1]) - sum(count for _, count in heads) :])
        return [
            it.unpack((head, list(itertools.islice(parts, count))))
            for it, (head, count) in zip(self._combiners, heads, strict=True)
        ]

    def combine(self, left: Any, right: Any) -> Any:
        return [it.combine(left[place], right[place]) for place, it in enumerate(self._combiners)]

    def lower(self, total: Any) -> Any:
        return [it.lower(total[place]) for place, it in enumerate(self._combiners)]


def combiner_for_tensor(tensor: Any, op: Any, choose: _Choose) -> Combiner:
    numbers = _numbers_of(tensor)
    inner = choose(numbers, op)
    operand = "an array of {} with shape {}".format(*tensors.outline_of(tensor))
    if callable(op):
        # The function gets tensors, and may return anything.
        inner.operand = operand
        return inner
    return _Converted(inner, numbers, lambda result: tensors.like(result, tensor), operand)


def _numbers_of(tensor: Any) -> Any:
    try:
        return tensors.numbers_of(tensor)
    except tensors.Unreadable as problem:
        raise FormatError(f"a value cannot be reduced: {problem}.") from None


def combiner_for_nest(nest: Any, op: Any, label: str, choose: _Choose) -> Combiner:
    leaves: list[Any] = []
    outline = _walk(nest, leaves, DEEPEST)
    # By dtype, the places and items of the arrays that are joined.
    groups: dict[Any, dict[int, Any]] = {}
    # The places of all other leaves, and their combiners.
    others: dict[int, Combiner] = {}
    words = []
    for place, leaf in enumerate(leaves):
        items = _numbers_of(leaf) if is_tensor(leaf) else leaf
        if not callable(op) and parcels.is_plain_array(items) and items.dtype.isbuiltin == 1:
            groups.setdefault(items.dtype, {})[place] = items
            name = _name_of(items.dtype) if items is leaf else tensors.outline_of(leaf)[0]
            words.append(f"{name}{list(items.shape)}")
        else:
            others[place] = choose(leaf, op)
            words.append(others[place].operand or "a value")
    values = [_joined(list(group.values())) for group in groups.values()]
    combiners = [*(choose(value, op) for value in values), *others.values()]
    values += [leaves[place] for place in others]

    def restore(results: list[Any]) -> Any:
        found = dict(zip(others, results[len(groups) :], strict=True))
        for group, joined in zip(groups.values(), results, strict=False):
            start = 0
            for place, items in group.items():
                result = rearranged(
                    joined[start : start + items.size], items.shape, order_of(items)
                )
                leaf, start = leaves[place], start + items.size
                found[place] = result if items is leaf else tensors.like(result, leaf)
        return _rebuilt(nest, (found[place] for place in range(len(leaves))))

    operand = "each of " + outline.format(*words)
    if len(groups) == 1 and not others:
        combiner = _Nest(combiners[0], values[0], lambda result: restore([result]), operand)
    else:
        combiner = _Nest(_Several(combiners), values, restore, operand)
    combiner.operator = label
    return combiner


# NumPy takes microseconds to print a dtype.
_names: dict[Any, str] = {}


def _name_of(dtype: Any) -> str:
    return _names.get(dtype) or _names.setdefault(dtype, str(dtype))


def _joined(arrays: list[Any]) -> Any:
    return arrays[0].ravel() if len(arrays) == 1 else sys.modules["numpy"].concatenate(arrays, None)


def _keys_of(branch: dict[Any, Any]) -> list[Any]:
    """Members may have made their dicts in different orders."""
    return sorted(branch, key=repr)


def _walk(nest: Any, leaves: list[Any], depth: int) -> str:
    """Append the leaves, and return the nest in words, as a template with a field for each."""
    if nest is None:
        return "None"
    if not isinstance(nest, BRANCHES):
        leaves.append(nest)
        return "{}"
    if not depth:
        raise FormatError(f"the value is nested more than {DEEPEST} deep, or holds itself.")
    if not isinstance(nest, dict):
        return "[" + ", ".join([_walk(item, leaves, depth - 1) for item in nest]) + "]"
    entries = [
        f"{repr(key).replace('{', '{{').replace('}', '}}')}: {_walk(nest[key], leaves, depth - 1)}"
        for key in _keys_of(nest)
    ]
    return "{{" + ", ".join(entries) + "}}"


def _rebuilt(nest: Any, leaves: Iterator[Any]) -> Any:
    """Return containers of the same types, with these leaves."""
    if not isinstance(nest, BRANCHES):
        return None if nest is None else next(leaves)
    if isinstance(nest, tuple):
        return getattr(nest, "_make", type(nest))([_rebuilt(item, leaves) for item in nest])
    rebuilt = copy.copy(nest)
    for key in _keys_of(nest) if isinstance(nest, dict) else range(len(nest)):
        rebuilt[key] = _rebuilt(nest[key], leaves)
    return rebuilt


def _paired(out: Any, nest: Any) -> Iterator[tuple[Any, Any]]:
    rooms: list[Any] = []
    leaves: list[Any] = []
    if _walk(out, rooms, DEEPEST) != _walk(nest, leaves, DEEPEST):
        raise FormatError("with each=True, out= needs the same lists and keys as the value has.")
    return zip(rooms, leaves, strict=True)


def holds_arrays(nest: Any) -> bool:
    """Return whether there is an array or a tensor in it, at any depth."""
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", ())
    waiting, seen = [nest], {id(nest)}
    while waiting:
        branch = waiting.pop()
        for item in branch.values() if isinstance(branch, dict) else branch:
            if isinstance(item, BRANCHES):
                if id(item) not in seen:
                    seen.add(id(item))
                    waiting.append(item)
            elif isinstance(item, ndarray) or is_tensor(item):
                return True
    return False
