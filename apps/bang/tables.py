"""What a process keeps in memory: its collisions, vehicles and people, a column to an array."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .fields import PEDESTRIANS, UNKNOWN
from .records import Numbers, Records


class Table(NamedTuple):
    """A run of whole collisions."""

    # One item a collision:
    first_record: NDArray[np.int32]
    year: Numbers
    month: Numbers
    weekday: Numbers
    vehicle_count: Numbers
    road: Numbers
    # One item a vehicle:
    collision_year: Numbers
    model_year: Numbers
    # One item a record:
    sex: Numbers
    injury: Numbers


def tabulate(records: Records) -> Table:
    """Make a table of whole collisions."""
    codes = records.codes
    collisions = np.flatnonzero(records.starts)
    vehicles = _first_of_each_vehicle(records.starts, codes["V_ID"])
    return Table(
        first_record=collisions.astype(np.int32),
        year=codes["C_YEAR"].take(collisions),
        month=codes["C_MNTH"].take(collisions).astype(np.int8),
        weekday=codes["C_WDAY"].take(collisions).astype(np.int8),
        vehicle_count=codes["C_VEHS"].take(collisions).astype(np.int8),
        road=codes["C_RCFG"].take(collisions).astype(np.int8),
        collision_year=codes["C_YEAR"].take(vehicles),
        model_year=codes["V_YEAR"].take(vehicles),
        sex=codes["P_SEX"].astype(np.int8),
        injury=codes["P_ISEV"].astype(np.int8),
    )


def _first_of_each_vehicle(starts: NDArray[np.bool], ids: Numbers) -> NDArray[np.intp]:
    changed = starts.copy()
    changed[1:] |= ids[1:] != ids[:-1]
    is_vehicle = (ids != UNKNOWN) & (ids != PEDESTRIANS)
    candidates = changed & is_vehicle
    rows = np.flatnonzero(candidates)
    # Published files list a collision's vehicles in order, so each change is a new vehicle.
    in_order = (ids[1:] > ids[:-1]) & (ids[:-1] != UNKNOWN)
    if not (candidates[1:] & ~starts[1:] & ~in_order).any():
        return rows
    keys = np.cumsum(starts).take(rows) * PEDESTRIANS + ids.take(rows)
    return rows.take(np.unique(keys, return_index=True)[1])
