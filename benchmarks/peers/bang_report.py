"""Prints bang's lines from the small results of a peer's queries."""

COLLISION_COLUMNS = (
    *("C_YEAR", "C_MNTH", "C_WDAY", "C_HOUR", "C_SEV", "C_VEHS"),
    *("C_CONF", "C_RCFG", "C_WTHR", "C_RSUR", "C_RALN", "C_TRAF"),
)
VEHICLE_COLUMNS = ("V_ID", "V_TYPE", "V_YEAR")


def worst_month(counts, year):
    totals = [0] * 13
    for its_year, month, count in counts:
        if month and year in (its_year, 9999):
            totals[month] += count
    return totals.index(max(totals))


def report(records, collisions, deaths, sexes, largest, vehicles, roads):
    """Every argument but the first is a list of rows."""
    print(f"{records} records, {sum(count for *_, count in collisions)} collisions")
    years = sorted({year for year, *_ in collisions})
    for year in [*years, 9999]:
        print(f"$Q1,{year},{worst_month(collisions, year)},{worst_month(deaths, year)}")
    [(men, women)] = sexes
    print(f"$Q2,{men},{women},{men / (men + women):.2f},{women / (men + women):.2f}")
    [(code,)] = largest
    print(f"$Q3,{code // 10**7},{code // 1000 % 10**4},{code // 10 % 100},{code % 10}")
    [(new, mean_age)] = vehicles
    print(f"$Q4,{new // len(years)},{mean_age:.1f}")
    counts = [dict(roads).get(road, 0) for road in range(1, 14)]
    print("$Q5", (counts.index(max(counts)) + 1) % 13, *counts, sep=",")
