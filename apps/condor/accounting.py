"""What each job used, which jobs cannot be believed, and the sums for each group."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pypilot_apps.condor.inputs import host_spellings
from pypilot_apps.condor.jobs import (
    COMPLETED,
    REMOVED,
    YEAR_10000,
    Indices,
    Jobs,
    Mask,
    Numbers,
    factorize,
    first_date,
)
from pypilot_apps.condor.runs import Runs

# Later figures go at the end, where they disturb no program that reads the CSV.
FIGURES = (
    *("jobs", "removed", "restarted", "running_seconds", "core_seconds", "charged_seconds"),
    *("suspect", "runs", "evictions", "lost_seconds", "eviction_rate"),
)
UNKNOWN = "(unknown)"

_SUMMED = FIGURES[:-1]
_DURATIONS = ("RemoteWallClockTime", "CumulativeSuspensionTime")
_DATES = ("QDate", "JobCurrentStartDate", "CompletionDate", "EnteredCurrentStatus")
_MOST_CORES = 2**31
_PARALLEL_UNIVERSES = (8, 11)
_DAY = 86400


class Gap(NamedTuple):
    """What some jobs' ads lack, and the figures that need it."""

    cause: str
    figures: tuple[str, ...]


def _plain(number: float) -> float:
    """Drop a whole number's decimal point."""
    return int(number) if float(number).is_integer() else float(number)


def schedd_of(job_id: str) -> str:
    return job_id.rsplit("#", 2)[0] if "#" in job_id else ""


def host_of(slot: str) -> str:
    return slot.rpartition("@")[2]


def end_dates(jobs: Jobs) -> Numbers:
    """Return the moment that places each job in a day: its end, or else its latest news."""
    completion = np.where(jobs["JobStatus"] == REMOVED, np.nan, jobs["CompletionDate"])
    written = np.where(jobs.finished(), np.nan, jobs.epoch_dates())
    return first_date(completion, written, jobs["EnteredCurrentStatus"], jobs["CompletionDate"])


def within(jobs: Jobs, since: float | None, before: float | None) -> Jobs:
    if since is not None:
        jobs = jobs.take(end_dates(jobs) >= since)
    if before is not None:
        jobs = jobs.take(end_dates(jobs) < before)
    return jobs


class Usage:
    """The figures of each of some jobs. `reasons` explains the suspect ones, by row."""

    @np.errstate(invalid="ignore", over="ignore")
    def __init__(self, jobs: Jobs) -> None:
        self.jobs = jobs
        self.ended = end_dates(jobs)
        self.runs = Runs(jobs, self.ended)
        self.wall = self.runs.wall
        never_started = jobs["NumJobStarts"] == 0
        untimed = np.isnan(jobs["RemoteWallClockTime"]) & (self.wall == 0)
        self.wall_unknown: Mask = untimed & ~never_started
        suspended = np.nan_to_num(jobs["CumulativeSuspensionTime"])
        self.running: Numbers = np.where(self.wall_unknown, 0.0, self.wall - suspended)

        provisioned, requested = jobs["CpusProvisioned"], jobs["RequestCpus"]
        usable = [(cores > 0) & (cores < _MOST_CORES) for cores in (provisioned, requested)]
        hosts = jobs["MaxHosts"]
        parallel = np.isin(jobs["JobUniverse"], _PARALLEL_UNIVERSES)
        self.hosts: Numbers = np.where(parallel & (hosts > 1) & (hosts < _MOST_CORES), hosts, 1.0)
        self.cores: Numbers = np.select(usable, [provisioned, requested], 1.0) * self.hosts
        self.cores_unknown: Mask = ~usable[0] & np.isinf(requested)

        last_attempt = self.ended - first_date(jobs["JobCurrentStartDate"])
        completed = jobs["JobStatus"] == COMPLETED
        self.charged: Numbers = np.where(completed, np.nan_to_num(last_attempt), 0.0)
        ran = (self.wall > 0) | self.wall_unknown
        self.charge_unknown: Mask = np.isnan(jobs["JobStatus"]) | (
            completed & ran & np.isnan(last_attempt)
        )

        self.reasons: dict[int, str] = {}
        self._check_attributes()
        self._check_times()
        self.suspect: Mask = np.zeros(len(jobs), bool)
        self.suspect[list(self.reasons)] = True

    def gaps(self) -> dict[Gap, Mask]:
        """Return the jobs that have each gap. Suspect ones are out of the sums anyway."""
        jobs, runs = self.jobs, self.runs
        no_status = np.isnan(jobs["JobStatus"])
        unplaced = self.charge_unknown & ~no_status
        seconds, charged = ("running_seconds", "core_seconds"), ("charged_seconds",)
        evictions = ("evictions", "lost_seconds", "eviction_rate")
        gaps = {
            Gap("RemoteWallClockTime is missing", (*seconds, "lost_seconds")): self.wall_unknown,
            Gap("RequestCpus is an expression, with no CpusProvisioned,", seconds[1:]): (
                self.cores_unknown & (self.running > 0)
            ),
            Gap("JobCurrentStartDate is missing", charged): (
                unplaced & np.isnan(first_date(jobs["JobCurrentStartDate"]))
            ),
            Gap("CompletionDate is missing", charged): unplaced & np.isnan(self.ended),
            Gap("JobStatus is missing", ("removed", *charged)): no_status,
            Gap("NumJobStarts is missing", ("restarted", "runs", *evictions)): runs.starts_unknown,
            Gap("NumJobStarts is missing", ("restarted",)): runs.restarts_unknown,
        }
        return {gap: which & ~self.suspect for gap, which in gaps.items()}

    def _check_attributes(self) -> None:
        for name in (*_DURATIONS, *_DATES):
            values = self.jobs[name]
            self._accuse(np.isinf(values), f"{name} is not a plain number")
            self._accuse(values < 0, f"{name} is negative ({{}})", values)
            self._accuse(values >= YEAR_10000, f"{name} is impossibly large ({{}})", values)

    def _check_times(self) -> None:
        jobs = self.jobs
        self._accuse(
            self.running < 0,
            "negative running time: suspended for {} s of a RemoteWallClockTime of {} s",
            jobs["CumulativeSuspensionTime"],
            self.wall,
        )
        self._accuse(
            self.charged < 0,
            "negative charged time: it completed {} s before its JobCurrentStartDate",
            -self.charged,
        )
        # A removed job holds its machine until it has vacated, and only then leaves the queue.
        left = np.where(jobs["JobStatus"] == REMOVED, jobs["JobFinishedHookDone"], np.nan)
        last_seen = np.fmax(self.ended, first_date(left, jobs.epoch_dates()))
        existed = last_seen - first_date(jobs["QDate"])
        self._accuse(existed < 0, "negative lifetime: it ended {} s before its QDate", -existed)
        for what, seconds in (("RemoteWallClockTime", self.wall), ("charged time", self.charged)):
            reason = f"{what} of {{}} s is longer than the {{}} s that the job existed"
            self._accuse(seconds > existed, reason, seconds, existed)

    def _accuse(self, which: Mask, reason: str, *evidence: Numbers) -> None:
        for row in np.flatnonzero(which).tolist():
            if row not in self.reasons:
                self.reasons[row] = reason.format(*(f"{values[row]:.15g}" for values in evidence))


@dataclass
class Summary:
    """Sums over all the batches added. Whole milliseconds make them the same in any order.

    A figure that needs what some of its jobs lack is None. With `partial` it is the sum over what
    is known, unless that is 0.
    """

    by: str
    partial: bool = False
    suspects: dict[str, str] = field(default_factory=dict)
    unfinished: int = 0
    gaps: Counter[Gap] = field(default_factory=Counter)
    _unknown: dict[str, set[str]] = field(default_factory=dict)
    _sums: dict[str, list[int]] = field(default_factory=dict)

    def add(self, usage: Usage) -> None:
        jobs = usage.jobs
        runs = usage.runs
        running, charged, starts, evictions, lost = (
            np.where(usage.suspect, 0, figure)
            for figure in (usage.running, usage.charged, runs.starts, runs.evictions, runs.lost)
        )
        weights = (
            None,
            jobs["JobStatus"] == REMOVED,
            np.isfinite(jobs["NumJobStarts"]) & (jobs["NumJobStarts"] > 1),
            *(np.rint(seconds * 1000) for seconds in (running, running * usage.cores, charged)),
            usage.suspect,
            starts,
            evictions,
            np.rint(lost * 1000),
        )
        names, group = groups_of(usage, self.by)
        table = np.column_stack([np.bincount(group, weight) for weight in weights])
        for name, row in zip(names, table.tolist(), strict=True):
            sums = self._sums.setdefault(name or UNKNOWN, [0] * len(_SUMMED))
            sums[:] = (old + int(new) for old, new in zip(sums, row, strict=True))
        self.suspects |= {jobs["GlobalJobId"][row]: why for row, why in usage.reasons.items()}
        self.unfinished += int(np.count_nonzero(~jobs.finished()))
        for gap, which in usage.gaps().items():
            if which.any():
                self.gaps[gap] += int(np.count_nonzero(which))
                for place in set(group[which].tolist()):
                    self._unknown.setdefault(names[place] or UNKNOWN, set()).update(gap.figures)

    def groups(self) -> dict[str, dict[str, float | None]]:
        spelling = host_spellings(self._sums) if self.by in ("host", "schedd") else {}
        merged: dict[str, list[str]] = {}
        for name in self._sums:
            merged.setdefault(spelling.get(name, name), []).append(name)
        return {name: self._figures(merged[name]) for name in sorted(merged)}

    def total(self) -> dict[str, float | None]:
        return self._figures(list(self._sums))

    def _figures(self, groups: list[str]) -> dict[str, float | None]:
        rows = [self._sums[group] for group in groups]
        sums = {name: sum(row[place] for row in rows) for place, name in enumerate(_SUMMED)}
        figures = {
            name: _plain(value / 1000) if name.endswith("_seconds") else value
            for name, value in sums.items()
        }
        figures["eviction_rate"] = _plain(round(sums["evictions"] / (sums["runs"] or 1), 4))
        unknown = {name for group in groups for name in self._unknown.get(group, ())}
        return {
            name: None if name in unknown and not (self.partial and value) else value
            for name, value in figures.items()
        }


def groups_of(usage: Usage, by: str) -> tuple[list[str], Indices]:
    """Return names, which may repeat, and the place of each job's name."""
    if by == "owner":
        return factorize(usage.jobs["Owner"].tolist())
    if by == "schedd":
        return factorize(list(map(schedd_of, usage.jobs["GlobalJobId"].tolist())))
    if by == "host":
        slots, group = factorize(usage.jobs["LastRemoteHost"].tolist())
        return list(map(host_of, slots)), group
    days, group = factorize(np.nan_to_num(usage.ended // _DAY, nan=-1).astype(int).tolist())
    unit = {"day": "datetime64[D]", "month": "datetime64[M]"}[by]
    return ["" if day < 0 else str(np.datetime64(day, "D").astype(unit)) for day in days], group
