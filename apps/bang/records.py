"""Decoded records, and the rule that says where a collision starts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fields import COLLISION_COLUMNS

Flags = NDArray[np.bool]
Numbers = NDArray[Any]

# Large enough to hide the cost of a NumPy call, small enough for temporaries to stay in cache.
_BATCH_RECORDS = 1 << 16


@dataclass(frozen=True)
class Records:
    starts: Flags  # whether each record starts a collision
    codes: Mapping[str, Numbers]  # by column; under C_CASE, a key made of the case and its year

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice) -> "Records":
        return Records(self.starts[rows], {name: codes[rows] for name, codes in self.codes.items()})

    @staticmethod
    def join(batches: Sequence["Records"]) -> "Records":
        names = batches[0].codes
        return Records(
            np.concatenate([batch.starts for batch in batches]),
            {name: np.concatenate([batch.codes[name] for batch in batches]) for name in names},
        )


def starts_collision(before: Numbers, after: Numbers, vehicle_ids: Numbers) -> Flags:
    """Return whether each record starts a collision, given its identity and the one before it.

    Identities are a vector of keys, with C_CASE. Without it they are a matrix, with a row for
    each of the collision's columns and then each of the vehicle's.
    """
    differs: Flags = before != after
    if differs.ndim == 1:
        return differs
    collision, vehicle = differs[: len(COLLISION_COLUMNS)], differs[len(COLLISION_COLUMNS) :]
    # Neighbouring collisions can agree in every field; then a new first vehicle shows it.
    starts: Flags = collision.any(axis=0) | (vehicle_ids == 1) & vehicle.any(axis=0)
    return starts


def whole_collisions(batches: Iterable[Records]) -> Iterator[Records]:
    """Join consecutive batches into larger ones, cutting only where a collision starts."""
    waiting: list[Records] = []
    count = 0
    for batch in batches:
        count += len(batch)
        if count > _BATCH_RECORDS and batch.starts[1:].any():
            cut = len(batch) - 1 - int(batch.starts[::-1].argmax())
            yield Records.join([*waiting, batch[:cut]])
            waiting, count = [batch[cut:]], len(batch) - cut
        else:
            waiting.append(batch)
    if count:
        yield Records.join(waiting)


def sorted_by_case(records: Records) -> Records:
    """Bring each case's records together, in the order that they have in the file."""
    order = records.codes["C_CASE"].argsort(kind="stable")
    codes = {name: column.take(order) for name, column in records.codes.items()}
    keys = codes["C_CASE"]
    return Records(np.append(True, starts_collision(keys[:-1], keys[1:], codes["V_ID"][1:])), codes)
