"""Decoded records, and the rule that says where a collision starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .cells import Cells, Flags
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


def collision_starts(cells: Cells, vehicle_ids: Numbers, *, has_case: bool) -> Flags:
    """Return whether each record starts a collision. The first always does."""
    starts = np.ones(len(vehicle_ids), bool)
    if has_case:
        starts[1:] = cells.differ("C_CASE", "C_YEAR")
    else:
        # Neighbouring collisions can agree in every field; then a new first vehicle shows it.
        new_first_vehicle = (vehicle_ids[1:] == 1) & cells.differ(*VEHICLE_COLUMNS)
        starts[1:] = cells.differ(*COLLISION_COLUMNS) | new_first_vehicle
    return starts
