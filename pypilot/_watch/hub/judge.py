"""Decides from the ranks' updates whether the job must end, and why. It has no I/O and no clock.

Nothing is concluded from a first suspicion. All ranks are asked afresh, since one may have become
unsure or have native code, and the suspicion must outlast the answers of those that it concerns.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from pypilot._base.failure import Failure
from pypilot._deadlock.analysis import Snapshot
from pypilot._watch.hub.gates import Gates
from pypilot._watch.hub.ledger import Ledger
from pypilot._watch.hub.mismatches import mismatch_failure
from pypilot._watch.hub.stuck import Standstill
from pypilot._watch.messages import Order, Update

# This lets ranks that are stuck, or fail, a moment later be in the same report.
_GATHERING_SECONDS = 0.15
# A rank on a busy host takes this much longer to count as blocked, and belongs in the report too.
_SETTLING_SECONDS = 0.9
# After a failure the job ends by then, whoever has not answered.
_ANSWER_SECONDS = 0.5
_MOST_FAILURES = 3


class _Inquiry(NamedTuple):
    question: int
    began: float
    # The ranks that it concerns, each with the serial number of its wait.
    suspects: Mapping[int, int]


class Judge:
    def __init__(self, size: int, order: Callable[[int, Order], None]) -> None:
        self._size, self._order = size, order
        self._ledger = Ledger()
        self._gates = Gates(self._ledger, lambda rank, number: order(rank, Order(opens=number)))
        self._states: dict[int, Update] = {}
        self.finished: set[int] = set()
        # Those that still read orders, and those that have said their last or are lost.
        self._listening: set[int] = set()
        self._done: set[int] = set()
        self._failures: dict[str, tuple[int, Failure]] = {}
        self._inquiries: dict[str, _Inquiry] = {}
        self._question = 0
        self._is_native = self._has_ended = self._has_news = False

    def joined(self, rank: int) -> None:
        self._listening.add(rank)

    def hear(self, rank: int, update: Update) -> None:
        self._ledger.enter(rank, update)
        self._states[rank] = update._replace(places=(), declared=(), logs=())
        self._is_native |= update.has_native_code
        self._has_news = True
        if update.gate:
            self._gates.arrive(rank, *update.gate)
        if update.is_last:
            self._done.add(rank)
            if self._listening <= self._done and (failure := self._mismatch()[1]):
                self._end(rank, [failure])
            if not self._has_ended:
                self._listening.discard(rank)
                self._order(rank, Order(may_leave=True))
        elif update.failure:
            self._failures.setdefault(update.failure.gist, (rank, update.failure))

    def left(self, rank: int) -> None:
        """A rank's connection has ended. Without a last update, nothing is known of the rank."""
        self._listening.discard(rank)
        self._has_news = True
        if rank in self._done:
            self.finished.add(rank)
        else:
            self._states.pop(rank, None)

    def review(self, now: float) -> None:
        self._gates.review(now, self._listening | self.finished)
        if self._has_ended or not (self._has_news or self._inquiries):
            return
        self._has_news = False
        ranks, mismatch = self._mismatch()
        if self._confirms("mismatch", dict.fromkeys(ranks, 0), now) and mismatch:
            # A mismatch often makes a call raise, or a later line.
            later = [f"Then {f.headline}: {_summary(f)}" for _, f in self._failures.values()]
            self._end(min(self._listening, default=-1), [mismatch.with_lines(*later[:1])])
        elif self._failures:
            has_answers = self._confirms("failure", dict.fromkeys(self._listening, 0), now)
            began = self._inquiries["failure"].began if self._listening else now
            if (has_answers and not mismatch) or now > began + _ANSWER_SECONDS:
                first = sorted(self._failures.values(), key=lambda one: one[0])[:_MOST_FAILURES]
                self._end(first[0][0], [failure for _, failure in first])
        elif not mismatch:
            self._review_waits(now)

    def _review_waits(self, now: float) -> None:
        stuck = {}
        if any(state.blocked for state in self._states.values()):
            stuck = Standstill(self._ledger, self._states, self.finished, self._is_native).stuck()
        if self._confirms("deadlock", {rank: one.version for rank, one in stuck.items()}, now):
            is_early = now < self._inquiries["deadlock"].began + _SETTLING_SECONDS
            if is_early and any(state.is_settling for state in self._states.values()):
                return
            awaited = {need.peer for one in stuck.values() for need in one.needs if need.hopeless}
            exits = [self._states[rank].failure for rank in sorted(awaited)]
            self._end(min(stuck), list(filter(None, exits))[:1], stuck)

    def _mismatch(self) -> tuple[Iterable[int], Failure | None]:
        for account, found in list(self._ledger.disagreements()):
            # Native code may have made calls in between, so that the wrong ones are compared.
            if not self._is_native:
                ranks = [account.ranks[member] for member in found.members]
                return ranks, mismatch_failure(account, found, self._ledger.places)
        return (), None

    def _confirms(self, matter: str, suspects: Mapping[int, int], now: float) -> bool:
        inquiry = self._inquiries.get(matter)
        if not suspects:
            self._inquiries.pop(matter, None)
            return False
        if inquiry is None or not inquiry.suspects.items() <= suspects.items():
            self._question += 1
            self._inquiries[matter] = _Inquiry(self._question, now, suspects)
            for rank in self._listening:
                self._order(rank, Order(self._question))
            return False
        return now >= inquiry.began + _GATHERING_SECONDS and all(
            rank in self._done
            or (rank in self._states and self._states[rank].question >= inquiry.question)
            for rank in inquiry.suspects
        )

    def _end(
        self, speaker: int, failures: list[Failure], stuck: Mapping[int, Snapshot] | None = None
    ) -> None:
        if speaker in self._listening and not self._has_ended:
            self._has_ended = True
            for rank in self._listening - {speaker}:
                self._order(rank, Order(is_ending=True))
            self._order(speaker, Order(is_ending=True, failures=failures, stuck=stuck or {}))


def _summary(failure: Failure) -> str:
    """Return the line after a traceback's frames. MPICH's messages go on for many more."""
    lines = failure.text.splitlines()
    starts = [line for before, line in pairwise(lines) if before[:1] == " " != line[:1]]
    return (starts or lines)[-1]
