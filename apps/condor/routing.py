"""Counts once a job that HTCondor's router has copied.

The original names its copy in RoutedToJobId, and the copy names the original in RoutedFromJobId.
Both are local ids such as 12.0, which every schedd hands out anew, and the two jobs may be in
different schedds. So two ads are paired only if each names the other, the copy was queued while
the original lived, and they have the same schedd or owner.

At a compute entrypoint every job is routed, so the pairing is done in a temporary database.
"""

import sqlite3
from collections.abc import Iterable, Iterator

import numpy as np

from pypilot_apps.condor.accounting import end_dates, schedd_of
from pypilot_apps.condor.jobs import Jobs, first_date
from pypilot_apps.condor.store import temporary_database

# Two schedds' clocks may differ, and a copy may be queued just as its original is removed.
_SLACK_SECONDS = 600

# With min(), SQLite takes the other columns from the same row: here, the likeliest original.
_SUPERSEDED = f"""
CREATE TABLE superseded AS SELECT id FROM (
    SELECT CASE WHEN original.finished > copy.finished THEN copy.id ELSE original.id END AS id,
        min((original.schedd != copy.schedd) * 1e12 + ifnull(abs(copy.queued - original.queued), 0))
    FROM routed AS copy JOIN routed AS original
        ON original.local = copy.routed_from AND original.routed_to = copy.local
    WHERE original.id != copy.id
        AND (original.schedd = copy.schedd OR original.owner = copy.owner)
        AND ifnull(copy.queued >= original.queued - {_SLACK_SECONDS}, 1)
        AND ifnull(copy.queued <= original.ended + {_SLACK_SECONDS}, 1)
    GROUP BY copy.id
)"""


def routed(jobs: Jobs) -> Jobs:
    return jobs.take((jobs["RoutedToJobId"] != "") | (jobs["RoutedFromJobId"] != ""))


def without_doubles(batches: Iterable[Jobs], all_routed: Iterable[Jobs]) -> Iterator[Jobs]:
    """Keep the copy, which is what ran, unless only the original was seen to finish."""
    with temporary_database() as database:
        _pair(database, all_routed)
        query = "SELECT 1 FROM superseded WHERE id = ?"
        for jobs in batches:
            ids = routed(jobs)["GlobalJobId"].tolist()
            if doubles := {job for job in ids if database.execute(query, [job]).fetchone()}:
                jobs = jobs.take(np.array([job not in doubles for job in jobs["GlobalJobId"]]))
            yield jobs


def _pair(database: sqlite3.Connection, all_routed: Iterable[Jobs]) -> None:
    columns = "id, schedd, local, routed_from, routed_to, owner, queued, ended, finished"
    database.execute(f"CREATE TABLE routed ({columns})")
    for jobs in all_routed:
        ids = jobs["GlobalJobId"].tolist()
        rows = zip(
            ids,
            map(schedd_of, ids),
            map(_local_id, ids),
            *(jobs[name].tolist() for name in ("RoutedFromJobId", "RoutedToJobId", "Owner")),
            first_date(jobs["QDate"]).tolist(),
            np.where(jobs.finished(), end_dates(jobs), np.nan).tolist(),
            jobs.finished().tolist(),
            strict=True,
        )
        database.executemany("INSERT INTO routed VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    database.execute("CREATE INDEX by_link ON routed (local, routed_to)")
    database.execute(_SUPERSEDED)
    database.execute("CREATE INDEX by_id ON superseded (id)")


def _local_id(job_id: str) -> str:
    return job_id.rsplit("#", 2)[1] if "#" in job_id else job_id
