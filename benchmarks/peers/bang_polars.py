"""bang's five queries in Polars, on all cores: `python bang_polars.py FILE`.

One pass reads only the columns that the queries need. Unlike bang, it checks no value.
"""

import sys

import polars as pl
from bang_report import COLLISION_COLUMNS, VEHICLE_COLUMNS, report


def differ(*names):
    return pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in names)


def number(name, dtype=pl.Int8):
    return pl.col(name).cast(dtype, strict=False)


def main(path):
    scan = pl.scan_csv(
        path,
        infer_schema=False,
        quote_char=None,
        schema_overrides={"C_YEAR": pl.Int16, "C_CASE": pl.Int64},
    )
    if "C_CASE" in scan.collect_schema():
        starts = differ("C_CASE", "C_YEAR")
    else:
        starts = differ(*COLLISION_COLUMNS) | (number("V_ID") == 1) & differ(*VEHICLE_COLUMNS)
    records = scan.select(
        starts=starts.fill_null(False),
        year=pl.col("C_YEAR"),
        month=number("C_MNTH"),
        weekday=number("C_WDAY"),
        vehicles=number("C_VEHS"),
        road=pl.when(pl.col("C_RCFG") == "QQ").then(13).otherwise(number("C_RCFG")),
        id=number("V_ID"),
        model_year=number("V_YEAR", pl.Int16),
        man=pl.col("P_SEX") == "M",
        woman=pl.col("P_SEX") == "F",
        killed=pl.col("P_ISEV") == "3",
    ).collect(engine="streaming")

    collisions = records.lazy().filter("starts")
    killed = records.lazy().filter("killed")
    code = (
        pl.col("vehicles").cast(pl.Int32) * 10**7
        + pl.col("year").cast(pl.Int32) * 1000
        + pl.col("month").cast(pl.Int32).fill_null(0) * 10
        + pl.col("weekday").fill_null(0)
    )
    vehicle = pl.col("starts").cum_sum() * 100 + pl.col("id").cast(pl.UInt32)
    age = (pl.col("year") - pl.col("model_year") + 1).cast(pl.Int32)
    results = pl.collect_all(
        [
            collisions.group_by("year", "month").len(),
            killed.group_by("year", "month").len(),
            killed.select(pl.col("man", "woman").sum()),
            collisions.select(code.max()),
            records.lazy()
            .filter(vehicle.is_first_distinct(), pl.col("id").is_between(1, 98))
            .select(new=(age <= 1).sum(), mean=age.mean()),
            collisions.group_by("road").len(),
        ]
    )
    report(records.height, *(result.rows() for result in results))


if __name__ == "__main__":
    main(sys.argv[1])
