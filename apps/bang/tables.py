# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""What a process keeps in memory: its collisions, vehicles and deaths, a column to an array."""

from array import array
from typing import NamedTuple

from .records import CASES_A_YEAR, Records

_TABLE_ITEMS = 1 << 16
NO_AGE = 32767


class Table(NamedTuple):
    """A run of whole collisions. An unknown year is below 1000, and any other unknown is 0."""

    # One item a collision:
    year: "array[int]"
    month: "array[int]"
    weekday: "array[int]"
    vehicle_count: "array[int]"
    road: "array[int]"
    # One item a vehicle: C_YEAR - V_YEAR + 1, or NO_AGE.
    age: "array[int]"
    # One item a person killed:
    fatal_collision: "array[int]"
    sex: "array[int]"


def _lengthen(column: "array[int]", length: int) -> None:
    if len(column) < length:
        column.frombytes(bytes((length - len(column)) * column.itemsize))


class Tabulator:
    """Makes tables of consecutive records. A run is what looks like one collision.

    A record's rank orders it by V_ID and then P_ID, with the unknown ones last.
    """

    def __init__(self) -> None:
        self.tables: list[Table] = []
        self.records = 0
        self.runs = 0  # in `tables`
        # The numbers of the runs that repeat a person or, without C_CASE, lack the first one.
        self.suspects = array("q")
        # With C_CASE: the lowest and highest key of each range of runs whose keys are consecutive.
        self.ranges = array("Q")
        self.ascending = True
        self._new_ranges = array("Q")
        self._draft = Table._make([array(code) for code in "HBBBBhIB"])
        self._ranks = array("H")  # of the records that describe the draft's vehicles
        self._collisions = self._vehicles = 0
        # Of the last run: where its vehicles begin, and its lowest and highest rank.
        self._first_vehicle = self._lowest = self._highest = 0

    def add(self, records: Records) -> None:
        # Each record is written to the first free place, whether or not it stays there.
        room = max(self._collisions, self._vehicles) + records.count + 1
        for column in (*self._draft[:6], self._ranks):
            _lengthen(column, room)
        _lengthen(self._new_ranges, 2 * records.count + 1)
        cut = 0
        if room > _TABLE_ITEMS and (start := records.starts.find(1)) >= 0:
            cut = start
            self._add_rows(records, 0, cut)
            self.flush()
        self._add_rows(records, cut, records.count)
        self.records += records.count

    def flush(self) -> None:
        """End the draft, whose last run must be whole."""
        if self._collisions:
            draft = self._draft
            columns = [column[: self._collisions] for column in draft[:5]]
            columns += [draft.age[: self._vehicles], draft.fatal_collision[:], draft.sex[:]]
            self.tables.append(Table(*columns))
            del draft.fatal_collision[:], draft.sex[:]
            self.runs += self._collisions
            self._collisions = self._vehicles = 0

    def _add_rows(self, records: Records, begin: int, end: int) -> None:
        codes, starts = records.codes, records.starts
        years, months, weekdays, vehicle_counts, roads, ages, _, _ = self._draft
        ranks = self._ranks
        has_case = records.cases is not None
        collisions, vehicles = self._collisions, self._vehicles
        first_vehicle, lowest, highest = self._first_vehicle, self._lowest, self._highest
        self._note_order(records, begin, end)
        for row in range(begin, end):
            at = 20 * row
            start = starts[row]
            year, model_year = codes[at], codes[at + 14]
            years[collisions] = year
            months[collisions] = codes[at + 1] & 255
            weekdays[collisions] = codes[at + 2] & 255
            vehicle_counts[collisions] = codes[at + 5] & 255
            roads[collisions] = codes[at + 7] & 255
            ages[vehicles] = year - model_year + 1 if min(year, model_year) >= 1000 else 32767
            ranks[vehicles] = rank = (codes[at + 12] - 1 & 255) << 8 | (codes[at + 16] - 1 & 255)
            is_vehicle = rank < 98 << 8
            if start | (rank > highest):
                # No branch depends on where collisions start, which a processor cannot predict.
                first_vehicle += (vehicles - first_vehicle) * start
                lowest += (rank - lowest) * start
                vehicles += (start | (rank ^ highest > 255)) & is_vehicle
                collisions += start
                highest = rank
            else:
                if has_case and rank == highest and rank < 255 << 8 and rank & 255 != 255:
                    self._suspect(self.runs + collisions - 1)
                if has_case and rank <= lowest:
                    self._describe_again(collisions, rank < lowest)
                    lowest = rank
                if is_vehicle:
                    same = first_vehicle
                    while ranks[same] ^ rank > 255:
                        same += 1
                    if same == vehicles:
                        vehicles += 1
                    elif has_case and (rank, ages[vehicles]) < (ranks[same], ages[same]):
                        ranks[same], ages[same] = rank, ages[vehicles]
            if codes[at + 18] == 3:
                self._draft.fatal_collision.append(collisions - 1)
                self._draft.sex.append(codes[at + 17] & 255)
        self._collisions, self._vehicles = collisions, vehicles
        self._first_vehicle, self._lowest, self._highest = first_vehicle, lowest, highest

    def _suspect(self, run: int) -> None:
        if not self.suspects or self.suspects[len(self.suspects) - 1] != run:
            self.suspects.append(run)

    def _describe_again(self, free: int, is_lower: bool) -> None:
        """Let the record in the free place describe the last collision, if it comes first.

        Between records of one rank the values decide, so that the rows' order cannot.
        """
        columns = self._draft[:5]
        if is_lower or [each[free] for each in columns] > [each[free - 1] for each in columns]:
            for column in columns:
                column[free - 1] = column[free]

    def _note_order(self, records: Records, begin: int, end: int) -> None:
        codes, starts = records.codes, records.starts
        if records.cases is None:
            run = self.runs + self._collisions
            for row in range(begin, end):
                if starts[row] * ((codes[20 * row + 12] | codes[20 * row + 16]) & 254):
                    self.suspects.append(run)
                run += starts[row]
            return
        cases, per_year, found = records.cases, CASES_A_YEAR, self._new_ranges
        high = self.ranges.pop() if self.ranges else 0
        count, descends = 0, False
        for row in range(begin, end):
            key = codes[20 * row] * per_year + cases[row]
            # These end one range and begin the next. They stay only if the key leaves a gap.
            found[count], found[count + 1] = high, key
            count += 2 * (key != high + starts[row])
            descends |= key < high
            high = key
        found[count] = high
        self.ranges += self._new_ranges[0 if self.ranges else 1 : count + 1]
        self.ascending &= not descends
