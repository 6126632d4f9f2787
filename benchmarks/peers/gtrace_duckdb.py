"""Counts job events with DuckDB, and prints `type count` lines."""

import sys

import duckdb

# Small files read faster with a small buffer. A bound parameter would make DuckDB import NumPy.
QUERY = """
    SELECT type, count(*)
    FROM read_csv(
        '{}/part-*.csv.gz', header = false, auto_detect = false,
        buffer_size = 1048576, max_line_size = 65536,
        columns = {{
            time: 'BIGINT', missing: 'TINYINT', job: 'BIGINT', type: 'TINYINT',
            user: 'VARCHAR', class: 'TINYINT', name: 'VARCHAR', logical_name: 'VARCHAR'
        }}
    )
    GROUP BY type
"""

for event, count in duckdb.sql(QUERY.format(sys.argv[1].replace("'", "''"))).fetchall():
    print(event, count)
