"""Works out a job's runs from its one ad: how many, how long, and what evictions cost.

An ad's totals cover all runs. What the earlier ones took is what the last one leaves of them.
"""

import numpy as np

from pypilot_apps.condor.jobs import COMPLETED, Jobs, Numbers, first_date

_MOST_STARTS = 2**31
# The schedd and the shadow note the start and end of one run a little apart.
_SLACK_SECONDS = 60
_ROUNDING_SECONDS = 2


def _amount(values: Numbers) -> Numbers:
    """Make NaN of what can be no count or duration."""
    return np.where((values >= 0) & (values < _MOST_STARTS), values, np.nan)


def _first_known(*candidates: Numbers) -> Numbers:
    return np.select([~np.isnan(values) for values in candidates], candidates, np.nan)


class Runs:
    """The runs of each of some jobs, which ended, or were last seen, at `ended`."""

    def __init__(self, jobs: Jobs, ended: Numbers) -> None:
        self._jobs = jobs
        starts, shadows = _amount(jobs["NumJobStarts"]), _amount(jobs["NumShadowStarts"])
        began = first_date(jobs["JobCurrentStartDate"])
        recorded = np.nan_to_num(jobs["RemoteWallClockTime"])

        # A shadow writes an epoch ad before the schedd adds the run to RemoteWallClockTime.
        # Early in a run, ActivationDuration is still that of the run before.
        written = jobs.epoch_dates()
        is_epoch = ~np.isnan(written)
        activation = np.fmin(_amount(jobs["ActivationDuration"]), _amount(written - began))
        # A total that earlier runs cannot explain does hold this one.
        is_first = _first_known(shadows, starts) == 1
        time_before = began - first_date(jobs["QDate"]) + _SLACK_SECONDS
        already_added = recorded > np.where(is_first, 0, time_before)
        unadded = np.where(is_epoch & ~already_added, np.nan_to_num(activation), 0.0)
        self.wall: Numbers = recorded + unadded

        completed = jobs["JobStatus"] == COMPLETED
        until_end = _amount(ended - began)
        last = _first_known(
            np.where(is_epoch, activation, np.nan),
            np.where(completed, until_end, np.nan),
            _amount(jobs["LastRemoteWallClockTime"]),
            until_end,
        )
        # CommittedTime has the runs that reached their end or a checkpoint.
        earlier = np.nan_to_num(self.wall - np.fmax(last, _amount(jobs["CommittedTime"]))).clip(0)

        self.starts: Numbers = _first_known(starts, shadows, (self.wall > 0).astype(float))
        # With no count of its starts, a job ran once only if its last run explains all its time.
        self.starts_unknown = np.isnan(starts) & np.isnan(shadows) & (earlier > _ROUNDING_SECONDS)
        self.restarts_unknown = np.isnan(starts) & (shadows > 1)
        # A job that exits and is retried was not evicted.
        exits = np.fmax(_amount(jobs["NumJobCompletions"]), 1)
        self.evictions: Numbers = (self.starts - exits).clip(0)
        self.lost: Numbers = np.where(self.evictions > 0, earlier, 0.0)
        # A job that was removed does not show how long it would have been.
        self.length: Numbers = np.where(completed | is_epoch, self.wall - self.lost, np.nan)

    def cpu_seconds(self, kind: str) -> Numbers:
        """Return the `User` or `Sys` time of all runs; NaN if only the last run's is known."""
        last, all_runs = self._jobs[f"Remote{kind}Cpu"], self._jobs[f"CumulativeRemote{kind}Cpu"]
        only_run = np.where(self.starts > 1, np.nan, last)
        return np.where(np.isfinite(all_runs), np.fmax(all_runs, last), only_run)
