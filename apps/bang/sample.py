"""Writes a made-up database, with roughly the proportions of the real one."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .fields import COLLISION_COLUMNS, COLUMNS, KILLED, PEDESTRIANS

_YEARS = range(1999, 2013)
_BATCH_RECORDS = 1 << 16
_WIDTHS = dict(
    zip(COLUMNS, (4, 2, 1, 2, 1, 2, 2, 2, 1, 1, 1, 2, 2, 2, 4, 2, 1, 2, 2, 1, 2, 1, 9), strict=True)
)

# Until it is spelled, a cell is a number, or minus the letter that fills it.
Column = NDArray[np.int32]
_F, _M, _N, _Q, _U, _X = (-ord(letter) for letter in "FMNQUX")


def _from(first: int, *weights: float) -> dict[int, float]:
    return dict(enumerate(weights, first))


_COLLISION_ODDS: dict[str, dict[int, float]] = {
    "C_MNTH": _from(1, 85, 73, 72, 69, 81, 88, 91, 92, 88, 89, 86, 90) | {_U: 0.3},
    "C_WDAY": _from(1, 13, 14, 14, 15, 17, 15, 12) | {_U: 0.03},
    "C_HOUR": _from(0, 2, 2, 2, 1, 1, 1, 2, 4, 5, 4, 4, 5, 6, 6, 6, 8, 9, 8, 6, 5, 4, 3, 3, 2)
    | {_U: 1},
    "C_CONF": _from(1, 2, 8, 5, 6, 1, 11)
    | _from(21, 25, 3, 2, 1)
    | _from(31, 3, 1, 7, 1, 13, 7)
    | {_Q: 4, _U: 3},
    "C_RCFG": _from(1, 400, 420, 48, 4, 9, 1, 1, 3, 1, 0.5, 0.3, 0.2) | {_Q: 25, _U: 80},
    "C_WTHR": _from(1, 70, 10, 10, 6, 1, 1, 0.3) | {_Q: 0.2, _U: 1.5},
    "C_RSUR": _from(1, 65, 18, 5, 1, 6, 0.5, 0.2, 0.1, 0.1) | {_Q: 3, _U: 1},
    "C_RALN": _from(1, 70, 10, 7, 4, 1, 0.5) | {_Q: 0.5, _U: 7},
    "C_TRAF": _from(1, 26, 0.4, 11, 1.5, 0.1, 1) | {18: 55, _Q: 1.5, _U: 4, _X: 0.5},
}
_VEHICLES = _from(1, 32, 58, 8, 1.5, 0.3, 0.1) | dict.fromkeys(range(7, 78), 0.0002)
_OCCUPANTS = _from(1, 75, 17, 5, 2, 1)
_VEHICLE_TYPES = {1: 86, 5: 1, 6: 3, 7: 2, 8: 1.5, 11: 1, 14: 2, 17: 2, _Q: 0.5, _U: 1}
_VEHICLE_AGES = _from(-1, 1, 5, 7, 7, 7, 7, 7, 6, 6, 6, 6, 5, 5, 4, 4, 3, 3, 2, 2, 1, 1, 1)
_PERSON_ODDS: dict[str, dict[int, float]] = {
    "P_SEX": {_M: 54, _F: 42, _U: 4},
    "P_AGE": {age: 1.0 if age < 16 else (100 - age) ** 2 / 2000 for age in range(1, 100)} | {_U: 8},
    "P_PSN": {12: 2, 13: 55, 21: 15, 22: 5, 23: 18, _Q: 2, _U: 3},
    "P_ISEV": {1: 41, 2: 52, KILLED: 0.7, _N: 4.5, _U: 1.8},
    "P_SAFE": {1: 4, 2: 72, 9: 2, 13: 1, _N: 10, _U: 11},
}


def write_sample(path: Path, records: int, seed: int, *, with_case: bool = False) -> None:
    """Write the original layout; or today's, which has C_CASE and no leading zeros."""
    columns = COLUMNS if with_case else COLUMNS[:-1]
    # A file cut short between two batches would pass for a whole one.
    is_device = path.exists() and not path.is_file()
    target = path.resolve()  # a link stays a link
    draft = path if is_device else target.with_name(f"{target.name}.{os.getpid()}.partial")
    try:
        with draft.open("wb") as file:
            file.write(",".join(columns).encode() + b"\r\n")
            for batch in _batches(records, np.random.default_rng(seed)):
                file.write(_spell(batch, columns, zeros=not with_case))
        if not is_device:
            draft.replace(target)
    finally:
        if not is_device:
            draft.unlink(missing_ok=True)


def _batches(records: int, random: np.random.Generator) -> Iterator[dict[str, Column]]:
    written = cases = 0
    for elapsed, year in enumerate(_YEARS, 1):
        while wanted := min(records * elapsed // len(_YEARS) - written, _BATCH_RECORDS):
            batch = _collisions(wanted // 2 + 1, year, random)
            batch = {name: column[:wanted] for name, column in batch.items()}
            batch["C_CASE"] += cases
            cases = int(batch["C_CASE"][-1])
            written += len(batch["C_CASE"])
            yield batch


def _collisions(count: int, year: int, random: np.random.Generator) -> dict[str, Column]:
    def draw(odds: Mapping[int, float], size: int) -> Column:
        # Picking from an urn is several times as fast as a weighted choice.
        shares = np.array(list(odds.values())) / sum(odds.values())
        urn = np.repeat(np.array(list(odds), np.int32), np.ceil(shares * 2**14).astype(int))
        return urn.take(random.integers(len(urn), size=size))

    collision = {name: draw(odds, count) for name, odds in _COLLISION_ODDS.items()}
    collision["C_YEAR"] = np.full(count, year, np.int32)
    collision["C_CASE"] = np.arange(1, count + 1, dtype=np.int32)
    collision["C_VEHS"] = draw(_VEHICLES, count)

    its_collision, v_id = _members(collision["C_VEHS"] + (random.random(count) < 0.09))
    on_foot = v_id > collision["C_VEHS"][its_collision]
    parked = ~on_foot & (v_id > 1) & (random.random(len(v_id)) < 0.02)
    vehicle = {
        "V_ID": v_id,
        "V_TYPE": draw(_VEHICLE_TYPES, len(v_id)),
        "V_YEAR": year - draw(_VEHICLE_AGES, len(v_id)),
    }
    vehicle["V_YEAR"][random.random(len(v_id)) < 0.05] = _U
    vehicle["V_ID"][on_foot] = PEDESTRIANS
    vehicle["V_TYPE"][on_foot] = vehicle["V_YEAR"][on_foot] = _N

    its_vehicle, p_id = _members(np.where(on_foot | parked, 1, draw(_OCCUPANTS, len(v_id))))
    person = {name: draw(odds, len(p_id)) for name, odds in _PERSON_ODDS.items()}
    person |= {"P_ID": p_id, "P_USER": np.minimum(p_id, 2)}
    person["P_PSN"][p_id == 1] = 11
    for name, code in (("P_PSN", 99), ("P_SAFE", _N), ("P_USER", 3)):
        person[name][on_foot[its_vehicle]] = code
    dummies = np.flatnonzero(parked[its_vehicle])
    for name, column in person.items():
        column[dummies] = _U if name == "P_USER" else _N

    its_collision = its_collision[its_vehicle]
    collision["C_SEV"] = np.full(count, 2, np.int32)
    collision["C_SEV"][its_collision[person["P_ISEV"] == KILLED]] = 1
    return (
        {name: collision[name].take(its_collision) for name in (*COLLISION_COLUMNS, "C_CASE")}
        | {name: column.take(its_vehicle) for name, column in vehicle.items()}
        | person
    )


def _members(sizes: Column) -> tuple[NDArray[np.intp], Column]:
    """Return, for each member of groups of these sizes, its group and its number from 1."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    numbers = np.arange(1, len(groups) + 1) - (np.cumsum(sizes) - sizes)[groups]
    return groups, numbers.astype(np.int32)


def _spell(batch: Mapping[str, Column], columns: Sequence[str], *, zeros: bool) -> bytes:
    places = sum(_WIDTHS[name] + 1 for name in columns) + 1
    text = np.full((places, len(batch["C_YEAR"])), ord(","), np.uint8)
    text[-2], text[-1] = ord("\r"), ord("\n")
    end = 0
    for name in columns:
        end += _WIDTHS[name]
        cells = batch[name]
        letters = np.flatnonzero(cells < 0)
        rest = cells
        for place in range(_WIDTHS[name]):
            row = text[end - 1 - place]
            higher = rest // 10
            row[:] = rest - 10 * higher + ord("0")
            if place and not zeros:
                row *= rest != 0
            row[letters] = -cells[letters]
            rest = higher
        end += 1
    lines = text.T.tobytes()
    return lines if zeros else lines.translate(None, b"\0")
