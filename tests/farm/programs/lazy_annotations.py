"""Python 3.14 works annotations out on demand, so they may name what does not exist."""

import dataclasses
import functools
import typing

import pypilot as pi

if typing.TYPE_CHECKING:
    from collections.abc import Sequence

type Tree[T] = list[Tree[T] | T]
type Number = int


@dataclasses.dataclass
class Sample[T]:
    values: Sequence[int]
    tree: Tree[T] | None = None


class Row(typing.NamedTuple):
    values: Sequence[int]


@functools.cache
def task[T](row: Row, rest: Sequence[T] = ()) -> Number:
    print("computed")
    return Sample(row.values), Number.__value__


for isolate in True, False:
    with pi.Farm(isolate=isolate, journal="annotations.db") as farm:
        assert farm.submit(task, Row((1,))).result() == (Sample((1,)), int)
print("the end")
