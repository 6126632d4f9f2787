"""What a journal raises."""

from pypilot._base.errors import PilotError


class JournalError(PilotError):
    """A journal cannot be opened, read or written."""

    __module__ = "pypilot.journal"
