"""Decoded records, and the rule that says where a collision starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .cells import Flags
from .fields import CODES, COLLISION_COLUMNS, VEHICLE_COLUMNS
from .spellings import Numbers


@dataclass(frozen=True)
class Records:
    starts: Flags  # whether each record starts a collision
    codes: Mapping[str, Numbers]  # the columns that the queries use

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice) -> "Records":
        return Records(self.starts[rows], {name: self.codes[name][rows] for name in CODES})

    @staticmethod
    def join(batches: Sequence["Records"]) -> "Records":
        return Records(
            np.concatenate([batch.starts for batch in batches]),
            {name: np.concatenate([batch.codes[name] for batch in batches]) for name in CODES},
        )


def starts_collision(differ: Callable[..., Any], vehicle_id: Any, *, has_case: bool) -> Any:
    """Return whether a record that follows another starts a collision.

    `differ(*columns)` tells whether the two differ. Given arrays, it answers for many records.
    """
    if has_case:
        return differ("C_CASE", "C_YEAR")
    # Neighbouring collisions can agree in every field; then a new first vehicle shows it.
    return differ(*COLLISION_COLUMNS) | (vehicle_id == 1) & differ(*VEHICLE_COLUMNS)
