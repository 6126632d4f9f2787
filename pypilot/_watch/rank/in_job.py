"""Tells the hub where a rank is in its pypilot job, since a deadlock may pass through both."""

from typing import Any

from pypilot._api.context import Phase
from pypilot._base.subject import COMMUNICATOR, Subject
from pypilot._deadlock.analysis import Call, Snapshot
from pypilot._watch.messages import JobState

_NO_CALL = Call("", Subject(COMMUNICATOR, ""), None, "")


def job_state(job: Any, is_blocked: bool) -> JobState | None:
    """Return None unless the rank can do nothing more in the job by itself."""
    # A job on part of COMM_WORLD has other numbers for its ranks.
    if not job.transport.is_lasting or job.is_alone:
        return None
    node, phase = job.context.node, job.context.phase
    wait = node.current_wait
    if phase is Phase.FINISHING and not wait:
        return JobState(is_finishing=True)
    if phase is not Phase.RUNNING or node.tasks:
        return None
    if is_blocked:
        return JobState(False, Snapshot(job.context.rank, 0, (), False, node.counts(), _NO_CALL))
    # The job's own search makes a snapshot of each wait that is long and has no end.
    if wait and wait.snapshot and wait.deadline is None:
        return JobState(False, wait.snapshot[1])
    return None
