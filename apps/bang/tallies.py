# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""The loops of the queries. Each adds one table to a vector of integers."""

from array import array

from .tables import NO_AGE, Table


def years_in(table: Table) -> set[int]:
    years = table.year
    found = set()
    before = 0
    for index in range(len(years)):
        if years[index] != before:
            before = years[index]
            found.add(before)
    return found


def months(table: Table, rows: "array[int]", tally: "array[int]") -> None:
    """Count collisions in the first half and deaths in the second, at `rows[year] + month`."""
    year, month, fatal = table.year, table.month, table.fatal_collision
    for index in range(len(year)):
        tally[rows[year[index]] + month[index]] += 1
    for index in range(len(fatal)):
        tally[len(tally) // 2 + rows[year[fatal[index]]] + month[fatal[index]]] += 1


def codes(column: "array[int]", tally: "array[int]") -> None:
    for index in range(len(column)):
        tally[column[index]] += 1


def largest(table: Table, tally: "array[int]") -> None:
    """Keep the highest number VVYYYYMMD, so that the latest of the largest collisions wins."""
    vehicles = table.vehicle_count
    most = max(tally[0] // 10_000_000, 1)
    for index in range(len(vehicles)):
        if vehicles[index] >= most:
            most = vehicles[index]
            year = table.year[index] if table.year[index] >= 1000 else 0
            date = year * 1000 + table.month[index] * 10 + table.weekday[index]
            tally[0] = max(tally[0], most * 10_000_000 + date)


def ages(table: Table, tally: "array[int]") -> None:
    """Count the vehicles of known age and the new ones, and add up their ages."""
    age, unknown = table.age, NO_AGE
    known = new = total = 0
    for index in range(len(age)):
        known += age[index] != unknown
        new += age[index] <= 1
        total += age[index]
    tally[0] += known
    tally[1] += new
    tally[2] += total - (len(age) - known) * unknown
