"""A task that every member of a team runs: each one's attempt, and the outcome of them all."""

import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pypilot._base.errors import Deadlock
from pypilot._farm import seeding
from pypilot._farm.file_states import Records
from pypilot._farm.file_watch import FileWatch
from pypilot._farm.messages import Files, Measured, Outcome, TaskFailure
from pypilot._pool.worker import Batch, Post

if TYPE_CHECKING:
    from pypilot._pool.teams import Teamwork

# The outcomes of a member that failed because of another, the most useful first.
_SECONDARY = _LATER, _STUCK, _DOOMED = "later", "stuck", "doomed"


def take_part(
    post: Post, teamwork: "Teamwork", batch: Batch, run: Callable[[], None], watch: FileWatch | None
) -> None:
    """`run` gives the batch's one task its outcome."""
    if watch:
        watch.is_deferred = True
    teamwork.begin()
    seeding.running_team = teamwork.team
    run()
    seeding.running_team = None
    outcome = _measured(batch.outcomes.pop())
    result = outcome.result
    if teamwork.was_doomed:
        result = _doomed(teamwork.deadlock)
    elif type(result) is TaskFailure and result.outcome == "error" and teamwork.is_doomed:
        result = result._replace(outcome=_LATER)
    failure = (
        f"{result.summary}\n{result.traceback}".rstrip() if type(result) is TaskFailure else ""
    )
    has_others_failed, unread = teamwork.end(failure)
    for messages in () if failure or has_others_failed else unread:
        post.tell(f"a task never received {messages}")
    unite = None if has_others_failed else teamwork.unite
    files = watch.finish_together(unite) if watch else None
    batch.outcomes.append(outcome._replace(result=result, files=files))


def merged(outcomes: list[Outcome]) -> tuple[int, Measured]:
    """Return the index of the member whose outcome counts, and that with all members' files."""
    shares = list(map(_measured, outcomes))
    failed = [
        (_SECONDARY.index(word) if word in _SECONDARY else -1, index)
        for index, (result, *_) in enumerate(shares)
        if type(result) is TaskFailure and (word := result.outcome)
    ]
    index = min(failed)[1] if failed else 0
    result, cost, _, _ = shares[index]
    if type(result) is TaskFailure and result.outcome in _SECONDARY:
        result = result._replace(outcome="error")
    draws = tuple(dict.fromkeys(draw for share in shares for draw in share.draws))
    return index, Measured(result, cost, _joined([s.files for s in shares if s.files]), draws)


def _doomed(deadlock: str) -> TaskFailure:
    if not deadlock:
        return TaskFailure(_DOOMED, "another member of its team has failed")
    summary, _, details = deadlock.partition("\n")
    return TaskFailure(_STUCK, summary, details, pickle.dumps(Deadlock(deadlock)))


def _measured(outcome: Any) -> Measured:
    return outcome if type(outcome) is Measured else Measured(outcome, None)


def _joined(all_files: list[Files]) -> Files | None:
    if not all_files:
        return None
    records = Records()
    whole = Files(records.add([], [files.record for files in all_files]), records.take(), {})
    for files in all_files:
        whole.records.update(files.records)
        whole.digests.update(files.digests)
    return whole._replace(written=tuple({name for files in all_files for name in files.written}))
