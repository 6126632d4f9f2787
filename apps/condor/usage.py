"""The `usage` report."""

import functools
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

import pypilot as pi
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece, divide
from pypilot_apps.common.sources import Source
from pypilot_apps.condor import tables
from pypilot_apps.condor.accounting import Summary, Usage, end_dates, within
from pypilot_apps.condor.histories import next_ad, read_histories
from pypilot_apps.condor.inputs import Findings, Inputs, counted
from pypilot_apps.condor.jobs import ESSENTIAL, EVERYTHING, WITH_HOST, Jobs
from pypilot_apps.condor.ledger import Ledger
from pypilot_apps.condor.lengths import ByLength
from pypilot_apps.condor.sharing import Reader, read_shared
from pypilot_apps.condor.store import open_store, temporary_store
from pypilot_apps.condor.terminal import emit, warn

_Result = Jobs | dict[Source, Findings]
_TABLES = {"table": tables.as_table, "json": tables.as_json, "csv": tables.as_csv}


class Request(NamedTuple):
    inputs: Inputs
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
    inputs = request.inputs
    with ExitStack() as cleanup:
        ledger = Ledger(request.attributes, cleanup)
        report = _Report(request)
        findings = []

        def plan(processes: int) -> tuple[Reader[_Result], list[list[Piece]]]:
            shares = divide(inputs.find(), processes, next_ad)
            if request.database:
                write = bool(inputs.paths)
                ledger.store = cleanup.enter_context(open_store(request.database, write=write))
            elif request.form == "ur":
                # A store sorts the records, so their order does not depend on who read them.
                ledger.store = cleanup.enter_context(temporary_store(EVERYTHING))
            return functools.partial(read_histories, request.attributes), shares

        def collect(result: _Result) -> None:
            if isinstance(result, Jobs):
                ledger.add(result)
                report.note_new(result)
            else:
                findings.append(result)

        read_shared(pilot, plan, collect, request.progress)
        inputs.review(findings, warn)
        for jobs in ledger.batches():
            report.add(jobs)
        report.check()
        ledger.commit()
        report.write(ledger)


class _Report:
    """Sums up first and writes later, so that a refusal prints and stores nothing."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._summary = Summary(request.by, request.inputs.allow_incomplete)
        self._by_length = ByLength(request.by)
        self._undated = self._partly_timed = 0
        # Gaps in rows that were stored earlier cannot be mended, so they refuse no later run.
        self._new_with_gaps: set[str] = set()
        self._has_new_gaps = not request.database

    def note_new(self, jobs: Jobs) -> None:
        if self._request.database:
            self._new_with_gaps.update(_with_gaps(Usage(jobs)))

    def add(self, jobs: Jobs) -> None:
        request = self._request
        if request.since is not None or request.before is not None:
            self._undated += int(np.isnan(end_dates(jobs)).sum())
        usage = self._usage(jobs)
        self._summary.add(usage)
        if self._new_with_gaps:
            self._has_new_gaps |= not self._new_with_gaps.isdisjoint(_with_gaps(usage))
        if request.plot:
            self._by_length.add(usage)
        if request.form == "ur":
            timed = np.isfinite(usage.jobs["RemoteUserCpu"]) & ~usage.suspect
            self._partly_timed += int((timed & np.isnan(usage.runs.cpu_seconds("User"))).sum())

    def check(self) -> None:
        request = self._request
        if self._undated:
            cause = f"{counted(self._undated, 'job')} cannot be placed in or out of the period"
            problem = f"{cause}, for want of CompletionDate and EnteredCurrentStatus"
            request.inputs.refuse(InputError(problem), warn)
        # A Usage Record is right without the elements that are not known.
        refuses = bool(request.plot) or (self._has_new_gaps and request.form != "ur")
        for gap, count in sorted(self._summary.gaps.items()):
            problem = (
                f"{gap.cause} for {counted(count, 'job')}, so these are not fully known: "
                f"{', '.join(gap.figures)}"
            )
            if refuses:
                request.inputs.refuse(InputError(problem), warn)
            else:
                warn(problem)

    def write(self, ledger: Ledger) -> None:
        request, summary = self._request, self._summary
        if request.form == "ur":
            from pypilot_apps.condor.usage_records import usage_records

            emit(usage_records(map(self._usage, ledger.batches())))
        else:
            emit([_TABLES[request.form](summary)])
        if request.form in ("csv", "ur"):
            for job, reason in sorted(summary.suspects.items()):
                warn(f"suspect job {job} is set aside: {reason}")
        if summary.unfinished:
            warn(
                f"{counted(summary.unfinished, 'job')} had not ended when last recorded; "
                "the runs that had ended are counted, and not charged"
            )
        if self._partly_timed:
            warn(
                f"no CpuDuration is given for {counted(self._partly_timed, 'job')} that ran more "
                "than once, for want of CumulativeRemoteUserCpu; RemoteUserCpu covers only the "
                "last run"
            )
        _warn_of_twins(summary.groups())
        if request.plot:
            from pypilot_apps.condor import plot

            plot.save(plot.draw(self._by_length, request.by), request.plot)

    def _usage(self, jobs: Jobs) -> Usage:
        return Usage(within(jobs, self._request.since, self._request.before))


def _with_gaps(usage: Usage) -> Iterable[str]:
    which = np.logical_or.reduce(list(usage.gaps().values()))
    return list(usage.jobs["GlobalJobId"][which])


def _warn_of_twins(groups: Iterable[str]) -> None:
    """They are not merged, since two accounts may differ only in case."""
    seen: dict[str, str] = {}
    for name in groups:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)
        if first != name:
            warn(f"{first!r} and {name!r} look alike, but are counted as two groups")
