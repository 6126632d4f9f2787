"""Tells whether a source keeps each collision's records together, as the published ones do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .fields import PEDESTRIANS, UNKNOWN
from .records import Numbers, Records

# A vehicle or a person may be missing here and there. Sorting the published rows by any column
# of the vehicle or the person makes a fifth of the collisions headless, or more.
_MOST_HEADLESS = 0.05


@dataclass
class Order:
    """What was seen of the order of some records. A run is what looks like one collision."""

    runs: int = 0
    # Without C_CASE: runs that begin with a later vehicle or person than the first.
    headless: int = 0
    # With it: the runs' keys, as the ends of ranges of consecutive numbers.
    lows: list[Numbers] = field(default_factory=list)
    highs: list[Numbers] = field(default_factory=list)
    repeats: bool = False  # a key is known to have two runs, so none is kept

    def note(self, records: Records, firsts: Numbers) -> None:
        """Take in whole runs, which start at the rows `firsts`."""
        self.runs += len(firsts)
        codes = records.codes
        if "C_CASE" not in codes:
            headless = np.zeros(len(records), bool)
            for name in codes.keys() & {"V_ID", "P_ID"}:
                headless |= codes[name] > 1
            self.headless += int(np.count_nonzero(headless & records.starts))
        elif not self.repeats:
            # The stable sort is by far the quickest for keys that are nearly in order.
            keys = np.sort(codes["C_CASE"].take(firsts), kind="stable")
            gaps = np.flatnonzero(np.diff(keys) != 1)
            self.lows.append(np.append(keys[:1], keys[gaps + 1]))
            self.highs.append(np.append(keys[gaps], keys[-1:]))
            if (keys[1:] == keys[:-1]).any():
                self.repeats, self.lows, self.highs = True, [], []


def cases_are_scattered(orders: Sequence[Order]) -> bool:
    """Whether, in the pieces of one source, any case has its records in more than one run."""
    if any(order.repeats for order in orders):
        return True
    lows = [keys for order in orders for keys in order.lows]
    highs = [keys for order in orders for keys in order.highs]
    if not lows:
        return False
    return bool((np.sort(np.concatenate(lows))[1:] <= np.sort(np.concatenate(highs))[:-1]).any())


def doubt_about(orders: Sequence[Order]) -> str | None:
    """Return a warning if the pieces of a source without C_CASE are not in published order."""
    runs, headless = sum(order.runs for order in orders), sum(order.headless for order in orders)
    if headless <= _MOST_HEADLESS * runs:
        return None
    return (
        f"the rows are not in their published order: {headless} of {runs} collisions do not begin "
        "with vehicle 1 and person 1. Without C_CASE, sorted or filtered rows give wrong figures "
        "for collisions and vehicles; use the file as published, or an edition with C_CASE"
    )


def doubt_about_cases(records: Records) -> str | None:
    """Return a warning if sorted records disagree, so that it matters which of them came first."""
    codes, collisions = records.codes, np.cumsum(records.starts)
    rows = np.flatnonzero((codes["V_ID"] != UNKNOWN) & (codes["V_ID"] != PEDESTRIANS))
    vehicles = collisions[rows] * PEDESTRIANS + codes["V_ID"][rows]
    order = vehicles.argsort(kind="stable")
    columns = {name: (collisions, codes[name]) for name in ("C_MNTH", "C_WDAY", "C_VEHS", "C_RCFG")}
    columns["V_YEAR"] = vehicles[order], codes["V_YEAR"][rows[order]]
    names = [
        name
        for name, (keys, values) in columns.items()
        if ((keys[1:] == keys[:-1]) & (values[1:] != values[:-1])).any()
    ]
    if not names:
        return None
    return (
        f"records of one collision or vehicle differ in {', '.join(names)}. The first of them "
        "counts, so the figures depend on the rows' order; check the columns C_CASE and V_ID"
    )
