"""How a job failed, and the words for it."""

import enum
from typing import NamedTuple

from pypilot._base.errors import FormatMismatch
from pypilot._base.stderr import PREFIX

DEADLOCK_STATUS = 24
MISMATCH_STATUS = 32
INTERRUPT_STATUS = 130


class Kind(enum.Enum):
    EXCEPTION = enum.auto()
    MISMATCH = enum.auto()
    INTERRUPT = enum.auto()
    DEADLOCK = enum.auto()
    # A process left or aborted the job, or pypilot refused to go on with it.
    EXIT = enum.auto()
    # A process left during configuration, while others went on to start.
    EARLY_EXIT = enum.auto()


class Failure(NamedTuple):
    kind: Kind
    # The process, or "" if the event is the whole job's or names the process itself.
    who: str
    # What it did, in words that follow its name.
    event: str
    # The lines under the headline, such as a traceback.
    details: str = ""
    status: int = 1
    error: BaseException | None = None
    # The lines of a deadlock's details that say what to do.
    advice: str = ""

    @property
    def headline(self) -> str:
        if self.kind is Kind.MISMATCH:
            return f"{self.event} in {self.who}" if self.who else self.event
        return f"{self.who} {self.event}".lstrip()

    @property
    def text(self) -> str:
        return f"{self.headline}\n{self.details}" if self.details else self.headline

    @property
    def report(self) -> str:
        return PREFIX + self.text

    @property
    def gist(self) -> str:
        """Of the ranks that fail at one time with the same gist, only one prints its report."""
        if self.kind in (Kind.INTERRUPT, Kind.DEADLOCK, Kind.EARLY_EXIT):
            return self.kind.name
        # Many members of a team see one disagreement, each from its own line.
        if isinstance(self.error, FormatMismatch) and self.error._team:
            return str(self.error._team)
        return self.details or self.event

    def with_lines(self, *lines: str) -> "Failure":
        return self._replace(details="\n".join(filter(None, [self.details, *lines])))


def text_of_stored(report: str) -> str:
    """Return the `text` of a failure whose `report` a trace or a recording holds."""
    return report.removeprefix(PREFIX)
