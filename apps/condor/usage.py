"""The `usage` report."""

import functools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

import pypilot as pi
from pypilot_apps.common.shares import Piece, divide
from pypilot_apps.common.sources import Source
from pypilot_apps.condor import tables
from pypilot_apps.condor.accounting import Summary, Usage, end_dates, within
from pypilot_apps.condor.histories import next_ad, read_histories
from pypilot_apps.condor.inputs import Findings, counted, find_inputs, review
from pypilot_apps.condor.jobs import ESSENTIAL, EVERYTHING, WITH_HOST, Jobs
from pypilot_apps.condor.ledger import Ledger
from pypilot_apps.condor.lengths import ByLength
from pypilot_apps.condor.sharing import read_shared
from pypilot_apps.condor.store import open_store, temporary_store
from pypilot_apps.condor.terminal import emit, warn

_TABLES = {"table": tables.as_table, "json": tables.as_json, "csv": tables.as_csv}


class Request(NamedTuple):
    paths: Sequence[str]
    by: str
    since: float | None
    before: float | None
    form: str
    database: str | None
    progress: bool | None
    plot: str | None

    @property
    def attributes(self) -> Sequence[str]:
        if self.database or self.form == "ur":
            return EVERYTHING
        return WITH_HOST if self.by == "host" else ESSENTIAL


def report_usage(pilot: pi.Pilot, request: Request) -> None:
    with ExitStack() as cleanup:
        ledger = Ledger(request.attributes, cleanup)
        findings = []

        def plan(processes: int) -> list[list[Piece]]:
            shares = divide(find_inputs(request.paths), processes, next_ad)
            if request.database:
                write = bool(request.paths)
                ledger.store = cleanup.enter_context(open_store(request.database, write=write))
            elif request.form == "ur":
                # A store sorts the records, so their order does not depend on who read them.
                ledger.store = cleanup.enter_context(temporary_store(EVERYTHING))
            return shares

        def collect(result: Jobs | dict[Source, Findings]) -> None:
            if isinstance(result, Jobs):
                ledger.add(result)
            else:
                findings.append(result)

        read = functools.partial(read_histories, request.attributes)
        read_shared(pilot, plan, read, collect, request.progress)
        review(request.paths, findings, warn)
        ledger.commit()
        _write(ledger, request)


def _write(ledger: Ledger, request: Request) -> None:
    summary, by_length = Summary(request.by), ByLength(request.by)
    undated = partly_timed = 0

    def usages() -> Iterator[Usage]:
        nonlocal undated, partly_timed
        for jobs in ledger.batches():
            if request.since is not None or request.before is not None:
                undated += int(np.isnan(end_dates(jobs)).sum())
            usage = Usage(within(jobs, request.since, request.before))
            summary.add(usage)
            if request.plot:
                by_length.add(usage)
            if request.form == "ur":
                timed = np.isfinite(usage.jobs["RemoteUserCpu"]) & ~usage.suspect
                partly_timed += int((timed & np.isnan(usage.runs.cpu_seconds("User"))).sum())
            yield usage

    if request.form == "ur":
        from pypilot_apps.condor.usage_records import usage_records

        emit(usage_records(usages()))
    else:
        for _ in usages():
            pass
        emit([_TABLES[request.form](summary)])

    if request.form in ("csv", "ur"):
        for job, reason in sorted(summary.suspects.items()):
            warn(f"suspect job {job} is set aside: {reason}")
    _warn_of_gaps(summary, undated, partly_timed)
    _warn_of_twins(summary.groups())
    if request.plot:
        from pypilot_apps.condor import plot

        plot.save(plot.draw(by_length, request.by), request.plot)


def _warn_of_gaps(summary: Summary, undated: int, partly_timed: int) -> None:
    gaps = {
        "{} had not ended when last recorded; the time until then is counted, not charged": (
            summary.unfinished
        ),
        "one core is assumed for {} with an expression as RequestCpus": summary.cores_guessed,
        "left out {} with no CompletionDate or EnteredCurrentStatus to select by": undated,
        "no CpuDuration is given for {} that ran more than once, for want of "
        "CumulativeRemoteUserCpu; RemoteUserCpu covers only the last run": partly_timed,
    }
    for (attribute, kind), count in summary.lacking.items():
        advice = "export whole ads, without -attributes"
        gaps[f"{attribute} is missing for {{}}, for which no {kind} seconds count; {advice}"] = (
            count
        )
    for text, count in gaps.items():
        if count:
            warn(text.format(counted(count, "job")))


def _warn_of_twins(groups: Iterable[str]) -> None:
    """They are not merged, since two accounts may differ only in case."""
    seen: dict[str, str] = {}
    for name in groups:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)
        if first != name:
            warn(f"{first!r} and {name!r} look alike, but are counted as two groups")
