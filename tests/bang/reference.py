"""bang's rules, followed row by row with nothing but the standard library."""

import csv
import re
from collections import Counter

HEADER = (
    "C_YEAR,C_MNTH,C_WDAY,C_HOUR,C_SEV,C_VEHS,C_CONF,C_RCFG,C_WTHR,C_RSUR,C_RALN,C_TRAF,"
    "V_ID,V_TYPE,V_YEAR,P_ID,P_SEX,P_AGE,P_PSN,P_ISEV,P_SAFE,P_USER"
)
NAMES = HEADER.split(",")
LEGAL = {
    "C_YEAR": range(1000, 9999),
    "C_MNTH": range(1, 13),
    "C_WDAY": range(1, 8),
    "C_VEHS": range(1, 100),
    "C_RCFG": [*range(1, 13), "QQ", "Q"],
    "V_ID": range(1, 100),
    "V_YEAR": range(1000, 9999),
    "P_SEX": ["M", "F"],
    "P_ISEV": range(1, 4),
}


class Refused(Exception):
    pass


def value(cell):
    cell = cell.strip().upper()
    number = re.fullmatch(r"([0-9]+)(\.0*)?", cell)
    if not number and re.fullmatch(r"[0-9]{2,3}[,.\s][0-9]{3}", cell):
        return int(re.sub(r"\D", "", cell))  # a case number with its thousands marked
    return int(number[1]) if number else cell


def known(record, name):
    cell = record[name]
    if cell in (0, "") or set(str(cell)) in ({"U"}, {"N"}, {"X"}, {"*"}):
        return None
    if cell not in LEGAL[name]:
        raise Refused(f"{name} is {cell!r}")
    return cell


def read(path):
    """Return the records of a comma-separated file that starts with its header."""
    with open(path, encoding="cp1252", errors="replace", newline="") as file:
        rows = [row for row in csv.reader(file, skipinitialspace=True) if any(map(str.strip, row))]
    header = [name.strip().upper() for name in rows[0]]
    # A delimiter at the end of a line adds no field.
    if any(len(row) < len(header) or "".join(row[len(header) :]).strip() for row in rows):
        raise Refused("a row has the wrong length")
    return [dict(zip(header, map(value, row), strict=False)) for row in rows[1:]]


def starts_collision(record, before):
    def differ(names):
        return any(record[name] != before[name] for name in names)

    if before is None:
        return True
    return differ(NAMES[:12]) or (record["V_ID"] == 1 and differ(NAMES[12:15]))


def rank(record):
    """With C_CASE: the lowest V_ID and P_ID come first, and unknown ones last."""
    person = record.get("P_ID")
    return known(record, "V_ID") or 100, person if person in range(1, 100) else 100


def details(record):
    codes = [known(record, name) for name in ("C_MNTH", "C_WDAY", "C_VEHS", "C_RCFG")]
    return [13 if code in ("Q", "QQ") else code or 0 for code in codes]


def collisions_of(paths):
    """Return each collision's first record, and all its records with each vehicle's first first."""
    groups = {}
    key = None
    for records in map(read, paths):
        for record, before in zip(records, [None, *records], strict=False):
            if "C_CASE" in record:
                key = known(record, "C_YEAR"), record["C_CASE"]
            elif starts_collision(record, before):
                key = len(groups)
            groups.setdefault(key, []).append(record)
    for records in groups.values():
        first = records[0]
        if "C_CASE" in first:
            first = min(sorted(records, key=details, reverse=True), key=rank)
            records.sort(key=lambda record: (rank(record), -(known(record, "V_YEAR") or 0)))
        first, *people = ({name: known(each, name) for name in LEGAL} for each in (first, *records))
        yield first, people


def commonest(counts, candidates):
    best = max(candidates, key=lambda candidate: counts[candidate])
    return best if counts[best] else 0


def answers(paths, years=None):
    """Return the count line and the `$Q` lines of queries 1 to 5."""
    collisions = list(collisions_of(paths))
    crashes, deaths, sexes, roads = Counter(), Counter(), Counter(), Counter()
    largest, ages = (0, 0, 0, 0), []
    for first, people in collisions:
        year, month = first["C_YEAR"], first["C_MNTH"]
        killed = [person["P_SEX"] for person in people if person["P_ISEV"] == 3]
        for period in (year, 9999):
            crashes[period, month] += 1
            deaths[period, month] += len(killed)
        sexes.update(killed)
        roads["QQ" if first["C_RCFG"] == "Q" else first["C_RCFG"]] += 1
        if first["C_VEHS"]:
            largest = max(largest, (first["C_VEHS"], year or 0, month or 0, first["C_WDAY"] or 0))
        vehicles = {}
        for person in people:
            if person["V_ID"] not in (None, 99):
                vehicles.setdefault(person["V_ID"], person["V_YEAR"])
        ages += [year - model + 1 for model in vehicles.values() if model and year]

    years = years or sorted({first["C_YEAR"] for first, _ in collisions} - {None})
    lines = [
        f"{sum(len(people) for _, people in collisions)} records, {len(collisions)} collisions"
    ]
    for year in [*years, 9999]:
        worst = [
            commonest({month: counts[year, month] for month in range(1, 13)}, range(1, 13))
            for counts in (crashes, deaths)
        ]
        lines.append(f"$Q1,{year},{worst[0]},{worst[1]}")
    men, women = sexes["M"], sexes["F"]
    both = men + women or 1
    lines.append(f"$Q2,{men},{women},{men / both:.2f},{women / both:.2f}")
    lines.append("$Q3,{},{},{},{}".format(*largest))
    new = sum(age <= 1 for age in ages)
    lines.append(f"$Q4,{new // len(years)},{sum(ages) / len(ages):.1f}" if ages else "$Q4,0,0.0")
    codes = [*range(1, 13), "QQ"]
    top = commonest(roads, codes)
    lines.append(f"$Q5,{0 if top == 'QQ' else top}," + ",".join(str(roads[c]) for c in codes))
    return lines
