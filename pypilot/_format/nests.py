"""Combines tensors, and nests of lists, tuples and dicts, by way of the other combiners.

A nest's arrays of one dtype are joined into a flat one, so that many small ones cost what one large
one does. These combiners are made for one call, and hold its value.
"""

import array
import contextlib
import copy
import functools
import itertools
import math
import numbers
import sys
from collections import UserList, UserString, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._format import parcels, tensors
from pypilot._format.array_traits import order_of, rearranged
from pypilot._format.combiners import Combiner
from pypilot._format.out_arrays import require_like
from pypilot._format.parcels import Parcel, is_plain_array
from pypilot._format.tensors import is_tensor

BRANCHES = (list, tuple, dict, deque, UserList)
# Sequences whose items are only characters or numbers.
_FLAT = (str, bytes, bytearray, memoryview, range, array.array, UserString)
DEEPEST = 100
_Choose = Callable[[Any, Any], Combiner]
# The combiner of joined arrays, and each one's place among the leaves, stretch, shape and order.
_Group = tuple[Combiner, list[tuple[int, slice, Any, Any]]]
# None; a leaf's place; or a container to fill, or what makes a tuple, with its keys and branches.
_Tree = Any


class _Converted(Combiner):
    """Another combiner, `flat`, whose result a subclass restores to the form of the value."""

    def __init__(self, flat: Combiner, operator: str, operand: str) -> None:
        Combiner.__init__(self, flat.function, operator, operand)
        self.is_repeatable, self.is_split = flat.is_repeatable, flat.is_split
        self.flat: Any = flat

    def restored(self, result: Any) -> Any:
        raise NotImplementedError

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
        return self.restored(self.flat.lower(total))

    def shaped(self, items: Any) -> Any:
        return self.restored(self.flat.shaped(items))


class _Tensor(_Converted):
    def __init__(self, flat: Combiner, operand: str, tensor: Any, numbers: Any) -> None:
        _Converted.__init__(self, flat, flat.operator, operand)
        self._tensor, self._numbers = tensor, numbers

    def lift(self, value: Any) -> Any:
        return self.flat.lift(self._numbers)

    def restored(self, result: Any) -> Any:
        return tensors.like(result, self._tensor)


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
    return _Tensor(inner, operand, tensor, numbers)


def _numbers_of(tensor: Any) -> Any:
    try:
        return tensors.numbers_of(tensor)
    except tensors.Unreadable as problem:
        raise FormatError(f"a value cannot be reduced: {problem}.") from None


class _Plan:
    """What is the same for all nests of one outline."""

    def __init__(self, name: str, marks: tuple[str, ...], outlines: tuple[Any, ...]) -> None:
        """An outline is the words for a leaf, or an array's own dtype, dtype, shape and order."""
        words = iter([it if type(it) is str else f"{it[0]}{list(it[2])}" for it in outlines])
        self.operand = "each of " + "".join([mark or next(words) for mark in marks])
        arrays = {place: it[1:] for place, it in enumerate(outlines) if type(it) is not str}
        self.groups = _groups_of(name, arrays)
        # Large floats need no joining. They cannot overflow, so none fails after another is filled.
        self.apart = {}
        for place, (dtype, shape, order) in arrays.items():
            if dtype.kind == "f" and (combiner := _combiner_of(name, dtype, shape, order)).is_split:
                self.apart[place] = combiner
        rest = {place: it for place, it in arrays.items() if place not in self.apart}
        self.small_groups = _groups_of(name, rest)


_plan_of = functools.lru_cache(maxsize=64)(_Plan)


def _combiner_of(name: str, dtype: Any, shape: Any, order: Any) -> Combiner:
    from pypilot._format.array_combiner import known_combiner

    return known_combiner(name, dtype, shape, False, order)


def _groups_of(name: str, arrays: dict[int, Any]) -> list[_Group]:
    stretches: dict[Any, list[Any]] = {}
    for place, (dtype, shape, order) in arrays.items():
        group = stretches.setdefault(dtype, [])
        start = group[-1][1].stop if group else 0
        group.append((place, slice(start, start + math.prod(shape)), shape, order))
    return [
        (_combiner_of(name, dtype, (group[-1][1].stop,), ()), group)
        for dtype, group in stretches.items()
    ]


class Nest(_Converted):
    def __init__(self, nest: Any, op: Any, label: str, choose: _Choose) -> None:
        leaves: list[Any] = []
        marks: list[str] = []
        self._tree = _walk(nest, leaves, marks, DEEPEST)
        self._leaves, self._marks = leaves, marks
        # The leaves, with a NumPy array for each tensor that is joined.
        self._values = list(leaves)
        # By place, the combiners of the leaves that are not joined.
        self._others: dict[int, Combiner] = {}
        # The leaves of `out`, and the NumPy arrays that hold their items.
        self._outs: list[Any] = []
        self._buffers: list[Any] = []
        outlines: list[Any] = []
        is_named = not callable(op)
        for place, leaf in enumerate(leaves):
            items = _numbers_of(leaf) if is_named and is_tensor(leaf) else leaf
            if is_named and is_plain_array(items) and (dtype := items.dtype).isbuiltin == 1:
                own, shape = dtype if items is leaf else tensors.outline_of(leaf)[0], items.shape
                outlines.append((own, dtype, shape, order_of(items) if len(shape) > 1 else ()))
                self._values[place] = items
            else:
                other = self._others[place] = choose(leaf, op)
                outlines.append(other.operand or "a value")
        self._plan = _plan_of(op if is_named else "", tuple(marks), tuple(outlines))
        _Converted.__init__(self, self._combiner(self._plan.groups), label, self._plan.operand)
        self.has_stages = True

    def _is_lone(self, groups: list[_Group]) -> bool:
        return len(groups) == 1 and not self._others

    def _combiner(self, groups: list[_Group]) -> Combiner:
        if self._is_lone(groups):
            return groups[0][0]
        return _Several([*[group[0] for group in groups], *self._others.values()])

    def _joined(self, groups: list[_Group]) -> Any:
        values, joined = self._values, []
        for _, stretches in groups:
            arrays = [values[stretch[0]] for stretch in stretches]
            joined.append(sys.modules["numpy"].concatenate(arrays, None))
        return joined[0] if self._is_lone(groups) else joined + [values[at] for at in self._others]

    def _cut(self, groups: list[_Group], result: Any) -> list[Any]:
        """Return the results of these groups' leaves and of the others, each at its place."""
        results, found = [result] if self._is_lone(groups) else result, [None] * len(self._leaves)
        for at, group in enumerate(groups):
            for place, stretch, shape, order in group[1]:
                items = results[at][stretch]
                found[place] = items if len(shape) == 1 else rearranged(items, shape, order)
        for at, place in enumerate(self._others):
            found[place] = results[len(groups) + at]
        return found

    def _as_given(self, place: int, result: Any) -> Any:
        leaf = self._leaves[place]
        return result if leaf is self._values[place] else tensors.like(result, leaf)

    def _built(self, found: list[Any]) -> Any:
        return _grown(self._tree, [self._as_given(place, it) for place, it in enumerate(found)])

    def lift(self, value: Any) -> Any:
        return self.flat.lift(self._joined(self._plan.groups))

    def restored(self, result: Any) -> Any:
        return self._built(self._cut(self._plan.groups, result))

    def require_out(self, out: Any, value: Any) -> None:
        self._outs = self._leaves if out is value else self._leaves_of(out)
        self._buffers = [require_like(it, self._leaves[at]) for at, it in enumerate(self._outs)]

    def _leaves_of(self, nest: Any) -> list[Any]:
        leaves: list[Any] = []
        marks: list[str] = []
        _walk(nest, leaves, marks, DEEPEST)
        if marks != self._marks:
            raise FormatError("with each=True, out= needs the lists and keys that the value has.")
        return leaves

    def filled(self, out: Any, result: Any) -> Any:
        for place, leaf in enumerate(self._leaves_of(result)):
            Combiner.filled(self, self._outs[place], leaf)
        return out

    def in_stages(self, allreduce: Callable[[Any, Combiner, Any], Any], out: Any) -> Any:
        """Return the result of an allreduce, in which each large array has a stage of its own."""
        groups, apart = self._plan.small_groups, self._plan.apart
        found = [None] * len(self._leaves)
        if groups or self._others or not apart:
            found = self._cut(groups, allreduce(self._joined(groups), self._combiner(groups), None))
        fills_at_once = bool(apart) and out is not None and not self._overlaps()
        for place, combiner in apart.items():
            buffer = self._buffers[place] if fills_at_once and self._is_direct(place) else None
            found[place] = allreduce(self._values[place], combiner, buffer)
        if out is None:
            return self._built(found)
        for place, result in enumerate(found):
            if not self._is_direct(place):
                Combiner.filled(self, self._outs[place], self._as_given(place, result))
            elif result is not self._buffers[place]:
                self._buffers[place][...] = result
        return out

    def _is_direct(self, place: int) -> bool:
        return place not in self._others and self._buffers[place].dtype == self._values[place].dtype

    def _overlaps(self) -> bool:
        """Filling one large array could change another, as where a nest holds one twice."""
        bounds = sys.modules["numpy"].lib.array_utils.byte_bounds
        spans = []
        for place in self._plan.apart:
            value, buffer = bounds(self._values[place]), bounds(self._buffers[place])
            spans += [(buffer, True)] if buffer == value else [(buffer, True), (value, False)]
        end_of_any = end_of_buffers = 0
        for (start, stop), is_buffer in sorted(spans):
            if start < (end_of_any if is_buffer else end_of_buffers):
                return True
            end_of_any, end_of_buffers = (
                max(end_of_any, stop),
                max(end_of_buffers, stop * is_buffer),
            )
        return False


def _walk(nest: Any, leaves: list[Any], marks: list[str], depth: int) -> _Tree:
    """Append the leaves, and the nest in words, in which each leaf is an empty mark."""
    if nest is None:
        marks.append("None")
        return None
    if not isinstance(nest, BRANCHES):
        marks.append("")
        leaves.append(nest)
        return len(leaves) - 1
    if not depth:
        raise FormatError(f"the value is nested more than {DEEPEST} deep, or holds itself.")
    is_dict = isinstance(nest, dict)
    # Members may have made their dicts in different orders.
    keys = sorted(nest, key=_key_text) if is_dict else range(len(nest))
    branches: list[_Tree] = []
    marks.append("{" if is_dict else "[")
    for key in keys:
        if branches:
            marks.append(", ")
        if is_dict:
            marks.append(f"{_key_text(key)}: ")
        branches.append(_walk(nest[key], leaves, marks, depth - 1))
    marks.append("}" if is_dict else "]")
    if isinstance(nest, tuple):
        return getattr(nest, "_make", type(nest)), None, branches
    return nest.copy() if type(nest) in (list, dict) else copy.copy(nest), keys, branches


def _key_text(key: Any) -> str:
    """Return the same text for keys that are equal, such as 1, 1.0 and NumPy's 1."""
    if type(key) is str or type(key) is int:
        return repr(key)
    if isinstance(key, tuple):
        return f"({', '.join(map(_key_text, key))}{',' * (len(key) == 1)})"
    if isinstance(key, frozenset):
        return f"frozenset({{{', '.join(sorted(map(_key_text, key)))}}})"
    if isinstance(key, str | bytes):
        return str.__repr__(key) if isinstance(key, str) else bytes.__repr__(key)
    if isinstance(key, (numbers.Number, getattr(sys.modules.get("numpy"), "bool_", bool))):
        number: Any = key
        with contextlib.suppress(ArithmeticError, TypeError, ValueError):
            if number.imag:
                return repr(complex(number))
            for kind in (int, float):
                if (plain := kind(number.real)) == number:
                    return repr(plain)
        return str(key)
    return repr(key)


def _grown(tree: _Tree, leaves: list[Any]) -> Any:
    if type(tree) is not tuple:
        return None if tree is None else leaves[tree]
    container, keys, branches = tree
    if keys is None:
        return container([_grown(branch, leaves) for branch in branches])
    for at, key in enumerate(keys):
        container[key] = _grown(branches[at], leaves)
    return container


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, _FLAT)


def holds_arrays(nest: Any) -> bool:
    """Return whether this is a sequence with an array or a tensor in it, at any depth."""
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", ())
    # Holding each branch keeps its id from being used again.
    waiting, seen = [nest] if _is_sequence(nest) else [], {id(nest): nest}
    while waiting:
        branch = waiting.pop()
        for item in branch.values() if isinstance(branch, Mapping) else branch:
            if isinstance(item, ndarray) or is_tensor(item):
                return True
            if (_is_sequence(item) or isinstance(item, Mapping)) and id(item) not in seen:
                seen[id(item)] = item
                waiting.append(item)
    return False
