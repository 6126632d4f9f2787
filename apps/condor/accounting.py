"""What each job used, which jobs cannot be believed, and the sums for each group."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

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
        self.running: Numbers = self.wall - np.nan_to_num(jobs["CumulativeSuspensionTime"])

        provisioned, requested = jobs["CpusProvisioned"], jobs["RequestCpus"]
        usable = [(cores > 0) & (cores < _MOST_CORES) for cores in (provisioned, requested)]
        hosts = jobs["MaxHosts"]
        parallel = np.isin(jobs["JobUniverse"], _PARALLEL_UNIVERSES)
        self.hosts: Numbers = np.where(parallel & (hosts > 1) & (hosts < _MOST_CORES), hosts, 1.0)
        self.cores: Numbers = np.select(usable, [provisioned, requested], 1.0) * self.hosts
        self.cores_guessed: Mask = ~usable[0] & np.isinf(requested) & (self.running > 0)

        last_attempt = self.ended - first_date(jobs["JobCurrentStartDate"])
        completed = jobs["JobStatus"] == COMPLETED
        self.charged: Numbers = np.where(completed, np.nan_to_num(last_attempt), 0.0)

        self.reasons: dict[int, str] = {}
        self._check_attributes()
        self._check_times()
        self.suspect: Mask = np.zeros(len(jobs), bool)
        self.suspect[list(self.reasons)] = True

    def lacking(self) -> dict[tuple[str, str], Mask]:
        """Return, by attribute and the figures that need it, the jobs whose ads lack it."""
        jobs = self.jobs
        untimed = np.isnan(jobs["RemoteWallClockTime"]) & (self.wall == 0)
        to_charge = (jobs["JobStatus"] == COMPLETED) & (self.wall > 0)
        return {
            ("RemoteWallClockTime", "running or core"): untimed & (jobs["NumJobStarts"] != 0),
            ("JobCurrentStartDate", "charged"): to_charge & np.isnan(jobs["JobCurrentStartDate"]),
            ("CompletionDate", "charged"): to_charge & np.isnan(self.ended),
            ("JobStatus", "charged"): np.isnan(jobs["JobStatus"]),
            ("NumJobStarts", "lost"): self.runs.starts_unknown,
        }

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
    """Sums over all the batches added. Whole milliseconds make them the same in any order."""

    by: str
    suspects: dict[str, str] = field(default_factory=dict)
    unfinished: int = 0
    cores_guessed: int = 0
    lacking: Counter[tuple[str, str]] = field(default_factory=Counter)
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
        self.cores_guessed += int(np.count_nonzero(usage.cores_guessed & ~usage.suspect))
        for what, which in usage.lacking().items():
            self.lacking[what] += int(np.count_nonzero(which & ~usage.suspect))

    def groups(self) -> dict[str, dict[str, float]]:
        return {name: _figures([sums]) for name, sums in sorted(self._sums.items())}

    def total(self) -> dict[str, float]:
        return _figures(list(self._sums.values()))


def _figures(rows: list[list[int]]) -> dict[str, float]:
    sums = {name: sum(row[place] for row in rows) for place, name in enumerate(_SUMMED)}
    figures = {
        name: _plain(value / 1000) if name.endswith("_seconds") else value
        for name, value in sums.items()
    }
    return figures | {"eviction_rate": _plain(round(sums["evictions"] / (sums["runs"] or 1), 4))}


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
