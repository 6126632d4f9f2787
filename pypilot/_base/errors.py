"""The errors that a program can catch."""


class PilotError(Exception):
    """pypilot was used in a way that cannot work. The text says what to do."""

    __module__ = "pypilot"


class FormatError(PilotError):
    """A format is malformed, or a value does not fit its term."""

    __module__ = "pypilot"


class FormatMismatch(FormatError):
    """The reader's format is not the writer's. The message stays on its channel."""

    __module__ = "pypilot"
    # The team whose members disagree, if they do.
    _team: object = None


class Deadlock(PilotError):
    """The processes of a `pypilot.testing` run wait for something that can never happen."""

    __module__ = "pypilot"


class ChannelClosed(PilotError):
    """The channel was closed, and every message on it has been read."""

    __module__ = "pypilot"
