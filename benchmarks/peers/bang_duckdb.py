"""bang's five queries in DuckDB, on all cores, for the original layout: `bang_duckdb.py FILE`."""

import sys

import duckdb
from bang_report import COLLISION_COLUMNS, VEHICLE_COLUMNS, report


def differ(names):
    return " OR ".join(f"{name} IS DISTINCT FROM lag({name}) OVER ()" for name in names)


# Windows with no ORDER BY stream in the file's order, so nothing is sorted.
LOAD = f"""
CREATE TABLE records AS
SELECT *, sum(starts::INT) OVER (ROWS UNBOUNDED PRECEDING)::INT AS collision
FROM (
    SELECT {differ(COLLISION_COLUMNS)} OR (V_ID = '01' AND ({differ(VEHICLE_COLUMNS)})) AS starts,
        C_YEAR::INT AS year,
        TRY_CAST(C_MNTH AS TINYINT) AS month,
        TRY_CAST(C_WDAY AS TINYINT) AS weekday,
        TRY_CAST(C_VEHS AS TINYINT) AS vehicles,
        CASE C_RCFG WHEN 'QQ' THEN 13 ELSE TRY_CAST(C_RCFG AS TINYINT) END AS road,
        TRY_CAST(V_ID AS TINYINT) AS id,
        TRY_CAST(V_YEAR AS SMALLINT) AS model_year,
        P_SEX = 'M' AS man, P_SEX = 'F' AS woman, P_ISEV = '3' AS killed
    FROM read_csv(?, header = true, all_varchar = true, delim = ',', quote = '')
)
"""
QUERIES = (
    "SELECT year, month, count(*) FROM records WHERE starts GROUP BY ALL",
    "SELECT year, month, count(*) FROM records WHERE killed GROUP BY ALL",
    "SELECT count_if(man), count_if(woman) FROM records WHERE killed",
    """SELECT max(vehicles * 10000000 + year * 1000 + ifnull(month::INT, 0) * 10
        + ifnull(weekday, 0)) FROM records WHERE starts""",
    """SELECT count_if(age <= 1), avg(age) FROM (
        SELECT first(year - model_year + 1) AS age FROM records
        WHERE id BETWEEN 1 AND 98 GROUP BY collision, id)""",
    "SELECT road, count(*) FROM records WHERE starts GROUP BY ALL",
)


def main(path):
    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    [(records,)] = database.execute(LOAD, [path]).fetchall()
    report(records, *(database.execute(query).fetchall() for query in QUERIES))


if __name__ == "__main__":
    main(sys.argv[1])
