"""Jobs as columns of their ads' attributes, and the rule that picks one ad for each job.

A number that is absent or undefined is NaN, and one given as anything else (an expression, a
word) is infinite. Absent text is empty.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

RUNNING, REMOVED, COMPLETED = 2, 3, 4
YEAR_10000 = 253402300800

# In the order in which they decide between ads of one job. What only some reports read comes
# last, so that every report picks ads with the same figures.
ESSENTIAL = (
    "GlobalJobId",
    "EnteredCurrentStatus",
    "RemoteWallClockTime",
    "NumJobStarts",
    "JobFinishedHookDone",
    "EpochWriteDate",
    "CompletionDate",
    "JobCurrentStartDate",
    "CumulativeSuspensionTime",
    "CpusProvisioned",
    "RequestCpus",
    "JobStatus",
    "QDate",
    "Owner",
    "ActivationDuration",
    "CommittedTime",
    "LastRemoteWallClockTime",
    "NumShadowStarts",
    "NumJobCompletions",
    "JobUniverse",
    "MaxHosts",
    "ServerTime",
    "RoutedToJobId",
    "RoutedFromJobId",
)
WITH_HOST = (*ESSENTIAL, "LastRemoteHost")
EVERYTHING = (
    *WITH_HOST,
    "ClusterId",
    "ProcId",
    "JobStartDate",
    "RemoteUserCpu",
    "RemoteSysCpu",
    "ExitCode",
    "ExitBySignal",
    "User",
    "JobBatchName",
    "ProjectName",
    "AcctGroup",
    "CumulativeRemoteUserCpu",
    "CumulativeRemoteSysCpu",
)
TEXTS = frozenset(
    {"GlobalJobId", "Owner", "LastRemoteHost", "User", "JobBatchName", "ProjectName", "AcctGroup"}
    | {"RoutedToJobId", "RoutedFromJobId"}
)
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?")
_KEYWORDS = {"undefined": np.nan, "true": 1.0, "false": 0.0}


class Ads(Protocol):
    """Some ads, in any of the forms, from which attributes are read on demand."""

    def numbers(self, name: str) -> Numbers: ...

    def texts(self, name: str) -> list[str]: ...


def read_number(text: str) -> float:
    """Read a ClassAd literal as a number; true is 1, and "4" is 4."""
    literal = text.strip(' \t\n()"').lower()
    # Python would also take nan and 1_0.
    return float(literal) if _NUMBER.fullmatch(literal) else _KEYWORDS.get(literal, np.inf)


@dataclass(frozen=True)
class Jobs:
    columns: dict[str, NDArray[Any]]

    @classmethod
    def from_ads(cls, ads: Ads, names: Sequence[str]) -> Self:
        return cls(
            {
                name: np.array(_texts(ads, name), object) if name in TEXTS else ads.numbers(name)
                for name in names
            }
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = parts[0].columns
        return cls({name: np.concatenate([part[name] for part in parts]) for name in names})

    def __len__(self) -> int:
        return len(self["GlobalJobId"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def take(self, which: Mask | Indices | slice) -> Self:
        return type(self)({name: column[which] for name, column in self.columns.items()})

    def rows(self) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.tolist() for column in self.columns.values()), strict=True)

    def genuine(self) -> Mask:
        """Tell jobs from other ads, such as transfer records, which can carry a job's id."""
        known: Mask = ~(np.isnan(self["JobStatus"]) & np.isnan(self["RemoteWallClockTime"]))
        named: Mask = self["GlobalJobId"] != ""
        return known & named

    def of_jobs(self) -> Mask:
        """Tell the ads that have something that only a job has, be they whole or not."""
        signs = "JobStatus", "RemoteWallClockTime", "QDate", "CompletionDate", "JobCurrentStartDate"
        found: Mask = np.logical_or.reduce([~np.isnan(self[name]) for name in signs])
        return found

    def finished(self) -> Mask:
        return np.isin(self["JobStatus"], (REMOVED, COMPLETED))

    def epoch_dates(self) -> Numbers:
        """Return when each epoch ad was written, and NaN for other ads."""
        # Early versions wrote no date. Only condor_q's ads, which have a ServerTime, look alike.
        undated = (self["JobStatus"] == RUNNING) & np.isnan(self["ServerTime"])
        run_ended = first_date(self["JobCurrentStartDate"]) + self["ActivationDuration"]
        return first_date(self["EpochWriteDate"], np.where(undated, run_ended, np.nan))

    def latest(self) -> Indices:
        """Return the row of each job's latest ad; of equal ads, the first.

        Only the ads' content decides, so the order of files and the number of processes cannot.
        """
        rows = np.arange(len(self))
        ids = self["GlobalJobId"].tolist()
        if len(set(ids)) == len(ids):
            return rows
        distinct, job = factorize(ids)
        _, *deciding = self.columns.values()
        for column in (self.finished(), *deciding, -rows):
            if len(rows) == len(distinct):
                break
            rank = _rank(column[rows])
            best = np.full(len(distinct), -np.inf)
            np.maximum.at(best, job, rank)
            leading = rank == best[job]
            rows, job = rows[leading], job[leading]
        return rows


def is_date(values: Numbers) -> Mask:
    """Old versions write 0 for a date that has not come."""
    return (values > 0) & (values < YEAR_10000)


def first_date(*candidates: Numbers) -> Numbers:
    """Return for each job the first of the candidates that is a date, or else NaN."""
    return np.select([is_date(dates) for dates in candidates], candidates, np.nan)


def factorize(values: list[Any]) -> tuple[list[Any], Indices]:
    """Return the distinct values in order, and each value's place among them."""
    distinct = sorted(dict.fromkeys(values))
    place = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(place.__getitem__, values), np.intp, len(values))


def _rank(column: NDArray[Any]) -> Numbers:
    """Order values so that a number beats an expression, and both beat no value."""
    if column.dtype == object:
        column = factorize(column.tolist())[1]
    numbers: Numbers = column.astype(float)
    return np.nan_to_num(numbers, nan=-np.inf, posinf=np.finfo(float).min)


def _texts(ads: Ads, name: str) -> list[str]:
    values = ads.texts(name)
    if name in _STAND_INS and "" in values:
        stand_ins = _STAND_INS[name](ads)
        return [value or other for value, other in zip(values, stand_ins, strict=True)]
    return values


def _local_ids(ads: Ads) -> list[str]:
    """Make ids of GlobalJobId's shape, with no schedd, for ads too old or too trimmed for one."""
    parts = np.column_stack([ads.numbers(name) for name in ("ClusterId", "ProcId", "QDate")])
    return [
        f"#{cluster:.0f}.{proc:.0f}#{submitted:.0f}" if isfinite(cluster + proc + submitted) else ""
        for cluster, proc, submitted in parts.tolist()
    ]


_STAND_INS: dict[str, Callable[[Ads], list[str]]] = {
    "GlobalJobId": _local_ids,
    "Owner": lambda ads: [user.partition("@")[0] for user in ads.texts("User")],
    "LastRemoteHost": lambda ads: ads.texts("RemoteHost"),
}
