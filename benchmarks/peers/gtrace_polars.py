"""Counts job events with Polars, and prints `type count` lines."""

import sys

import polars as pl

SCHEMA = {
    "time": pl.Int64,
    "missing": pl.Int8,
    "job": pl.Int64,
    "type": pl.Int8,
    "user": pl.String,
    "class": pl.Int8,
    "name": pl.String,
    "logical_name": pl.String,
}

events = pl.scan_csv(f"{sys.argv[1]}/part-*.csv.gz", has_header=False, schema=SCHEMA)
for event, count in events.group_by("type").len().collect(engine="streaming").iter_rows():
    print(event, count)
