"""What is known of each rank of one launch, and what that means. Pure logic, with no clock."""

import signal
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from pypilot._base.units import format_duration
from pypilot._base.words import printable
from pypilot._launch.rank_monitor import BEAT_SECONDS
from pypilot._os.signals import shell_status, signal_name

# After a failure the launcher has this long to end the job by itself.
_LAUNCHERS_TURN = 0.7
_NOTABLE_SILENCE = 10.0
_LEAVER_PATIENCE = 3.0
_START_PATIENCE = 60.0
# The signals with which a user or a closed pipe asks a program to end.
_REQUESTS = (signal.SIGINT, signal.SIGPIPE)
_LAUNCHER_CRASHES = (signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS)
# The launcher may then kill a lost rank's monitor before that has told of the loss.
_FAILED_START = "MPI failed as it started, which is what it does if a rank is lost just then"


class Ending(NamedTuple):
    status: int
    # What to tell the user, unless the program has given its own report.
    news: str = ""
    is_loss: bool = False


class RankState:
    name: str = ""
    host: str = ""
    phase: str = ""  # its last mark
    is_watched: bool = False
    is_stopped: bool = False
    well_at: float = 0.0
    heard_at: float = 0.0
    code: int | None = None


class RankStates:
    """The first thing to go wrong is the cause. The launcher then kills the other ranks."""

    def __init__(self, size: int, lost_after: float | None) -> None:
        self._size, self._lost_after = size, lost_after
        self._ranks: dict[int, RankState] = defaultdict(RankState)
        self._cause: Ending | None = None
        self._is_doubtful = False
        self._first_greeting: float | None = None
        self._has_named_a_silence = self._has_named_a_failure = False
        self.has_finished: Callable[[int], bool] = lambda _: False
        """Whether a rank of a watched program has come to the end of MPI."""
        self.now = 0.0
        self.end_at: float | None = None
        """When the job must be ended, if its launcher has not done so."""

    @property
    def is_lost(self) -> bool:
        return bool(self._cause and self._cause.is_loss and not self._is_doubtful)

    def of(self, number: int) -> RankState:
        return self._ranks.get(number, RankState())

    def greeted(self, number: int, host: str, is_monitor: bool) -> None:
        rank = self._ranks[number]
        rank.host = host
        if is_monitor:
            rank.is_watched, rank.well_at, rank.heard_at = True, self.now, self.now
            if self._first_greeting is None:
                self._first_greeting = self.now

    def marked(self, number: int, mark: str, detail: str) -> None:
        rank = self._ranks[number]
        if mark == "fails":
            self._blame_the_silent()
            self._decide(Ending(int(detail)), _LAUNCHERS_TURN)
        elif mark == "exits":
            self._lose(number, "C code ended it", int(detail))
        elif mark == "started":
            rank.phase = ""
        else:
            rank.phase, rank.name = mark, detail or rank.name

    def beat(self, number: int, is_stopped: bool) -> None:
        rank = self._ranks[number]
        rank.is_stopped, rank.heard_at = is_stopped, self.now
        if not is_stopped:
            rank.well_at = self.now

    def ended(self, number: int, code: int, was_asked: bool) -> None:
        rank = self._ranks[number]
        rank.code, rank.is_watched, rank.heard_at = code, False, self.now
        if code < 0 and not was_asked and -code not in _REQUESTS:
            self._lose(number, f"it was killed by {_signal_name(-code)}", shell_status(code))
        elif code >= 0 and rank.phase == "joined":
            self._lose(number, f"it exited with status {code} in the middle of the job", code or 1)
        elif code > 0 and self._is_starting_mpi():
            self._decide(Ending(code, _FAILED_START, True), 0)
        elif code:
            self._blame_the_silent()
            self._decide(Ending(shell_status(code)), _LAUNCHERS_TURN if self._in_job() else None)

    def vanished(self, number: int) -> None:
        """The rank's monitor has gone without saying how the rank ended."""
        rank = self._ranks[number]
        if rank.is_watched and not self._cause and not self._main_has_ended():
            how = "it vanished, as when its host fails or its process group is killed"
            self._decide(Ending(1, self._loss(number, how), True), _LAUNCHERS_TURN)
            self._is_doubtful = True
        rank.is_watched = False

    def review(self) -> str | None:
        """Look for ranks that have been quiet for too long. Return any news for the user."""
        if self._cause:
            return self._review_survivors(self._cause)
        for number, rank in self._ranks.items():
            quiet = self.now - rank.well_at if rank.is_watched else 0
            if quiet > (self._lost_after or _NOTABLE_SILENCE):
                state = "been stopped" if rank.is_stopped else "not answered"
                how = f"has {state} for {format_duration(self._lost_after or _NOTABLE_SILENCE)}"
                if self._lost_after:
                    self._lose(number, f"it {how}", 1)
                elif not self._has_named_a_silence:
                    self._has_named_a_silence = True
                    return f"{self._who(number)} {how}. With --lost-after it would count as lost."
        self._review_start()
        return None

    def ending(self, returncode: int, was_ended: bool) -> Ending:
        """Weigh the launcher's own status. `was_ended` says that we had to end the job."""
        status = shell_status(returncode)
        if not was_ended and -returncode in _LAUNCHER_CRASHES and not self._is_sure():
            what = f"the launcher was killed by {_signal_name(-returncode)}"
            return Ending(status, what, True)
        if returncode > 0 and not self._is_sure() and self._is_starting_mpi():
            return Ending(status, _FAILED_START, True)
        if self._is_doubtful and not was_ended and self._is_deliberate(returncode):
            return Ending(status)
        if not self._is_sure():
            self._blame_the_silent()
        if cause := self._cause:
            return cause._replace(news=cause.news or self._early_failure())
        unfinished = [n for n, rank in self._ranks.items() if rank.phase == "joined"]
        unfinished += [n for n, rank in self._ranks.items() if rank.is_watched]
        if unfinished and not self._main_has_ended() and not self._is_deliberate(returncode):
            how = "the launcher ended before it did"
            return Ending(status or 1, self._loss(min(unfinished), how), True)
        return Ending(status)

    def _early_failure(self) -> str:
        """Name a rank that failed before it came to the job, and so gave no report."""
        if any(rank.phase for rank in self._ranks.values()):
            for number, rank in self._ranks.items():
                if not rank.phase and (rank.code or 0) > 0:
                    return f"{self._who(number)} exited with status {rank.code} before it joined"
        return ""

    def _is_sure(self) -> bool:
        return bool(self._cause) and not self._is_doubtful

    def _is_deliberate(self, returncode: int) -> bool:
        """Return whether the launcher was told to end the job, by a signal or by MPI's Abort."""
        if returncode < 0:
            return -returncode not in _LAUNCHER_CRASHES
        hosts = {rank.host for rank in self._ranks.values()}
        return len(hosts) == 1 and 0 < returncode < 128 and returncode != signal.SIGKILL

    def _review_survivors(self, cause: Ending) -> str | None:
        """MPICH's launcher lets the others go on if a rank fails while it is outside MPI."""
        if self._in_job():
            self._decide(cause, _LAUNCHERS_TURN)
        if self.end_at is not None or self._has_named_a_failure:
            return None
        for number, rank in self._ranks.items():
            if rank.code and self.now > rank.heard_at + _NOTABLE_SILENCE:
                self._has_named_a_failure = True
                return (
                    f"{self._who(number)} ended with status {shell_status(rank.code)}, and others "
                    "are still running. If they use MPI, they may be waiting for it."
                )
        return None

    def _review_start(self) -> None:
        ranks = self._ranks
        if any(rank.phase == "starting" for rank in ranks.values()):
            for number, rank in ranks.items():
                if (
                    rank.code == 0
                    and not rank.phase
                    and self.now > rank.heard_at + _LEAVER_PATIENCE
                ):
                    news = (
                        f"{self._who(number)} exited without joining the job, and the others wait "
                        "for it. Every rank must reach pi.configure(), or import mpi4py.MPI."
                    )
                    self._decide(Ending(1, news), 0)
        if self._lost_after and self._first_greeting is not None and len(ranks) < self._size:
            is_late = self.now > self._first_greeting + max(self._lost_after, _START_PATIENCE)
            if is_late and all(rank.phase in ("", "starting") for rank in ranks.values()):
                self._lose(min(set(range(self._size)) - set(ranks)), "it never started", 1)

    def _blame_the_silent(self) -> None:
        """A host that loses power closes no connection, so its peers are the first to fail."""
        for number, rank in self._ranks.items():
            if rank.is_watched and self.now > rank.heard_at + 5 * BEAT_SECONDS:
                self._lose(number, "it no longer answered", 1)

    def _is_starting_mpi(self) -> bool:
        phases = {rank.phase for rank in self._ranks.values()}
        # Only monitors tell of a rank that has failed by itself before it came this far.
        return self._first_greeting is not None and phases - {"joined"} == {"starting"}

    def _in_job(self) -> bool:
        living = [rank for rank in self._ranks.values() if rank.code is None]
        return any(rank.phase in ("starting", "joined") for rank in living)

    def _main_has_ended(self) -> bool:
        main = self.of(0)
        return main.phase == "left" and main.code == 0

    def _lose(self, number: int, how: str, status: int) -> None:
        self._decide(Ending(status, self._loss(number, how), True), 0)

    def _decide(self, ending: Ending, grace: float | None) -> None:
        self._cause = self._cause or ending
        if grace is not None and self.end_at is None:
            self.end_at = self.now + grace

    def _loss(self, number: int, how: str) -> str:
        return f"{self._who(number)} was lost: {how}"

    def _who(self, number: int) -> str:
        rank = self.of(number)
        return printable((rank.name or f"rank {number}") + (rank.host and f" on {rank.host}"))


def _signal_name(number: int) -> str:
    name = signal_name(number)
    return f"signal {number} ({name})" if name.startswith("SIG") else name
